package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/gateway"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
	"github.com/belay/belay/model/openai"
)

// provider is a scripted model that asks for a charge, and then repeats its receipt.
type provider struct {
	*httptest.Server
	requests atomic.Int64
}

func newProvider() *provider {
	p := new(provider)
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if p.requests.Add(1); r.URL.Path != "/v1/chat/completions" || r.Header.Get("Authorization") != "Bearer the-clients-key" {
			fmt.Fprintf(w, "%s %s %s", r.URL.Path, r.Header.Get("Belay-Start"), body)
			return
		}
		delta, finish := `{"tool_calls":[{"index":0,"id":"call_1","type":"function","function":{"name":"charge","arguments":"{}"}}]}`, "tool_calls"
		if _, receipt, ok := strings.Cut(string(body), "rcpt-"); ok {
			delta, finish = `{"content":"rcpt-`+receipt[:strings.IndexByte(receipt, '"')]+`"}`, "stop"
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"choices\":[{\"index\":0,\"delta\":%s,\"finish_reason\":%q}]}\n\ndata: [DONE]\n\n", delta, finish)
	}))
	return p
}

// framework is an agent's loop that knows nothing of Belay's runtime.
type framework struct {
	client      *http.Client
	baseURL     string
	charges     atomic.Int64
	afterCharge error
}

func (f *framework) run(ctx context.Context, prompt string) (string, error) {
	sdk, err := openai.Chat(model.Config{Model: "scripted", BaseURL: f.baseURL, APIKey: "the-clients-key", HTTPClient: f.client})
	req := &model.Request{Tools: []model.Tool{{Name: "charge"}}, Messages: []model.Message{{Role: model.User, Parts: []model.Part{{Text: prompt}}}}}
	for err == nil {
		var answer *model.Answer
		for chunk, err := range sdk.Stream(ctx, req) {
			if err != nil {
				return "", err
			}
			answer = chunk.Answer
		}
		calls := model.Calls(answer.Parts)
		if len(calls) == 0 {
			return model.Text(answer.Parts), nil
		}
		receipt := &model.Result{CallID: calls[0].ID, Name: "charge", Text: fmt.Sprint("rcpt-", f.charges.Add(1))}
		req.Messages = append(req.Messages, model.Message{Role: model.Assistant, Parts: answer.Parts}, model.Message{Role: model.ToolResults, Parts: []model.Part{{Result: receipt}}})
		err = f.afterCharge
	}
	return "", err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T) (*gateway.Gateway, *belay.Runtime, *provider, *framework) {
	t.Parallel()
	p := newProvider()
	t.Cleanup(p.Close)
	rt, err := belay.New(belay.Config{Store: journal.NewMemory()})
	must(t, err)
	g, err := gateway.New(gateway.Config{Runtime: rt, Upstreams: []string{p.URL + "/v1"}})
	must(t, err)
	t.Cleanup(func() { must(t, g.Close()) })
	return g, rt, p, &framework{client: &http.Client{Transport: g}, baseURL: p.URL + "/v1"}
}

func TestConcurrentJobsEachGetTheirOwnReceipt(t *testing.T) {
	g, _, p, agent := start(t)
	var receipts [2][20]string
	for pass := range receipts {
		var jobs sync.WaitGroup
		for i := range receipts[pass] {
			jobs.Go(func() {
				if _, err := g.Run(t.Context(), fmt.Sprint("job/", i), func(ctx context.Context) (err error) {
					receipts[pass][i], err = agent.run(ctx, "Charge.")
					return err
				}); err != nil {
					t.Error(err)
				}
			})
		}
		jobs.Wait()
	}
	distinct := map[string]bool{}
	for _, receipt := range receipts[0] {
		distinct[receipt] = true
	}
	if receipts[0] != receipts[1] || len(distinct) != 20 || agent.charges.Load() != 20 || p.requests.Load() != 40 {
		t.Errorf("got %d charges, %d requests and the receipts %v", agent.charges.Load(), p.requests.Load(), receipts)
	}
}

