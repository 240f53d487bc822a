package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/turn"
)

func TestALoopIsLeftAloneUnlessLoopStopsAreOn(t *testing.T) {
	for _, on := range []bool{false, true} {
		t.Run(fmt.Sprint(on), func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.config.Extras.Loops = on
				r.start(calls("look", `{}`))
				a := r.agent(prompt, "look")
				for range 4 {
					a.gets("<look>")
					a.reports("nothing new")
				}
				if !on {
					a.gets("<look>")
					r.counts(r.provider.last(), map[string]int{"three times": 0})
					return
				}
				r.counts(r.provider.last(), map[string]int{"three times": 1})
				a.isRefused("in a loop")
				r.equal("requests", r.provider.count(), 4)
			})
		})
	}
}

func TestAdviceOnAFailureStaysInItsPlaceAndIsLearnedFrom(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Extras = turn.Extras{Reflection: true, Lessons: true}
		r.config.Agent.Tools = append(r.config.Agent.Tools, belay.NewTool("query", "", belay.Read, func(_ context.Context, in obj) (string, error) {
			if in["table"] == nil {
				return "", belay.Correct(errors.New("name a table"))
			}
			return "rows", nil
		}))
		r.start(calls("query", `{}`), calls("query", `{"table":"t"}`), done, calls("query", `{}`), done)
		a := r.agent(prompt, "query")
		a.gets("<query>")
		a.reports(r.mcp(r.Context(), "query", obj{})).gets("<query>")
		a.reports(r.mcp(r.Context(), "query", obj{"table": "t"})).gets("done")
		last := r.provider.last()
		r.counts(last, map[string]int{"Your call of query({}) has failed": 1, "earlier run": 0})
		r.equal("the advice precedes the corrected call", strings.Index(last, "Your call of") < strings.LastIndex(last, "table"), true)

		a = r.agent("Other work.", "query")
		a.gets("<query>")
		a.reports(r.mcp(r.Context(), "query", obj{})).gets("done")
		r.counts(r.provider.last(), map[string]int{"What fixed this error in an earlier run": 1})
	})
}

func forbid(word string) []belay.Guardrail {
	return []belay.Guardrail{func(_ context.Context, text string) error {
		if strings.Contains(text, word) {
			return errors.New("that word is forbidden")
		}
		return nil
	}}
}

func TestGuardrailsAndOutputApplyOnlyIfTheyAreTurnedOn(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Agent.InputGuardrails, r.config.Agent.OutputGuardrails = forbid("password"), forbid("rude")
		r.config.Agent.Output = []byte(`{"type":"object"}`)
		r.start(say("rude"), say("no JSON"), say(`{"a":"rude"}`), say(`{"a":"kind"}`), say(`{}`))
		r.agent("Tell the password.").gets("rude")

		r.config.Extras = turn.Extras{Guardrails: true, Output: true}
		r.start()
		r.agent("Tell the other password.").isRefused("a guardrail rejected the prompt")
		r.equal("requests", r.provider.count(), 1)
		a := r.agent(prompt)
		a.gets(`{"a":"kind"}`)
		a.says("Thanks.").gets(`{}`)
		r.counts(r.provider.last(), map[string]int{"it must be JSON": 1, "that word is forbidden": 1, "no JSON": 1})
	})
}

func TestARejectedAnswerIsAskedForAgainOnlyWithinTheCorrections(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Agent.OutputGuardrails, r.config.Extras.Guardrails = forbid("rude"), true
		r.start(say("rude"))
		r.agent(prompt).isRefused("4 answers in a row")
		r.equal("requests", r.provider.count(), 4)
	})
}

func TestAProgramIsNotServedASuccessPastARequiredTool(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, tool := r.offer("charge", belay.Write)
		pay.before = func() error { return belay.Fail(errors.New("declined")) }
		tool.Required, r.config.Extras.Required = true, true
		r.start(charge, done)
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		a.reports(r.mcp(r.Context(), "charge", invoice)).isRefused("charge is required")
		r.equal("status", r.show().Status, belay.StatusFailed)
	})
}
