package httpx_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
)

func unstarted(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

// send makes a keyed request, which net/http would feel free to repeat.
func send(ctx context.Context, client *http.Client, method, target, body string) *failure.Error {
	req, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	if err != nil {
		return failure.FromError(err)
	}
	req.Header.Set("Idempotency-Key", "k")
	resp, err := client.Do(req) //nolint:bodyclose // ReadBody closes it.
	if err == nil {
		_, err = httpx.ReadBody(resp)
	}
	return failure.FromError(err)
}

var requests = []struct{ method, body string }{{"GET", ""}, {"DELETE", ""}, {"POST", ""}, {"POST", "{}"}}

func TestAReusedConnectionThatFailsResendsNothing(t *testing.T) {
	t.Parallel()
	for _, r := range requests {
		var drops atomic.Int32
		var warm sync.WaitGroup
		warm.Add(3)
		server := unstarted(t, func(_ http.ResponseWriter, req *http.Request) {
			if req.TransferEncoding != nil {
				t.Errorf("%v was sent in chunks", r)
			}
			if req.URL.Path == "/drop" {
				drops.Add(1)
				panic(http.ErrAbortHandler)
			}
			warm.Done()
			warm.Wait() // This leaves spare connections for a resend to take.
		})
		server.Start()
		client := httpx.Client(nil)
		var calls sync.WaitGroup
		for range 3 {
			calls.Go(func() { _ = send(t.Context(), client, "GET", server.URL, "") })
		}
		calls.Wait()
		e := send(t.Context(), client, r.method, server.URL+"/drop", r.body)
		server.Close()
		if e == nil || e.NotRun || drops.Load() != 1 {
			t.Errorf("%v arrived %d times and gave %#v", r, drops.Load(), e)
		}
	}
}

// resetting serves HTTP/2 by resetting each stream with code.
func resetting(t *testing.T, code http2.ErrCode, streams *atomic.Int32) *httptest.Server {
	server := unstarted(t, nil)
	server.EnableHTTP2 = true
	server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
		"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
			_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
			framer := http2.NewFramer(conn, conn)
			_ = framer.WriteSettings()
			for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
				if headers, ok := frame.(*http2.HeadersFrame); ok {
					streams.Add(1)
					_ = framer.WriteRSTStream(headers.StreamID, code)
				}
			}
		},
	}
	server.StartTLS()
	t.Cleanup(server.CloseClientConnections)
	return server
}

func TestAResetStreamResendsNothing(t *testing.T) {
	t.Parallel()
	for _, code := range []http2.ErrCode{http2.ErrCodeProtocol, http2.ErrCodeRefusedStream} {
		for _, r := range requests {
			var streams atomic.Int32
			server := resetting(t, code, &streams)
			e := send(t.Context(), httpx.Client(server.Client()), r.method, server.URL, r.body)
			// Without a body, net/http keeps the code to itself.
			proof := code == http2.ErrCodeRefusedStream && r.body != ""
			if e == nil || e.NotRun != proof || streams.Load() != 1 || strings.Contains(e.Message, "GetBody") {
				t.Errorf("%v, reset with %v, arrived %d times and gave %#v", r, code, streams.Load(), e)
			}
		}
	}
}

