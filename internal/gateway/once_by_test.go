package gateway_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/journal"
)

func TestOtherRunsWaitForAWrappedWriteWithTheirValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt, _ := belay.New(belay.Config{Store: journal.NewMemory()})
		g, _ := gateway.New(gateway.Config{Runtime: rt, Agent: &belay.Agent{Name: "steps"}})
		defer g.Shutdown()
		post := func(path, body string) gjson.Result {
			reply := httptest.NewRecorder()
			g.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/runs/"+path, strings.NewReader(body)))
			return gjson.Parse(reply.Body.String())
		}
		const claim = `{"tool": "charge", "effect": "write", "arguments": {"invoice": 17}, "occurrence": 1, "policy": {"once_by": ["invoice"]}}`
		post("first/claim", claim)
		replies := make(chan gjson.Result, 3)
		for n := range cap(replies) {
			go func() { replies <- post(fmt.Sprint(n, "/claim"), claim) }()
		}
		synctest.Wait()
		post("first/report", `{"step": "1", "attempt": 1, "result": "rcpt-1"}`)
		for range cap(replies) {
			if reply := <-replies; reply.Get("result").Str != "rcpt-1" {
				t.Errorf("got %s, want the first run's receipt", reply.Raw)
			}
		}
	})
}

func TestAProgramIsToldOfAWriteWhoseRunIsForgotten(t *testing.T) {
	for _, kind := range toolKinds {
		t.Run(kind.name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay := kind.install(r, onceByInvoice())
				var told string
				r.provider.script = func(_ int, body string) reply {
					if told = body; strings.Contains(body, "rcpt-") || strings.Contains(body, "erased") {
						return done
					}
					return charge
				}
				r.start()
				r.inRun("r0").agent(prompt, "charge").finishes(kind, pay)
				for _, g := range r.gateways {
					g.Shutdown() // The run's end is recorded after its last answer has been sent.
				}
				r.start()
				_, err := r.runtime.Forget(r.Context(), belay.ForgetOptions{RunID: "r0"})
				r.ok(err)
				r.inRun("r0").agent(prompt, "charge").isRefused("has been forgotten")

				r.agent(prompt, "charge").finishes(kind, pay)
				r.counts(told, map[string]int{"its result has been erased": 1, "rcpt-": 0})
				r.equal("charges", pay.count(), 1)
				// Only a tool that Belay does not see run can have reported an error as its result.
				r.equal("the doubt on its result", strings.Contains(told, "may have been an error"), kind.name == toolKinds[2].name)
			})
		})
	}
}

func TestAStepGetsAnErrorForAnErasedResult(t *testing.T) {
	r, till := withSteps(t)
	charge := till.function(belay.Write, obj{"once_by": []string{"invoice"}})
	first := r.inRun("r0").scope()
	first.step(charge, bill(17))
	first.leaves(obj{}, belay.StatusSucceeded)
	_, err := r.runtime.Forget(r.Context(), belay.ForgetOptions{RunID: "r0"})
	r.ok(err)
	r.counts(r.scope().step(charge, bill(17)), map[string]int{"refused": 1, "the result erased": 1})
	r.equal("the charges", len(till.keys), 1)
}
