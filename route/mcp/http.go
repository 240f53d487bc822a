package mcp

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
)

const (
	sessionHeader  = "Mcp-Session-Id"
	revisionHeader = "Mcp-Protocol-Version"
	eventStream    = "text/event-stream"
)

// sessionComplaint matches the 400 that many servers send in place of a 404
// when they have restarted.
var sessionComplaint = regexp.MustCompile(`(?i)session[ _-]?id|(invalid|unknown|no) session|session (not found|expired)|not initialized|protocol[ -]version`)

// endpoint is the HTTP transport under the SDK's. It adds the headers of the
// configuration and the session, and classifies a response that is a failure,
// of which the SDK would keep only the status text.
type endpoint struct {
	server *Server
	url    *url.URL
	header http.Header
	client *http.Client
	// sessionInURL is set for the older transport.
	sessionInURL bool

	mu        sync.Mutex
	sessionID string
	revision  string
}

func newEndpoint(server *Server, address *url.URL) *endpoint {
	return &endpoint{server: server, url: address, header: server.header, client: httpx.Client(server.config.HTTPClient), sessionInURL: server.config.SSE}
}

func (e *endpoint) openSSE(ctx context.Context) (sdk.Connection, error) {
	transport := sdk.SSEClientTransport{Endpoint: e.url.String(), HTTPClient: httpx.Through(e.client, e), MaxEventSize: httpx.MaxBody}
	return transport.Connect(ctx)
}

func (e *endpoint) session() (id, revision string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.sessionID, e.revision
}

func (e *endpoint) RoundTrip(req *http.Request) (*http.Response, error) {
	// The older transport lets the server name the address for messages.
	if !sameOrigin(req.URL, e.url) {
		return nil, unsent(fmt.Errorf("it wants its messages at another host, %q; configure that address if you trust it", req.URL.Host))
	}
	req = req.Clone(req.Context())
	for name, values := range e.header {
		if req.Header.Get(name) == "" { // the protocol's own headers stand
			req.Header[name] = values
		}
	}
	req.Host = cmp.Or(e.header.Get("Host"), req.Host)
	id, revision := e.session()
	if id != "" {
		req.Header.Set(sessionHeader, id)
	}
	// The SDK takes the revision from the context, in which that of a request being served may have come along.
	if revision != "" && e.header.Get(revisionHeader) == "" {
		req.Header.Set(revisionHeader, revision)
	}
	resp, err := e.authorized(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, e.refusal(req, resp, id != "" || e.sessionInURL && req.Method == http.MethodPost)
	}
	if issued := resp.Header.Get(sessionHeader); issued != "" && id == "" {
		e.mu.Lock()
		e.sessionID = issued
		e.mu.Unlock()
	}
	resp.Header.Del(sessionHeader) // or the SDK would end the session with the request
	return resp, nil
}

func (e *endpoint) refusal(req *http.Request, resp *http.Response, inSession bool) *failure.Error {
	body, _ := httpx.ReadBody(resp) // the status stands without it
	status := resp.StatusCode
	if status == http.StatusNotFound && inSession || status == http.StatusBadRequest && sessionComplaint.Match(body) {
		return unsent(fmt.Errorf("%w: %s: %s", errSessionOver, resp.Status, bytes.TrimSpace(body)))
	}
	failed := classifyHTTP(resp, body, exchangeOf(req.Context()).rules)
	if status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect {
		if to, err := req.URL.Parse(resp.Header.Get("Location")); err == nil && sameOrigin(to, e.url) {
			failed.Err = &movedError{to}
		}
	}
	return e.adviseLogin(failed, resp)
}

// classifyHTTP returns the failure in a response that holds no result.
func classifyHTTP(resp *http.Response, body []byte, rules []failure.Rule) *failure.Error {
	status := resp.StatusCode
	failed := failure.Classify(failure.Response{From: failure.Tool, Status: status, Header: resp.Header, Body: body}, rules...)
	if failed == nil {
		return lost(fmt.Errorf("the answer, %s with the type %q, is not JSON-RPC", resp.Status, resp.Header.Get("Content-Type")))
	}
	if status/100 == 3 || status == http.StatusNotFound || status == http.StatusMethodNotAllowed {
		// It is the endpoint that is missing, not the thing asked for. A check
		// must not take this as proof that a write did not run.
		failed.Class, failed.Status = failure.Transient, 0
		failed.Message = fmt.Sprintf("no MCP endpoint answers there (%s); check the url, and whether it needs the sse transport: %s", resp.Status, failed.Message)
	}
	failed.Message = cmp.Or(failed.Message, resp.Status)
	return failed
}

// movedError is a redirect within the endpoint's origin.
type movedError struct{ to *url.URL }

func (e *movedError) Error() string { return "moved to " + e.to.Path }

// reply is the HTTP transport of one request that awaits a response. It bounds
// the body, and classifies one that is not JSON-RPC.
type reply struct {
	from *endpoint
	// stream is set if the response is an event stream.
	stream *stream
}

func (r *reply) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := r.from.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if isEventStream(resp) {
		r.stream = &stream{body: resp.Body, left: httpx.MaxBody, closed: make(chan struct{})}
		resp.Body = r.stream
		return resp, nil
	}
	body, err := httpx.ReadBody(resp)
	if err != nil {
		return nil, err
	}
	message, _ := jsonrpc.DecodeMessage(body)
	if _, ok := message.(*jsonrpc.Response); !ok {
		return nil, classifyHTTP(resp, body, exchangeOf(req.Context()).rules)
	}
	resp.Header.Set("Content-Type", "application/json")
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

func isEventStream(resp *http.Response) bool {
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	return kind == eventStream
}
