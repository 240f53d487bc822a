package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/model"
)

// price makes each of the provider's answers cost 0.1, and each request at most 1.
func (r *rig) price(limit float64) {
	r.config.Agent.Limits.Cost = limit
	r.config.ClientPrices = map[string]model.Price{"theirs": {Output: 20_000, MaxOutputTokens: 50}}
}

func TestALimitOnCostChangesNothingUntilItIsReached(t *testing.T) {
	scenario(t, func(r *rig) {
		r.price(1.15)
		converse := func() *agent {
			r.provider.requests = nil
			a := r.agent(prompt, "look")
			a.request.Instructions = ""
			a.gets("done")
			a.says("More.").gets("done")
			return a
		}
		r.start()
		converse().says("Yet more.").isRefused("raise limits.cost")
		through := r.provider.requests
		r.equal("cost", r.show().Cost, &belay.Cost{Spent: new(0.2), Recovery: new(0.0), Saved: new(0.0)})
		r.url = r.provider.URL
		converse()
		r.equal("requests", through, r.provider.requests)
	})
}

func TestReplayToARestartedProgramIsSaved(t *testing.T) {
	scenario(t, func(r *rig) {
		r.price(0)
		r.start(down, charge, done)
		a := r.in("first", prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-1").gets("done")
		r.equal("before the restart", r.show().Cost, &belay.Cost{Spent: new(0.2), Recovery: new(0.0), Saved: new(0.0)})
		r.in("second", prompt, "charge").gets("done")
		r.in("third", prompt, "charge").gets("done")
		want := &belay.Cost{Spent: new(0.2), Recovery: new(0.0), Saved: new(0.2)}
		stats, err := r.runtime.Stats(r.Context(), belay.StatsFilter{})
		r.ok(err)
		r.equal("the run's and the total", []*belay.Cost{r.show().Cost, stats.Total.Cost}, []*belay.Cost{want, want})
	})
}

func TestAnAnswerWithoutUsageCountsAtItsMost(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], true)
	r.price(2.5)
	r.start(reply{whole: `{"choices":[{"index":0,"message":{"role":"assistant","content":"done"},"finish_reason":"stop"}]}`})
	a := r.agent(prompt)
	a.gets("done")
	a.says("More.").gets("done")
	a.says("Yet more.").isRefused("usage was not reported")
	r.equal("cost", r.show().Cost, &belay.Cost{Recovery: new(0.0), Saved: new(0.0), Partial: true, UnknownAttempts: 2, AtMost: new(2.0)})
}

func TestALimitOnCostAsksAStreamForItsUsage(t *testing.T) {
	const request = `{"model":"theirs","stream":true,"messages":[{"role":"user","content":"Question %d."}]}`
	uncounted := reply{whole: `{"choices":[{"index":0,"message":{"role":"assistant","content":"done"},"finish_reason":"stop"}]}`}
	unknownField := reply{status: http.StatusBadRequest, whole: `{"error":{"message":"Unrecognized request argument supplied: stream_options"}}`}
	for name, test := range map[string]struct {
		limit float64
		// ifAsked is the provider's reply to a request for usage.
		ifAsked      reply
		wantRequests int
		wantSpent    *float64
	}{
		"a server that counts":  {limit: 1.5, ifAsked: done, wantRequests: 3, wantSpent: new(0.3)},
		"a server that refuses": {limit: 3, ifAsked: unknownField, wantRequests: 6},
		"no limit":              {ifAsked: unknownField, wantRequests: 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, formats[0], true)
			r.price(test.limit)
			r.provider.script = func(_ int, body string) reply {
				if strings.Contains(body, `"include_usage":true`) {
					return test.ifAsked
				}
				return uncounted
			}
			r.start()
			for n := range 3 {
				status, reply := r.post(r.Context(), "/v1/chat/completions", fmt.Sprintf(request, n))
				// A program that has not asked for usage may read the first choice of every chunk.
				if status != http.StatusOK || !strings.HasSuffix(reply, "[DONE]\n\n") || strings.Contains(reply, `"choices":[]`) {
					t.Fatalf("request %d: got %d %s", n, status, reply)
				}
			}
			r.equal("requests", r.provider.count(), test.wantRequests)
			r.equal("spent", r.show().Cost.Spent, test.wantSpent)
		})
	}
}

func TestWhatALimitOnCostCannotCoverIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.config.Agent.Limits.Cost = 100
	r.config.ClientPrices = map[string]model.Price{"theirs": {Input: 1, Output: 1}}
	r.start()
	const ask = `"messages":[{"role":"user","content":"Hi."}]`
	for _, test := range [][3]string{
		{"/v1/chat/completions", `{"model":"other",` + ask + `}`, "client_models.prices"},
		{"/v1/responses", `{"model":"theirs","input":"Hi.","background":true}`, "journal cannot hold"},
		{"/v1/responses", `{"model":"theirs","input":"Hi.","tools":[{"type":"web_search"}]}`, "max_input_tokens"},
		{"/v1/completions", `{"model":"theirs","prompt":"Hi."}`, "this API"},
	} {
		status, reply := r.post(r.Context(), test[0], test[1])
		if status != http.StatusBadRequest || !strings.Contains(reply, "limits.cost cannot be kept") || !strings.Contains(reply, test[2]) {
			t.Errorf("%s: got %d %s", test[1], status, reply)
		}
	}
	r.equal("requests", r.provider.count(), 0)

	r.config.Fallbacks = map[string][]model.Model{"*": r.models(r.provider)}
	if _, err := gateway.New(r.config); err == nil || !strings.Contains(err.Error(), "has no price") {
		t.Errorf("with a fallback that has no price, the error is %v", err)
	}
}
