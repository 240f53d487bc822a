package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

const clientKey = "client-key-0123456789"

// rig is a provider and two gateways on one store. Requests go to each in turn, so
// every test also shows that it does not matter which one is reached.
type rig struct {
	*testing.T
	format   *format
	stream   bool
	provider *provider
	store    journal.Store
	config   gateway.Config
	runtime  *belay.Runtime
	gateways []*gateway.Gateway
	url      string
	// headers are added to the model requests of agents.
	headers map[string]string
	// ended is told when a gateway has finished with a connection.
	ended chan struct{}
}

// scenario runs a test in each format, streamed and not.
func scenario(t *testing.T, test func(*rig)) {
	t.Parallel()
	for _, f := range formats {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(f.name, "/stream=", stream), func(t *testing.T) {
				t.Parallel()
				test(newRig(t, f, stream))
			})
		}
	}
}

func newRig(t *testing.T, f *format, stream bool) *rig {
	r := &rig{T: t, format: f, stream: stream, provider: newProvider(t, done), store: journal.NewMemory(), ended: make(chan struct{}, 1000)}
	r.config = gateway.Config{OpenAIBaseURL: r.provider.URL + "/v1", AnthropicBaseURL: r.provider.URL, GeminiBaseURL: r.provider.URL,
		Agent: &belay.Agent{Name: "rig", Retry: belay.Retry{Base: time.Millisecond, Cap: time.Millisecond}}}
	if f.isGemini() {
		r.provider.gemini = f
	}
	return r
}

// start brings the gateways up, with a provider that gives these replies.
func (r *rig) start(replies ...reply) {
	if len(replies) > 0 {
		r.provider.script = inOrder(replies...)
	}
	r.gateways = nil
	for range 2 {
		var err error
		r.runtime, err = belay.New(belay.Config{Store: r.store})
		r.ok(err)
		r.config.Runtime = r.runtime
		g, err := gateway.New(r.config)
		r.ok(err)
		r.gateways = append(r.gateways, g)
		r.Cleanup(g.Shutdown)
	}
	var n atomic.Int64
	gateways := r.gateways
	if r.config.Program != "" {
		gateways = gateways[:1]
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		defer func() { r.ended <- struct{}{} }()
		gateways[int(n.Add(1))%len(gateways)].ServeHTTP(w, req)
	}))
	r.Cleanup(server.Close)
	r.url = server.URL + "/runs/r1"
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// counts checks how often each of some texts is in another.
func (r *rig) counts(in string, want map[string]int) {
	r.Helper()
	for s, n := range want {
		if got := strings.Count(in, s); got != n {
			r.Errorf("%q is there %d times, want %d, in:\n%s", s, got, n, in)
		}
	}
}

func (r *rig) show() *belay.Timeline {
	r.Helper()
	timeline, err := r.runtime.Show(r.Context(), "r1")
	r.ok(err)
	return timeline
}

func (r *rig) post(ctx context.Context, path, body string) (status int, reply string) {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, r.url+path, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+clientKey)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data)
}

// agent is a client's own loop. It uses Belay's adapters as its SDK, whose readers
// accept nothing but a whole and well-formed answer.
type agent struct {
	*rig
	model   model.Model
	request model.Request
}

// shaping makes an adapter's requests those of a client that does not stream.
type shaping struct{ stream bool }

func (s shaping) RoundTrip(req *http.Request) (*http.Response, error) {
	if unstream(req, s.stream); !s.stream {
		data, _ := io.ReadAll(req.Body)
		body := strings.Replace(string(data), `"stream":true`, `"stream":false`, 1)
		req.Body, req.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	}
	return http.DefaultTransport.RoundTrip(req)
}

var starts atomic.Int64

