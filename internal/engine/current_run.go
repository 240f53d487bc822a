package engine

import (
	"context"
	"maps"

	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/route"
)

// programRun is the run of a Go program behind the gateway. It notes the attempt and the flow that
// were around it, to tell those from any that begin inside it.
type programRun struct {
	info    route.RunInfo
	attempt *step.Scope
	flow    *Flow
}

type programRunKey struct{}

// WithRunInfo returns the context for the code of a program behind the gateway.
func WithRunInfo(ctx context.Context, info route.RunInfo) context.Context {
	info.Metadata = maps.Clone(info.Metadata)
	return context.WithValue(ctx, programRunKey{}, &programRun{info, step.ScopeOf(ctx), FlowOf(ctx)})
}

// CurrentRun implements belay.CurrentRun.
func CurrentRun(ctx context.Context) route.RunInfo {
	program, _ := ctx.Value(programRunKey{}).(*programRun)
	if program == nil {
		program = &programRun{}
	}
	if attempt := step.ScopeOf(ctx); attempt != program.attempt {
		return attempt.Run()
	}
	if flow := FlowOf(ctx); flow != program.flow {
		return flow.About()
	}
	return program.info
}
