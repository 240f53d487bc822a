package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
)

// shop is a service with a ledger of all that has reached it, in order.
type shop struct {
	mu     sync.Mutex
	ledger []string
	keys   map[string]bool
	// faults holds the errors with which the next calls of an entry end, after they have been written down.
	faults map[string][]error
}

func (s *shop) note(ctx context.Context, entry string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger = append(s.ledger, entry)
	if s.keys == nil {
		s.keys = map[string]bool{}
	}
	s.keys[belay.Key(ctx)] = true
	faults := s.faults[entry]
	if len(faults) == 0 {
		return nil
	}
	s.faults[entry] = faults[1:]
	return faults[0]
}

func (s *shop) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.ledger, ", ")
}

type order struct {
	Order string `json:"order"`
}

func (s *shop) do(name string) func(context.Context, order) (string, error) {
	return func(ctx context.Context, in order) (string, error) {
		return name + "-" + in.Order, s.note(ctx, name+" "+in.Order)
	}
}

func (s *shop) undo(name string) *belay.Undo {
	return belay.UndoWith("un"+name, func(ctx context.Context, _ order, receipt string) error { return s.note(ctx, "undo "+receipt) })
}

// tool returns a write that has an undo.
func (s *shop) tool(name string) *belay.Tool {
	return with(belay.NewTool(name, "", belay.Write, s.do(name)), func(t *belay.Tool) { t.Undo = s.undo(name) })
}

func (s *shop) task(name string) belay.Task {
	return belay.Task{Name: name, Effect: belay.Write, Undo: s.undo(name)}
}

var (
	declined = belay.Fail(errors.New("declined"))
	errLost  = errors.New("the reply was lost")
	a1       = args{"order": "A1"}
)

// orders returns an agent that reserves, charges and ships.
func (s *shop) orders() *belay.Agent {
	return agentOf(turns(call("reserve", a1), call("charge", a1), call("ship", a1), done), s.tool("reserve"), s.tool("charge"), s.tool("ship"))
}

func stepsOf(problems []belay.Problem) (steps []string) {
	for _, p := range problems {
		steps = append(steps, p.Step+" "+p.Tool)
	}
	return steps
}

func (r *rig) undo() { r.Helper(); r.ok(r.Undo(r.Context(), r.in.RunID)) }

func TestAFinalFailureIsUndoneInReverse(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edit  func(*belay.Agent)
		fault error
	}{
		"a required tool fails": {func(a *belay.Agent) { a.Tools[2].Required = true }, declined},
		"a tool stops the run":  {func(*belay.Agent) {}, belay.Stop(errors.New("declined"))},
		"the last try fails":    {func(a *belay.Agent) { a.Limits.Tries, a.Limits.Turns = 1, 3 }, declined},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				s := &shop{faults: map[string][]error{"ship A1": {c.fault}}}
				agent := s.orders()
				agent.OnFailure = belay.FailureUndo
				c.edit(agent)
				result := r.run(agent, belay.StatusCancelled)
				r.run(agent, belay.StatusCancelled)
				r.equal("the ledger", s.String(), "reserve A1, charge A1, ship A1, undo charge-A1, undo reserve-A1")
				r.equal("the keys", len(s.keys), 5)
				r.equal("undone, and unrecovered", [][]string{stepsOf(result.Undone), stepsOf(result.Unrecovered)}, [][]string{{"2.0 charge", "1.0 reserve"}, {"3.0 ship"}})
				r.contains(result.Reason, "it was undone, after it had failed: ")
			})
		})
	}
}

func TestNothingIsUndoneUnasked(t *testing.T) {
	scenario(t, func(r *rig) {
		s := &shop{faults: map[string][]error{"ship A1": {declined}}}
		agent := s.orders()
		agent.Tools[2].Required = true
		r.run(agent, belay.StatusFailed)

		r.in.RunID, agent = "r2", s.orders()
		agent.OnFailure, agent.Limits.Turns = belay.FailureUndo, 2 // A try that another may follow is no final failure.
		r.run(agent, belay.StatusFailed)
		r.lacks(s.String(), "undo")
	})
}

func TestARunThatHasSucceededIsUndoneOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		agent := s.orders()
		agent.Tools[0].Effect, agent.Tools[0].Undo, agent.Tools[2].Undo = belay.Idempotent, nil, belay.NothingToUndo()
		r.run(agent, belay.StatusSucceeded)
		plan, err := r.PlanUndo(r.Context(), agent, "r1", "")
		r.ok(err)
		var actions []belay.UndoAction
		for _, step := range plan {
			actions = append(actions, step.Action)
		}
		r.equal("the plan", actions, []belay.UndoAction{belay.UndoNothing, belay.UndoSend, belay.UndoLeave})
		r.equal("the status after planning", r.show().Status, belay.StatusSucceeded)

		for range 2 {
			r.undo()
			result := r.run(agent, belay.StatusCancelled)
			r.equal("undone, standing, and the output", []any{stepsOf(result.Undone), stepsOf(result.Standing), result.Output}, []any{[]string{"2.0 charge"}, []string{"1.0 reserve"}, ""})
		}
		r.equal("the ledger", s.String(), "reserve A1, charge A1, ship A1, undo charge-A1")
	})
}

