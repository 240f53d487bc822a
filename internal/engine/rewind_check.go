package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// UndoForRewind asks for the writes from a step on to be undone, ahead of a rewind to that step. It
// first refuses what [Engine.Rewind] would refuse afterwards, so that nothing is taken back in vain.
// It does nothing to a run that has been rewound, so that the pair of calls can be repeated.
func (eng *Engine) UndoForRewind(ctx context.Context, runID, stepID, newID string) error {
	run, err := eng.Load(ctx, runID, nil)
	switch {
	case err != nil || run.Rewound != nil:
		return err
	case run.Start.Door == event.Gateway:
		return refuse.Usagef("run %q was made through the gateway, and can only be undone as a whole; rewind it without undoing, or undo it and use another run id", runID)
	}
	if newID != "" {
		if err := cmp.Or(refuse.BadID("new run id", newID), eng.checkNotPruned(ctx, newID)); err != nil {
			return err
		}
		if _, err := eng.store.Head(ctx, step.LogOf(newID)); !errors.Is(err, journal.ErrNotFound) {
			return cmp.Or(err, refuse.Usagef("there is already a run %q; give the new run another id", newID))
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
	return eng.Undo(ctx, runID, stepID)
}
