// Package upkeep works on a store as a whole: it prunes, forgets, exports, imports and sums up runs.
package upkeep

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/lease"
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
type leases []*lease.Held

// take acquires a lease without waiting.
func (h *leases) take(ctx context.Context, store journal.Store, log journal.Log) (*lease.Held, error) {
	held, err := lease.Try(ctx, store, log)
	return h.add(log, held, err)
}

// patience is enough for a run that has just ended to be released, and for all leases of a dead
// process to lapse once its first has.
const patience = 2 * time.Second

// await is [leases.take] with a little patience.
func (h *leases) await(ctx context.Context, store journal.Store, log journal.Log) (*lease.Held, error) {
	held, err := lease.Try(ctx, store, log)
	for deadline := time.Now().Add(patience); errors.Is(err, journal.ErrHeld) && time.Now().Before(deadline); {
		if err = breaker.Sleep(ctx, patience/20); err == nil {
			held, err = lease.Try(ctx, store, log)
		}
	}
	return h.add(log, held, err)
}

func (h *leases) add(log journal.Log, held *lease.Held, err error) (*lease.Held, error) {
	switch {
	case errors.Is(err, journal.ErrHeld):
		return nil, fmt.Errorf("a process is working on %s %q", log.Kind, log.Name)
	case err != nil:
		return nil, &writeError{err}
	}
	*h = append(*h, held)
	return held, nil
}

func (h *leases) release() {
	for _, held := range *h {
		held.Release()
	}
}

// hasOrHad reports whether the store has a run, or its tombstone.
func (k *Keeper) hasOrHad(ctx context.Context, runID string) (bool, error) {
	return k.has(ctx, step.LogOf(runID), step.TombstoneOf(runID), engine.ForgottenOf(runID))
}

// has reports whether the store has one of the logs.
func (k *Keeper) has(ctx context.Context, logs ...journal.Log) (bool, error) {
	for _, log := range logs {
		if _, err := k.store.Head(ctx, log); !errors.Is(err, journal.ErrNotFound) {
			return err == nil, err
		}
	}
	return false, nil
}

// delete removes a log that nobody holds for long.
func (k *Keeper) delete(ctx context.Context, log journal.Log) error {
	held, err := lease.Wait(ctx, k.store, log)
	if err != nil {
		return err
	}
	defer held.Release()
	return k.store.Delete(ctx, held.Lease)
}
