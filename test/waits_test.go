package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/route"
)

func awaitPayment(timeout time.Duration) *belay.Tool {
	return belay.WaitTool("await", "", route.Wait{Kind: route.Signal, Name: "paid", Timeout: timeout})
}

func (r *rig) signal(value, id string) {
	r.Helper()
	r.ok(r.SendSignal(r.Context(), r.in.RunID, belay.Signal{Name: "paid", Value: json.RawMessage(value), ID: id}))
}

// work has a worker continue the runs of some agents until the test ends.
func (r *rig) work(agents ...*belay.Agent) {
	var wg sync.WaitGroup
	ctx, rt := r.Context(), r.process(r.store)
	wg.Go(func() { _ = rt.Work(ctx, belay.WorkOptions{Agents: agents, OnError: func(err error) { r.Error(err) }}) })
	r.Cleanup(wg.Wait)
}

func TestEachSignalGoesToOneWaitInOrder(t *testing.T) {
	t.Parallel()
	for _, early := range []int{0, 1, 3} {
		t.Run(fmt.Sprint(early, " early"), func(t *testing.T) {
			scenario(t, func(r *rig) {
				m := turns(call("await", args{"n": 1}).And("await", args{"n": 2}), call("await", args{}), done)
				agent := agentOf(m, awaitPayment(0))
				_, err := r.Submit(r.Context(), agent, r.in)
				r.ok(err)
				for n := range 3 {
					if n >= early {
						r.equal("the signal", r.run(agent, belay.StatusPaused).Pending[0].Signal, "paid")
					}
					r.signal(fmt.Sprint(n), fmt.Sprint("evt-", n))
					r.signal("99", fmt.Sprint("evt-", n))
				}
				r.run(agent, belay.StatusSucceeded)
				r.contains(lastSeen(m), "result: 0\nresult: 1\ncall: await({})\nresult: 2\n")
				r.signal("99", "evt-0")
				r.misuse(r.SendSignal(r.Context(), "r1", belay.Signal{Name: "paid"}), "is over")
			})
		})
	}
}

func TestASignalStoredBeforeTheDeadlineWins(t *testing.T) {
	t.Parallel()
	for after, want := range map[time.Duration]string{2 * day: `result: "yes"`, 4 * day: "the wait has timed out"} {
		t.Run(want, func(t *testing.T) {
			scenario(t, func(r *rig) {
				m := turns(call("await", args{}), done)
				r.equal("the deadline", r.pending(agentOf(m, awaitPayment(3*day)), belay.PendingSignal).Until, time.Now().Add(3*day).UTC())
				time.Sleep(after)
				r.signal(`"yes"`, "")
				time.Sleep(5 * day)
				r.restart()
				r.run(agentOf(m, awaitPayment(100*day)), belay.StatusSucceeded) // An edit does not move a deadline.
				r.contains(lastSeen(m), want)
			})
		})
	}
}

func TestASignalThatComesWhileTheRunIsAtWorkIsNotMissed(t *testing.T) {
	scenario(t, func(r *rig) {
		slow := &service{reply: func(context.Context, int, args) (string, error) { time.Sleep(100 * time.Millisecond); return "", nil }}
		wait := r.background(r.Context(), r.Runtime, agentOf(turns(call("await", args{}).And("slow", args{}), done), awaitPayment(0), slow.tool("slow", belay.Read)))
		r.signal("1", "")
		result, err := wait()
		r.outcome(result, err, belay.StatusSucceeded)
	})
}

func TestAModelSleepsAndAsks(t *testing.T) {
	scenario(t, func(r *rig) {
		nap, ask := call("sleep", args{"seconds": 60}), call("ask", args{"question": "Which colour?"})
		m := turns(call("sleep", args{"seconds": 1e9}), call("sleep", args{"until": "tomorrow"}), nap, nap, nap, nap, nap, ask, ask, done)
		agent := agentOf(m, belay.WaitTool("sleep", "", route.Wait{Kind: route.Sleep, Timeout: day}), belay.WaitTool("ask", "", route.Wait{Kind: route.Ask}))
		r.pending(agent, belay.PendingWaiting)
		r.work(agent)
		time.Sleep(299 * time.Second)
		r.equal("after four sleeps", r.show().Pending[0].Kind, belay.PendingWaiting)
		time.Sleep(4 * time.Second)
		question := r.show().Pending[0]
		r.equal("the question", []string{string(question.Kind), question.Reason}, []string{"question", "Which colour?"})
		r.misuse(r.Approve(r.Context(), "r1", question.Step), "answer or deny it")
		r.ok(r.Answer(r.Context(), "r1", question.Step, "Blue."))
		time.Sleep(time.Second)
		r.ok(r.Deny(r.Context(), "r1", r.show().Pending[0].Step, "I have told you."))
		time.Sleep(time.Second)
		r.equal("the status", r.show().Status, belay.StatusSucceeded)
		r.contains(lastSeen(m), "longest sleep that is allowed is 86400 seconds", "with its zone", "result: Blue.", "I have told you.")
	})
}

