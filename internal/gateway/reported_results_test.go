package gateway_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/model"
)

const refusedConnection = "Error: connection refused"

// inRun returns the rig as the program of another run sees it.
func (r *rig) inRun(id string) *rig {
	other := *r
	other.url = r.url[:strings.LastIndex(r.url, "/")+1] + id
	return &other
}

// step returns a step of the rig's run.
func (r *rig) step(id string) belay.Step {
	r.Helper()
	steps := r.show().Steps
	i := slices.IndexFunc(steps, func(s belay.Step) bool { return s.ID == id })
	if i < 0 {
		r.Fatalf("there is no step %s in %+v", id, steps)
	}
	return steps[i]
}

// pendingSteps returns each pending step of the rig's run with its kind.
func (r *rig) pendingSteps() string {
	var list []string
	for _, p := range r.show().Pending {
		list = append(list, p.Step+" "+string(p.Kind))
	}
	return strings.Join(list, ", ")
}

// restarts replaces the gateways under an agent that keeps its history.
func (a *agent) restarts() *agent {
	a.start()
	a.model = a.agent("").model
	return a
}

// reportsError gives the last answer's call a result that is marked as an error.
func (a *agent) reportsError(text string) *agent {
	a.reports(text)
	a.request.Messages[len(a.request.Messages)-1].Parts[0].Result.IsError = true
	return a
}

// asksAgain gets a call a second time, and forgets what it had reported of the first.
func (a *agent) asksAgain(want string) {
	a.Helper()
	a.gets(want)
	n := len(a.request.Messages)
	a.request.Messages = slices.Delete(a.request.Messages, n-3, n-1)
}

// messagesScenario runs a test in the format that can mark a result as an error.
func messagesScenario(t *testing.T, test func(*rig)) {
	t.Parallel()
	for name, stream := range map[string]bool{"whole": false, "streamed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, formatAt("/messages"), stream))
		})
	}
}

func TestAnExpectedCallThatNeverCameHasFailedAndIsMadeWhenTheModelAsksAgain(t *testing.T) {
	for _, name := range []string{"charge", "pay_charge", "mcp__belay__charge"} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay, tool := r.offer("charge", belay.Write)
				tool.OnceBy, tool.Description = []string{"invoice"}, "Charges a card."
				asked := calls(name, `{"invoice":"17"}`)
				r.start(asked, asked, done)
				r.mcp(r.Context(), "unknown", obj{}) // The program shows that it uses the gateway's tools.
				a := r.agent(prompt, name)
				if name == "pay_charge" {
					a.request.Tools[0].Description = tool.Description
				}
				a.gets("<" + name + ">")
				a.restarts().reports(refusedConnection).gets("<" + name + ">")
				r.equal("the lost call", r.step("1.0").Status, belay.StepFailed)
				a.reports(r.mcp(r.Context(), "charge", invoice)).gets("done")
				r.counts(r.provider.last(), map[string]int{refusedConnection: 1, "rcpt-1": 1, "already made": 0})
				r.equal("charges", pay.count(), 1)
			})
		})
	}
}

func TestACallThatMayHaveRunInTheClientInsteadIsInDoubtEachTime(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, _ := r.offer("charge", belay.Write)
		r.start(charge, done)
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		for range 2 {
			a.reports(refusedConnection).isRefused("never came to the gateway")
			r.equal("pending", r.pendingSteps(), "1.0 unknown")
			r.ok(r.runtime.ResolveNotRun(r.Context(), "r1", "1.0", 0))
			a.asksAgain("<charge>")
		}
		a.reports(r.mcp(r.Context(), "charge", invoice)).gets("done")
		r.counts(r.provider.last(), map[string]int{refusedConnection: 0, "rcpt-1": 1})
		r.equal("charges", pay.count(), 1)
	})
}

func TestACallThatNeverCameGivesOtherRunsNoSuccess(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, tool := r.offer("charge", belay.Write)
		tool.OnceBy = []string{"invoice"}
		r.start(charge)
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		a.reports(refusedConnection).isRefused("may or may not have run")

		other := r.inRun("r2")
		other.agent(prompt, "charge").gets("<charge>")
		r.counts(other.mcp(r.Context(), "charge", invoice), map[string]int{"settle that first": 1})
		r.ok(r.runtime.ResolveNotRun(r.Context(), "r1", "1.0", 0))
		r.equal("the other run's result", other.mcp(r.Context(), "charge", invoice), "rcpt-1")
		r.equal("charges", pay.count(), 1)
	})
}