func TestUndoingWaitsForAPerson(t *testing.T) {
	t.Parallel()
	type decision func(r *rig, step string) error
	byHand := func(r *rig, step string) error { return r.ResolveDone(r.Context(), "r1", step, "by hand") }
	notRun := func(r *rig, step string) error { return r.ResolveNotRun(r.Context(), "r1", step, 0) }
	leave := func(r *rig, step string) error { return r.Deny(r.Context(), "r1", step, "keep it") }
	for name, c := range map[string]struct {
		fault  error
		kind   belay.PendingKind
		decide decision
		then   string
		undone int
	}{
		"no undo, done by hand":     {nil, belay.PendingEscalated, byHand, "undo reserve-A1", 3},
		"no undo, left standing":    {nil, belay.PendingEscalated, leave, "undo reserve-A1", 2},
		"it is declined, and again": {declined, belay.PendingEscalated, notRun, "undo charge-A1, undo charge-A1, undo reserve-A1", 3},
		"its input is rejected":     {belay.Correct(errors.New("no")), belay.PendingEscalated, leave, "undo charge-A1, undo reserve-A1", 2},
		"its reply is lost":         {errLost, belay.PendingUnknown, byHand, "undo charge-A1, undo reserve-A1", 3},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				s := &shop{faults: map[string][]error{"undo charge-A1": {c.fault}}}
				agent := s.orders()
				if c.fault == nil {
					agent.Tools[1].Undo = nil
				}
				r.run(agent, belay.StatusSucceeded)
				r.undo()
				r.pending(agent, c.kind)
				pending := r.pending(agent, c.kind)
				r.equal("the step", []string{pending.Step, pending.Undoes}, []string{"2.0.undo", "2.0"})
				r.lacks(s.String(), "undo reserve")
				r.ok(c.decide(r, pending.Step))
				result := r.run(agent, belay.StatusCancelled)
				r.equal("the ledger", s.String(), "reserve A1, charge A1, ship A1, undo ship-A1, "+c.then)
				r.equal("undone and standing", []int{len(result.Undone), len(result.Standing)}, []int{c.undone, 3 - c.undone})
			})
		})
	}
}

func TestAWriteInDoubtIsSettledFirstAndNeverSentAgain(t *testing.T) {
	t.Parallel()
	for _, ran := range []bool{true, false} {
		t.Run(fmt.Sprint(ran), func(t *testing.T) {
			scenario(t, func(r *rig) {
				s := &shop{faults: map[string][]error{"charge A1": {errLost}}}
				agent := s.orders()
				agent.Tools[1].Effect, agent.Tools[1].Retry.Attempts = belay.Keyed, 1
				r.pending(agent, belay.PendingUnknown)
				r.undo()
				agent.Tools[1].Retry.Attempts = 4
				r.equal("the step", r.pending(agent, belay.PendingUnknown).Step, "2.0")
				want := "reserve A1, charge A1, undo reserve-A1"
				if ran {
					r.ok(r.ResolveDone(r.Context(), "r1", "2.0", "found"))
					want = "reserve A1, charge A1, undo found, undo reserve-A1"
				} else {
					r.ok(r.ResolveNotRun(r.Context(), "r1", "2.0", 0))
				}
				r.run(agent, belay.StatusCancelled)
				r.equal("the ledger", s.String(), want)
			})
		})
	}
}

func TestUndoStopsARunThatIsAtWork(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		agent := s.orders()
		agent.Tools[1].Routes[0] = belay.Func("slow", func(ctx context.Context, in order) (string, error) {
			time.Sleep(100 * time.Millisecond)
			return s.do("charge")(ctx, in)
		})
		wait := r.background(r.Context(), r.Runtime, agent)
		r.ok(r.process(r.store).Undo(r.Context(), "r1"))
		result, err := wait()
		r.outcome(result, err, belay.StatusCancelled)
		r.equal("the ledger", s.String(), "reserve A1, charge A1, undo charge-A1, undo reserve-A1")
	})
}

