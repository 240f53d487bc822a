package gateway

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/tracecontext"
)

// scope is the call of [Gateway.Run] that a context belongs to.
type scope struct {
	runID string
	start string
	over  atomic.Bool
}

type scopeKey struct{ *Gateway }

// modelPath splits the path of a model request into the provider's base and the rest.
var modelPath = regexp.MustCompile(`^(.*)(/chat/completions|/responses|/messages|(/models/[^/]+:(?:generateContent|streamGenerateContent)))$`)

// RoundTrip takes a model request into the run that its context belongs to. It sends any other
// request, and every request outside [Gateway.Run], on as it is.
func (g *Gateway) RoundTrip(req *http.Request) (*http.Response, error) {
	s, _ := req.Context().Value(scopeKey{g}).(*scope)
	path := modelPath.FindStringSubmatch(req.URL.EscapedPath())
	// An AWS signature covers the body, which Belay may have to add to.
	signed := strings.HasPrefix(req.Header.Get("Authorization"), "AWS4-")
	if s == nil || s.over.Load() || path == nil || req.Method != http.MethodPost || req.Body == nil || signed {
		return g.outside.RoundTrip(req)
	}
	body, err := io.ReadAll(req.Body)
	if req.Body.Close(); err != nil {
		return nil, err
	}
	sent := req.Clone(req.Context())
	sent.Body = io.NopCloser(bytes.NewReader(body))
	if !isForModel(path[1], body) {
		return g.outside.RoundTrip(sent)
	}

	version := "/v1"
	if path[3] != "" {
		version = "/v1beta"
	}
	if sent.URL, err = url.Parse("http://belay/runs/" + url.PathEscape(s.runID) + version + path[2]); err != nil {
		return nil, err
	}
	sent.Host, sent.URL.RawQuery = "", req.URL.RawQuery
	sent.Header.Set("Belay-Start", s.start)
	sent.Header.Set("Belay-Upstream", req.URL.Scheme+"://"+req.URL.Host+path[1])
	sent.Header.Set("Belay-Program-Key", g.core.ProgramKey)
	sent.Header = tracecontext.Header(req.Context(), sent.Header)
	resp, err := g.inside.RoundTrip(sent)
	if err == nil {
		resp.Request = req
	}
	return resp, err
}

// isForModel tells a model request from another API's request to the same path, such as a text message.
// Azure may have the model in the base URL.
func isForModel(base string, body []byte) bool {
	has := func(field string) bool { return gjson.GetBytes(body, field).Exists() }
	named := has("model") || strings.Contains(base, "/openai/deployments/")
	return has("contents") || named && (has("messages") || has("input") || has("prompt") || has("previous_response_id"))
}
