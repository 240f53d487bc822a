package engine

import (
	"cmp"
	"context"
	"sync"

	"github.com/belay/belay/belaytype"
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
	// leftOvers holds those that no step has got the result of, by digest.
	leftOvers map[string][]string
}

func (o *owner) newReplayed() *replayed {
	r := &replayed{calls: map[string]*turn.Call{}, tools: toolIndex{eng: o.Engine, nonce: o.x.Nonce}, leftOvers: map[string][]string{}}
	for _, write := range step.View(o.log, (*state.Run).Untaken) {
		r.leftOvers[write.Digest] = append(r.leftOvers[write.Digest], write.ID)
	}
	return r
}

// replay notes a step, and returns the one whose result the code is to get: the step itself, or an equal
// left-over. It stops the code at a step that has neither, since that would have to be made.
func (r *flowRun) replay(c *turn.Call, digest string) (from string, err error) {
	known := r.replayed
	known.mu.Lock()
	defer known.mu.Unlock()
	for _, agent := range belaytype.InnerAgents(c.Definition) {
		known.tools.add(agent)
	}
	known.calls[c.ID] = c
	switch equal := known.leftOvers[digest]; {
	case c.Result != nil:
		known.calls[cmp.Or(c.Result.Earlier, c.ID)] = c
		return c.ID, nil
	case len(equal) > 0 && c.Intent == nil:
		known.calls[equal[0]], known.leftOvers[digest] = c, equal[1:]
		return equal[0], nil
	case !c.Begun() && c.Definition.Effect == belaytype.Idempotent && step.View(r.log, (*state.Run).HasCrashed):
		err = r.warnNotUndone(c.ID, mayBeMade) // Such a step is journaled only when its attempt ends.
	}
	return "", cmp.Or(err, step.ErrUndoing)
}

// find is the [finder] of a flow whose code has returned.
func (r *flowRun) find(ctx context.Context, s state.Step) *turn.Call {
	c := r.replayed.calls[s.ID]
	if c == nil {
		return r.replayed.tools.find(ctx, s)
	}
	if s.Edited && s.IsLeftOver() { // It was sent with other input than the code has.
		return turn.NewCall(s, c.Definition, r.x.Unseal)
	}
	return &turn.Call{Step: s, Definition: c.Definition, Input: c.Input, Values: c.Values, Unreadable: c.Unreadable}
}
