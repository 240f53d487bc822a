package engine

import (
	"context"
	"sync"

	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
)

// replayed holds the steps that a flow's code has asked for while its run is being undone. Only the
// code knows their undo functions, their checks and their whole input.
type replayed struct {
	mu    sync.Mutex
	calls map[string]*turn.Call
	tools toolIndex
}

// add notes a step. It stops the code at one that has no result, since that would have to be made.
func (r *replayed) add(c *turn.Call) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls == nil {
		r.calls = map[string]*turn.Call{}
	}
	for _, agent := range c.Definition.Agents() {
		r.tools.add(agent)
	}
	if r.calls[c.ID] = c; c.Result == nil {
		return step.ErrUndoing
	}
	if c.Result.Earlier != "" {
		r.calls[c.Result.Earlier] = c
	}
	return nil
}

// find is the [finder] of a flow whose code has returned.
func (r *flowRun) find(ctx context.Context, s state.Step) *turn.Call {
	c := r.replayed.calls[s.ID]
	if c == nil {
		return r.replayed.tools.find(ctx, s)
	}
	return &turn.Call{Step: s, Definition: c.Definition, Input: c.Input, Values: c.Values, Unreadable: c.Unreadable}
}
