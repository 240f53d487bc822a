package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/wire"
)

const (
	// keepAlive is the longest that a stream stays silent before it gets a comment. Until
	// something is written no status has been sent, so a failure can still be a plain 400.
	keepAlive = 10 * time.Second
	// maxStall is how long a client may take to read a piece of its reply, which has at most pieceSize bytes.
	maxStall  = time.Minute
	pieceSize = 64 << 10
	// maxBacklog is the most bytes of a stream that are kept for a client that reads too slowly.
	maxBacklog = 64 << 20
	// maxSilence bounds the wait for an answer that is not streamed.
	maxSilence = 10 * time.Minute
	// maxPreamble is the most bytes kept back before an answer's first text.
	maxPreamble = 1 << 20
)

// responder carries an answer from the goroutine that works on a request to the one
// that holds its connection. The worker has the run's lease, so it never waits for the client.
type responder struct {
	dialect wire.Dialect
	req     *wire.Request
	// ctx ends when the client can no longer be given an answer.
	ctx    context.Context
	hangUp context.CancelFunc
	// more signals that the backlog has grown.
	more chan struct{}
	done chan outcome

	mu sync.Mutex
	// backlog holds the events that the connection has yet to take.
	backlog strings.Builder
	// header holds the provider's headers on the latest attempt.
	header http.Header

	// live tells the position in the stream that the client is following, and is nil if there is none. Only the worker uses it.
	live func() wire.Position
	// begun is set once the reply has begun as a stream. Only the connection uses it.
	begun bool
}

type outcome struct {
	answer string
	from   wire.Position
	err    error
}

func newResponder(ctx context.Context, d wire.Dialect, req *wire.Request) *responder {
	out := &responder{dialect: d, req: req, more: make(chan struct{}, 1), done: make(chan outcome, 1)}
	out.ctx, out.hangUp = context.WithCancel(ctx)
	return out
}

// liveStream passes an answer on as it is written, from its first text. Until then
// nothing is sent, so a failure can still be absorbed unseen.
type liveStream struct {
	wire.Stream
	out *responder
	ids *liveIDs
	// open is set while the stream may yet be started.
	open, started bool
	preamble      []wire.Event
	size          int
}

// follow begins an attempt's stream. Unless mayShow is set, the client gets nothing
// until the whole answer is committed.
func (out *responder) follow(stream wire.Stream, mayShow bool) *liveStream {
	out.withdraw()
	return &liveStream{Stream: stream, out: out, open: mayShow && out.req.Stream}
}

func (s *liveStream) take(e wire.Event) {
	forward, ok := s.Forward(e)
	switch {
	case s.started && ok:
		s.out.send([]wire.Event{s.ids.inEvent(forward)})
	case s.open && !s.started:
		s.size += len(e.Data)
		if s.open = ok && s.size < maxPreamble; !s.open {
			s.preamble = nil
			return
		}
		s.preamble = append(s.preamble, forward)
	}
}

func (s *liveStream) start() {
	if s.open && !s.started && len(s.preamble) > 0 {
		s.started, s.out.live = true, s.Position
		s.out.send(lists.Map(s.preamble, s.ids.inEvent))
		s.preamble = nil
	}
}

func (out *responder) send(events []wire.Event) {
	out.mu.Lock()
	defer out.mu.Unlock()
	if out.backlog.Len() > maxBacklog {
		out.hangUp()
		out.backlog.Reset()
	}
	if out.ctx.Err() != nil {
		return
	}
	for _, e := range events {
		if e.Name != "" {
			out.backlog.WriteString("event: " + e.Name + "\n")
		}
		out.backlog.WriteString("data: ")
		out.backlog.WriteString(strings.ReplaceAll(e.Data, "\n", "\ndata: "))
		out.backlog.WriteString("\n\n")
	}
	select {
	case out.more <- struct{}{}:
	default:
	}
}

func (out *responder) setHeader(header http.Header) {
	out.mu.Lock()
	defer out.mu.Unlock()
	out.header = header
}

