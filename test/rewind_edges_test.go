package test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
)

func TestAnApprovalInOneRewoundRunDoesNotCoverTheNext(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		ordering := func(charged, shipped string) *belay.Agent {
			return agentOf(turns(call("charge", args{"order": charged}), call("ship", args{"order": shipped}), done), s.tool("charge"), s.tool("ship"))
		}
		r.run(ordering("A1", "A1"), belay.StatusSucceeded)
		r.rewind("1", "r2")
		r.ok(r.Approve(r.Context(), "r2", r.pending(ordering("B2", "A1"), belay.PendingApproval).Step))
		r.run(ordering("B2", "A1"), belay.StatusSucceeded)
		r.rewind("2", "r3")
		r.pending(ordering("B2", "a1"), belay.PendingApproval)
		r.equal("the ledger", s.String(), "charge A1, ship A1, charge B2")
	})
}

func TestAnIdempotentCallThatARewindRepeatsIsUndoneOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		agent := agentOf(turns(call("reserve", a1), done), with(s.tool("reserve"), func(t *belay.Tool) { t.Effect = belay.Idempotent }))
		r.run(agent, belay.StatusSucceeded)
		for _, id := range []string{"r2", "r3"} {
			r.rewind("1", id)
			r.run(agent, belay.StatusSucceeded)
		}
		r.undo()
		r.equal("standing", stepsOf(r.run(agent, belay.StatusCancelled).Standing), []string{})
		r.equal("the ledger", s.String(), "reserve A1, reserve A1, reserve A1, undo reserve-A1")
	})
}

func TestAFlowThatIsRewoundAndThenUndoneNeedsNobody(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		r.in.Prompt = `{"order":"A1"}`
		r.run(s.checkout().Agent, belay.StatusSucceeded)
		r.rewind("2", "r2")
		r.undo()
		r.run(s.checkout().Agent, belay.StatusCancelled)
		r.equal("the ledger", s.String(), "reserve A1, charge A1, ship A1, undo ship-A1, undo charge-A1, undo reserve-A1")
	})
}

func TestARewindKeepsAStepThatFailedInAnEarlierTry(t *testing.T) {
	scenario(t, func(r *rig) {
		s := &shop{faults: map[string][]error{"reserve A1": {declined}}}
		code := func(ctx context.Context, flow *belay.Flow) (string, error) {
			if _, err := belay.Do(ctx, flow, belay.Task{Name: "reserve", Effect: belay.Idempotent, Undo: s.undo("reserve")}, order{"A1"}, s.do("reserve")); err != nil {
				return "", err
			}
			return belay.Do(ctx, flow, s.task("ship"), order{"A1"}, s.do("ship"))
		}
		r.runFlow(belay.StatusFailed, code)
		r.runFlow(belay.StatusSucceeded, code)
		r.rewind("2", "r2")
		r.runFlow(belay.StatusSucceeded, code)
		r.undo()
		r.runFlow(belay.StatusCancelled, code)
		r.equal("the ledger", s.String(), "reserve A1, reserve A1, ship A1, undo ship-A1, undo reserve-A1")
	})
}

// beside runs two parts of a flow in forks, the second after a delay.
func beside(flow *belay.Flow, delay time.Duration, first, second func(*belay.Flow) error) error {
	var wg sync.WaitGroup
	var err error
	one, other := flow.Fork(), flow.Fork()
	wg.Go(func() { err = first(one) })
	time.Sleep(delay)
	late := second(other)
	wg.Wait()
	return errors.Join(err, late)
}

