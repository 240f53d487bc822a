package state

import (
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/engine/event"
)

// Undoing reports whether somebody has asked for the run to be undone. No forward step starts after that.
func (r *Run) Undoing() bool { return r.UndoAsked > 0 }

// Made returns the calls that have changed something, in the order in which they finished. An inner
// agent's calls count for themselves.
func (r *Run) Made() []Step {
	made := pick(r.steps, func(s *Step) bool {
		return s.Tool != "" && !s.IsUndo() && s.Result != nil && s.Result.Outcome == event.Succeeded && s.Result.Changed && !r.Begun(ChildID(s.ID, 1))
	})
	slices.SortFunc(made, func(a, b Step) int { return a.Done - b.Done })
	return made
}

// ToUndo returns the calls that an undo from a step has yet to deal with, the last to finish first.
// If the step is "", that is the whole run.
func (r *Run) ToUndo(from string) []Step {
	made := slices.DeleteFunc(r.Made(), func(s Step) bool {
		return r.Step(UndoID(s.ID)).Result != nil || from != "" && r.Precedes(s, from)
	})
	slices.Reverse(made)
	return made
}

// IsUndone reports whether a call has been taken back.
func (r *Run) IsUndone(id string) bool {
	undo := r.steps[UndoID(id)]
	return undo != nil && undo.Result != nil && undo.Result.Outcome == event.Succeeded
}

// Undos returns the steps that have dealt with a call, in the order in which they finished.
func (r *Run) Undos() []Step {
	if !r.Undoing() {
		return nil
	}
	undos := pick(r.steps, func(s *Step) bool { return s.IsUndo() && s.Result != nil })
	slices.SortFunc(undos, func(a, b Step) int { return a.Done - b.Done })
	return undos
}

// Precedes reports whether a step is part of the history before another, and so stays if the run is
// rewound to that. It must have finished before the other was asked for, or come before it in one answer.
func (r *Run) Precedes(s Step, other string) bool {
	if s.IsLeftOver() { // It takes its place in the history from the step that got its result.
		taker, taken := r.taken[s.ID]
		return taken && r.Precedes(r.Step(taker), other)
	}
	if s.Result == nil || s.IsUndo() || s.ID == other {
		return false
	}
	if from, to, oneAnswer := branches(s.ID, other); oneAnswer && from != to {
		index := func(call string) int {
			n, _ := strconv.Atoi(call[strings.LastIndexByte(call, '.')+1:])
			return n
		}
		return index(from) < index(to)
	}
	return s.Done <= r.Step(other).Asked
}

// LeftOvers returns the writes that the run has taken over from after the step to which it was rewound,
// and whose results none of its own steps has got.
func (r *Run) LeftOvers() (writes []Step) {
	for _, id := range r.leftOvers {
		if _, taken := r.taken[id]; !taken && r.steps[id].Intent != nil {
			writes = append(writes, *r.steps[id])
		}
	}
	return writes
}

// BroughtLeftOvers returns those that were left over when the run began, which never changes.
func (r *Run) BroughtLeftOvers() (writes []Step) {
	for _, id := range r.leftOvers {
		if taker, taken := r.taken[id]; r.steps[id].Intent != nil && (!taken || !r.IsCopied(r.Step(taker).Done)) {
			writes = append(writes, *r.steps[id])
		}
	}
	return writes
}

// TakenLeftOver returns a left-over write with this digest whose result a step has got, if there is one.
func (r *Run) TakenLeftOver(digest string) (Step, bool) {
	i := slices.IndexFunc(r.leftOvers, func(id string) bool { return r.taken[id] != "" && r.steps[id].Digest == digest })
	if i < 0 {
		return Step{}, false
	}
	return *r.steps[r.leftOvers[i]], true
}

// IsAccountedFor reports whether a flow's code has been told of a step through another: one that has got
// its result as a left-over, or the call of the agent that has made it.
func (r *Run) IsAccountedFor(s Step) bool {
	for id := Parent(s.ID); id != ""; id = Parent(id) {
		if r.Step(id).Replayed {
			return true
		}
	}
	return r.taken[s.ID] != "" || s.IsLeftOver() && s.Intent == nil
}

// noteRewound keeps track of a finished step's part in a rewind.
func (r *Run) noteRewound(step *Step) {
	switch {
	case step.IsLeftOver():
		r.leftOvers = append(r.leftOvers, step.ID)
	case step.Result.Earlier != "":
		if r.taken == nil {
			r.taken = map[string]string{}
		}
		r.taken[step.Result.Earlier] = step.ID
	}
}

// IsCopied reports whether the event with this index came with the run from the one that was rewound.
func (r *Run) IsCopied(index int) bool { return r.Start.Rewind != nil && index < r.Start.Rewind.Copied }
