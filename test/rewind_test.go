package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
)

// rewind rewinds the rig's run, and makes the new run the rig's.
func (r *rig) rewind(step, id string) {
	r.Helper()
	_, err := r.Rewind(r.Context(), r.in.RunID, step, id)
	r.ok(err)
	r.in.RunID = id
}

func TestARewoundRunRepeatsReadsAndNoWrite(t *testing.T) {
	scenario(t, func(r *rig) {
		s, look := new(shop), new(service)
		m := turns(call("reserve", a1), call("look", args{}), call("charge", a1), done)
		agent := agentOf(m, s.tool("reserve"), s.tool("charge"), look.tool("look", belay.Read))
		r.run(agent, belay.StatusSucceeded)
		keyOfReserve := r.show().Steps[1].Key
		r.rewind("2", "r2")
		result := r.run(agent, belay.StatusSucceeded)
		r.equal("the ledger", s.String(), "reserve A1, charge A1")
		r.equal("looks, their keys, requests and tokens", []int{look.count(), look.distinctKeys(), len(m.Requests()), result.Usage.InputTokens}, []int{2, 2, 7, 30})
		r.contains(lastSeen(m), "an earlier attempt has already made", "Not run: an equal call was made earlier", "charge-A1")
		r.equal("a copied step", []any{r.show().Steps[1].Key, r.show().Steps[1].Copied, result.RewoundFrom}, []any{keyOfReserve, true, "r1"})

		r.in.RunID = "r1"
		r.equal("the old run", r.run(agent, belay.StatusCancelled).RewoundTo, "r2")
		r.misuse(r.Undo(r.Context(), "r1"), `run "r2" has taken over`)
		_, err := r.Rewind(r.Context(), "r1", "1", "r3")
		r.misuse(err, "already been rewound")

		r.in.RunID = "r2"
		r.rewind("1", "r3") // What the first rewind left over is left over again.
		r.run(agent, belay.StatusSucceeded)
		r.undo()
		r.run(agent, belay.StatusCancelled)
		r.equal("the ledger after an undo", s.String(), "reserve A1, charge A1, undo charge-A1, undo reserve-A1")
	})
}

func TestAChangedOrInsistentWriteAfterARewindNeedsApproval(t *testing.T) {
	t.Parallel()
	for name, replies := range map[string][]belaytest.Reply{
		"other arguments": {call("charge", args{"order": "a1"}), done},
		"it insists":      {call("charge", a1), call("charge", a1), done},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				s := new(shop)
				r.run(agentOf(turns(call("charge", a1), done), s.tool("charge")), belay.StatusSucceeded)
				r.rewind("1", "r2")
				agent := agentOf(turns(replies...), s.tool("charge"))
				pending := r.pending(agent, belay.PendingApproval)
				r.contains(pending.Reason, "it may repeat a write")
				r.equal("the ledger", s.String(), "charge A1")
				r.ok(r.Approve(r.Context(), "r2", pending.Step))
				r.run(agent, belay.StatusSucceeded)
				r.equal("the charges and their keys", []int{len(s.ledger), len(s.keys)}, []int{2, 2})
			})
		})
	}
}

func TestLaterWritesThatAreUndoneFirstAreMadeAnew(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		agent := s.orders()
		agent.Tools[1].OnceBy = []string{"order"}
		r.run(agent, belay.StatusSucceeded)
		r.ok(r.UndoFrom(r.Context(), "r1", "2"))
		_, err := r.Rewind(r.Context(), "r1", "2", "r2")
		r.misuse(err, "being undone")
		r.run(agent, belay.StatusCancelled)
		_, err = r.Rewind(r.Context(), "r1", "3", "r2")
		r.misuse(err, "step 2.0 (charge)", "has been undone")
		r.rewind("2", "r2")
		r.run(agent, belay.StatusSucceeded)
		r.equal("the ledger", s.String(), "reserve A1, charge A1, ship A1, undo ship-A1, undo charge-A1, charge A1, ship A1")
	})
}