// begin gives a reply the provider's headers.
func (out *responder) begin(w http.ResponseWriter) {
	out.mu.Lock()
	defer out.mu.Unlock()
	maps.Copy(w.Header(), out.header)
}

// withdraw breaks the connection of a client that has part of an answer which will
// not be served. No other answer may be joined onto it.
func (out *responder) withdraw() {
	if out.live != nil {
		out.live = nil
		out.hangUp()
	}
}

// finish hands the worker's outcome to the connection. Later calls do nothing.
func (out *responder) finish(answer string, err error) {
	select {
	case out.done <- outcome{answer, out.position(), err}:
	default:
	}
}

// position returns how much of the current answer the client has.
func (out *responder) position() wire.Position {
	if out.live == nil {
		return wire.Position{}
	}
	return out.live()
}

// write holds the connection until the work has finished with it.
func (out *responder) write(w http.ResponseWriter) {
	defer out.hangUp()
	var idle <-chan time.Time
	if out.req.Stream {
		ticker := time.NewTicker(keepAlive)
		defer ticker.Stop()
		idle = ticker.C
	}
	for {
		select {
		case <-out.more:
			out.flush(w, "")
		case <-idle:
			out.flush(w, out.dialect.Idle())
		case <-out.ctx.Done():
			out.abort(w)
		case o := <-out.done:
			out.end(w, o)
			return
		}
	}
}

func (out *responder) end(w http.ResponseWriter, o outcome) {
	rejected, _ := errors.AsType[*rejection](o.err)
	switch {
	case out.ctx.Err() != nil:
		out.abort(w)
	case o.err == nil && out.req.Stream:
		out.send(out.dialect.Rest(out.req, o.answer, o.from))
		if out.flush(w, ""); out.ctx.Err() != nil {
			out.abort(w)
		}
	case o.err == nil:
		out.begin(w)
		writeJSON(w, http.StatusOK, out.dialect.Reply(o.answer))
	case out.begun || o.from.Started:
		// Clients take a stream that closes cleanly for a whole one, error event or not.
		status, code, message := describe(o.err)
		body := out.dialect.Error(status, code, "belay: "+message)
		if rejected != nil && gjson.Get(rejected.body, "error").IsObject() {
			body = gjson.Get(rejected.body, "@ugly").Raw
		}
		out.send([]wire.Event{out.dialect.ErrorEvent(body)})
		out.abort(w)
	case rejected != nil:
		maps.Copy(w.Header(), rejected.header)
		writeBody(w, rejected.status, rejected.header.Get("Content-Type"), rejected.body)
	default:
		out.begin(w)
		status, code, message := describe(o.err)
		writeError(w, out.dialect, status, code, message)
	}
}

// abort breaks the connection, after what the client has been sent so far.
func (out *responder) abort(w http.ResponseWriter) {
	out.flush(w, "")
	panic(http.ErrAbortHandler)
}

// flush writes the backlog, or else a filler. It aborts the handler if the client does not take it.
func (out *responder) flush(w http.ResponseWriter, filler string) {
	out.mu.Lock()
	text := cmp.Or(out.backlog.String(), filler)
	out.backlog.Reset()
	out.mu.Unlock()
	if text == "" {
		return
	}
	if !out.begun {
		out.begun = true
		out.begin(w)
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("X-Accel-Buffering", "no")
	}
	if deliver(w, text) != nil {
		panic(http.ErrAbortHandler)
	}
}

// deliver writes text to a client. It gives up on one that has stalled, but not on one that is only slow.
func deliver(w http.ResponseWriter, text string) error {
	control := http.NewResponseController(w)
	defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // Not every writer has deadlines.
	for text != "" {
		_ = control.SetWriteDeadline(time.Now().Add(maxStall))
		n, err := io.WriteString(w, text[:min(len(text), pieceSize)])
		if err != nil {
			return err
		}
		text = text[n:]
	}
	return control.Flush()
}
