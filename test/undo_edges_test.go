package test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/route"
)

func oncePerOrder(t *belay.Tool) { t.OnceBy = []string{"order"} }

func TestAnEditedCallKeepsOnlyTheOnceByValueThatWasSent(t *testing.T) {
	t.Parallel()
	for edited, want := range map[string]string{`{"order":"B2"}`: "charge B2, charge A1", `{"order":"A1","cents":5}`: "charge A1, charge B2"} {
		t.Run(edited, func(t *testing.T) {
			scenario(t, func(r *rig) {
				s := new(shop)
				tool := with(s.tool("charge"), oncePerOrder)
				tool.Parameters = nil
				asking := agentOf(turns(call("charge", a1), done), with(tool, func(t *belay.Tool) { t.NeedsApproval = belay.Always }))
				r.pending(asking, belay.PendingApproval)
				r.ok(r.ApproveWith(r.Context(), "r1", "1.0", json.RawMessage(edited)))
				r.run(asking, belay.StatusSucceeded)
				for _, r.in.RunID = range []string{"A1", "B2"} {
					m := turns(call("charge", args{"order": r.in.RunID}), done)
					r.run(agentOf(m, tool), belay.StatusSucceeded)
					r.contains(lastSeen(m), "charge-"+r.in.RunID)
				}
				r.equal("the ledger", s.String(), want)
			})
		})
	}
}

func TestAnUndoThatIsCancelledListsWhatStands(t *testing.T) {
	scenario(t, func(r *rig) {
		s := &shop{faults: map[string][]error{"undo charge-A1": {declined}}}
		agent := s.orders()
		r.run(agent, belay.StatusSucceeded)
		r.undo()
		r.pending(agent, belay.PendingEscalated)
		r.ok(r.Cancel(r.Context(), "r1"))
		result := r.run(agent, belay.StatusCancelled)
		r.equal("undone, and standing", [][]string{stepsOf(result.Undone), stepsOf(result.Standing)}, [][]string{{"3.0 ship"}, {"2.0 charge", "1.0 reserve"}})
	})
}

func TestAPersonAlwaysHearsOfARunThatReliesOnAWrite(t *testing.T) {
	t.Parallel()
	t.Run("it has no undo", func(t *testing.T) {
		scenario(t, func(r *rig) {
			agent := agentOf(turns(call("charge", a1), done), with(new(shop).tool("charge"), func(t *belay.Tool) { t.Undo, t.OnceBy = nil, []string{"order"} }))
			for _, r.in.RunID = range []string{"r1", "r2", "r1"} {
				r.run(agent, belay.StatusSucceeded)
			}
			r.undo()
			r.contains(r.pending(agent, belay.PendingEscalated).Reason, "it has no undo", `run "r2" has used its result`)
		})
	})
	t.Run("it was taken between two requests to undo", func(t *testing.T) {
		scenario(t, func(r *rig) {
			s := &shop{faults: map[string][]error{"undo charge-A1": {declined}}}
			agent := agentOf(turns(call("charge", a1), done), with(s.tool("charge"), oncePerOrder))
			r.run(agent, belay.StatusSucceeded)
			r.undo()
			r.ok(r.ResolveNotRun(r.Context(), "r1", r.pending(agent, belay.PendingEscalated).Step, 0))
			r.ok(r.Cancel(r.Context(), "r1"))
			r.in.RunID = "r2"
			r.run(agent, belay.StatusSucceeded)
			r.in.RunID = "r1"
			r.undo()
			r.contains(r.pending(agent, belay.PendingEscalated).Reason, `run "r2" has used its result`)
			r.equal("the ledger", s.String(), "charge A1, undo charge-A1")
		})
	})
}

func TestAWriteThatIsUndoneByHandFreesItsValueAlsoIfItsToolIsGone(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		agent, without := agentOf(turns(call("charge", a1), done), with(s.tool("charge"), oncePerOrder)), agentOf(script(done))
		r.run(agent, belay.StatusSucceeded)
		r.rewind("1", "r2")
		r.undo()
		r.ok(r.ResolveDone(r.Context(), r.in.RunID, r.pending(without, belay.PendingEscalated).Step, "refunded"))
		r.run(without, belay.StatusCancelled)
		r.in.RunID = "r3"
		r.run(agent, belay.StatusSucceeded)
		r.equal("the ledger", s.String(), "charge A1, charge A1")
	})
}