func TestARewindIsRefusedUntilTheWritesAreKnown(t *testing.T) {
	scenario(t, func(r *rig) {
		s := &shop{faults: map[string][]error{"charge A1": {errLost}}}
		agent := s.orders()
		r.pending(agent, belay.PendingUnknown)
		for step, why := range map[string]string{"1": "resolve it first", "9": "no model request or call"} {
			_, err := r.Rewind(r.Context(), "r1", step, "r2")
			r.misuse(err, why)
		}
		r.ok(r.ResolveDone(r.Context(), "r1", "2.0", "found"))
		r.rewind("1.0", "r2")
		r.run(agent, belay.StatusSucceeded)
		r.equal("the ledger", s.String(), "reserve A1, charge A1, ship A1")

		r.in.RunID = "r3"
		ctx, stop := context.WithCancel(r.Context())
		wait := r.background(ctx, r.Runtime, agentOf(script(belaytest.Reply{Hang: true})))
		_, err := r.Rewind(r.Context(), "r3", "1", "r4")
		r.refused(err, belay.ErrBusy)
		stop()
		_, _ = wait()
	})
}

func TestARewindThatIsCutShortIsFinishedByAskingAgain(t *testing.T) {
	t.Parallel()
	for crash := 1; crash <= 4; crash++ {
		t.Run(fmt.Sprint(crash), func(t *testing.T) {
			scenario(t, func(r *rig) {
				s, m := new(shop), script(call("charge", a1), say("first"), say("second"))
				agent := agentOf(m, s.tool("charge"))
				r.in.Session = "s"
				r.run(agent, belay.StatusSucceeded)
				_, err := r.process(belaytest.CrashBefore(r.store, crash)).Rewind(r.Context(), "r1", "2", "r2")
				r.refused(err, belaytest.ErrCrashed)
				for range 2 {
					r.in.RunID = "r1"
					r.rewind("2", "r2")
				}
				r.run(agent, belay.StatusSucceeded)
				r.in.RunID = "r3"
				r.run(agent, belay.StatusSucceeded)
				seen := lastSeen(m)
				r.equal("charges and answers in the session's history", []int{strings.Count(seen, "call: charge"), strings.Count(seen, "first"), strings.Count(seen, "second")}, []int{1, 0, 1})
			})
		})
	}
}

func TestARewoundRunKeepsItsSignals(t *testing.T) {
	scenario(t, func(r *rig) {
		m := turns(call("await", args{}), call("await", args{}), done)
		agent := agentOf(m, awaitPayment(0))
		r.pending(agent, belay.PendingSignal)
		r.signal("1", "")
		r.signal("2", "")
		r.run(agent, belay.StatusSucceeded)
		r.rewind("2", "r2")
		r.run(agent, belay.StatusSucceeded)
		r.contains(lastSeen(m), "result: 1\n", "result: 2\n")
	})
}

func TestARewoundFlowGetsALeftOversResult(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		r.in.Prompt = `{"order":"A1"}`
		r.run(s.checkout().Agent, belay.StatusSucceeded)
		r.rewind("2", "r2")
		edited := belay.NewWorkflow("checkout", func(ctx context.Context, flow *belay.Flow, in order) (all string, err error) {
			for _, name := range []string{"reserve", "screen", "charge", "ship"} {
				receipt, err := belay.Do(ctx, flow, s.task(name), in, s.do(name))
				if err != nil {
					return "", err
				}
				all += receipt + " "
			}
			return all, nil
		})
		r.equal("the output", r.run(edited.Agent, belay.StatusSucceeded).Output, "reserve-A1 screen-A1 charge-A1 ship-A1 ")
		r.undo()
		r.run(edited.Agent, belay.StatusCancelled)
		r.equal("the ledger", s.String(), "reserve A1, charge A1, ship A1, screen A1, undo screen-A1, undo ship-A1, undo charge-A1, undo reserve-A1")
	})
}

func (r *rig) runFlow(want belay.Status, fn func(context.Context, *belay.Flow) (string, error)) *belay.Result {
	r.Helper()
	result, err := r.RunFlow(r.Context(), &belay.Agent{Name: "billing"}, r.in, fn)
	return r.outcome(result, err, want)
}

