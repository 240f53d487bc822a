package metrics

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/upkeep"
	"github.com/belay/belay/journal"
)

// These bound what one scrape spends on runs that have ended. The next scrape goes on from there.
const (
	endedPages  = 4
	readingTime = 250 * time.Millisecond
)

// endedRuns keeps track of the runs that have ended with a write that may have run.
type endedRuns struct {
	store journal.Store
	clock lease.Clock
	scans map[event.Status]upkeep.Scan
	// unsettled holds the heads of those runs as they were when last read, by run id.
	unsettled map[string]journal.Head
}

func newEndedRuns(store journal.Store) *endedRuns {
	return &endedRuns{store, lease.Clock{Store: store}, map[event.Status]upkeep.Scan{}, map[string]journal.Head{}}
}

// refresh drops the runs that have been settled, tried again or pruned, and looks for new ones.
func (e *endedRuns) refresh(ctx context.Context) error {
	// The order of a map is random, so each run gets its turn even if there is no time for all.
	deadline := time.Now().Add(readingTime)
	for id := range e.unsettled {
		if time.Now().After(deadline) {
			break
		}
		head, err := e.store.Head(ctx, step.LogOf(id))
		if err == nil {
			err = e.examine(ctx, head)
		}
		if errors.Is(err, journal.ErrNotFound) {
			delete(e.unsettled, id)
		} else if err != nil {
			return err
		}
	}
	deadline = time.Now().Add(readingTime)
	for _, status := range upkeep.EndedStatuses {
		scan := e.scans[status]
		err := scan.Advance(ctx, e.store, status, e.clock.Now(ctx), endedPages, func(head journal.Head) (bool, error) {
			if time.Now().After(deadline) {
				return false, nil
			}
			return true, e.examine(ctx, head)
		})
		if e.scans[status] = scan; err != nil {
			return err
		}
	}
	return nil
}

// examine reads a run, unless it is known as it is. A run that cannot be read does not count.
func (e *endedRuns) examine(ctx context.Context, head journal.Head) error {
	id := head.Log.Name
	if known := e.unsettled[id]; known.Serial == head.Serial && known.Length == head.Length {
		return nil
	}
	run := state.New(id)
	err := step.Read(ctx, e.store, run, nil)
	if ctx.Err() != nil || errors.Is(err, journal.ErrUnavailable) {
		return cmp.Or(ctx.Err(), err)
	}
	delete(e.unsettled, id)
	if err == nil && run.Ended() && len(run.Pending()) > 0 && len(e.unsettled) < maxPaused {
		e.unsettled[id] = head
	}
	return nil
}
