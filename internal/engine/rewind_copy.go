package engine

import (
	"cmp"
	"slices"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/lists"
)

// cut divides a run at the step to which it is rewound.
type cut struct {
	*Engine
	run    *state.Run
	events []*event.Event
	step   string
	// goesOn holds the calls whose agents are at work at the cut.
	goesOn map[string]bool
	// taken holds the signals that have gone to a wait before it.
	taken map[*event.Signal]bool
	// undone holds the writes that have been taken back, in the order in which they were made.
	undone []state.Step
}

// copiesBefore returns the events with which a run that is rewound to a step begins anew. It changes those it is given.
func (eng *Engine) copiesBefore(run *state.Run, events []*event.Event, stepID string) []*event.Event {
	c := &cut{Engine: eng, run: run, events: events, step: stepID, goesOn: map[string]bool{}, taken: map[*event.Signal]bool{}}
	c.undone = undoneWrites(run)
	for _, s := range run.Steps() {
		kept := run.Precedes(s, stepID)
		if !kept && s.ID != stepID {
			continue
		}
		c.taken[s.Heard().Signal] = kept
		for id := state.Parent(s.ID); id != ""; id = state.Parent(id) {
			c.goesOn[id] = !s.IsLeftOver() && !run.Precedes(run.Step(id), stepID) || c.goesOn[id]
		}
	}
	return slices.Concat(c.history(), c.leftOvers())
}

// history returns the events that the new run takes over as they are. Those include all signals, since
// their senders will not send them again. The ones that are free again come last, where no copied wait can take them.
func (c *cut) history() (kept []*event.Event) {
	var free []*event.Event
	asked, moved := c.run.Step(c.step).Asked, make([]int, len(c.events)+1)
	for i, e := range c.events {
		moved[i] = 1 + len(kept)
		switch s := c.run.Step(e.Step); {
		case e.Signal != nil && !c.taken[e.Signal]:
			free = append(free, e)
			continue
		case e.Signal != nil:
		case !s.Begun() || e.Type == event.Ended:
			continue
		case c.goesOn[s.ID]:
			if i >= max(asked, c.run.Step(state.ChildID(s.ID, 1)).Asked) || e.Result != nil {
				continue
			}
		case !c.run.Precedes(s, c.step):
			continue
		case isOfTurn(e):
			if e = c.keptOfTurn(e); e == nil {
				continue
			}
		case i > s.Done:
			continue
		case e.Result != nil && i != s.Done: // A flow's step has failed in an earlier try, which may be where it was named.
			e = &event.Event{Type: event.Begun, At: e.At, Step: e.Step, Call: e.Call}
		}
		if e.Intent != nil {
			e.Intent.Key, e.Intent.After = c.run.Key(e.Step), moved[min(e.Intent.After, i)]
		}
		renameStart(e)
		kept = append(kept, e)
	}
	return append(kept, free...)
}

// leftOvers returns an event for each call that stands or may stand, and that is not part of that history.
func (c *cut) leftOvers() (left []*event.Event) {
	later := slices.DeleteFunc(c.run.Steps(), func(s state.Step) bool { return s.Result == nil || s.IsUndo() || c.run.Precedes(s, c.step) })
	slices.SortFunc(later, func(a, b state.Step) int { return a.Done - b.Done })
	stands := map[string]bool{}
	for _, s := range c.run.Made() {
		stands[s.ID] = !c.run.IsUndone(s.ID)
	}
	seen, passed := map[string]bool{}, []state.Step(nil)
	for _, s := range later {
		// An error that a program has reported of a write is no proof that the write had no effect.
		if !stands[s.ID] && (!s.Failed() || !s.Wrote()) {
			if c.run.Start.Door == event.Flow && s.Digest != "" && s.Result.Earlier == "" && !c.goesOn[s.ID] && (!seen[s.ID] || s.Intent == nil) {
				passed = append(passed, s)
			}
			continue
		}
		left, passed = append(left, lists.Map(passed, c.waypoint)...), nil
		left = append(left, c.leftOver(s, true))
		// An agent may have made it in place of a write, which must not come again either, but is not to be undone itself.
		for id := state.Parent(s.ID); id != "" && !seen[id] && !c.goesOn[id]; id = state.Parent(id) {
			call := c.run.Step(id)
			if seen[id] = true; call.Intent != nil && call.Result != nil && call.Result.Outcome == event.Succeeded && !c.run.Precedes(call, c.step) {
				left = append(left, c.leftOver(call, false))
			}
		}
	}
	return left
}

// waypoint keeps the result of a flow's step that has left nothing standing. The undo of a later left-over
// is in the flow's code, which has to be taken past this step to get there.
func (c *cut) waypoint(s state.Step) *event.Event {
	e := c.leftOver(s, false)
	e.Intent, e.Call.Undo, e.Result.Code = nil, "", cmp.Or(s.Result.Code, s.Last().Code)
	return e
}

func (c *cut) leftOver(s state.Step, changed bool) *event.Event {
	nonce := c.run.Start.Nonce
	call := &event.Call{Tool: s.Tool, Arguments: s.Arguments.Text, Spots: s.Arguments.Spots, Digest: s.Digest, Undo: s.Undo}
	if s.Digest == "" {
		read := c.callOf(s, nil, nonce)
		call.Digest = cmp.Or(cmp.Or(s.Intent, new(event.Intent)).Signature, signature(nonce, s.Tool, read))
	}
	e := &event.Event{Type: event.Finished, At: c.events[s.Done].At, Step: s.ID, Agent: s.Agent, Call: call, Result: keptResult(s.Result)}
	if e.Result.Changed = changed; !s.IsLeftOver() {
		e.Step = state.LeftOverID(generationOf(c.run)+1, s.ID)
	}
	if s.Edited {
		e.Value = &s.Arguments
	}
	e.Result.Warning = c.reasonToRedo(s)
	// One that a person has made by hand has no intent, and may well be a write. An idempotent call has one if a program made it.
	if sent := cmp.Or(s.Intent, new(event.Intent)); !sent.Repeatable && (s.Intent != nil || c.events[s.Done].Type == event.Resolved) {
		e.Intent = &event.Intent{Route: cmp.Or(s.Result.Route, sent.Route), Key: c.run.Key(s.ID), Once: sent.Once}
	}
	if s.Claim != nil {
		keepClaim(e, s)
	}
	return e
}
