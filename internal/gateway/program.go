package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
)

// Begin readies the run for its program. If there is no use in starting that, it
// returns the run's result: the program has succeeded before, or the run is
// cancelled, out of tries or still paused.
func (g *Gateway) Begin(ctx context.Context, force bool) (*belay.Result, error) {
	r, err := g.enter(ctx, g.Program)
	if err != nil {
		return nil, err
	}
	defer r.leave()
	if view(r, func(run *state.Run) bool { return run.Status == event.StatusSucceeded && run.Exited }) {
		return r.result(), nil
	}
	if err = r.host.Halt(r.reviewPause()); err == nil {
		err = r.host.Retry(force)
	}
	if failed, ok := errors.AsType[*belay.FailedError](err); ok {
		result := r.result()
		result.Reason = failed.Reason
		return result, nil
	}
	if isOutcome(err) {
		return r.result(), nil
	}
	if err == nil {
		r.beginTrace(ctx)
	}
	return nil, err
}

// End records that the program has exited. It also returns the writes that ran inside
// the program without a claim. It can be called after [Gateway.Shutdown].
func (g *Gateway) End(ctx context.Context, exit int, interrupted bool) (result *belay.Result, unprotected []string, err error) {
	g.Shutdown()
	defer func() { g.endTrace(result, err) }()
	last := &Gateway{Config: g.Config, engine: g.engine, store: g.store, catalog: g.catalog, runs: map[string]*tenure{}, folds: g.folds, ctx: ctx}
	r, err := last.enter(g.UnderProgram(ctx), g.Program)
	if err != nil {
		return nil, nil, err
	}
	defer r.leave()

	unprotected = view(r, func(run *state.Run) (tools []string) {
		for tool := range run.Relay.Wrote {
			if !run.Relay.Claimed[tool] || run.Relay.Unclaimed[tool] {
				tools = append(tools, tool)
			}
		}
		slices.Sort(tools)
		return tools
	})
	if err := r.end(exit, interrupted); err != nil && !isOutcome(err) {
		return nil, nil, err
	}
	return r.result(), unprotected, nil
}

func (r *run) end(exit int, interrupted bool) error {
	if r.status() != event.StatusRunning {
		return nil // Some frameworks print the error that stopped them, and exit 0.
	}
	// A program that succeeds may end on a call whose result no model needs to see.
	var errs []error
	for _, call := range view(r, (*state.Run).Open) {
		if call.InFlight && call.Claimed() || call.Exposed && exit != 0 {
			errs = append(errs, r.inClient(call, "", &step.Client{}))
		}
	}
	switch err := cmp.Or(firstOf(errs), r.heedTripwire()); {
	case err != nil:
		return r.host.Halt(err)
	case exit == 0 && !interrupted:
		output := view(r, func(run *state.Run) string { return run.Relay.Output })
		return r.host.Halt(r.log.CommitIf(step.NotCancelled, &event.Event{Type: event.Ended, Status: event.StatusSucceeded, Output: output, Exited: true}))
	case interrupted:
		return r.log.Commit(&event.Event{Type: event.Interrupted})
	}
	return r.host.Halt(&step.Failure{Reason: fmt.Sprintf("the program exited with status %d", exit)})
}

func (r *run) result() *belay.Result { return r.host.Result().(*belay.Result) }

// isOutcome reports whether an error only says what the run's result does.
func isOutcome(err error) bool {
	_, paused := errors.AsType[*belay.PausedError](err)
	_, failed := errors.AsType[*belay.FailedError](err)
	return paused || failed || errors.Is(err, belay.ErrCancelled)
}
