package gateway

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/belay/belay/internal/wire"
)

const (
	// keepAlive is the longest that a stream stays silent before it gets a comment. Until
	// something is written no status has been sent, so a failure can still be a plain 400.
	keepAlive = 10 * time.Second
	// maxStall is how long a client may leave an event unread.
	maxStall = time.Minute
	// maxSilence bounds the wait for an answer that is not streamed.
	maxSilence = 10 * time.Minute
	// maxPreamble is the most bytes kept back before an answer's first text.
	maxPreamble = 1 << 20
)

// responder carries an answer from the goroutine that works on a request to the one
// that holds its connection.
type responder struct {
	dialect wire.Dialect
	req     *wire.Request
	// ctx ends when the client can no longer be given an answer.
	ctx    context.Context
	hangUp context.CancelFunc
	events chan []wire.Event
	done   chan outcome

	// live is the stream that the client is following. Only the worker uses it.
	live *liveStream
}

type outcome struct {
	answer string
	from   wire.Position
	err    error
}

func newResponder(ctx context.Context, d wire.Dialect, req *wire.Request) *responder {
	out := &responder{dialect: d, req: req, events: make(chan []wire.Event), done: make(chan outcome, 1)}
	out.ctx, out.hangUp = context.WithCancel(ctx)
	return out
}

// liveStream passes an answer on as it is written, from its first text. Until then
// nothing is sent, so a failure can still be absorbed unseen.
type liveStream struct {
	wire.Stream
	out *responder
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
		s.out.send([]wire.Event{forward})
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
		s.started, s.out.live = true, s
		s.out.send(s.preamble)
		s.preamble = nil
	}
}

func (out *responder) send(events []wire.Event) {
	select {
	case out.events <- events:
	case <-out.ctx.Done():
	}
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
	return out.live.Position()
}

// write holds the connection until the work has finished with it.
func (out *responder) write(w http.ResponseWriter) {
	defer out.hangUp()
	stream := eventWriter{w: w}
	var idle <-chan time.Time
	if out.req.Stream {
		ticker := time.NewTicker(keepAlive)
		defer ticker.Stop()
		idle = ticker.C
	}
	for {
		select {
		case events := <-out.events:
			stream.write(events)
		case <-idle:
			stream.write(nil)
		case <-out.ctx.Done():
			panic(http.ErrAbortHandler)
		case o := <-out.done:
			out.end(&stream, o)
			return
		}
	}
}

func (out *responder) end(stream *eventWriter, o outcome) {
	switch {
	case out.ctx.Err() != nil:
		panic(http.ErrAbortHandler)
	case o.err == nil && out.req.Stream:
		stream.write(out.dialect.Rest(out.req, o.answer, o.from))
	case o.err == nil:
		writeJSON(stream.w, http.StatusOK, o.answer)
	case !stream.begun:
		status, code, message := describe(o.err)
		writeError(stream.w, out.dialect, status, code, message)
	default:
		// Clients take a stream that closes cleanly for a whole one, error event or not.
		status, code, message := describe(o.err)
		stream.write([]wire.Event{{Name: "error", Data: out.dialect.Error(status, code, "belay: "+message)}})
		panic(http.ErrAbortHandler)
	}
}

type eventWriter struct {
	w     http.ResponseWriter
	begun bool
}

// write sends events, or a comment if there are none. It aborts the handler if the
// client does not take them.
func (s *eventWriter) write(events []wire.Event) {
	if !s.begun {
		s.begun = true
		s.w.Header().Set("Content-Type", "text/event-stream")
		s.w.Header().Set("Cache-Control", "no-cache")
		s.w.Header().Set("X-Accel-Buffering", "no")
	}
	var text strings.Builder
	for _, e := range events {
		if e.Name != "" {
			text.WriteString("event: " + e.Name + "\n")
		}
		text.WriteString("data: " + strings.ReplaceAll(e.Data, "\n", "\ndata: ") + "\n\n")
	}
	if len(events) == 0 {
		text.WriteString(": waiting\n\n")
	}
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(maxStall))
	defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // Not every writer has deadlines.
	if _, err := io.WriteString(s.w, text.String()); err != nil || control.Flush() != nil {
		panic(http.ErrAbortHandler)
	}
}
