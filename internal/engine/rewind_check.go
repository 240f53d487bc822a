package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// UndoForRewind asks for the writes from a step on to be undone, ahead of a rewind to that step. It
// first refuses what [Engine.Rewind] would refuse afterwards, so that nothing is taken back in vain.
// It does nothing to a run that has been rewound, so that the pair of calls can be repeated.
func (eng *Engine) UndoForRewind(ctx context.Context, runID, stepID, newID string) error {
	run, err := eng.Load(ctx, runID, nil)
	if err != nil || run.Rewound != nil {
		return err
	}
	if newID != "" {
		if err := eng.checkNewID(ctx, runID, newID); err != nil {
			return err
		}
		if _, err := eng.store.Head(ctx, step.LogOf(newID)); !errors.Is(err, journal.ErrNotFound) {
			return cmp.Or(err, errIDInUse(newID))
		}
	}
	var series *session
	if run.Start.Session != "" {
		if series, err = eng.readSession(ctx, run.Start.Session); err != nil {
			return err
		}
	}
	if err := cmp.Or(checkRewindable(run, stepID), series.checkLast(runID)); err != nil {
		return err
	}
	if newID == "" {
		return eng.Undo(ctx, runID, stepID)
	}
	link := &event.Rewind{From: runID, To: newID, Step: stepID}
	mark, err := eng.markSuccessor(ctx, link)
	if err != nil {
		return err
	}
	mark.Release()
	if err := eng.Undo(ctx, runID, stepID); err != nil || run.Successor == newID {
		return err
	}
	// Whoever finishes the rewind after a pause learns the id from the old run.
	return eng.post(ctx, runID, func(*state.Run) error { return nil }, &event.Event{Type: event.SuccessorNamed, Rewind: link})
}

// checkNewID refuses an id that no new run could have.
func (eng *Engine) checkNewID(ctx context.Context, runID, newID string) error {
	if newID == runID {
		return refuse.Usagef("the new run needs an id of its own")
	}
	return cmp.Or(refuse.BadID("new run id", newID), eng.checkNotPruned(ctx, newID))
}

func errIDInUse(newID string) error {
	return refuse.Usagef("there is already a run %q; give the new run another id", newID)
}

// checkNotRewound passes a run that is open, and one whose rewind was cut short before it made the new run.
func (eng *Engine) checkNotRewound(ctx context.Context, run *state.Run) error {
	if run.Rewound == nil {
		return nil
	}
	next, err := step.ReadStart(ctx, eng.store, run.Rewound.To)
	missing := errors.Is(err, journal.ErrNotFound) && eng.checkNotPruned(ctx, run.Rewound.To) == nil
	if missing || err == nil && (next.Rewind == nil || next.Rewind.KeyNonce != run.Rewound.KeyNonce) {
		return nil
	}
	return refuse.Usagef("run %q has already been rewound; rewind run %q, which has taken its place", run.ID, run.Rewound.To)
}

// checkRewindable refuses a step that a run cannot be taken back to.
func checkRewindable(run *state.Run, stepID string) error {
	if s := run.Step(stepID); !s.Begun() || s.IsLeftOver() || s.Kind() != "model" && s.Kind() != "tool" {
		return refuse.Usagef("run %q has no model request or call %q to go back to; `belay show` lists its steps", run.ID, stepID)
	}
	undone := undoneWrites(run)
	for _, write := range undone {
		if run.Precedes(write, stepID) {
			return refuse.Usagef("step %s (%s) of run %q has been undone, but the history before step %s says that it stands; go back to that step or further",
				write.ID, write.Tool, run.ID, stepID)
		}
	}
	return checkUndoneAlone(run, stepID, undone)
}

// undoneWrites returns the calls that have been taken back, in the order in which they were made.
func undoneWrites(run *state.Run) []state.Step {
	return slices.DeleteFunc(run.Made(), func(write state.Step) bool { return !run.IsUndone(write.ID) })
}

// checkAtRest refuses a run of which it is not yet known which writes stand.
func checkAtRest(run *state.Run, now time.Time) error {
	if doubts := slices.DeleteFunc(run.Unsettled(), run.OnlyCarriedOutput); len(doubts) > 0 {
		return refuse.Usagef("step %s of run %q may or may not have run; resolve it first", doubts[0].ID, run.ID)
	}
	if run.Undoing() && !run.Final() {
		return refuse.Usagef("run %q is being undone; let that finish, or cancel it", run.ID)
	}
	for _, s := range run.Open() {
		if now.Before(s.NotBefore) {
			return refuse.Busyf("a process that lost its lease can send step %s of run %q until %s; rewind it after that", s.ID, run.ID, s.NotBefore.Format(time.RFC3339))
		}
	}
	return nil
}
