package belay

import (
	"context"
	"iter"
)

// Run starts a run, continues it, or returns its stored result. If the run has a
// live owner, Run waits and returns that owner's outcome.
//
// The error is nil only if the run has succeeded. With a [*PausedError], a
// [*FailedError] or [ErrCancelled] there is a result too. When ctx ends, Run lets
// writes in flight finish and returns ctx's error; the run can be continued.
func (rt *Runtime) Run(ctx context.Context, agent *Agent, in Input) (*Result, error) {
	return rt.engine().Run(ctx, agent, in)
}

// Submit records a new run, or a new try of a failed one, as due, and does no work
// on it: that is for whoever runs it with [Input.IfDue]. It returns the run as it
// stands, with an error only if nothing could be recorded or read.
func (rt *Runtime) Submit(ctx context.Context, agent *Agent, in Input) (*Result, error) {
	return rt.engine().Submit(ctx, agent, in)
}

// Work continues the runs of some agents and workflows as they fall due: those that were submitted,
// whose owner has died, whose wait is over, or about which a person has decided. Any number of processes
// may work on one store. When ctx ends, Work lets writes in flight finish, and returns nil.
func (rt *Runtime) Work(ctx context.Context, options WorkOptions) error {
	return rt.engine().Work(ctx, options)
}

// Stream is [Runtime.Run] as a sequence of events. The run keeps at most one
// event ahead of the loop, and leaving the loop early interrupts it as cancelling ctx does.
func (rt *Runtime) Stream(ctx context.Context, agent *Agent, in Input) iter.Seq2[Event, error] {
	return rt.engine().Stream(ctx, agent, in)
}

// Tools returns the agent's own tools and those of its toolsets, which it asks
// now. If a toolset fails, the error comes with the tools that there are. A
// toolset's tool is left out if it is invalid or its name is taken.
func (rt *Runtime) Tools(ctx context.Context, agent *Agent) ([]*Tool, error) {
	return rt.engine().Tools(ctx, agent)
}
