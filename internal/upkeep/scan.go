package upkeep

import (
	"context"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

// EndedStatuses are those of runs that have ended. The likeliest to hold a write in doubt is first.
var EndedStatuses = []event.Status{event.StatusCancelled, event.StatusFailed, event.StatusSucceeded}

const (
	scanPage = 500
	// commitLag allows for a commit that was stamped before a pass began, but became visible later.
	commitLag = 3 * time.Second
)

// Scan finds the runs of one status that have changed. Alerts and metrics use it to learn which
// ended runs hold a write that may have run, without reading any old journal twice.
//
// A store lists runs by age and not by their last change, so a scan goes through the whole list
// in passes, a few pages at a time. The zero value starts a first pass, to which every run is new.
// Its JSON is stored.
type Scan struct {
	// Since is when the last complete pass began. A run that is unchanged since has been visited.
	Since time.Time `json:"since,omitzero"`
	// Began is when the pass in progress began, and Before is the serial below which it goes on.
	// Both are zero between passes.
	Began  time.Time `json:"began,omitzero"`
	Before int64     `json:"before,omitempty"`
}

// Advance lists up to so many pages, and calls visit for each run that has changed. If visit
// returns false or an error, Advance stops, and the next call starts with that run. The time now
// must be by the store's clock.
func (s *Scan) Advance(ctx context.Context, store journal.Store, status event.Status, now time.Time, pages int, visit func(journal.Head) (bool, error)) error {
	for range pages {
		heads, err := store.List(ctx, journal.Query{Kind: step.RunKind, Status: string(status), Before: s.Before, Limit: scanPage})
		if err != nil {
			return err
		}
		if s.Before == 0 {
			s.Began = now
		}
		for _, head := range heads {
			if !head.Updated.Before(s.Since) {
				if goOn, err := visit(head); err != nil || !goOn {
					return err
				}
			}
			s.Before = head.Serial
		}
		if len(heads) < scanPage {
			*s = Scan{Since: s.Began.Add(-commitLag)}
			break
		}
	}
	return nil
}
