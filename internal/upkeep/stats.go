package upkeep

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/search"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/upkeep/stats"
	"github.com/belay/belay/journal"
)

const defaultStatsRuns = 10_000

// Stats implements the method of belay.Runtime that has this name.
func (k *Keeper) Stats(ctx context.Context, filter belaytype.StatsFilter) (*belaytype.Stats, error) {
	if filter.Limit < 0 {
		return nil, refuse.Usagef("the number of runs to read cannot be negative")
	}
	sum, left := newStatsSum(filter.Since, time.Now()), cmp.Or(filter.Limit, defaultStatsRuns)
	for found, err := range k.Search(ctx, search.Query{Query: journal.Query{Label: filter.Agent}, Scope: filter.Scope, HeadsOnly: true}) {
		if err != nil {
			return nil, err
		}
		head := found.Head
		if !found.Matches || head.Updated.Before(filter.Since.Truncate(time.Millisecond)) { // A store keeps no finer time.
			continue
		}
		if sum.Truncated = left == 0; sum.Truncated {
			break
		}
		left--

		run, reader := state.New(head.Log.Name), stats.NewReader()
		switch err := step.Read(ctx, k.store, run, reader.Visit); {
		case err != nil && (ctx.Err() != nil || errors.Is(err, journal.ErrUnavailable)):
			return nil, err
		case errors.Is(err, journal.ErrNotFound):
		case err != nil:
			sum.Unreadable = append(sum.Unreadable, head.Log.Name)
		case run.Length > 0:
			sum.addRun(run, reader)
		}
	}
	return sum.finish(), nil
}
