package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// Rewinding closes a run, and makes a new one whose log begins with copies: of the events of the steps
// before a given one, and of the writes after it, which are then left over. No transaction spans the
// two logs. The old run is closed first, and the same rewind, asked for again, finishes the job.

// Rewind implements the method of belay.Runtime that has this name.
func (eng *Engine) Rewind(ctx context.Context, runID, stepID, newID string) (*belaytype.Result, error) {
	if newID == "" {
		newID = newRunID()
	}
	if err := cmp.Or(eng.exists(ctx, runID), eng.checkNewID(ctx, runID, newID)); err != nil {
		return nil, err
	}
	start, err := step.ReadStart(ctx, eng.store, runID)
	switch {
	case err != nil:
		return nil, err
	case start.Door == event.Gateway:
		program, err := eng.excludeProgram(ctx, runID)
		if err != nil {
			return nil, err
		}
		defer program.Release()
	}

	j := &job{in: belaytype.Input{Session: start.Session, IfDue: true}} // IfDue waits for no owner.
	var series *session
	if start.Session != "" {
		if series, err = eng.enterSession(ctx, j); err != nil {
			return nil, err
		}
		defer series.held.Release()
	}
	old, err := j.await(ctx, eng.store, step.LogOf(runID))
	if err != nil {
		return nil, err
	}
	defer old.Release()
	fresh, err := j.await(ctx, eng.store, step.LogOf(newID))
	if err != nil {
		return nil, err
	}
	defer fresh.Release()
	if err := eng.rewind(ctx, old, fresh, series, stepID); err != nil {
		return nil, err
	}
	run, err := eng.Load(ctx, newID, nil)
	if err != nil {
		return nil, err
	}
	eng.nudge()
	return resultOf(run), nil
}

func (eng *Engine) rewind(ctx context.Context, old, fresh *lease.Held, series *session, stepID string) error {
	log, err := eng.shared.Own(ctx, old, func(error) {})
	if err != nil {
		return err
	}
	var events []*event.Event
	run, err := eng.Load(ctx, old.Log.Name, func(_ *state.Run, e *event.Event) { events = append(events, e) })
	if err != nil {
		return err
	}
	if done := run.Rewound; done != nil && done.To == fresh.Log.Name && done.Step == stepID && fresh.Length > 0 {
		return nil
	}
	if err := cmp.Or(eng.checkNotRewound(ctx, run), checkRewindable(run, stepID), checkAtRest(run, log.Now()), series.checkLast(run.ID)); err != nil {
		return err
	}
	if fresh.Length > 0 {
		return errIDInUse(fresh.Log.Name)
	}

	copies := eng.copiesBefore(run, events, stepID)
	start, source := run.Start, eng.sourceOf(ctx)
	start.Rewind = &event.Rewind{From: run.ID, To: fresh.Log.Name, Step: stepID, KeyNonce: rand.Text(), Copied: 1 + len(copies),
		Generation: generationOf(run) + 1}
	started := &event.Event{Type: event.Started, At: log.Now(), Start: &start, Unowned: true, Source: source}
	batch := journal.Batch{Log: fresh.Log, ID: rand.Text(), Epoch: fresh.Epoch,
		Summary: journal.Summary{Status: string(event.StatusRunning), Label: start.Agent, Wake: state.New(run.ID).PhaseAfter(started).Wake}}
	for _, e := range append([]*event.Event{started}, copies...) {
		record, err := e.AppendTo(nil)
		if err != nil {
			return err
		}
		batch.Records = append(batch.Records, record)
	}
	if err := batch.Validate(); err != nil {
		return refuse.Usagef("run %q cannot be rewound to step %s: %w; choose an earlier step", run.ID, stepID, err)
	}

	mark, err := eng.markSuccessor(ctx, start.Rewind)
	if err != nil {
		return err
	}
	defer mark.Release()
	closing := &event.Event{Type: event.Rewound, Rewind: start.Rewind, Source: source,
		Reason: fmt.Sprintf("it was rewound to step %s, and goes on as run %q", stepID, fresh.Log.Name)}
	if err := log.CommitIf(func(now *state.Run) error {
		if now.Length != run.Length { // A guest has appended, such as a signal that the copies lack.
			return refuse.Busyf("run %q has just changed; try again", run.ID)
		}
		return nil
	}, closing); err != nil {
		return err
	}
	if err := series.add(ctx, fresh.Log.Name, start.Nonce); err != nil {
		return err
	}
	if err := eng.store.Append(context.WithoutCancel(ctx), batch); err != nil {
		return fmt.Errorf("run %q is closed, but run %q could not be made; rewind it again: %w", run.ID, fresh.Log.Name, err)
	}
	_ = eng.store.Delete(ctx, mark.Lease) // Nobody reads it once the run exists.
	eng.onCommit(fresh.Log.Name, start.Agent, started)
	return nil
}

func generationOf(run *state.Run) int { return cmp.Or(run.Start.Rewind, new(event.Rewind)).Generation }