// asking is a route that wants a confirmation before it writes.
type asking struct{ calls []route.Call }

func (*asking) Info() route.Info { return route.Info{ID: "asking"} }

func (a *asking) Call(_ context.Context, call route.Call) (route.Result, error) {
	if a.calls = append(a.calls, call); len(call.Answers) == 0 {
		return route.Result{}, &route.Question{Text: "Really?", State: "s1", Schema: json.RawMessage(`{"type":"object","required":["sure"]}`)}
	}
	return route.Result{Text: call.Answers[0].Question.State + call.Answers[0].Text}, nil
}

func TestARoutesQuestionIsPutToAPerson(t *testing.T) {
	scenario(t, func(r *rig) {
		service, m := new(asking), turns(call("wipe", args{}), done)
		agent := agentOf(m, &belay.Tool{Name: "wipe", Effect: belay.Write, Routes: []route.Route{service}})
		r.pending(agent, belay.PendingQuestion)
		r.restart()
		r.contains(r.pending(agent, belay.PendingQuestion).Schema, "sure")
		r.misuse(r.Answer(r.Context(), "r1", "1.0", "yes"), "must be JSON")
		r.ok(r.Answer(r.Context(), "r1", "1.0", `{"sure":true}`))
		r.run(agent, belay.StatusSucceeded)
		r.contains(lastSeen(m), `result: s1{"sure":true}`)
		r.equal("the calls", len(service.calls), 2)
	})
}

func TestAWorkerWakesARunAtItsTimeAndNotAtTheNextScan(t *testing.T) {
	// Stores keep the time to the millisecond. The last of these falls just after a regular scan.
	for _, test := range []struct{ due, mostLate time.Duration }{
		{120 * time.Millisecond, time.Millisecond},
		{120*time.Millisecond + 700*time.Microsecond, time.Millisecond},
		{700 * time.Microsecond, 50 * time.Millisecond},
	} {
		t.Run(test.due.String(), func(t *testing.T) {
			scenario(t, func(r *rig) {
				due := time.Now().Add(time.Minute + test.due)
				flow := belay.NewWorkflow("nap", func(ctx context.Context, flow *belay.Flow, _ order) (time.Duration, error) {
					err := flow.SleepUntil(ctx, due)
					return time.Since(due), err
				})
				r.work(flow.Agent)
				_, err := flow.Submit(r.Context(), r.Runtime, belay.Input{RunID: "r1"}, order{"A1"})
				r.ok(err)
				time.Sleep(2 * time.Minute)
				late, err := flow.OutputOf(&r.show().Result)
				if r.ok(err); late < 0 || late > test.mostLate {
					r.Errorf("it woke %v after its time", late)
				}
			})
		})
	}
}

func TestWorkWakesAgentsAndWorkflows(t *testing.T) {
	scenario(t, func(r *rig) {
		type payment struct{ Cents int }
		flow := belay.NewWorkflow("dunning", func(ctx context.Context, flow *belay.Flow, in order) ([]string, error) {
			if err := flow.SleepUntil(ctx, time.Now().Add(time.Minute)); err != nil {
				return nil, err
			}
			paid, err := belay.WaitForSignal[payment](ctx, flow, "paid", time.Hour)
			if err != nil {
				return nil, err
			}
			_, err = flow.Ask(ctx, "Send a thank-you?", time.Minute)
			timedOut, ok := errors.AsType[*belay.StepError](err)
			if !ok {
				return nil, err
			}
			return []string{in.Order, fmt.Sprint(paid.Cents), timedOut.Code, belay.CurrentRun(ctx).Metadata["user"]}, nil
		})
		agent := agentOf(script(done))
		r.config.Secrets = []string{"order-is-a-secret"}
		r.restart()
		r.work(flow.Agent, agent)
		_, err := flow.Submit(r.Context(), r.Runtime, belay.Input{RunID: "r1", Metadata: map[string]string{"user": "ann"}}, order{"A1"})
		r.ok(err)
		_, err = r.Submit(r.Context(), agent, belay.Input{RunID: "r2", Prompt: "Hi."})
		r.ok(err)
		r.signal(`{"Cents": 500}`, "")
		time.Sleep(119 * time.Second)
		r.equal("before the timeout", r.show().Status, belay.StatusPaused)
		time.Sleep(4 * time.Second)
		output, err := flow.OutputOf(&r.show().Result)
		r.ok(err)
		r.equal("the output", output, []string{"A1", "500", "timeout", "ann"})
		r.in.RunID = "r2"
		r.equal("the agent's run", r.show().Output, "done")
	})
}