// agent starts the program anew. Its instructions and the order of its tools drift.
func (r *rig) agent(prompt string, tools ...string) *agent {
	m, err := r.format.model(model.Config{Model: "theirs", BaseURL: r.url + "/v1", APIKey: clientKey, Headers: r.headers,
		Options: map[string]any{"vendor_option": obj{"depth": 3}}, HTTPClient: &http.Client{Transport: shaping{r.stream}}})
	r.ok(err)
	a := &agent{rig: r, model: m}
	n := starts.Add(1)
	a.request.Instructions = fmt.Sprintf("It is 09:%02d:%02d.", n/60%60, n%60)
	for _, name := range tools {
		a.request.Tools = append(a.request.Tools, model.Tool{Name: name})
	}
	if n%2 == 0 {
		slices.Reverse(a.request.Tools)
	}
	return a.says(prompt)
}

func (a *agent) says(prompt string) *agent {
	a.request.Messages = append(a.request.Messages, model.Message{Role: model.User, Parts: []model.Part{{Text: prompt}}})
	return a
}

func (a *agent) try(ctx context.Context, onText func()) (*model.Answer, error) {
	var streamed strings.Builder
	for chunk, err := range a.model.Stream(ctx, &a.request) {
		if streamed.WriteString(chunk.Text); chunk.Text != "" && onText != nil {
			onText()
		}
		if chunk.Answer != nil {
			nameCalls(chunk.Answer.Parts)
			a.equal("the streamed text", streamed.String(), model.Text(chunk.Answer.Parts))
			a.request.Messages = append(a.request.Messages, model.Message{Role: model.Assistant, Parts: chunk.Answer.Parts, Origin: a.model.Info().ID})
		}
		if chunk.Answer != nil || err != nil {
			return chunk.Answer, err
		}
	}
	panic("the stream has no end")
}

// gets makes a request, and checks the answer's text or the names of its calls.
func (a *agent) gets(want string) []model.Call {
	a.Helper()
	answer, err := a.try(a.Context(), nil)
	a.ok(err)
	parts := []string{model.Text(answer.Parts)}
	for _, call := range model.Calls(answer.Parts) {
		parts = append(parts, "<"+call.Name+">")
	}
	if got := strings.Join(parts, ""); got != want {
		a.Fatalf("the answer is %q, want %q", got, want)
	}
	return model.Calls(answer.Parts)
}

func (a *agent) isRefused(want string) {
	a.Helper()
	if answer, err := a.try(a.Context(), nil); err == nil || !strings.Contains(err.Error(), "400") || !strings.Contains(err.Error(), want) {
		a.Fatalf("got %+v and the error %v, want a 400 with %q", answer, err, want)
	}
}

// reports gives the last answer's calls their results.
func (a *agent) reports(results ...string) *agent {
	message := model.Message{Role: model.ToolResults}
	for i, call := range model.Calls(a.request.Messages[len(a.request.Messages)-1].Parts) {
		message.Parts = append(message.Parts, model.Part{Result: &model.Result{CallID: call.ID, Name: call.Name, Text: results[i]}})
	}
	a.request.Messages = append(a.request.Messages, message)
	return a
}

// mcp makes one call on a new connection, and marks an error with a "!".
func (r *rig) mcp(ctx context.Context, name string, arguments any) string {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "rig"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: r.url + "/mcp"}, nil)
	if err != nil {
		return "!" + err.Error()
	}
	defer session.Close()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: arguments})
	switch {
	case err != nil:
		return "!" + err.Error()
	case result.IsError:
		return "!" + result.Content[0].(*mcp.TextContent).Text
	}
	return result.Content[0].(*mcp.TextContent).Text
}

// service keeps the ledger of a tool that the gateway offers.
type service struct {
	before func() error

	mu     sync.Mutex
	ledger []string
}

func (r *rig) offer(name string, effect belay.Effect) (*service, *belay.Tool) {
	s := new(service)
	tool := belay.NewTool(name, "", effect, func(_ context.Context, in obj) (string, error) {
		s.mu.Lock()
		s.ledger = append(s.ledger, text(in))
		n := len(s.ledger)
		s.mu.Unlock()
		if s.before != nil {
			if err := s.before(); err != nil {
				return "", err
			}
		}
		return fmt.Sprint("rcpt-", n), nil
	})
	r.config.Agent.Tools = append(r.config.Agent.Tools, tool)
	return s, tool
}

func (s *service) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.ledger)
}