func TestFailuresBeforeSending(t *testing.T) {
	t.Parallel()
	reached := func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") }
	plain, untrusted := unstarted(t, reached), unstarted(t, reached)
	plain.Start()
	untrusted.StartTLS()
	failing := func(err error) *http.Client {
		return &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, err }}}
	}
	closed := unstarted(t, reached)
	closed.Start()
	closed.Close()
	proxy, _ := url.Parse(closed.URL)
	for _, test := range []struct {
		client *http.Client
		target string
		class  failure.Class
		says   string
	}{
		{nil, closed.URL, failure.Transient, "cannot reach " + proxy.Host + ": connection refused; is the server running?"},
		{nil, untrusted.URL, failure.Auth, "SSL_CERT_FILE"},
		{nil, strings.Replace(plain.URL, "http", "https", 1), failure.Auth, "start with http://"},
		{failing(&net.DNSError{Err: "no such host"}), plain.URL, failure.Transient, "no such host; check the host's name"},
		{&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}, plain.URL, failure.Transient, "HTTP_PROXY"},
	} {
		client := httpx.Client(test.client)
		target, _ := url.Parse(test.target + "/?key=hush")
		for _, e := range []*failure.Error{
			send(t.Context(), client, "POST", target.String(), "{}"),
			failure.FromError(httpx.Ping(t.Context(), client, target)),
		} {
			if e == nil || !e.NotRun || e.Class != test.class || !strings.Contains(e.Message, test.says) || strings.Contains(e.Message, "hush") {
				t.Errorf("got %#v, want %s, not run, saying %q", e, test.class, test.says)
			}
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestOtherTransports(t *testing.T) {
	t.Parallel()
	server := unstarted(t, func(http.ResponseWriter, *http.Request) {})
	server.Start()
	silent := roundTripper(func(*http.Request) (*http.Response, error) { return nil, errors.New("connection refused") })
	if e := send(t.Context(), httpx.Client(&http.Client{Transport: silent}), "POST", server.URL, "{}"); e.NotRun {
		t.Error("a transport that leaves no trace was believed")
	}
	signingIn := roundTripper(func(req *http.Request) (*http.Response, error) {
		if e := send(req.Context(), server.Client(), "POST", server.URL+"/token", "{}"); e != nil {
			return nil, e
		}
		return server.Client().Transport.RoundTrip(req)
	})
	if e := send(t.Context(), httpx.Client(&http.Client{Transport: signingIn}), "GET", server.URL, ""); e != nil {
		t.Errorf("a request after a token's was taken for a resend: %v", e)
	}
}

func TestACallCancelledInFlightIsUnknown(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	server := unstarted(t, func(_ http.ResponseWriter, req *http.Request) {
		cancel()
		<-req.Context().Done()
	})
	server.Start()
	if e := send(ctx, httpx.Client(nil), "POST", server.URL, ""); e == nil || e.NotRun || !errors.Is(e, context.Canceled) {
		t.Errorf("got %#v", e)
	}
	if e := send(ctx, httpx.Client(nil), "POST", server.URL, ""); e == nil || !e.NotRun {
		t.Errorf("a call cancelled beforehand gave %#v", e)
	}
}

func TestBodiesAreBoundedAndWhole(t *testing.T) {
	t.Parallel()
	var bomb bytes.Buffer
	zipper := gzip.NewWriter(&bomb)
	_, _ = zipper.Write(make([]byte, 1<<20))
	_ = zipper.Close()
	server := unstarted(t, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/cut-body" {
			w.Header().Set("Content-Length", "100")
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		for req.Context().Err() == nil {
			_, _ = w.Write(bomb.Bytes())
		}
	})
	server.Start()
	for _, base := range []*http.Client{nil, {Transport: &http.Transport{DisableCompression: true}}} {
		for _, rule := range []string{"too-large", "cut-body"} {
			if e := send(t.Context(), httpx.Client(base), "GET", server.URL+"/"+rule, ""); e == nil || e.Rule != rule || e.NotRun {
				t.Errorf("got %#v, want the rule %s", e, rule)
			}
		}
	}
}

func TestAThousandCallsAtOnce(t *testing.T) {
	t.Parallel()
	const n = 1000
	var arrived atomic.Int32
	all := make(chan struct{})
	ctx, fail := context.WithCancelCause(t.Context())
	defer fail(nil)
	server := unstarted(t, func(http.ResponseWriter, *http.Request) {
		if arrived.Add(1) == n {
			close(all)
		}
		select {
		case <-all:
		case <-ctx.Done():
		}
	})
	server.Start()
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() {
			if e := send(ctx, httpx.Client(nil), "POST", server.URL, "{}"); e != nil {
				fail(e)
			}
		})
	}
	calls.Wait()
	if ctx.Err() != nil || arrived.Load() != n {
		t.Errorf("%d arrived: %v", arrived.Load(), context.Cause(ctx))
	}
}