func TestAWorkflowGetsTheSecretsInItsInput(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Secrets = []string{"hunter2-hunter2"}
		r.restart()
		flow := belay.NewWorkflow("length", func(_ context.Context, _ *belay.Flow, in order) (int, error) { return len(in.Order), nil })
		length, _, err := flow.Run(r.Context(), r.Runtime, belay.Input{}, order{"hunter2-hunter2"})
		r.ok(err)
		r.equal("the length", length, 15)
		r.lacks(r.stored(), "hunter2")
	})
}

func approved(s *service, edit func(*belay.Tool)) *belay.Tool {
	return with(s.tool("charge", belay.Write), func(t *belay.Tool) { t.NeedsApproval = belay.Always; edit(t) })
}

func TestAnApprovalMayReplaceTheArguments(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, m := new(service), turns(call("charge", args{"cents": 50000}), done)
		agent := agentOf(m, approved(pay, func(t *belay.Tool) { t.Parameters = json.RawMessage(`{"properties":{"cents":{"type":"integer"}}}`) }))
		approve := func(arguments string) error {
			return r.ApproveWith(r.Context(), "r1", "1.0", json.RawMessage(arguments))
		}
		r.equal("editable", r.pending(agent, belay.PendingApproval).Editable, true)
		r.misuse(approve(`{"cents": `), "not valid JSON")
		r.misuse(approve(`[]`), "JSON object")
		r.misuse(r.ApproveWith(r.Context(), "r1", "1.0", nil), "not valid JSON")
		r.ok(approve(`{"cents": "many"}`))
		r.contains(r.pending(agent, belay.PendingApproval).Reason, "cannot be sent", "schema")
		r.ok(approve(`{"cents": 4321}`))
		r.equal("corrections", r.run(agent, belay.StatusSucceeded).Corrections, 0)
		r.equal("the calls", pay.calls, []args{{"cents": json.Number("4321")}})
		r.contains(lastSeen(m), `changed the arguments of this call to: {"cents": 4321}`+"\nrcpt-1")
	})
}

func TestAFlowsStepGetsEditedInput(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		flow := belay.NewWorkflow("billing", func(ctx context.Context, flow *belay.Flow, in order) (string, error) {
			return belay.Do(ctx, flow, belay.Task{Name: "charge", Effect: belay.Write, NeedsApproval: true}, in, s.do("charge"))
		})
		r.in.Prompt = `{"order":"A1"}`
		r.pending(flow.Agent, belay.PendingApproval)
		r.ok(r.ApproveWith(r.Context(), "r1", "1", json.RawMessage(`{"odrer":"B2"}`)))
		r.contains(r.pending(flow.Agent, belay.PendingApproval).Reason, "unknown field")
		r.ok(r.ApproveWith(r.Context(), "r1", "1", json.RawMessage(`{"order":"B2"}`)))
		r.equal("the output, and the ledger", []string{r.run(flow.Agent, belay.StatusSucceeded).Output, s.String()}, []string{"charge-B2", "charge B2"})
	})
}

func TestAnApprovalThatIsNotUsedExpires(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		agent := agentOf(turns(charge, done), approved(pay, func(t *belay.Tool) { t.ApprovalExpires = time.Hour }))
		r.pending(agent, belay.PendingApproval)
		time.Sleep(day)
		r.ok(r.Approve(r.Context(), "r1", "1.0"))
		time.Sleep(61 * time.Minute)
		r.contains(r.pending(agent, belay.PendingApproval).Reason, "has expired")
		r.equal("the charges", pay.count(), 0)
		r.ok(r.Approve(r.Context(), "r1", "1.0"))
		time.Sleep(59 * time.Minute)
		r.run(agent, belay.StatusSucceeded)
	})
}

