// Package httpx is the HTTP client under every model and route: one that sends
// a request at most once and knows whether it left.
package httpx

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/belay/belay/failure"
)

// MaxBody is the most bytes read of one response.
const MaxBody = 16 << 20

// Client returns a client like base, or a default one if base is nil, that
// neither resends a request nor follows a redirect. Its errors wrap a
// *failure.Error.
func Client(base *http.Client) *http.Client {
	var client http.Client
	if base != nil {
		client = *base
	}
	if client.Transport == nil {
		client.Transport = http.DefaultTransport
	}
	client.Transport = once{client.Transport}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &client
}

type once struct{ next http.RoundTripper }

func (o once) RoundTrip(req *http.Request) (*http.Response, error) {
	var dialing, connected atomic.Bool
	req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { dialing.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}))
	// The transport resends only what it can rewind.
	req.GetBody = nil
	if req.Body == nil || req.Body == http.NoBody {
		req.Body = io.NopCloser(strings.NewReader(""))
	}
	resp, err := o.next.RoundTrip(req)
	if err != nil {
		return nil, &failure.Error{Class: failure.Transient, Rule: "network", NotRun: dialing.Load() && !connected.Load(), Err: err}
	}
	return resp, nil
}

// ReadBody reads and closes a response's body. Its error is a *failure.Error.
func ReadBody(resp *http.Response) ([]byte, error) {
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, MaxBody+1))
	switch {
	case err != nil:
		return nil, &failure.Error{Class: failure.Transient, Rule: "cut-body", Status: resp.StatusCode, Err: err}
	case len(body) > MaxBody:
		return nil, &failure.Error{Class: failure.Permanent, Rule: "too-large", Status: resp.StatusCode,
			Message: fmt.Sprintf("the response is larger than the limit of %d MiB; ask for less", MaxBody>>20)}
	}
	return body, nil
}
