package gateway_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
)

// These tests are of answers that have neither ids nor signatures.

// remembers puts a call and its result into a history, as if from before the run.
func (a *agent) remembers(name, arguments, result string) *agent {
	a.request.Messages = append(a.request.Messages,
		model.Message{Role: model.Assistant, Parts: []model.Part{{Call: &model.Call{ID: "old", Name: name, Arguments: arguments}}}})
	return a.reports(result)
}

func TestAnEqualCallFromBeforeTheRunIsNoResult(t *testing.T) {
	t.Parallel()
	for _, arguments := range []string{`{"invoice":"17"}`, `{"invoice":"16"}`} {
		r := newRig(t, bareGemini, false)
		r.start(charge, done)
		restored := func() *agent { return r.agent(prompt, "charge").remembers("charge", arguments, "ok") }
		a := restored()
		a.gets("<charge>")
		restored().isRefused("may or may not have run")
		a.reports("ok").gets("done")
		r.equal("pending", len(r.show().Pending), 0)
	}
}

func TestARequestThatIsSentAgainBringsNoResultForAnEqualCall(t *testing.T) {
	t.Parallel()
	r := newRig(t, bareGemini, false)
	r.start(charge, charge, done)
	a := r.agent(prompt, "charge")
	a.gets("<charge>")
	a.reports("ok").gets("<charge>")
	a.request.Messages = a.request.Messages[:3]
	a.isRefused("step 2.0")
}

func TestACallIsRecognisedInAHistoryThatItsClientHasChanged(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(messages []model.Message){
		"summarised": func(messages []model.Message) { messages[0] = message(model.User, "A summary.") },
		"rounded":    func(messages []model.Message) { messages[1].Parts[0].Call.Arguments = `{"n":9007199254740992}` },
		"edited":     func(messages []model.Message) { messages[1].Parts[0].Call.Arguments = `{"n":1}` },
	} {
		for _, f := range []*format{bareGemini, signedGemini} {
			t.Run(name+"/"+f.name, func(t *testing.T) {
				r := newRig(t, f, false)
				r.start(calls("charge", `{"n":9007199254740993,"note":null}`), done)
				a := r.agent(prompt, "charge")
				a.gets("<charge>")
				change(a.request.Messages)
				a.reports("rcpt-1").gets("done")
				r.equal("the result is recorded", strings.Contains(text(r.show()), "rcpt-1"), true)
			})
		}
	}
}

func TestAClientMayDropTheProvidersIDs(t *testing.T) {
	t.Parallel()
	r := newRig(t, namedGemini, false)
	r.start(charge, done)
	a := r.agent(prompt, "charge")
	a.gets("<charge>")
	a.request.Messages[1].Parts[0].Opaque = nil
	r.claim(belay.Write, "a")
	r.ask("/report", obj{"step": "1.0", "attempt": 1, "result": "rcpt-1"})
	a.reports("Timed out.").gets("done")
	r.counts(r.provider.last(), map[string]int{"rcpt-1": 1, "Timed out": 0, "call_0": 0})
}

// Each seed is a chat in which prompts, calls and results come again and again. Its client may begin with
// an older history, and may keep only its last exchanges.
func TestAChatOfEqualCallsIsAsItIsWithoutAGateway(t *testing.T) {
	t.Parallel()
	for seed := range seedCount() {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, bareGemini, seed%2 == 0)
			r.headers = map[string]string{"Belay-Start": "1"}
			declare(r, &belay.Tool{Name: "look", Effect: belay.Read, Poll: true})
			r.start()
			made := r.chatAtRandom(seed, seed%3 == 0)
			through := r.provider.requests
			var recorded []string
			for _, step := range r.show().Steps {
				if step.Tool != "" {
					recorded = append(recorded, strings.Trim(step.Text, `"`))
				}
			}
			r.equal("the recorded results", recorded, made)

			r.url, r.provider.requests = r.provider.URL, nil
			r.chatAtRandom(seed, false)
			r.equal("requests", through, r.provider.requests)
		})
	}
}

// chatAtRandom returns the results of its calls, in order.
func (r *rig) chatAtRandom(seed uint64, wrapped bool) (made []string) {
	rng := rand.New(rand.NewPCG(seed, 1))
	a, windowed := r.agent("Look.", "look"), rng.IntN(2) == 0
	if a.request.Instructions = ""; rng.IntN(2) == 0 {
		a.remembers("look", `{}`, "a")
	}
	for range 5 {
		began := len(a.request.Messages) - 1
		for range rng.IntN(4) {
			answer := calls(slices.Repeat([]string{"look", oneOf(rng, `{}`, `{}`, `{"n":1}`)}, oneOf(rng, 1, 1, 2))...)
			r.provider.script = inOrder(answer)
			var results []string
			for _, call := range a.gets(strings.Repeat("<look>", len(answer.calls))) {
				result := oneOf(rng, "a", "a", "b")
				if results = append(results, result); wrapped {
					claim := r.ask("/claim", obj{"tool": "look", "effect": "read", "arguments": json.RawMessage(call.Arguments), "nonce": fmt.Sprint(len(made), len(results))})
					r.ask("/report", obj{"step": claim.Get("step").Str, "attempt": 1, "result": result})
				}
			}
			a.reports(results...)
			made = append(made, results...)
		}
		r.provider.script = inOrder(done)
		if a.gets("done"); windowed && a.request.Messages[began].Role == model.User {
			a.request.Messages = a.request.Messages[began:]
		}
		a.says(oneOf(rng, "Look.", "Look.", "Again."))
	}
	return made
}
