package state

import (
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/model"
)

// Step returns a snapshot of a step, which need not have begun.
func (r *Run) Step(id string) Step {
	if step := r.steps[id]; step != nil {
		return *step
	}
	return Step{ID: id}
}

// Begun reports whether the journal holds anything on a step. It spares the copy that [Run.Step] makes.
func (r *Run) Begun(id string) bool { return r.steps[id] != nil }

// Steps returns all steps, by position.
func (r *Run) Steps() []Step { return pick(r.steps, func(*Step) bool { return true }) }

// Open returns the steps that have no result.
func (r *Run) Open() []Step { return pick(r.open, func(*Step) bool { return true }) }

// Orphans returns the writes that the last owner had in flight, if it is gone.
func (r *Run) Orphans() []Step {
	return pick(r.open, func(s *Step) bool { return s.InFlight && !s.Claimed() })
}

// InFlight returns the writes that have left and not come back.
func (r *Run) InFlight() []Step { return pick(r.open, func(s *Step) bool { return s.InFlight }) }

// MayHaveRun reports whether the step is a write that has no result, and that may have had its
// effect all the same: it is in flight, it is in doubt, or it has been handed to a program that
// can run it unseen. Whatever must not lose track of a write asks this.
func (s Step) MayHaveRun() bool {
	return s.Result == nil && (s.Doubt != nil || s.Exposed || s.InFlight && !s.Intent.Repeatable)
}

// Unsettled returns the writes that may have run. See [Step.MayHaveRun].
func (r *Run) Unsettled() []Step { return pick(r.open, (*Step).MayHaveRun) }

// Pending returns the steps that cannot go on by themselves. Once a try is over, those are the
// writes that may have run, since nothing else will now find out what became of them.
func (r *Run) Pending() []Step {
	if r.Status == event.StatusRunning || r.Status == event.StatusPaused {
		return pick(r.open, func(s *Step) bool {
			if r.Undoing() && !s.IsUndo() && !s.MayHaveRun() || s.Heard().Signal != nil {
				return false
			}
			return s.Hold != nil || s.Doubt != nil && !r.Owned && !s.InFlight || s.Exposed && r.Exited && !s.Forced
		})
	}
	pending := pick(r.open, func(s *Step) bool {
		return s.MayHaveRun() && (!s.Forced || s.Hold != nil || r.Status != event.StatusSucceeded)
	})
	for i, s := range pending {
		if s.Hold != nil && s.Hold.Kind != event.Unknown {
			pending[i].Hold = nil
		}
	}
	return pending
}

// Degraded returns the calls that a stand-in answered.
func (r *Run) Degraded() []Step {
	return pick(r.steps, func(s *Step) bool { return s.Result != nil && s.Result.Outcome == event.Degraded })
}

// Unrecovered returns the calls that failed, with no success of their tool
// asked for later.
func (r *Run) Unrecovered() []Step { return pick(r.steps, r.unrecovered) }

func (r *Run) unrecovered(s *Step) bool {
	return s.Tool != "" && !s.IsUndo() && !s.IsLeftOver() && r.succeeded[s.Tool] <= s.Asked && (s.Failed() && !s.Result.Invented || s.GaveUp != "")
}

// LeftUnmade returns the writes and the approved calls that failed and were never made with the
// same arguments, and that [Run.Unrecovered] leaves out. A declined payment is one, once the
// payment for another order has succeeded.
func (r *Run) LeftUnmade() []Step {
	return pick(r.unmade, func(s *Step) bool { return s.Failed() && !r.unrecovered(s) })
}

// ChangesUnder returns the calls by which an inner agent has changed something.
func (r *Run) ChangesUnder(call string) []Step {
	var changes []Step
	for n := 1; r.steps[ChildID(call, n)] != nil; n++ {
		for _, step := range r.Turn(ChildID(call, n)).Calls {
			if step.Result == nil {
				changes = append(changes, r.ChangesUnder(step.ID)...)
			} else if step.Result.Changed {
				changes = append(changes, step)
			}
		}
	}
	return changes
}

// Failed reports whether the step finished with an error.
func (s Step) Failed() bool {
	return s.Result != nil && (s.Result.Outcome == event.Failed || s.Result.Outcome == event.Correction)
}

// Corrections counts the turns in which the model was corrected.
func (r *Run) Corrections() int { return len(r.corrected) }

func pick(steps map[string]*Step, keep func(*Step) bool) []Step {
	var kept []Step
	for _, step := range steps {
		if keep(step) {
			kept = append(kept, *step)
		}
	}
	return sortByPosition(kept)
}

// Turn is a snapshot of one answer and what came of it.
type Turn struct {
	Answer Step
	Calls  []Step
	// Vetting has a result if the answer was final and was rejected.
	Vetting Step
}

// Turn returns a snapshot of a turn.
func (r *Run) Turn(id string) Turn {
	turn := Turn{Answer: r.Step(id), Vetting: r.Step(VettingID(id))}
	for i := 0; r.steps[CallID(id, i)] != nil; i++ {
		turn.Calls = append(turn.Calls, r.Step(CallID(id, i)))
	}
	return turn
}

// Diagnosis returns what the model said after the turn of a step that failed.
func (r *Run) Diagnosis(id string) string {
	turn := TurnOf(id)
	for _, said := range []string{ReflectionID(turn), r.turnAfter(turn)} {
		if result := r.Step(said).Result; result != nil && result.Answer != nil && said != id {
			return model.Text(result.Answer.Parts)
		}
	}
	return ""
}

// Final reports whether the model meant the answer to be its last.
func (t Turn) Final() bool {
	result := t.Answer.Result
	return result != nil && result.Answer != nil && len(t.Calls) == 0 && result.Answer.Finish != model.Unfinished
}

// Unserved reports whether a gateway turn was kept from its client, so that Belay had to ask the
// model again on its own. A turn that a person or a check has settled does not count.
func (t Turn) Unserved() bool {
	settled := func(call Step) bool {
		return call.Result.Outcome == event.Succeeded || call.Result.Outcome == event.Denied
	}
	return t.Answer.Failed() || t.Answer.Withheld || t.Answer.Place != nil && t.Answer.Served == 0 && len(t.Calls) > 0 && !slices.ContainsFunc(t.Calls, settled)
}

// Done returns the index of the event that finished the turn's last step.
func (t Turn) Done() int {
	done := max(t.Answer.Done, t.Vetting.Done)
	for _, call := range t.Calls {
		done = max(done, call.Done)
	}
	return done
}

// turnAfter names the turn that follows one in its conversation.
func (r *Run) turnAfter(turn string) string {
	if r.Start.Door == event.Gateway {
		return r.Gateway.Next[turn]
	}
	n, _ := strconv.Atoi(turn[strings.LastIndexByte(turn, '/')+1:])
	return ChildID(Parent(turn), n+1)
}
