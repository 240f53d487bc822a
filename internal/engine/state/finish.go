package state

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/model"
)

func (r *Run) applyToStep(e *event.Event) {
	step := r.steps[e.Step]
	if step == nil {
		step = r.add(e.Step)
	}
	if e.Attempt != nil && e.Attempt.Usage != nil {
		r.Usage = r.Usage.Plus(*e.Attempt.Usage)
	}
	switch e.Type {
	case event.Resolved, event.Approved, event.Declined, event.Answered:
		r.Nudged, r.Trusted = r.Length, r.Trusted || e.Type == event.Approved && step.Diverged
	}
	if step.Result != nil {
		r.applyToFinished(step, e)
		return
	}
	step.apply(e)
	if step.Result != nil {
		r.finish(step)
	} else if e.Hold != nil {
		r.takeSignal(step)
	}
	if r.Start.Door == event.Gateway && !step.IsUndo() {
		r.addToIndex(step, e)
	}
}

func (r *Run) add(id string) *Step {
	step := &Step{ID: id, Asked: r.Length}
	r.steps[id], r.open[id] = step, step
	return step
}

// applyToFinished handles an event of a step that already has its result. A replaced owner and its
// successor may both report one, and the first result always stands. The only thing that can still
// happen to such a step is that a flow is held for not replaying it, until a person waives that.
func (r *Run) applyToFinished(step *Step, e *event.Event) {
	switch {
	case e.Type == event.Held:
		step.Hold, r.open[step.ID] = e.Hold, step
	case step.Hold != nil && (e.Type == event.Resolved || e.Type == event.Declined):
		step.Hold, step.Waived = nil, true
		delete(r.open, step.ID)
	}
}

func (r *Run) finish(step *Step) {
	delete(r.open, step.ID)
	result := step.Result
	step.Done, r.Crashes = r.Length, 0
	r.returnSignal(step)
	if r.Start.Rewind != nil {
		r.noteRewound(step)
	}
	if step.IsUndo() || step.IsLeftOver() { // Neither is a call of its tool in this run.
		return
	}
	if result.State != nil {
		r.State = result.State
	}
	if result.Outcome == event.Correction {
		r.corrected[TurnOf(step.ID)] = true
	}
	r.writes.add(step)
	r.notice(step)
	if result.Outcome == event.Succeeded || result.Outcome == event.Skipped {
		r.succeeded[step.Tool] = max(r.succeeded[step.Tool], step.Asked)
	}
	if result.Answer != nil {
		r.addAnswer(step)
	}
}

// addAnswer gives each call of an answer its step.
func (r *Run) addAnswer(step *Step) {
	result := step.Result
	r.Usage = r.Usage.Plus(result.Answer.Usage)
	// A repair that no answer has followed may have missed the cause, and is forgotten.
	if repairs := step.RepairsFor(result.Route); len(repairs) > 0 {
		worked := repairs[len(repairs)-1]
		r.Edits = AddEdits(r.Edits, map[string]event.Edits{worked.Route: worked.Edits})
		r.Warnings = append(r.Warnings, fmt.Sprintf("step %s: %s", step.ID, worked.Summary))
	}
	for i, call := range model.Calls(result.Answer.Parts) {
		child := r.add(CallID(step.ID, i))
		child.Tool, child.Arguments = call.Name, mask.Sealed{Text: call.Arguments, Spots: result.CallSpots[i]}
	}
}

// AddEdits adds more edits, by route, to some that may be nil.
func AddEdits(edits, more map[string]event.Edits) map[string]event.Edits {
	for route, set := range more {
		if edits == nil {
			edits = map[string]event.Edits{}
		}
		if edits[route] == nil {
			edits[route] = event.Edits{}
		}
		maps.Copy(edits[route], set)
	}
	return edits
}

// notice records what a step's result means for the rest of the run.
func (r *Run) notice(step *Step) {
	result, flow := step.Result, r.IsFlowStep(step.ID)
	if result.Warning != "" {
		r.Warnings = append(r.Warnings, fmt.Sprintf("step %s (%s): %s", step.ID, step.Tool, result.Warning))
	}
	if result.Repeat && result.Earlier == "" { // A write of other work has a warning of its own.
		r.Warnings = append(r.Warnings, fmt.Sprintf("step %s (%s): it was not run, because an equal call was already made; "+
			"if such calls are meant to run again, set on_repeat: run on the tool", step.ID, step.Tool))
	}
	// A flow gets known secrets back, and does not pass errors on as values.
	if flow && result.Outcome.OK() && result.Lossy() || !flow && (result.Hides() || result.CallSpots != nil) {
		r.MaskedFrom = cmp.Or(r.MaskedFrom, r.Length+1)
	}
	// In Belay's own loop, and so in any inner agent, a tripwire is the business of its turn.
	if result.Fatal && step.Tool != "" && (flow || r.Start.Door == event.Gateway && Parent(step.ID) == "") {
		r.Tripped = cmp.Or(r.Tripped, step.ID)
	}
	if len(r.unmade) > 0 || !result.Outcome.OK() {
		r.trackUnmade(step)
	}
}

// trackUnmade keeps the calls for [Run.LeftUnmade]. If a model's write with no once_by value is rejected for
// its arguments, nothing tells its correction from other work, so the tool's next success makes up for it.
func (r *Run) trackUnmade(step *Step) {
	result, once := step.Result, step.Result.Once
	if step.Intent != nil {
		once = cmp.Or(once, step.Intent.Once)
	}
	switch rejected := result.Write && result.Outcome == event.Correction; {
	case rejected && once != "": // Its correction has other arguments, but the same once_by value.
		r.unmade[once] = step
	case result.Write && result.Outcome == event.Failed, rejected && r.IsFlowStep(step.ID), step.Approved && step.Failed():
		r.unmade[SignatureOf(*step)] = step
	case result.Outcome.OK():
		delete(r.unmade, SignatureOf(*step))
		delete(r.unmade, once)
	}
}
