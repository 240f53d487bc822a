// Package upkeep works on a store as a whole: it prunes, exports, imports and sums up runs.
package upkeep

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

// Keeper does the upkeep of one engine's store.
type Keeper struct {
	*engine.Engine
	store journal.Store
}

// Of returns the keeper of an engine's store.
func Of(eng *engine.Engine) *Keeper { return &Keeper{eng, eng.Shared().Store} }

// upkeepLog has no records. Prune, Export and Import each hold its lease while they work, so
// that none of them sees another's work half done.
var upkeepLog = journal.Log{Kind: "upkeep", Name: "store"}

// leases are held together, and released together.
type leases []*lease.Held

// take acquires a lease without waiting.
func (h *leases) take(ctx context.Context, store journal.Store, log journal.Log) (*lease.Held, error) {
	held, err := lease.Try(ctx, store, log)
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
	_, err := k.store.Head(ctx, step.LogOf(runID))
	if errors.Is(err, journal.ErrNotFound) {
		_, err = k.store.Head(ctx, step.TombstoneOf(runID))
	}
	if errors.Is(err, journal.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