func TestARewindKeepsAnAgentThatWasAtWorkBesideItsStep(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		slow := &service{reply: func(context.Context, int, args) (string, error) { time.Sleep(2 * time.Second); return "", nil }}
		agent := agentOf(turns(call("charge", a1), call("slow", args{}), done), s.tool("charge"), slow.tool("slow", belay.Read))
		code := func(ctx context.Context, flow *belay.Flow) (string, error) {
			return "", beside(flow, time.Second,
				func(f *belay.Flow) error { _, err := f.Run(ctx, agent, "Go."); return err },
				func(f *belay.Flow) error {
					_, err := belay.Do(ctx, f, s.task("ship"), order{"A1"}, s.do("ship"))
					return err
				})
		}
		r.runFlow(belay.StatusSucceeded, code)
		r.rewind("2/1", "r2")
		r.runFlow(belay.StatusSucceeded, code)
		r.equal("the ledger", s.String(), "charge A1, ship A1")
	})
}

func TestARewindGivesNoSignalToTwoWaits(t *testing.T) {
	scenario(t, func(r *rig) {
		var got [2]int
		var lag time.Duration
		code := func(ctx context.Context, flow *belay.Flow) (string, error) {
			return "", beside(flow, time.Second,
				func(f *belay.Flow) (err error) {
					time.Sleep(lag)
					got[0], err = belay.WaitForSignal[int](ctx, f, "paid", 0)
					return err
				},
				func(f *belay.Flow) (err error) {
					if got[1], err = belay.WaitForSignal[int](ctx, f, "paid", 0); err == nil {
						_, err = belay.Do(ctx, f, belay.Task{Name: "look", Effect: belay.Read}, args{}, new(service).serve)
					}
					return err
				})
		}
		r.runFlow(belay.StatusPaused, code)
		r.signal("1", "")
		r.signal("2", "")
		lag = time.Minute // The wait that has the first signal ends last.
		r.runFlow(belay.StatusSucceeded, code)
		r.rewind("2/2", "r2")
		r.runFlow(belay.StatusSucceeded, code)
		r.equal("the signals", got, [2]int{1, 2})
	})
}

func TestASessionWaitsForARewindThatWasCutShort(t *testing.T) {
	scenario(t, func(r *rig) {
		agent := new(shop).orders()
		r.in.Session = "s"
		r.run(agent, belay.StatusSucceeded)
		_, err := r.process(belaytest.CrashAfter(r.store, 2)).Rewind(r.Context(), "r1", "2", "r2")
		r.refused(err, belaytest.ErrCrashed)
		_, err = r.Runtime.Run(r.Context(), agent, belay.Input{Prompt: "Next.", Session: "s"})
		r.refused(err, belay.ErrBusy, "rewind it again")
		r.rewind("2", "r2")
	})
}

func TestARewindRepeatsNoWriteThatAnAgentStoodInFor(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		clerk := agentOf(turns(call("invoice", a1), done), s.tool("invoice"))
		clerk.Name = "clerk"
		tool := belaytest.Inject(s.tool("charge"), belaytest.Unreachable)
		tool.Routes, tool.Retry.Attempts = append(tool.Routes, clerk.Route()), 1
		agent := agentOf(turns(call("charge", a1), done), tool)
		r.run(agent, belay.StatusSucceeded)
		for _, id := range []string{"r2", "r3"} {
			r.rewind("1", id)
			r.run(agent, belay.StatusSucceeded)
		}
		r.undo()
		r.run(agent, belay.StatusCancelled)
		r.equal("the ledger", s.String(), "invoice A1, undo invoice-A1")
	})
}

func TestARewindDoesNotPutCallsOfOneAnswerInOrder(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		ship := s.tool("ship")
		ship.Routes[0] = belay.Func("slow", func(ctx context.Context, in order) (string, error) {
			time.Sleep(time.Second)
			return s.do("ship")(ctx, in)
		})
		agent := agentOf(turns(call("await", args{}), call("charge", a1).And("ship", a1), call("charge", a1), done), awaitPayment(0), s.tool("charge"), ship)
		for range 5 { // The copy lacks these events, so its indexes are lower.
			r.pending(agent, belay.PendingSignal)
		}
		r.signal("1", "")
		r.run(agent, belay.StatusSucceeded)
		r.rewind("3", "r2")
		r.run(agent, belay.StatusSucceeded)
		r.equal("the ledger", s.String(), "charge A1, ship A1")
	})
}

