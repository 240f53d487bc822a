package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// hostedScenario runs a test with a request that lets the provider run a tool that can write.
func hostedScenario(t *testing.T, test func(r *rig, send func() string)) {
	t.Parallel()
	for path, body := range map[string]string{
		"/responses": `{"model":"m","stream":%t,"input":"Charge invoice 17.",` +
			`"tools":[{"type":"mcp","server_label":"pay","server_url":"https://pay.example","require_approval":"never"}]}`,
		"/messages": `{"model":"m","stream":%t,"max_tokens":9,"messages":[{"role":"user","content":"Charge invoice 17."}],` +
			`"mcp_servers":[{"type":"url","name":"pay","url":"https://pay.example"}]}`,
		geminiPath: `{"labels":{"stream":"%t"},"contents":[{"parts":[{"text":"Charge invoice 17."}]}],"tools":[{"mcpServers":[{"name":"pay"}]}]}`,
	} {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(path[1:], "/stream=", stream), func(t *testing.T) {
				t.Parallel()
				r := newRig(t, formatAt(path), stream)
				test(r, func() string {
					status, reply := r.post(r.Context(), "/v1"+r.path(), fmt.Sprintf(body, stream))
					if status == http.StatusOK {
						return "served"
					}
					return reply
				})
			})
		}
	}
}

// brokenAnswer is a failure after which the provider may have run its tools.
func (r *rig) brokenAnswer() reply {
	if r.stream {
		return reply{cut: true}
	}
	return down
}

func TestARequestWithHostedToolsIsSentAgainOnlyOnceAPersonSaysThatItDidNotRun(t *testing.T) {
	hostedScenario(t, func(r *rig, send func() string) {
		r.start(r.brokenAnswer(), done)
		for range 2 {
			r.counts(send(), map[string]int{"may or may not have run": 1})
			r.start()
		}
		r.equal("pending, requests", []any{r.pendingSteps(), r.provider.count()}, []any{"1 unknown", 1})
		r.ok(r.runtime.ResolveNotRun(r.Context(), "r1", "1", 0))
		r.equal("replies, requests", []any{send(), send(), r.provider.count()}, []any{"served", "served", 2})
	})
}

func TestTheModelIsToldWhatAPersonFoundOfItsHostedTools(t *testing.T) {
	hostedScenario(t, func(r *rig, send func() string) {
		r.start(r.brokenAnswer(), done)
		send()
		r.ok(r.runtime.ResolveDone(r.Context(), "r1", "1", "invoice 17 was charged"))
		r.equal("replies, requests", []any{send(), send(), r.provider.count()}, []any{"served", "served", 2})
		r.counts(r.provider.last(), map[string]int{"invoice 17 was charged": 1, "Charge invoice 17.": 1})
	})
}

func TestARequestWithHostedToolsIsRetriedIfItWasRefusedOrTheyAreReads(t *testing.T) {
	t.Run("refused", func(t *testing.T) {
		hostedScenario(t, func(r *rig, send func() string) {
			r.start(reply{status: http.StatusTooManyRequests}, done)
			r.equal("reply, requests", []any{send(), r.provider.count()}, []any{"served", 2})
		})
	})
	t.Run("reads", func(t *testing.T) {
		hostedScenario(t, func(r *rig, send func() string) {
			r.config.Agent.HostedReads = []string{"pay"}
			r.start(r.brokenAnswer(), done)
			r.equal("reply, requests", []any{send(), r.provider.count()}, []any{"served", 2})
		})
	})
}

func TestARequestWithHostedToolsIsPendingInACancelledRun(t *testing.T) {
	hostedScenario(t, func(r *rig, send func() string) {
		r.start(r.brokenAnswer())
		send()
		r.ok(r.runtime.Cancel(r.Context(), "r1"))
		r.equal("pending", r.pendingSteps(), "1 unknown")
		r.ok(r.runtime.ResolveDone(r.Context(), "r1", "1", "charged"))
		r.equal("pending once settled", r.pendingSteps(), "")
	})
}

func TestNoCallIsServedAfterAStopReasonThatForbidsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	spoiling := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		answer := httptest.NewRecorder()
		r.provider.ServeHTTP(answer, req)
		_, _ = io.WriteString(w, strings.Replace(answer.Body.String(), `"finish_reason":"tool_calls"`, `"finish_reason":"schema_enforcement_failed"`, 1))
	}))
	t.Cleanup(spoiling.Close)
	r.config.OpenAIBaseURL = spoiling.URL + "/v1"
	for _, r.stream = range []bool{false, true} {
		r.provider.script = func(n int, _ string) reply { return []reply{charge, done}[n%2] }
		r.start()
		r.inRun(fmt.Sprint(r.stream)).agent(prompt, "charge").gets("done")
		r.counts(r.provider.last(), map[string]int{"could not be used": 1})
	}
}
