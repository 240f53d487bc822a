// Package upkeep works on a store as a whole: it prunes, forgets, exports, imports and sums up runs.
package upkeep

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/seal"
	"github.com/belay/belay/journal"
)

// Keeper does the upkeep of one engine's store.
type Keeper struct {
	*engine.Engine
	store journal.Store
}

// Of returns the keeper of an engine's store.
func Of(eng *engine.Engine) *Keeper { return &Keeper{eng, eng.Shared().Store} }

// keys returns those of the store, which seal its exports too.
func (k *Keeper) keys() seal.Keys { return seal.Of(k.store).Keys }

// upkeepLog has no records. Prune, Forget, Export and Import each hold its lease while they work, so
// that none of them sees another's work half done.
var upkeepLog = journal.Log{Kind: "upkeep", Name: "store"}

// begin waits for the lease of [upkeepLog], and puts back any log that a killed forgetting has left empty.
func (k *Keeper) begin(ctx context.Context) (*lease.Held, error) {
	upkeep, err := lease.Wait(ctx, k.store, upkeepLog)
	if err != nil {
		return nil, err
	}
	if err := lease.RestoreAll(ctx, k.store); err != nil {
		upkeep.Release()
		return nil, err
	}
	return upkeep, nil
}

// leases are held together, and released together.
type leases struct {
	store journal.Store
	// patience is how long to wait for one that another process holds.
	patience time.Duration
	held     []*lease.Held
}

func (h *leases) take(ctx context.Context, log journal.Log) (*lease.Held, error) {
	held, err := lease.Try(ctx, h.store, log)
	for deadline := time.Now().Add(h.patience); errors.Is(err, journal.ErrHeld) && time.Now().Before(deadline); {
		if err = breaker.Sleep(ctx, h.patience/20); err == nil {
			held, err = lease.Try(ctx, h.store, log)
		}
	}
	switch {
	case errors.Is(err, journal.ErrHeld):
		return nil, fmt.Errorf("a process is working on %s %q", log.Kind, log.Name)
	case err != nil:
		return nil, &writeError{err}
	}
	h.held = append(h.held, held)
	return held, nil
}

func (h *leases) release() {
	for _, held := range h.held {
		held.Release()
	}
}

// rewindsOf names the runs that a run was rewound from and to.
func rewindsOf(run *state.Run) (ids []string) {
	if run.Start.Rewind != nil {
		ids = append(ids, run.Start.Rewind.From)
	}
	if run.Rewound != nil {
		ids = append(ids, run.Rewound.To)
	}
	return ids
}

// hasOrHad reports whether the store has a run, or its tombstone.
func (k *Keeper) hasOrHad(ctx context.Context, runID string) (bool, error) {
	return journal.AnyExists(ctx, k.store, step.LogOf(runID), step.TombstoneOf(runID), engine.ForgottenOf(runID))
}

// decoded is a log with its records. A damaged log has none.
type decoded[T any] struct {
	journal.Head
	records []T
	damaged bool
}

// readLogs yields the logs that a query finds, newest first. A damaged log is no error here, so that it cannot hold up
// the rest. A damaged listing is one, since it may hide any number of logs.
func readLogs[T any](ctx context.Context, k *Keeper, query journal.Query) iter.Seq2[decoded[T], error] {
	return func(yield func(decoded[T], error) bool) {
		for head, err := range k.Heads(ctx, query) {
			log := decoded[T]{Head: head}
			if err == nil {
				log.records, err = step.ReadAll[T](ctx, k.store, head.Log)
				log.damaged = errors.Is(err, journal.ErrDamaged)
			}
			if log.damaged {
				err = nil
			}
			if !yield(log, err) {
				return
			}
		}
	}
}
