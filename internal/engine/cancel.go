package engine

import (
	"context"
	"errors"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// Cancel implements the method of belay.Runtime that has this name.
func (eng *Engine) Cancel(ctx context.Context, runID string) error {
	if err := eng.exists(ctx, runID); err != nil {
		return err
	}
	var log *step.Log
	held, err := lease.Try(ctx, eng.store, step.LogOf(runID))
	switch {
	case err == nil:
		defer held.Release()
		log, err = eng.shared.Own(ctx, held, func(error) {})
	case errors.Is(err, journal.ErrHeld):
		log, err = eng.shared.Visit(ctx, runID)
	}
	if err != nil {
		return err
	}
	err = log.CommitIf(func(run *state.Run) error {
		if run.Status == event.StatusSucceeded {
			return refuse.Usagef("run %q has already succeeded, so there is nothing to cancel", runID)
		}
		return step.NotCancelled(run)
	}, &event.Event{Type: event.Cancelled, Reason: "it was cancelled", Source: eng.sourceOf(ctx)})
	if errors.Is(err, step.ErrCancelled) {
		return nil
	}
	return err
}