func TestACallIsDecidedWhileAnotherIsInFlight(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, slow := new(service), &service{reply: func(context.Context, int, args) (string, error) { time.Sleep(25 * time.Second); return "", nil }}
		agent := agentOf(turns(charge.And("slow", args{}), done), approved(pay, func(*belay.Tool) {}), slow.tool("slow", belay.Write))
		wait, began := r.background(r.Context(), r.Runtime, agent), time.Now()
		other := r.process(r.store)
		r.ok(other.ApproveWith(r.Context(), "r1", "1.0", json.RawMessage(`{"invoice":"18"}`)))
		r.equal("the time that it took", time.Since(began), time.Duration(0))
		r.refused(other.ResolveNotRun(r.Context(), "r1", "1.1", 0), belay.ErrBusy)
		result, err := wait()
		r.outcome(result, err, belay.StatusSucceeded)
		r.equal("the calls", []any{pay.calls, slow.count()}, []any{[]args{{"invoice": "18"}}, 1})
	})
}

func TestAPermanentFailureIsEscalatedIfTheToolAsks(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := replying(belay.Correct(errors.New("which invoice?")), declined, "rcpt-1")
		agent := agentOf(script(charge, charge, done), with(pay.tool("charge", belay.Write), func(t *belay.Tool) { t.OnPermanent = belay.ExhaustedEscalate }))
		r.contains(r.pending(agent, belay.PendingEscalated).Reason, "declined")
		r.ok(r.ResolveNotRun(r.Context(), "r1", "2.0", 0))
		r.run(agent, belay.StatusSucceeded)
		r.equal("the calls", pay.count(), 3)
	})
}

func TestScopesAreKeptApart(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := &service{reply: func(ctx context.Context, _ int, _ args) (string, error) {
			run := belay.CurrentRun(ctx)
			return strings.Join([]string{run.ID, run.Scope, run.Metadata["user"]}, "/"), nil
		}}
		m := turns(charge, done)
		agent := agentOf(m, with(pay.tool("charge", belay.Write), func(t *belay.Tool) { t.OnceBy = []string{"invoice"} }))
		for i, scope := range []string{"acme", "globex", "", "acme", ""} {
			r.in.RunID, r.in.Scope, r.in.Metadata = fmt.Sprint("r", i), scope, map[string]string{"user": fmt.Sprint("u", i)}
			r.crashAt(2, agent)
			r.in = belay.Input{RunID: r.in.RunID}
			r.run(agent, belay.StatusSucceeded)
			r.contains(lastSeen(m), []string{"r0/acme/u0", "r1/globex/u1", "r2//u2", "r0/acme/u0", "r2//u2"}[i])
			r.in.Prompt = "Charge it."
		}
		r.equal("the charges", pay.count(), 3)
		for _, in := range []belay.Input{{RunID: "r0", Scope: "globex"}, {RunID: "r0", Prompt: "Charge invoice 17."}, {RunID: "r2", Scope: "acme"}} {
			_, err := r.Runtime.Run(r.Context(), agent, in)
			r.misuse(err, "another scope")
		}
		_, err := r.Runtime.Run(r.Context(), agent, belay.Input{Prompt: "Hi.", Session: "s", Scope: "acme"})
		r.ok(err)
		_, err = r.Runtime.Run(r.Context(), agent, belay.Input{Prompt: "Hi.", Session: "s", Scope: "globex"})
		r.misuse(err, "another scope")

		var found []string
		for run, err := range r.Runs(r.Context(), belay.RunFilter{Scope: "acme", MetadataKey: "user", MetadataValue: "u3"}) {
			r.ok(err)
			found = append(found, run.RunID)
		}
		r.equal("the runs found", found, []string{"r3"})
	})
}

func TestOneScopesRateLimitDoesNotHoldUpAnother(t *testing.T) {
	t.Parallel()
	for _, limited := range []string{"acme", ""} {
		t.Run(limited, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay := replying(belaytest.RateLimit(time.Hour).Err, "rcpt-1")
				agent := agentOf(turns(charge, done), pay.tool("charge", belay.Write))
				for _, r.in.RunID = range []string{"r1", "r2"} {
					r.in.Scope = limited
					r.pending(agent, belay.PendingWaiting)
				}
				began := time.Now()
				r.in.RunID, r.in.Scope = "r3", "globex"
				r.run(agent, belay.StatusSucceeded)
				synctest.Wait()
				r.equal("the calls, and the delay", []any{pay.count(), time.Since(began)}, []any{2, time.Duration(0)})
			})
		})
	}
}
