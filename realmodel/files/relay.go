package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
)

// relay stands between Belay and the model's server. It counts the answers that
// it passes on, and can stall one in mid-stream, so that a kill lands inside it.
type relay struct {
	*httptest.Server
	proxy *httputil.ReverseProxy

	mu sync.Mutex
	// stall, if set, is asked before each answer.
	stall   func() bool
	stalled bool
	// answered holds the length of the history of each request that got an answer.
	answered []int
}

func newRelay(upstream *url.URL, stall func() bool) *relay {
	r := &relay{stall: stall, proxy: &httputil.ReverseProxy{Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(upstream) }}}
	r.Server = httptest.NewServer(r)
	return r
}

func (r *relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var chat struct{ Messages []json.RawMessage }
	body, err := io.ReadAll(req.Body)
	if err != nil || json.Unmarshal(body, &chat) != nil {
		http.Error(w, "not a chat request", http.StatusBadRequest)
		return
	}
	req.Body = io.NopCloser(bytes.NewReader(body))

	proxy := *r.proxy
	proxy.ModifyResponse = func(resp *http.Response) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		switch {
		case resp.StatusCode != http.StatusOK:
		case r.stall != nil && r.stall():
			r.stall = nil
			resp.Body = &stalledBody{ReadCloser: resp.Body, left: stallAfter, relay: r, request: req}
		default:
			r.answered = append(r.answered, len(chat.Messages))
		}
		return nil
	}
	proxy.ServeHTTP(w, req)
}

func (r *relay) isStalled() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stalled
}

// answers returns how many answers were passed on, and to how many different turns.
func (r *relay) answers() (all, turns int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.answered), len(slices.Compact(slices.Sorted(slices.Values(r.answered))))
}

// stallAfter is how many bytes of a stalled answer get through: an event or two.
const stallAfter = 512

// stalledBody gives the start of an answer, and then nothing until the client goes.
type stalledBody struct {
	io.ReadCloser
	left    int
	relay   *relay
	request *http.Request
}

func (b *stalledBody) Read(p []byte) (int, error) {
	if b.left > 0 {
		n, err := b.ReadCloser.Read(p[:min(len(p), b.left)])
		b.left -= n
		return n, err
	}
	b.relay.mu.Lock()
	b.relay.stalled = true
	b.relay.mu.Unlock()
	<-b.request.Context().Done()
	return 0, b.request.Context().Err()
}