func TestAnIdempotentCallThatMayHaveBeenMadeIsListed(t *testing.T) {
	t.Parallel()
	t.Run("its reply was lost, and the next attempt refused", func(t *testing.T) {
		scenario(t, func(r *rig) {
			s := &shop{faults: map[string][]error{"reserve A1": {errLost, declined}}}
			agent := agentOf(turns(call("reserve", a1), done), with(s.tool("reserve"), func(t *belay.Tool) { t.Effect = belay.Idempotent }))
			r.run(agent, belay.StatusSucceeded)
			r.undo()
			r.contains(strings.Join(r.run(agent, belay.StatusCancelled).Warnings, "\n"), "step 1.0 was not undone")
		})
	})
	t.Run("its flow died in it", func(t *testing.T) {
		scenario(t, func(r *rig) {
			s := new(shop)
			flow := belay.NewWorkflow("billing", func(ctx context.Context, flow *belay.Flow, in order) (string, error) {
				return belay.Do(ctx, flow, belay.Task{Name: "reserve", Effect: belay.Idempotent, Undo: s.undo("reserve")}, in, s.do("reserve"))
			})
			r.in.Prompt = `{"order":"A1"}`
			r.crashAt(2, flow.Agent)
			r.undo()
			r.contains(strings.Join(r.run(flow.Agent, belay.StatusCancelled).Warnings, "\n"), "step 1 was not undone")
			r.equal("the ledger", s.String(), "reserve A1")
		})
	})
}

func TestAnUndosQuestionWaitsUntilItIsAnswered(t *testing.T) {
	scenario(t, func(r *rig) {
		s := &shop{faults: map[string][]error{"undo charge-A1": {&route.Question{Text: "In full?", Timeout: time.Minute}}}}
		agent := s.orders()
		r.run(agent, belay.StatusSucceeded)
		r.undo()
		r.pending(agent, belay.PendingQuestion)
		time.Sleep(time.Hour)
		r.pending(agent, belay.PendingQuestion)
		r.lacks(s.String(), "undo reserve")
	})
}

func TestAnEscalatedCallThatIsSentAfterAllCannotBeDeniedMeanwhile(t *testing.T) {
	scenario(t, func(r *rig) {
		slow := &service{reply: func(context.Context, int, args) (string, error) { time.Sleep(time.Second); return "set", nil }}
		tool := with(slow.tool("set", belay.Idempotent, belaytest.Unreachable), func(t *belay.Tool) { t.OnExhausted, t.Retry.Attempts = belay.ExhaustedEscalate, 1 })
		m := turns(call("set", args{}), done)
		r.pending(agentOf(m, tool), belay.PendingEscalated)
		time.Sleep(time.Minute)
		wait := r.background(r.Context(), r.Runtime, agentOf(m, with(tool, func(t *belay.Tool) { t.Retry.Attempts = 2 })))
		r.misuse(r.process(r.store).Deny(r.Context(), "r1", "1.0", "no"), "not pending")
		result, err := wait()
		r.outcome(result, err, belay.StatusSucceeded)
		r.contains(lastSeen(m), "result: set")
	})
}

func TestAnOwnerThatIsCancelledAndThenAskedToUndoDoesSo(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		agent := s.orders()
		agent.Tools[1].Routes[0] = belay.Func("slow", func(ctx context.Context, in order) (string, error) {
			time.Sleep(20 * time.Second)
			return s.do("charge")(ctx, in)
		})
		wait := r.background(r.Context(), r.Runtime, agent)
		r.ok(r.Cancel(r.Context(), "r1"))
		time.Sleep(10 * time.Second)
		r.undo()
		result, err := wait()
		r.outcome(result, err, belay.StatusCancelled)
		r.equal("the ledger", s.String(), "reserve A1, charge A1, undo charge-A1, undo reserve-A1")
	})
}

func TestARunThatOnlyTookAnothersResultDoesNotSayThatItWasUndone(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		agent := agentOf(turns(call("charge", a1), done), with(s.tool("charge"), func(tool *belay.Tool) { tool.OnceBy = []string{"order"} }))
		r.run(agent, belay.StatusSucceeded)
		r.in.RunID = "r2"
		r.run(agent, belay.StatusSucceeded)
		r.undo()
		result := r.run(agent, belay.StatusCancelled)
		r.equal("the reason", result.Reason, "no call of it was undone, since it had none to take back")
		r.contains(strings.Join(result.Warnings, "\n"), `step 1.0 was not undone: it only got the result of step 1.0 of run "r1"`)
		r.equal("the ledger", s.String(), "charge A1")
	})
}

func TestThePlanForAFlowDoesNotTakeTheToolsOfItsAgentForGone(t *testing.T) {
	scenario(t, func(r *rig) {
		inner := agentOf(turns(call("charge", a1), done), new(shop).tool("charge"))
		flow := belay.NewWorkflow("outer", func(ctx context.Context, flow *belay.Flow, _ order) (string, error) {
			return flow.Run(ctx, inner, "Charge.")
		})
		r.in.Prompt = `{"order":"A1"}`
		r.run(flow.Agent, belay.StatusSucceeded)
		plan, err := r.process(r.store).PlanUndo(r.Context(), nil, "r1", "")
		r.ok(err)
		r.equal("the plan's length and action", []any{len(plan), plan[0].Action}, []any{1, belay.UndoSend})
		r.contains(plan[0].Reason, "if it has one")
	})
}
