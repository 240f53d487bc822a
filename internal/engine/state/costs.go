package state

import (
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/money"
)

// Costs is the account of a run's model requests.
type Costs struct {
	money.Sum
	// fresh adds up the answers that have not been replayed. A gateway replays them one by one, so
	// there the priced ones are kept by turn.
	fresh  money.Figure
	byTurn map[string]money.Figure
}

// account adds up the cost of an event that is about to be applied.
func (r *Run) account(e *event.Event) {
	switch {
	case r.IsCopied(r.Length): // The run that was rewound has paid for it.
	case e.Earmark != nil, e.Attempt != nil:
		r.AddCost(&r.Costs.Sum, e)
		r.keepForReplay(e)
	case r.ReplaysAll(e):
		r.Costs.Saved.Add(r.Costs.fresh)
		r.Costs.fresh = money.Figure{}
	case r.ReplaysTurn(e):
		if answer, priced := r.Costs.byTurn[e.Step]; priced {
			r.Costs.Saved.Add(answer)
			r.Costs.byTurn[e.Step] = money.Figure{}
		} else if turn := r.steps[e.Step]; !r.IsCopied(turn.Done) && turn.Result != nil && turn.Result.Origin != "" {
			r.Costs.Saved.Unknown++
		}
	}
	switch e.Type {
	case event.Crashed, event.Interrupted:
		r.broken = true
	case event.Retried, event.Resumed:
		r.broken = e.Unowned && (r.broken || e.Type == event.Retried)
	}
}

// AddCost adds to a sum what an event, which is about to be applied, says of the cost of its step. It
// reports false if that is nothing.
func (r *Run) AddCost(sum *money.Sum, e *event.Event) bool {
	switch {
	case r.IsCopied(r.Length):
		return false
	case e.Earmark != nil:
		sum.Add(e.Earmark.Charge)
	case e.Attempt != nil && e.Attempt.Cost != nil:
		sum.Settle(*e.Attempt.Cost)
	case r.IsUnpriced(e):
		sum.AddUnpriced(e.Attempt.Failure != nil || r.ForRecovery(e.Step))
	default:
		return false
	}
	return true
}

// IsUnpriced reports whether an event ends a request that may have been paid for, to a model without a price.
func (r *Run) IsUnpriced(e *event.Event) bool {
	a := e.Attempt
	if step := r.steps[e.Step]; a == nil || a.Cost != nil || e.Call != nil || step != nil && step.Tool != "" {
		return false
	}
	return a.MayBeBilled()
}

func (r *Run) keepForReplay(e *event.Event) {
	if e.Attempt == nil || e.Result == nil || e.Result.Answer == nil {
		return
	}
	switch costs, charge := &r.Costs, e.Attempt.Cost; {
	case charge == nil:
		costs.fresh.Unknown++
	case r.Start.Door != event.Gateway:
		costs.fresh.Add(charge.Figure())
	case costs.byTurn == nil:
		costs.byTurn = map[string]money.Figure{e.Step: charge.Figure()}
	default:
		costs.byTurn[e.Step] = charge.Figure()
	}
}

// ReplaysAll reports whether an owner, with an event that is about to be applied, goes on from the
// journal where a run without one would begin anew: after a crash, an interruption or a failed try.
// A gateway run's program need not ask for its earlier answers again, so see [Run.ReplaysTurn] for that.
func (r *Run) ReplaysAll(e *event.Event) bool {
	return (e.Type == event.Retried || e.Type == event.Resumed && r.broken) && !e.Unowned && !r.Undoing() && r.Start.Door != event.Gateway
}

// ReplaysTurn reports whether an event that is about to be applied brings a program back to a turn that it was served before.
func (r *Run) ReplaysTurn(e *event.Event) bool {
	if e.Type != event.Served && e.Type != event.Forwarded || r.steps[e.Step] == nil || r.steps[e.Step].Served == 0 {
		return false
	}
	// An answer that goes out in several parts is not asked for twice.
	return e.Serving == nil || len(e.Serving.Calls) == 0 ||
		slices.ContainsFunc(e.Serving.Calls, func(i int) bool { return r.Step(CallID(e.Step, i)).Served > 0 })
}

// ForRecovery reports whether a failure has caused a model request: it asks for a diagnosis or
// a verdict, or it follows a turn that was corrected.
func (r *Run) ForRecovery(id string) bool {
	switch id[strings.LastIndexByte(id, '.')+1:] {
	case reflection, interpreter:
		return true
	}
	return len(r.corrected) > 0 && r.corrected[r.TurnBefore(id)] || r.Start.Door == event.Gateway && r.Step(r.TurnBefore(id)).Withheld
}

// TurnBefore returns the turn that a turn follows. The first follows one that has not begun.
func (r *Run) TurnBefore(id string) string {
	if turn := r.steps[id]; turn != nil && turn.Place != nil {
		return turn.Place.After
	}
	n, _ := strconv.Atoi(id[strings.LastIndexByte(id, '/')+1:])
	return ChildID(Parent(id), n-1)
}
