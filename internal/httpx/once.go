package httpx

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/belay/belay/internal/tracecontext"
)

// once keeps a transport from sending a request twice, which net/http does when
// a reused connection fails or an HTTP/2 stream is reset.
type once struct{ next http.RoundTripper }

func (o once) RoundTrip(req *http.Request) (*http.Response, error) {
	var t trip
	ctx := req.Context()
	if req.Body == nil || req.Body == http.NoBody {
		ctx, t.abort = context.WithCancelCause(ctx)
	}
	req = req.WithContext(httptrace.WithClientTrace(ctx, t.trace()))
	req.GetBody = nil // The transport resends only a body that it can rewind.
	req.Header = tracecontext.Header(ctx, req.Header)

	resp, err := o.next.RoundTrip(req)
	if err != nil {
		if t.abort != nil {
			if errors.Is(context.Cause(ctx), errResend) {
				err = errResend
			}
			t.abort(nil)
		}
		// Another kind of transport may not call the trace's hooks. That none was
		// called is then no proof that nothing was sent.
		_, traces := o.next.(*http.Transport)
		if (traces || t.dialed.Load()) && !t.connected.Load() || traces && neverDelivered(err) {
			return nil, unreached(HostPort(req.URL), err)
		}
		return nil, interrupted(HostPort(req.URL), err)
	}
	// After an upgrade the body is the connection, which must stay writable. Its context ends with the caller's.
	if t.abort != nil && resp.StatusCode != http.StatusSwitchingProtocols {
		resp.Body = releasing{resp.Body, t.abort}
	}
	return resp, nil
}

// CloseIdleConnections lets [http.Client.CloseIdleConnections] reach the pool.
func (o once) CloseIdleConnections() { (&http.Client{Transport: o.next}).CloseIdleConnections() }

var errResend = errors.New("the connection or stream was closed")

// trip follows one request through the transport.
type trip struct {
	dialed    atomic.Bool // a connection was asked for
	connected atomic.Bool // one was given, so the request may have left
	// unanswered is set from the writing of a request to its response. A
	// transport that first fetches a token makes two requests in one trip.
	unanswered atomic.Bool
	// abort is set for a request without a body, which the transport can always
	// resend. Giving it an empty body instead would change it on the wire.
	abort context.CancelCauseFunc
}

func (t *trip) trace() *httptrace.ClientTrace {
	return &httptrace.ClientTrace{
		GetConn: func(string) {
			t.dialed.Store(true)
			t.stopResend()
		},
		GotConn: func(info httptrace.GotConnInfo) {
			t.connected.Store(true)
			// HTTP/2 looks at the context before it writes. HTTP/1 does not, but
			// its connection serves this request alone.
			if t.stopResend() && !isHTTP2(info) {
				_ = info.Conn.Close()
			}
		},
		WroteHeaders:         func() { t.unanswered.Store(true) },
		GotFirstResponseByte: func() { t.unanswered.Store(false) },
	}
}

func (t *trip) stopResend() bool {
	if t.abort == nil || !t.unanswered.Load() {
		return false
	}
	t.abort(errResend)
	return true
}

func isHTTP2(info httptrace.GotConnInfo) bool {
	conn, ok := info.Conn.(*tls.Conn)
	return ok && conn.ConnectionState().NegotiatedProtocol == "h2"
}

// neverDelivered reports proof that a connection carried nothing to the service: it
// was closed before the request was written, or HTTP/2 refused the stream (RFC
// 9113, section 8.7). net/http exports none of these errors; should their text
// change, the outcome only becomes unknown.
func neverDelivered(err error) bool {
	text := err.Error()
	return text == "http: server closed idle connection" ||
		text == "http2: client conn could not be established" ||
		strings.HasPrefix(text, "http2: Transport: cannot retry err") &&
			(strings.Contains(text, "; REFUSED_STREAM") || strings.Contains(text, "graceful shutdown GOAWAY"))
}

// releasing is a body that frees its request's context when it is closed.
type releasing struct {
	io.ReadCloser
	release context.CancelCauseFunc
}

func (r releasing) Close() error {
	defer r.release(nil)
	return r.ReadCloser.Close()
}
