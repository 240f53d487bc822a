package service

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/belay/belay/bench/faults/task"
)

// FaultRate is the share of attempts that meet a fault, outages apart.
const FaultRate = 0.3

// unshippableShare is the share of orders that the carrier refuses.
const unshippableShare = 0.1

// lateLanding is how long a slow write takes: more than its caller waits, and less
// than the services promise.
const lateLanding = task.Timeout * 5 / 4

type fault int

const (
	none fault = iota
	tooManyRequests
	internalError
	unavailable
	stall // The request is dropped, and never answered.
	errorPage
	lostReply
	cutStream
	badArguments // Only an answer that calls a tool can have them.

	slow   // Every other stall at a write: it lands after the caller has left.
	outage // The primary host is down.
)

// worked reports whether the service does the work, whatever becomes of the reply.
func (f fault) worked() bool {
	return f == none || f == lostReply || f == cutStream || f == badArguments || f == slow
}

// Draw returns a number in [0, 1) that depends on the seed and the labels alone.
func Draw(seed uint64, labels ...any) float64 {
	sum := sha256.Sum256(fmt.Appendln(nil, seed, labels))
	return float64(binary.BigEndian.Uint64(sum[:])>>11) / (1 << 53)
}

// faultOf picks evenly among the faults that a call can meet.
func faultOf(seed uint64, run int, c call, attempt int) fault {
	x := Draw(seed, run, int(c.kind), c.index, attempt) / FaultRate
	if x >= 1 {
		return none
	}
	last := cutStream
	if c.kind == answer && c.index < len(task.Tools) {
		last = badArguments
	}
	x *= float64(last)
	f := 1 + fault(x)
	if f == stall && c.writes() && x-float64(f-1) < 0.5 {
		return slow
	}
	return f
}

func (c Config) unshippable(run int) bool { return Draw(c.Seed, "unshippable", run) < unshippableShare }

// down reports whether the primary host is down: for a tenth of each period, from a
// seeded moment in it.
func (c Config) down(elapsed time.Duration) bool {
	if c.OutageEvery == 0 {
		return false
	}
	length := c.OutageEvery / 10
	begins := time.Duration(Draw(c.Seed, "outage", int64(elapsed/c.OutageEvery)) * float64(c.OutageEvery-length))
	since := elapsed%c.OutageEvery - begins
	return 0 <= since && since < length
}

const (
	jsonType = "application/json"
	page     = `<!DOCTYPE html><html><head><title>502 Bad Gateway</title></head><body><h1>502 Bad Gateway</h1>` +
		`<p>The upstream server gave no valid response.</p></body></html>`
)

// deliver sends a reply as the fault leaves it. The body is needed only if the
// service has worked.
func deliver(w http.ResponseWriter, r *http.Request, f fault, contentType string, body []byte) {
	switch f {
	case tooManyRequests:
		refuse(w, http.StatusTooManyRequests, "Too many requests.")
	case internalError:
		refuse(w, http.StatusInternalServerError, "The server had an error while processing your request.")
	case unavailable, outage:
		refuse(w, http.StatusServiceUnavailable, "The service is temporarily unavailable.")
	case stall, slow:
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	case errorPage:
		w.Header().Set("Content-Type", "text/html")
		_, _ = io.WriteString(w, page)
	case lostReply:
		panic(http.ErrAbortHandler)
	case cutStream:
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(body[:len(body)/2])
		if contentType == jsonType { // An event stream ends cleanly, which only its missing end marker betrays.
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
	default:
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(body)
	}
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_, _ = io.WriteString(w, `{"error":{"message":`+strconv.Quote(message)+`}}`)
}
