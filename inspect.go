package belay

import (
	"context"
	"iter"

	"github.com/belay/belay/internal/upkeep"
)

// Show returns a run's timeline. It does not wait for the run's owner.
func (rt *Runtime) Show(ctx context.Context, runID string) (*Timeline, error) {
	return rt.engine().Show(ctx, runID)
}

// Runs lists runs, newest first.
func (rt *Runtime) Runs(ctx context.Context, filter RunFilter) iter.Seq2[RunSummary, error] {
	return rt.engine().Runs(ctx, filter)
}

// SessionState decodes the [State] of a session into v, as of the last step that
// changed it. It leaves v alone if the session has no state, and fails with
// [ErrNotFound] if it has no run.
func (rt *Runtime) SessionState(ctx context.Context, id string, v any) error {
	return rt.engine().SessionState(ctx, id, v)
}

// Observe has observer told what this process does in every run of the runtime,
// from any door, until stop is called. It gets [EventStepStarted], [EventAttempt],
// [EventStepEnded], [EventMark] and [EventBreaker].
//
// The run waits for each call, and calls come from many goroutines at once. So an
// observer must be quick, and must not change the event or use its run.
func (rt *Runtime) Observe(observer func(Event)) (stop func()) {
	return rt.engine().Observe(observer)
}

// Health lists the routes that this runtime has used, by name. A route that is
// used with several credentials is listed once, by those that fare worst.
func (rt *Runtime) Health() []RouteHealth {
	return rt.engine().Health()
}

// Stats sums up the journals of the runs that match, reading one at a time. It waits
// for no owner, and passes over a run that is pruned meanwhile.
func (rt *Runtime) Stats(ctx context.Context, filter StatsFilter) (*Stats, error) {
	return upkeep.Of(rt.engine()).Stats(ctx, filter)
}
