// Package upkeep works on a store as a whole: it prunes, exports, imports and sums up runs.
package upkeep

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/lease"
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

// heads yields the heads of all logs of a kind, newest first.
func (k *Keeper) heads(ctx context.Context, kind string) iter.Seq2[journal.Head, error] {
	return func(yield func(journal.Head, error) bool) {
		query := journal.Query{Kind: kind, Limit: 500}
		for {
			page, err := k.store.List(ctx, query)
			if err != nil {
				yield(journal.Head{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, head := range page {
				if !yield(head, nil) {
					return
				}
			}
			query.Before = page[len(page)-1].Serial
		}
	}
}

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
