// Package door lets the gateway use the runtime's own way of vetting and making
// steps, without that becoming public. The root package imports this one, so its
// types appear here as any.
package door

import (
	"context"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/step"
)

// Of returns the engine of a *belay.Runtime for a *belay.Agent, which need have no
// model. The root package sets it.
var Of func(runtime, agent any) (Engine, error)

// SharedOf returns the store and the masker of a *belay.Runtime. The root package sets it.
var SharedOf func(runtime any) *step.Shared

// Engine makes runs whose loop is another program's.
type Engine interface {
	Shared() *step.Shared
	// CheckID refuses text that cannot be a run's id.
	CheckID(runID string) error
	// Host takes charge of a run's log, and starts the run if it is new.
	Host(ctx context.Context, log *step.Log) (Host, error)
}

// Host makes the steps of one run. It is safe for concurrent use on different steps.
type Host interface {
	Executor() *step.Executor
	// Ask makes a model step under the agent's policy and limits.
	Ask(ctx context.Context, spec *step.Spec) error
	// Call vets and makes a call of a *belay.Tool.
	Call(ctx context.Context, id string, tool any) error
	// Repeated returns the result of the write that such a call would repeat, or nil.
	Repeated(ctx context.Context, id string, tool any) *event.Result
	// Corrections is how many turns in a row may be corrected.
	Corrections() int

	// Resume has a run that was paused or had succeeded go on. Retry also starts a
	// new try of one that has failed, if it has tries left or force is set.
	Resume() error
	Retry(force bool) error
	// Halt records a [step.ErrPaused] or a [*step.Failure], and returns the error that
	// the library would. It returns any other error as it is.
	Halt(err error) error
	// Result returns the run's *belay.Result.
	Result() any
}