func TestAnUndoneWriteFreesItsOnceByValue(t *testing.T) {
	scenario(t, func(r *rig) {
		s := &shop{faults: map[string][]error{"undo charge-A1": {errLost}}}
		agent := agentOf(turns(call("charge", a1), done), with(s.tool("charge"), func(t *belay.Tool) { t.OnceBy = []string{"order"} }))
		as := func(id string) { r.in.RunID = id }
		r.run(agent, belay.StatusSucceeded)
		r.undo()
		r.pending(agent, belay.PendingUnknown)
		as("r2") // While the refund is in doubt, a reorder can neither be charged nor be told that it is paid.
		r.pending(agent, belay.PendingWaiting)
		r.misuse(r.ReleaseOnce(r.Context(), "", "charge", json.RawMessage(`{"order":"A1"}`)), "settle that step first")
		r.ok(r.ResolveDone(r.Context(), "r1", "1.0.undo", "refunded"))
		r.run(agent, belay.StatusSucceeded)
		r.equal("the ledger", s.String(), "charge A1, undo charge-A1, charge A1")

		as("r3") // This run ships on the strength of the second charge.
		r.run(agent, belay.StatusSucceeded)
		as("r2")
		r.undo()
		r.contains(r.pending(agent, belay.PendingEscalated).Reason, `run "r3" has used its result`)
		r.ok(r.Deny(r.Context(), "r2", "1.0.undo", ""))
		r.run(agent, belay.StatusCancelled)
		as("r4")
		r.run(agent, belay.StatusSucceeded)
		r.equal("the charges", strings.Count(s.String(), "charge A1"), 2)

		r.refused(r.ReleaseOnce(r.Context(), "", "charge", json.RawMessage(`{"order":"B2"}`)), belay.ErrNotFound)
		r.ok(r.ReleaseOnce(r.Context(), "", "charge", json.RawMessage(`{"order":"A1"}`)))
		as("r5")
		r.run(agent, belay.StatusSucceeded)
		r.equal("the charges after a release", strings.Count(s.String(), "charge A1"), 3)
	})
}

func TestEachAgentsCallIsUndoneByItsOwnTool(t *testing.T) {
	scenario(t, func(r *rig) {
		ours, theirs := new(shop), new(shop)
		inner := agentOf(turns(call("charge", args{"order": "B2"}), done), theirs.tool("charge"))
		inner.Name = "clerk"
		agent := agentOf(turns(call("charge", a1), call("clerk", args{"prompt": "Go."}), done), ours.tool("charge"), inner.Tool())
		r.run(agent, belay.StatusSucceeded)
		r.undo()
		r.equal("undone", stepsOf(r.run(agent, belay.StatusCancelled).Undone), []string{"2.0/1.0 charge", "1.0 charge"})
		r.equal("the ledgers", []string{ours.String(), theirs.String()}, []string{"charge A1, undo charge-A1", "charge B2, undo charge-B2"})
	})
}

func TestASessionIsToldWhatWasUndone(t *testing.T) {
	scenario(t, func(r *rig) {
		s, m := new(shop), script(call("charge", a1), done)
		agent := agentOf(m, s.tool("charge"))
		r.in.Session = "s"
		for _, r.in.RunID = range []string{"r1", "r2"} {
			r.run(agent, belay.StatusSucceeded)
		}
		r.in.RunID = "r1"
		r.undo()
		r.run(agent, belay.StatusCancelled)
		r.in.RunID = "r3"
		r.run(agent, belay.StatusSucceeded)
		r.contains(lastSeen(m), "have since been undone.]\n- charge({\"order\":\"A1\"})")
	})
}

// checkout reserves, charges and ships in Go code.
func (s *shop) checkout() belay.Workflow[order, string] {
	return belay.NewWorkflow("checkout", func(ctx context.Context, flow *belay.Flow, in order) (receipt string, err error) {
		for _, name := range []string{"reserve", "charge", "ship"} {
			if receipt, err = belay.Do(ctx, flow, s.task(name), in, s.do(name)); err != nil {
				return "", belay.Stop(err)
			}
		}
		return receipt, nil
	})
}

func TestAFlowUndoesItselfAcrossCrashes(t *testing.T) {
	t.Parallel()
	for crash := 2; crash <= 16; crash++ {
		t.Run(fmt.Sprint("before append ", crash), func(t *testing.T) {
			scenario(t, func(r *rig) {
				s := &shop{faults: map[string][]error{"ship A1": {declined, declined}}}
				flow := s.checkout()
				flow.OnFailure = belay.FailureUndo
				in := belay.Input{RunID: "r1"}
				_, _, err := flow.Run(r.Context(), r.process(belaytest.CrashBefore(r.store, crash)), in, order{"A1"})
				r.refused(err, belaytest.ErrCrashed)
				result, _ := r.Runtime.Run(r.Context(), flow.Agent, in)
				if len(result.Pending) > 0 { // The crash came after a call, so a person asks the shop.
					p := result.Pending[0]
					if p.Tool == "ship" {
						r.ok(r.ResolveNotRun(r.Context(), "r1", p.Step, 0))
					} else {
						r.ok(r.ResolveDone(r.Context(), "r1", p.Step, p.Tool+"-A1"))
					}
					result, _ = r.Runtime.Run(r.Context(), flow.Agent, in)
				}
				r.equal("the ledger", strings.ReplaceAll(s.String(), "ship A1, ", ""), "reserve A1, charge A1, undo charge-A1, undo reserve-A1")
				r.equal("the end", []any{result.Status, len(result.Undone)}, []any{belay.StatusCancelled, 2})
			})
		})
	}
}
