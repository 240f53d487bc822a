package gateway

import (
	"context"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/state"
)

// Begin readies the run for its program. If there is no use in starting that, it
// returns the run's result: the program has succeeded before, or the run is
// cancelled, out of tries or still paused.
func (g *Gateway) Begin(ctx context.Context, force bool) (*belay.Result, error) {
	r, err := g.host.Enter(ctx, g.Program)
	if err != nil {
		return nil, err
	}
	defer r.Leave()
	result, err := r.BeginProgram(force)
	if result == nil && err == nil {
		g.began = engine.View(r, func(run *state.Run) int { return run.Length })
		g.trace.Store(engine.View(r, func(run *state.Run) *programTrace {
			ctx, span := g.tracer.Run(ctx, run, run.Start.Agent, "")
			return &programTrace{ctx, span}
		}))
	}
	return result, err
}

// End records that the program has exited. It can be called after [Gateway.Shutdown].
func (g *Gateway) End(ctx context.Context, exit int, interrupted bool) (result *belay.Result, found engine.Findings, err error) {
	defer func() { g.endTrace(result, err) }()
	return g.host.EndProgram(g.UnderProgram(ctx), g.Program, engine.Start{Name: g.start, From: g.began}, exit, interrupted)
}
