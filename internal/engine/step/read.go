package step

import (
	"context"
	"fmt"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/journal"
)

// RunKind is the kind of a run's log.
const RunKind = "run"

// LogOf names a run's log.
func LogOf(runID string) journal.Log { return journal.Log{Kind: RunKind, Name: runID} }

// TombstoneOf names the log that stays when a run is pruned, so that its id cannot
// start the same work afresh.
func TombstoneOf(runID string) journal.Log { return journal.Log{Kind: "pruned", Name: runID} }

// Read folds the events that run has not seen yet. If visit is not nil, it is
// given each one before it is applied.
func Read(ctx context.Context, store journal.Store, run *state.Run, visit func(*state.Run, *event.Event)) error {
	for record, err := range store.Read(ctx, LogOf(run.ID), run.Length) {
		if err == nil {
			err = apply(run, record, visit)
		}
		if err != nil {
			return fmt.Errorf("read run %q: %w", run.ID, err)
		}
	}
	return nil
}

// ReadStart returns what a run was asked to do, or [journal.ErrNotFound].
func ReadStart(ctx context.Context, store journal.Store, runID string) (event.Start, error) {
	for record, err := range store.Read(ctx, LogOf(runID), 0) {
		run := state.New(runID)
		if err == nil {
			err = apply(run, record, nil)
		}
		if err != nil {
			return event.Start{}, fmt.Errorf("read run %q: %w", runID, err)
		}
		return run.Start, nil
	}
	return event.Start{}, journal.ErrNotFound
}

func apply(run *state.Run, record []byte, visit func(*state.Run, *event.Event)) error {
	var e event.Event
	if err := event.Decode(record, &e); err != nil {
		return err
	}
	if visit != nil {
		visit(run, &e)
	}
	return run.Apply(&e)
}

// ReadAll decodes a log that is not a run's.
func ReadAll[T any](ctx context.Context, store journal.Store, log journal.Log) ([]T, error) {
	return ReadFrom[T](ctx, store, log, 0)
}

// ReadLast returns the last record of a log that is not a run's, and the log's length. Both are zero if there is no such log.
func ReadLast[T any](ctx context.Context, store journal.Store, log journal.Log) (last T, length int, err error) {
	values, err := ReadAll[T](ctx, store, log)
	if len(values) > 0 {
		last = values[len(values)-1]
	}
	return last, len(values), err
}

// ReadFrom is [ReadAll] for the records from an index on.
func ReadFrom[T any](ctx context.Context, store journal.Store, log journal.Log, from int) ([]T, error) {
	var values []T
	for record, err := range store.Read(ctx, log, from) {
		var value T
		if err == nil {
			err = event.Decode(record, &value)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s %q: %w", log.Kind, log.Name, err)
		}
		values = append(values, value)
	}
	return values, nil
}

// CatchUp reads what has been appended since [Shared.Visit] returned the log, which nobody else may be using.
func (l *Log) CatchUp(ctx context.Context) error { return Read(ctx, l.shared.Store, l.run, nil) }
