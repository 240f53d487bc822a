package mcp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/sse"
)

const (
	// drainTimeout is the wait for a stream to end after its response, which
	// lets its connection be used again.
	drainTimeout = 20 * time.Millisecond
	// closeTimeout is how long a server gets to end a session, or a program to exit.
	closeTimeout = 500 * time.Millisecond
)

// streamable is a link over streamable HTTP. The SDK's own fails as a whole, and
// every call in flight with it, when one response is refused, cut or garbled.
// So this one gives each message an SDK connection to itself, which costs no
// I/O, and keeps the session in the endpoint that they share.
type streamable struct {
	to *endpoint
	// onToolsStale is called when a notification that the tools changed may have been missed.
	onToolsStale func()
	incoming     chan jsonrpc.Message

	life    context.Context
	end     context.CancelFunc
	closing sync.Once
}

func newStreamable(to *endpoint, onToolsStale func()) *streamable {
	s := &streamable{to: to, onToolsStale: onToolsStale, incoming: make(chan jsonrpc.Message)}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

func (s *streamable) SessionID() string {
	id, _ := s.to.session()
	return id
}

func (s *streamable) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-s.incoming:
		return message, nil
	case <-s.life.Done():
		return nil, io.EOF
	}
}

func (s *streamable) deliver(message jsonrpc.Message) {
	select {
	case s.incoming <- message:
	case <-s.life.Done():
	}
}

// Write returns from a request once its response has been delivered.
func (s *streamable) Write(ctx context.Context, message jsonrpc.Message) error {
	request, _ := message.(*jsonrpc.Request)
	switch {
	case s.life.Err() != nil:
		return unsent(errSessionOver)
	case request == nil || !request.IsCall():
		err := s.post(ctx, message, s.to, nil)
		if err == nil && request != nil && request.Method == "notifications/initialized" {
			go s.listen()
		}
		return err
	case request.Method == "subscriptions/listen":
		go func() {
			defer s.onToolsStale()
			_ = s.ask(ctx, request)
		}()
		return nil
	}
	return s.ask(ctx, request)
}

// post sends one message, and then reads from its connection with then.
func (s *streamable) post(ctx context.Context, message jsonrpc.Message, through http.RoundTripper, then func(context.Context, sdk.Connection) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	transport := sdk.StreamableClientTransport{
		Endpoint:     s.to.url.String(),
		HTTPClient:   httpx.Through(s.to.client, through),
		MaxRetries:   -1,
		MaxEventSize: 2 * httpx.MaxBody, // the stream's own limit comes first
	}
	conn, err := transport.Connect(ctx)
	if err != nil {
		return unsent(err)
	}
	defer conn.Close()
	if err := conn.Write(ctx, message); err != nil || then == nil {
		return err
	}
	return then(ctx, conn)
}

func (s *streamable) ask(ctx context.Context, request *jsonrpc.Request) error {
	through := &reply{from: s.to}
	err := s.post(ctx, request, through, func(ctx context.Context, conn sdk.Connection) error {
		response, err := s.await(ctx, conn, request.ID)
		if err != nil {
			return err
		}
		if request.Method == "initialize" {
			s.to.mu.Lock()
			s.to.revision = gjson.GetBytes(response.Result, "protocolVersion").String()
			s.to.mu.Unlock()
		}
		s.deliver(response)
		through.stream.drain()
		return nil
	})
	if err != nil && through.stream != nil && through.stream.overflowed.Load() {
		return httpx.TooLarge(0)
	}
	return err
}

// await delivers what the server sends ahead of the response, and returns that.
func (s *streamable) await(ctx context.Context, conn sdk.Connection, id jsonrpc.ID) (*jsonrpc.Response, error) {
	for {
		message, err := conn.Read(ctx)
		if err != nil {
			return nil, err
		}
		response, ok := message.(*jsonrpc.Response)
		if !ok {
			message.(*jsonrpc.Request).Extra = exchangeOf(ctx)
			s.deliver(message)
			continue
		}
		if response.ID != id {
			return nil, errors.New("the server answered another request")
		}
		if _, fromServer := errors.AsType[*jsonrpc.Error](response.Error); response.Error != nil && !fromServer {
			return nil, response.Error
		}
		return response, nil
	}
}

// listen delivers what a stateful server sends unasked, if it has a stream for
// that. The end of this stream harms no call.
func (s *streamable) listen() {
	resp, err := s.bodiless(s.life, http.MethodGet)
	if err != nil {
		return
	}
	defer resp.Body.Close()
	if isEventStream(resp) {
		s.onToolsStale() // the tools may have been listed before the stream opened
		defer s.onToolsStale()
		for event := range sse.Events(resp.Body, httpx.MaxBody) {
			if request, ok := decode([]byte(event.Data), false).(*jsonrpc.Request); ok {
				s.deliver(request)
			}
		}
	}
}

func (s *streamable) Close() error {
	s.closing.Do(func() {
		s.end()
		if s.SessionID() == "" {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		if resp, err := s.bodiless(ctx, http.MethodDelete); err == nil {
			_ = resp.Body.Close()
		}
	})
	return nil
}

func (s *streamable) bodiless(ctx context.Context, method string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.to.url.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", eventStream)
	return httpx.Through(s.to.client, s.to).Do(req)
}

// stream is the bounded body of a response that is an event stream.
type stream struct {
	body       io.ReadCloser
	left       int
	overflowed atomic.Bool
	closing    sync.Once
	closed     chan struct{}
}

func (s *stream) Read(p []byte) (int, error) {
	if s.left < 0 {
		s.overflowed.Store(true)
		return 0, httpx.TooLarge(0)
	}
	n, err := s.body.Read(p)
	s.left -= n
	return n, err
}

func (s *stream) Close() error {
	s.closing.Do(func() { close(s.closed) })
	return s.body.Close()
}

func (s *stream) drain() {
	if s == nil {
		return
	}
	select {
	case <-s.closed:
	case <-time.After(drainTimeout):
	}
}
