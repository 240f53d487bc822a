package state

import (
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/engine/event"
)

// Undoing reports whether somebody has asked for the run to be undone. No forward step starts after that.
func (r *Run) Undoing() bool { return r.UndoAsked > 0 }

// HasCrashed reports whether an owner of the run has ever been found dead.
func (r *Run) HasCrashed() bool { return r.writes.crashed > 0 }

// Made returns the calls that have changed something, in the order in which they finished. An inner
// agent's calls count for themselves.
func (r *Run) Made() []Step {
	made := pick(r.steps, func(s *Step) bool {
		return s.Tool != "" && !s.IsUndo() && s.Result != nil && s.Result.Outcome == event.Succeeded && s.Result.Changed && !r.Begun(ChildID(s.ID, 1))
	})
	slices.SortFunc(made, func(a, b Step) int { return a.Done - b.Done })
	if r.Start.Rewind == nil {
		return made
	}
	// An idempotent call that is made again after a rewind has had one effect, so only the last counts.
	last := map[string]int{}
	for _, s := range made {
		last[SignatureOf(s)] = s.Done
	}
	return slices.DeleteFunc(made, func(s Step) bool { return s.IsLeftOver() && s.Intent == nil && last[SignatureOf(s)] != s.Done })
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
		taker, taken := r.left.taken[s.ID]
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

// MayEnclose reports whether a step may have been made inside a call that the program behind the gateway ran
// itself, as a sub-agent's steps are. Only the program knows, so this goes by the order of events: the step's
// exchange began after the call was asked for, and the step was over before the call was.
func (r *Run) MayEnclose(call, s Step) bool {
	if call.Result == nil || call.Claim == nil && !call.RanUnclaimed() || call.IsLeftOver() || s.IsLeftOver() {
		return false
	}
	first := r.Step(outermostTurn(&s))
	if first.Exchange != "" {
		first = r.Step(first.Exchange)
	}
	return call.Asked < first.Asked && max(s.Asked, s.Done) < call.Done
}
