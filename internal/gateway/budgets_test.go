package gateway_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
)

var wantsAString = json.RawMessage(`{"type":"object","properties":{"invoice":{"type":"string"}}}`)

func TestOneRequestAsksTheModelAgainOnlyWithinItsCorrections(t *testing.T) {
	rejectAll := []belay.Guardrail{func(context.Context, string) error { return errors.New("no") }}
	for name, c := range map[string]struct {
		tool   belay.Tool
		answer reply
		asked  int
	}{
		"a broken schema":        {belay.Tool{Parameters: wantsAString}, calls("charge", `{"invoice":17}`), 4},
		"a guardrail":            {belay.Tool{Guardrails: rejectAll}, charge, 4},
		"a missing once_by":      {belay.Tool{OnceBy: []string{"order"}}, charge, 4},
		"an unknown tool":        {belay.Tool{}, calls("pay", `{}`), 4},
		"the tool's corrections": {belay.Tool{Parameters: wantsAString, Corrections: 1}, calls("charge", `{"invoice":17}`), 2},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				tool := c.tool
				tool.Name = "charge"
				declare(r, &tool)
				r.start(c.answer)
				r.agent(prompt, "charge").isRefused("corrections")
				r.equal("model requests", r.provider.count(), c.asked)

				// A restart gives nothing back: the next try asks once more, and no more than that.
				r.start()
				r.agent(prompt, "charge").isRefused("corrections")
				r.equal("model requests after a restart", r.provider.count(), c.asked+1)
			})
		})
	}
}

func TestAModelThatKeepsRepeatingAOnceByCallIsStopped(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := declare(r, onceByInvoice())
		r.start(charge, done)
		r.inRun("r0").agent(prompt, "charge").finishes(toolKinds[2], pay)
		r.provider.script = func(n int, _ string) reply { return calls("charge", fmt.Sprintf(`{"invoice":"17","try":%d}`, n)) }
		r.agent(prompt, "charge").isRefused("answers in a row")
		r.equal("model requests, charges", []int{r.provider.count(), pay.count()}, []int{2 + 4, 1})
	})
}

func TestABatchGoesPastAnyNumberOfJobsThatAnotherRunHasDone(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, jobs := declare(r, onceByInvoice()), 6
		r.provider.script = func(_ int, body string) reply {
			if n := strings.Count(body, "rcpt-"); n < jobs {
				return calls("charge", fmt.Sprintf(`{"invoice":"%d"}`, n))
			}
			return done
		}
		r.start()
		r.inRun("r0").agent(prompt, "charge").finishes(toolKinds[2], pay)
		jobs++
		r.agent(prompt, "charge").finishes(toolKinds[2], pay)
		r.equal("charges", pay.count(), jobs)
	})
}

func TestTheModelIsNotAskedAgainForAClientThatHasLeft(t *testing.T) {
	scenario(t, func(r *rig) {
		ctx, leave := context.WithCancel(r.Context())
		r.provider.script = func(n int, _ string) reply {
			if n == 0 {
				leave()
				<-r.ended
			}
			return calls("pay", `{}`)
		}
		r.start()
		_, err := r.agent(prompt, "charge").try(ctx, nil)
		r.equal("the client's error", errors.Is(err, context.Canceled), true)
		// A decision waits until the gateway has let go of the run.
		r.equal("a decision's error", errors.Is(r.runtime.Approve(r.Context(), "r1", "1.0"), belay.ErrUsage), true)
		r.equal("model requests", r.provider.count(), 1)
	})
}

func TestAToolsCorrectionsAreCountedForEachExchange(t *testing.T) {
	scenario(t, func(r *rig) {
		query, tool := r.offer("query", belay.Read)
		query.before = func() error { return belay.Correct(errors.New("unknown column")) }
		tool.Corrections = 1
		r.provider.script = func(n int, _ string) reply { return calls("query", fmt.Sprintf(`{"n":%d}`, n)) }
		r.start()
		fails := func(a *agent) *agent {
			return a.reports(r.mcp(r.Context(), "query", json.RawMessage(a.gets("<query>")[0].Arguments)))
		}
		first, second := fails(r.agent("One.", "query")), fails(r.agent("Two.", "query"))
		fails(first)
		fails(second.restarts()).isRefused("used up its 1 corrections")
		r.equal("queries", query.count(), 4)
	})
}

func TestAToolWithNoCorrectionsOfItsOwnIsLeftToTheProgram(t *testing.T) {
	scenario(t, func(r *rig) {
		query, _ := r.offer("query", belay.Read)
		query.before = func() error { return belay.Correct(errors.New("unknown column")) }
		r.start(calls("query", `{}`))
		a := r.agent(prompt, "query")
		for range 12 {
			a.gets("<query>")
			a.reports(r.mcp(r.Context(), "query", obj{}))
		}
		r.equal("queries", query.count(), 12)
	})
}

func TestAToolThatNeedsApprovalNeverRunsWithoutASlot(t *testing.T) {
	t.Parallel()
	for _, effect := range []belay.Effect{belay.Read, belay.Idempotent} {
		r := newRig(t, formats[0], false)
		declare(r, &belay.Tool{Name: "charge", Effect: effect, NeedsApproval: belay.Always})
		look, tool := r.offer("look", effect)
		tool.NeedsApproval = belay.Always
		r.start()
		r.counts(r.claim(effect, "a").Raw+r.mcp(r.Context(), "look", obj{}), map[string]int{"was not run": 2})
		r.equal("calls", look.count(), 0)
	}
}

func TestFailedAttemptsCountAgainstTheTokensOfAGatewayRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, formatAt("/messages"), true)
	r.config.Agent.Limits.Tokens = 20
	r.start(reply{cut: true})
	r.agent(prompt).isRefused("raise limits.tokens")
	r.equal("model requests, input tokens", []int{r.provider.count(), r.show().Usage.InputTokens}, []int{2, 20})
}