func TestAWrappedToolThatDidNotClaimHasNotRun(t *testing.T) {
	scenario(t, func(r *rig) {
		next := calls("charge", `{"invoice":"18"}`)
		r.start(charge, next, next, done)
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		r.claim(belay.Write, "a")
		r.ask("/report", obj{"step": "1.0", "attempt": 1, "result": "rcpt-1"})
		a.reports("rcpt-1").gets("<charge>")
		a.restarts().reports("1 validation error for charge").gets("<charge>")
		r.equal("the call that was never claimed", r.step("2.0").Status, belay.StepFailed)
		r.equal("the next claim", r.ask("/claim", obj{"tool": "charge", "effect": "write", "arguments": obj{"invoice": "18"}}).Get("action").Str, "run")
	})
}

func TestAClientsToolWhoseNameEndsInTheGatewaysIsBelieved(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, tool := r.offer("charge", belay.Write)
		tool.Description = "Charges a card."
		r.start(charge, calls("refund_charge", `{"invoice":"17"}`), done)
		a := r.agent(prompt, "charge", "refund_charge")
		a.gets("<charge>")
		a.reports(r.mcp(r.Context(), "charge", invoice)).gets("<refund_charge>")
		a.reports("refunded").gets("done")
		r.equal("the refund, charges", []any{r.step("2.0").Status, pay.count()}, []any{belay.StepSucceeded, 1})
	})
}

func TestAProgramThatNeverUsesMCPKeepsItsOwnToolOfTheSameName(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, _ := r.offer("charge", belay.Write)
		r.config.Program = "r1"
		r.start(charge, done)
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-local").gets("done")
		result, _, err := r.gateways[0].End(r.Context(), 0, false)
		r.ok(err)
		r.equal("status, failures, charges", []any{result.Status, len(result.Unrecovered), pay.count()}, []any{belay.StatusSucceeded, 0, 0})
	})
}

func TestAnErrorOfAnUndeclaredToolIsPassedOnAndIsNoSuccess(t *testing.T) {
	messagesScenario(t, func(r *rig) {
		r.start(charge, charge, done)
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		a.reportsError("exit status 1").gets("<charge>")
		a.reportsError("exit status 2").gets("done")
		r.equal("unrecovered", len(r.show().Unrecovered), 2)
		r.counts(r.provider.last(), map[string]int{`"is_error":true`: 2, "exit status 1": 1, "Work out why": 0})

		// A new start is taken past both calls, and the model still sees them as errors.
		a = r.agent(prompt, "charge")
		a.gets("done")
		a.says("Thanks.").gets("done")
		r.counts(r.provider.last(), map[string]int{`"is_error":true`: 2, "exit status 1": 1})
	})
}

func TestAnErrorOfADeclaredWriteIsInDoubtUnlessItProvesThatNothingRan(t *testing.T) {
	messagesScenario(t, func(r *rig) {
		r.config.Declared = map[string]*belay.Tool{"charge": {Name: "charge", Effect: belay.Write, OnceBy: []string{"invoice"}}}
		r.start(charge, charge, done)
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		a.reportsError("Your card was declined.").gets("<charge>")
		for range 2 {
			a.reportsError("Read timed out.").isRefused("may or may not have run")
			r.ok(r.runtime.ResolveNotRun(r.Context(), "r1", "2.0", 0))
			a.asksAgain("<charge>")
		}
		a.reportsError("Read timed out.").isRefused("Read timed out.")
		r.ok(r.runtime.ResolveDone(r.Context(), "r1", "2.0", "found in the ledger"))
		a.gets("done")
		r.counts(r.provider.last(), map[string]int{"found in the ledger": 1, "timed out": 0, "declined": 1})
	})
}

func TestAResultThatOnlyAnAgentReportedIsNotCalledASuccessInOtherRuns(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Declared = map[string]*belay.Tool{"charge": {Name: "charge", Effect: belay.Write, OnceBy: []string{"invoice"}}}
		r.start(charge, done, charge, done)
		a := r.inRun("r0").agent(prompt, "charge")
		a.gets("<charge>")
		a.reports(refusedConnection).gets("done")
		r.agent(prompt, "charge").gets("done")
		r.counts(r.provider.last(), map[string]int{"may be an error": 1, refusedConnection: 1, "succeeded": 0})
		r.equal("warnings", len(r.show().Warnings), 1)
	})
}

func TestAOnceByValueMetWithOtherArgumentsSaysSoInEveryKindOfTool(t *testing.T) {
	first, second := obj{"invoice": "17", "cents": 500}, obj{"invoice": "17", "cents": 99900}
	for _, kind := range toolKinds {
		t.Run(kind.name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay := kind.install(r, &belay.Tool{Name: "charge", Effect: belay.Write, OnceBy: []string{"invoice"}})
				r.provider.script = func(_ int, body string) reply {
					switch {
					case strings.Contains(body, "rcpt-1"):
						return done
					case strings.Contains(body, "second job"):
						return calls("charge", text(second))
					}
					return calls("charge", text(first))
				}
				r.start()
				r.inRun("r0").agent("The first job.", "charge").finishes(kind, pay)
				r.agent("The second job.", "charge").finishes(kind, pay)
				r.equal("charges", pay.count(), 1)
				r.counts(r.provider.last(), map[string]int{"with the other arguments": 1})
				r.counts(strings.Join(r.show().Warnings, "\n"), map[string]int{":500": 1, ":99900": 1})
			})
		})
	}
}