func TestAFrameworkFinishesOnAFallbackOfAnotherFormat(t *testing.T) {
	_, rt, _, _ := start(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/messages" || r.Header.Get("Authorization") != "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, `{"content":[{"type":"text","text":"From the fallback."}],"stop_reason":"end_turn"}`)
	}))
	defer server.Close()
	spare, err := anthropic.New(model.Config{Model: "spare", BaseURL: server.URL})
	must(t, err)
	g, err := gateway.New(gateway.Config{Runtime: rt, Fallbacks: map[string][]model.Model{"scripted": {spare}}})
	must(t, err)
	defer g.Close()
	agent, answer := &framework{client: &http.Client{Transport: g}, baseURL: server.URL + "/v1"}, ""
	if _, err = g.Run(t.Context(), "job", func(ctx context.Context) (err error) {
		answer, err = agent.run(ctx, "Charge.")
		return err
	}); answer != "From the fallback." {
		t.Errorf("got %q and the error %v", answer, err)
	}
	if _, err := gateway.New(gateway.Config{Runtime: rt, Fallbacks: map[string][]model.Model{"*": {nil}}}); !errors.Is(err, belay.ErrUsage) {
		t.Errorf("a fallback with no format gives the error %v", err)
	}
}

func TestAChargeWithNoResultPausesTheRun(t *testing.T) {
	g, rt, _, agent := start(t)
	agent.afterCharge = errors.New("timeout")
	var answer string
	job := func(ctx context.Context) (err error) {
		answer, err = agent.run(ctx, "Charge.")
		return err
	}
	for range 2 {
		_, err := g.Run(t.Context(), "job", job)
		if paused, ok := errors.AsType[*belay.PausedError](err); !ok || paused.Pending[0].Step != "1.0" {
			t.Fatalf("got %v", err)
		}
	}
	must(t, rt.ResolveDone(t.Context(), "job", "1.0", "rcpt-9"))
	if _, err := g.Run(t.Context(), "job", job); err != nil || answer != "rcpt-9" || agent.charges.Load() != 1 {
		t.Errorf("got %q and %v after %d charges", answer, err, agent.charges.Load())
	}
}

func TestOtherRequestsAreLeftAlone(t *testing.T) {
	g, _, p, agent := start(t)
	post := func(ctx context.Context, body string) {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, p.URL+"/v1/messages", strings.NewReader(body))
		resp, err := agent.client.Do(req)
		must(t, err)
		defer resp.Body.Close()
		if got, _ := io.ReadAll(resp.Body); string(got) != "/v1/messages  "+body {
			t.Errorf("got %s", got)
		}
	}
	var outlived context.Context
	result, err := g.Run(t.Context(), "job", func(ctx context.Context) error {
		outlived = ctx
		post(ctx, `{"to":"+15550100","text":"Paid."}`)
		return nil
	})
	if err != nil || result.Reason == "" {
		t.Errorf("got %+v and %v, want a success that says that nothing went through Belay", result, err)
	}
	post(outlived, `{"model":"m","messages":[]}`)
}

func TestAPanicLetsTheNextStartIn(t *testing.T) {
	g, _, _, _ := start(t)
	func() {
		defer func() { _ = recover() }()
		_, _ = g.Run(t.Context(), "job", func(context.Context) error { panic("a bug") })
	}()
	_, err := g.Run(t.Context(), "job", func(context.Context) error { return nil })
	must(t, err)
}

type naming string

func (upstream naming) RoundTrip(req *http.Request) (*http.Response, error) {
	req.Header.Set("Belay-Upstream", string(upstream))
	return http.DefaultTransport.RoundTrip(req)
}

func TestTheHandlerTakesOnlyListedUpstreams(t *testing.T) {
	g, _, p, agent := start(t)
	server := httptest.NewServer(g)
	defer server.Close()
	agent.baseURL = server.URL + "/runs/job/v1"
	agent.client = &http.Client{Transport: naming(p.URL + "/other")}
	if _, err := agent.run(t.Context(), "Charge."); err == nil || p.requests.Load() > 0 {
		t.Errorf("got %v after %d requests", err, p.requests.Load())
	}
	agent.client = &http.Client{Transport: naming(p.URL + "/v1")}
	for range 2 {
		if answer, err := agent.run(t.Context(), "Charge."); answer != "rcpt-1" {
			t.Errorf("got %q and %v", answer, err)
		}
	}
}

func TestBadUsage(t *testing.T) {
	g, rt, _, _ := start(t)
	for _, config := range []gateway.Config{{}, {Runtime: rt, Upstreams: []string{"api.example"}}, {Runtime: rt, Declared: []*belay.Tool{nil}},
		{Runtime: rt, Declared: []*belay.Tool{{Name: "search", Effect: belay.Read, OnceBy: []string{"query"}}}}} {
		if _, err := gateway.New(config); !errors.Is(err, belay.ErrUsage) {
			t.Errorf("got %v for %+v", err, config)
		}
	}
	for _, id := range []string{"", "..", strings.Repeat("x", 201)} {
		if _, err := g.Run(t.Context(), id, nil); !errors.Is(err, belay.ErrUsage) {
			t.Errorf("got %v for the id %q", err, id)
		}
	}
}
