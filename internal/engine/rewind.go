package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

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
	if err := cmp.Or(eng.exists(ctx, runID), refuse.BadID("new run id", newID), eng.checkNotPruned(ctx, newID)); err != nil {
		return nil, err
	}
	start, err := step.ReadStart(ctx, eng.store, runID)
	switch {
	case err != nil:
		return nil, err
	case newID == runID:
		return nil, refuse.Usagef("the new run needs an id of its own")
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
	if err := cmp.Or(eng.checkNotRewound(ctx, run), checkHostedRewindable(run), checkRewindable(run, stepID), checkAtRest(run, log.Now()), series.checkLast(run.ID)); err != nil {
		return err
	}
	if fresh.Length > 0 {
		return refuse.Usagef("there is already a run %q; give the new run another id", fresh.Log.Name)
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
	eng.onCommit(fresh.Log.Name, start.Agent, started)
	return nil
}

func generationOf(run *state.Run) int { return cmp.Or(run.Start.Rewind, new(event.Rewind)).Generation }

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
	for _, write := range run.Made() {
		if run.IsUndone(write.ID) && run.Precedes(write, stepID) {
			return refuse.Usagef("step %s (%s) of run %q has been undone, but the history before step %s says that it stands; go back to that step or further",
				write.ID, write.Tool, run.ID, stepID)
		}
	}
	return nil
}

// checkAtRest refuses a run of which it is not yet known which writes stand.
func checkAtRest(run *state.Run, now time.Time) error {
	if doubts := run.Unsettled(); len(doubts) > 0 {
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
