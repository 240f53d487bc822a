package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// Cancel implements the method of belay.Runtime that has this name.
func (eng *Engine) Cancel(ctx context.Context, runID string) error {
	e := &event.Event{Type: event.Cancelled, Reason: "it was cancelled", Source: eng.sourceOf(ctx)}
	err := eng.post(ctx, runID, func(run *state.Run) error { return checkCancellable(runID, run.Status) }, e)
	if errors.Is(err, journal.ErrDamaged) {
		err = eng.cancelDamaged(ctx, runID, e)
	}
	if errors.Is(err, step.ErrCancelled) {
		return nil
	}
	return err
}

func checkCancellable(runID string, status event.Status) error {
	switch status {
	case event.StatusSucceeded:
		return refuse.Usagef("run %q has already succeeded, so there is nothing to cancel", runID)
	case event.StatusCancelled:
		return step.ErrCancelled
	}
	return nil
}

// cancelDamaged cancels a run whose journal cannot be read, and so goes by the status that the
// store lists it under. It appends as a guest. An owner that read the journal before it was
// damaged then finds the event, and stops as usual.
func (eng *Engine) cancelDamaged(ctx context.Context, runID string, e *event.Event) error {
	e.At = time.Now().UTC()
	record, err := event.Encode(e)
	if err != nil {
		return err
	}
	for {
		head, err := eng.store.Head(ctx, step.LogOf(runID))
		if err == nil {
			err = checkCancellable(runID, event.Status(head.Status))
		}
		if err == nil {
			err = eng.store.Append(ctx, journal.Batch{Log: head.Log, ID: rand.Text(), Length: head.Length, Records: [][]byte{record},
				Summary: journal.Summary{Status: string(event.StatusCancelled), Label: head.Label}})
		}
		if err == nil {
			eng.onCommit(runID, head.Label, e)
		}
		if !errors.Is(err, journal.ErrConflict) {
			return err
		}
	}
}

// showDamaged is given the error of reading a run. If the run is damaged and has been cancelled,
// it returns the little that is known of the run. Otherwise it returns the error.
func (eng *Engine) showDamaged(ctx context.Context, runID string, cause error) (*belaytype.Timeline, error) {
	if !errors.Is(cause, journal.ErrDamaged) {
		return nil, cause
	}
	head, err := eng.store.Head(ctx, step.LogOf(runID))
	if err != nil || event.Status(head.Status) != event.StatusCancelled {
		return nil, cause
	}
	run := state.New(runID)
	run.Start, _ = step.ReadStart(ctx, eng.store, runID) // The first record may be the damaged one.
	run.Start.Agent, run.Status = head.Label, event.StatusCancelled
	run.Reason = "it was cancelled, and its journal is damaged, so Belay cannot say which writes it has made"
	return &belaytype.Timeline{Result: *resultOf(run), Created: head.Created.UTC(), Updated: head.Updated.UTC(),
		Steps: []belaytype.Step{}, Marks: []belaytype.Mark{}}, nil
}