// BenchmarkRewoundFlow shows that a left-over costs the same however many there are.
func BenchmarkRewoundFlow(b *testing.B) {
	for _, writes := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(writes), func(b *testing.B) {
			rt, _ := belay.New(belay.Config{Store: journal.NewMemory()})
			flow := belay.NewWorkflow("batch", func(ctx context.Context, flow *belay.Flow, n int) (_ int, err error) {
				for i := 0; i < n && err == nil; i++ {
					_, err = belay.Do(ctx, flow, belay.Task{Name: "pay", Effect: belay.Write}, i, func(context.Context, int) (int, error) { return 0, nil })
				}
				return n, err
			})
			_, result, err := flow.Run(b.Context(), rt, belay.Input{}, writes)
			for err == nil && b.Loop() {
				if result, err = rt.Rewind(b.Context(), result.RunID, "1", ""); err == nil {
					result, err = rt.Run(b.Context(), flow.Agent, belay.Input{RunID: result.RunID})
				}
			}
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*writes), "µs/write")
		})
	}
}

func TestALeftOverIsUndoneWithTheInputThatWasApproved(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		undo := belay.UndoWith("refund", func(ctx context.Context, in order, _ string) error { return s.note(ctx, "refund "+in.Order) })
		code := func(ctx context.Context, flow *belay.Flow) (string, error) {
			return belay.Do(ctx, flow, belay.Task{Name: "charge", Effect: belay.Write, NeedsApproval: true, Undo: undo}, order{"A1"}, s.do("charge"))
		}
		r.runFlow(belay.StatusPaused, code)
		r.ok(r.ApproveWith(r.Context(), "r1", "1", []byte(`{"order":"B2"}`)))
		r.runFlow(belay.StatusSucceeded, code)
		r.rewind("1", "r2")
		r.runFlow(belay.StatusSucceeded, code)
		r.undo()
		r.runFlow(belay.StatusCancelled, code)
		r.equal("the ledger", s.String(), "charge B2, refund B2")
	})
}

func TestALeftOverBehindStepsThatAreMadeAnewIsUndoneAsPlanned(t *testing.T) {
	scenario(t, func(r *rig) {
		s, looks := new(shop), 0
		code := func(ctx context.Context, flow *belay.Flow) (string, error) {
			found, err := belay.Do(ctx, flow, belay.Task{Name: "look", Effect: belay.Read}, order{}, func(context.Context, order) (order, error) {
				looks++
				return order{fmt.Sprint("A", looks)}, nil
			})
			if err != nil {
				return "", err
			}
			return belay.Do(ctx, flow, s.task("charge"), found, s.do("charge"))
		}
		r.runFlow(belay.StatusSucceeded, code)
		r.rewind("1", "r2")
		r.equal("the steps of the new run", len(r.show().Steps), 1)
		plan, err := r.PlanUndo(r.Context(), nil, "r2", "")
		r.ok(err)
		r.equal("the plan", plan[0].Action, belay.UndoSend)
		r.undo()
		r.runFlow(belay.StatusCancelled, code)
		r.equal("the ledger and the reads", []any{s.String(), looks}, []any{"charge A1, undo charge-A1", 1})
	})
}

func TestAnAgentDoesNotStartAfreshUnderTheIDOfAnUnfinishedRewind(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		agent := agentOf(turns(call("charge", a1), done), s.tool("charge"))
		r.run(agent, belay.StatusSucceeded)
		_, err := r.process(belaytest.CrashBefore(r.store, 3)).Rewind(r.Context(), "r1", "2", "r2")
		r.refused(err, belaytest.ErrCrashed)
		r.in.RunID = "r2"
		_, err = r.process(r.store).Run(r.Context(), agent, r.in)
		r.refused(err, belay.ErrUsage, "that rewind was cut short")
	})
}