func TestNamedStepsReplayInAnyOrder(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		each := func(then error, names ...string) func(context.Context, *belay.Flow) (string, error) {
			return func(ctx context.Context, flow *belay.Flow) (all string, err error) {
				for _, name := range names {
					receipt, err := belay.Do(ctx, flow.Named(name), s.task("charge"), order{name}, s.do("charge"))
					if err != nil {
						return "", err
					}
					all += receipt + " "
				}
				return all, then
			}
		}
		r.runFlow(belay.StatusFailed, each(errors.New("a bug"), "a.undo", "b/1"))
		_, err := r.RunFlow(r.Context(), &belay.Agent{Name: "billing"}, r.in, each(nil, "b/1", "b/1"))
		r.misuse(err, `"b/1" is used twice`)
		r.equal("the output", r.runFlow(belay.StatusSucceeded, each(nil, "c", "b/1", "a.undo")).Output, "charge-c charge-b/1 charge-a.undo ")
		r.equal("the ledger", s.String(), "charge a.undo, charge b/1, charge c")
	})
}

func TestCodeThatSwallowsAPauseCannotWriteUnderAnotherName(t *testing.T) {
	scenario(t, func(r *rig) {
		s := &shop{faults: map[string][]error{"charge A1": {errLost}}}
		r.runFlow(belay.StatusPaused, func(ctx context.Context, flow *belay.Flow) (string, error) {
			for _, name := range []string{"call_1", "call_2"} {
				_, _ = belay.Do(ctx, flow.Named(name), s.task("charge"), order{"A1"}, s.do("charge"))
			}
			return "", nil
		})
		r.equal("the ledger", s.String(), "charge A1")
	})
}

func TestAFieldMayBeAddedToAStepsInput(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		sending := func(in args) func(context.Context, *belay.Flow) (string, error) {
			return func(ctx context.Context, flow *belay.Flow) (string, error) {
				if _, err := belay.Do(ctx, flow, belay.Task{Name: "charge", Effect: belay.Write}, in, pay.serve); err != nil {
					return "", err
				}
				return flow.Ask(ctx, "Ship it?", 0)
			}
		}
		r.runFlow(belay.StatusPaused, sending(args{"cents": 5, "items": []args{{"sku": "a"}}}))
		r.ok(r.Answer(r.Context(), "r1", "2", "yes"))
		for _, changed := range []args{{"cents": 6, "items": []args{{"sku": "a"}}, "new": 1}, {"items": []args{{"sku": "a"}}}, {"cents": 5, "items": []args{{"sku": "a"}, {}}}} {
			_, err := r.RunFlow(r.Context(), &belay.Agent{Name: "billing"}, r.in, sending(changed))
			r.misuse(err, "does not replay", "rewind the run to step 1")
		}
		r.runFlow(belay.StatusSucceeded, sending(args{"cents": 5, "currency": "EUR", "items": []args{{"sku": "a", "size": 2}}}))
		r.equal("the charges", pay.count(), 1)
	})
}

func TestAnAgentRunsInsideAFlow(t *testing.T) {
	scenario(t, func(r *rig) {
		s, m := new(shop), script(call("reserve", a1), call("charge", a1), down, down, down, down, done)
		agent := agentOf(m, s.tool("reserve"), with(s.tool("charge"), func(t *belay.Tool) { t.NeedsApproval = belay.Always }))
		code := func(ctx context.Context, flow *belay.Flow) (string, error) {
			answer, err := flow.Run(ctx, agent, "Take order A1.")
			if err != nil {
				return "", err
			}
			receipt, err := belay.Do(ctx, flow, s.task("ship"), order{"A1"}, s.do("ship"))
			return answer + " " + receipt, err
		}
		pending := r.runFlow(belay.StatusPaused, code).Pending
		r.equal("the step", pending[0].Step, "1/2.0")
		r.ok(r.Approve(r.Context(), "r1", "1/2.0"))
		r.runFlow(belay.StatusFailed, code)
		result := r.runFlow(belay.StatusSucceeded, code)
		r.equal("the output and the warnings", []any{result.Output, result.Warnings}, []any{"done ship-A1", []string{}})
		r.contains(lastSeen(m), "user: Take order A1.\n")
		r.undo()
		r.runFlow(belay.StatusCancelled, code)
		r.equal("the ledger", s.String(), "reserve A1, charge A1, ship A1, undo ship-A1, undo charge-A1, undo reserve-A1")
	})
}