// toolKind is one of the three places in which a program's call can be made.
type toolKind struct {
	name    string
	install func(*rig, *belay.Tool) *service
	call    func(*rig, *service, model.Call) string
}

func declare(r *rig, policy *belay.Tool) *service {
	r.config.Declared = map[string]*belay.Tool{policy.Name: policy}
	return new(service)
}

// runLocally does a call's work inside the program.
func (s *service) runLocally(call model.Call) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger = append(s.ledger, call.Arguments)
	return "rcpt-" + text(len(s.ledger))
}

var toolKinds = []toolKind{
	{"mcp", func(r *rig, policy *belay.Tool) *service {
		s, tool := r.offer(policy.Name, policy.Effect)
		policy.Routes = tool.Routes
		*tool = *policy
		return s
	}, func(r *rig, _ *service, call model.Call) string {
		return r.mcp(r.Context(), call.Name, json.RawMessage(call.Arguments))
	}},
	{"wrapped", declare, func(r *rig, s *service, call model.Call) string {
		claim := r.ask("/claim", obj{"tool": call.Name, "effect": r.config.Declared[call.Name].Effect, "arguments": json.RawMessage(call.Arguments)})
		if claim.Get("action").Str != "run" {
			return claim.Get("result").Str + claim.Get("message").Str
		}
		result := s.runLocally(call)
		r.ask("/report", obj{"step": claim.Get("step").Str, "attempt": claim.Get("attempt").Int(), "result": result})
		return result
	}},
	{"plain", declare, func(_ *rig, s *service, call model.Call) string { return s.runLocally(call) }},
}

// finishes runs the agent's loop to its final answer.
func (a *agent) finishes(kind toolKind, s *service) {
	a.Helper()
	for {
		answer, err := a.try(a.Context(), nil)
		a.ok(err)
		var results []string
		for _, call := range model.Calls(answer.Parts) {
			results = append(results, kind.call(a.rig, s, call))
		}
		if results == nil {
			return
		}
		a.reports(results...)
	}
}

func TestACallOnWhichAnInnerAgentHasPausedHasComeToTheGateway(t *testing.T) {
	for _, name := range []string{"clerk", "office_clerk"} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay, tool := r.offer("charge", belay.Write)
				tool.NeedsApproval = belay.Always
				clerk := &belay.Agent{Name: "clerk", Tools: []*belay.Tool{tool},
					Models: []model.Model{belaytest.Turns(belaytest.Call("charge", invoice), belaytest.Say("the clerk has charged"))}}
				r.config.Agent.Tools, r.config.Program = []*belay.Tool{clerk.Tool()}, "r1"
				r.start(calls(name, `{"prompt":"Charge."}`), done)
				a := r.agent(prompt, name)
				a.gets("<" + name + ">")
				a.reports(r.mcp(r.Context(), "clerk", obj{"prompt": "Charge."})).isRefused("awaits approval")
				_, _, err := r.gateways[0].End(r.Context(), 1, false)
				r.ok(err)
				r.equal("pending", r.pendingSteps(), "1.0/1.0 approval")
				r.ok(r.runtime.Approve(r.Context(), "r1", "1.0/1.0"))
				a.restarts().gets("done")
				r.counts(r.provider.last(), map[string]int{"the clerk has charged": 1, "awaits approval": 0})
				r.equal("charges", pay.count(), 1)
			})
		})
	}
}

func TestAReadThatCameWithOtherArgumentsIsNotTakenForOneThatNeverCame(t *testing.T) {
	for _, kind := range toolKinds[:2] {
		t.Run(kind.name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				look := kind.install(r, &belay.Tool{Name: "look", Effect: belay.Read})
				r.config.Program = "r1"
				r.start(calls("look", `{"q":"a"}`), calls("look", `{"q":"b"}`), done)
				a := r.agent(prompt, "look")
				a.reports(kind.call(r, look, a.gets("<look>")[0]))
				a.gets("<look>")
				// The framework adds an argument of its own, so the call fits no slot.
				a.reports(kind.call(r, look, model.Call{Name: "look", Arguments: `{"q":"b","limit":10}`})).gets("done")
				r.equal("reads, unrecovered", []int{look.count(), len(r.show().Unrecovered)}, []int{2, 0})
			})
		})
	}
}
