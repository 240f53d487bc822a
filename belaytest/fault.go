package belaytest

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
)

// Fault stands between the runtime and one call of a tool, which it may or may
// not pass on with send.
type Fault func(ctx context.Context, send func() (route.Result, error)) (route.Result, error)

// Inject returns a copy of the tool whose first route meets the faults, one for
// each call, and then no more.
func Inject(tool *belay.Tool, faults ...Fault) *belay.Tool {
	faulty := *tool
	faulty.Routes = slices.Clone(tool.Routes)
	faulty.Routes[0] = &faultyRoute{Route: tool.Routes[0], faults: faults}
	return &faulty
}

type faultyRoute struct {
	route.Route
	faults []Fault
	calls  atomic.Int64
}

func (r *faultyRoute) Call(ctx context.Context, call route.Call) (route.Result, error) {
	fault := Fault(Pass)
	if n := int(r.calls.Add(1)); n <= len(r.faults) {
		fault = r.faults[n-1]
	}
	return fault(ctx, func() (route.Result, error) { return r.Route.Call(ctx, call) })
}

// Pass is no fault.
func Pass(_ context.Context, send func() (route.Result, error)) (route.Result, error) { return send() }

// Unreachable is a refused connection: the call provably does not run.
func Unreachable(context.Context, func() (route.Result, error)) (route.Result, error) {
	return route.Result{}, &failure.Error{Class: failure.Transient, Rule: "scripted", Message: "connection refused", NotRun: true}
}

// LostRequest is a connection that breaks before the call runs. The runtime cannot
// tell it from [LostReply].
func LostRequest(context.Context, func() (route.Result, error)) (route.Result, error) {
	return route.Result{}, &failure.Error{Class: failure.Transient, Rule: "scripted", Message: "connection reset"}
}

// LostReply is a connection that breaks after the call has run.
func LostReply(ctx context.Context, send func() (route.Result, error)) (route.Result, error) {
	_, _ = send()
	return LostRequest(ctx, send)
}

// Timeout is a call that runs, and whose reply never comes.
func Timeout(ctx context.Context, send func() (route.Result, error)) (route.Result, error) {
	_, _ = send()
	<-ctx.Done()
	return route.Result{}, ctx.Err()
}

// Throttled is a call that is refused with a stated wait.
func Throttled(wait time.Duration) Fault {
	return func(context.Context, func() (route.Result, error)) (route.Result, error) {
		return route.Result{}, rateLimited(wait)
	}
}
