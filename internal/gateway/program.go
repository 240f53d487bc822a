package gateway

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/state"
)

// Begin readies the run for its program. If there is no use in starting that, it
// returns the run's result: the program has succeeded before, or the run is
// cancelled, out of tries or still paused.
func (g *Gateway) Begin(ctx context.Context, force bool) (*belay.Result, error) {
	ctx = engine.WithTenancy(ctx, under(g.Caller, engine.Tenancy{Scope: g.Scope, Metadata: g.Metadata, Binding: true}))
	return g.host.BeginProgram(ctx, force, func(r *engine.HostedRun) {
		g.began, g.undoing = engine.View(r, func(run *state.Run) int { return run.Length }), r.Forward() != nil
		g.trace.Store(engine.View(r, func(run *state.Run) *programTrace {
			ctx, span := g.tracer.Run(ctx, run, run.Start.Agent, "")
			return &programTrace{ctx, span}
		}))
	})
}

// OnlyUndoes reports whether [Gateway.Begin] has found the run being undone, so that its program is of use only for that.
func (g *Gateway) OnlyUndoes() bool { return g.undoing }

// End records that the program has exited. It can be called after [Gateway.Shutdown].
func (g *Gateway) End(ctx context.Context, exit int, interrupted bool) (result *belay.Result, found engine.Findings, err error) {
	defer func() { g.endTrace(result, err) }()
	how := engine.Exit{Interrupted: interrupted, Delegated: g.others.used.Load()}
	if exit != 0 {
		how.Failure = fmt.Sprintf("the program exited with status %d", exit)
	}
	for id := range g.others.unfinished.Range {
		how.Unfinished = append(how.Unfinished, id.(string))
	}
	slices.Sort(how.Unfinished)
	return g.host.EndProgram(g.UnderProgram(ctx), g.Program, engine.Start{Name: g.start, From: g.began}, how)
}

// otherRuns is what the gateway has seen of its program's work in runs other than the program's own.
type otherRuns struct {
	used atomic.Bool
	// unfinished holds the ids of those whose last scope has not succeeded.
	unfinished sync.Map
}

// noteScope notes whether a scope has left work for another start of the program.
func (g *Gateway) noteScope(runID string, unfinished bool) {
	if unfinished && g.Program != "" && runID != g.Program {
		g.others.unfinished.Store(runID, true)
	} else {
		g.others.unfinished.Delete(runID)
	}
}
