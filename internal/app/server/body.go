package server

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

// slowestBody is the least rate, in bytes a second, that a body must keep up.
const slowestBody = 16 << 10

var errSlowBody = fmt.Errorf("the request's body came too slowly: it must keep up %d KiB a second, and not stall for %v", slowestBody>>10, readPatience)

// pacedBody fails once its sender has kept it waiting for longer than its credit,
// which each byte adds to.
type pacedBody struct {
	io.ReadCloser
	conn   *http.ResponseController
	credit time.Duration
	err    error
}

func (b *pacedBody) Read(p []byte) (n int, err error) {
	// A deadline that was set after the body's end would cancel the request.
	if b.err != nil {
		return 0, b.err
	}
	deadline := time.Now().Add(b.credit)
	_ = b.conn.SetReadDeadline(deadline)
	if n, b.err = b.ReadCloser.Read(p); errors.Is(b.err, os.ErrDeadlineExceeded) {
		b.err = errSlowBody
	}
	b.credit = min(time.Until(deadline)+time.Duration(n)*time.Second/slowestBody, readPatience)
	return n, b.err
}
