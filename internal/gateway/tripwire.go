package gateway

import (
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
)

// heedTripwire fails the try if one of its calls has stopped the run. No request starts
// the next try, as it would after another failure: clients repeat theirs by themselves.
func (r *run) heedTripwire() error {
	tripped := view(r, func(run *state.Run) state.Step { return run.Step(run.Relay.Tripped) })
	if !tripped.Begun() {
		return nil
	}
	turn, x := state.TurnOf(tripped.ID), r.host.Executor()
	for _, call := range r.log.Turn(turn).Calls {
		if call.Result == nil && call.Served == 0 {
			if err := x.Finish(r.ctx, call.ID, x.Reject(event.Failed, step.Stopped)); err != nil {
				return err
			}
		}
	}
	reason := fmt.Sprintf("a call of %s stopped the run: %s", tripped.Tool, tripped.Result.Text)
	if r.status() == event.StatusFailed {
		return &belay.FailedError{RunID: r.id, Reason: reason + " (`belay resume --force` lets it go on)"}
	}
	return &step.Failure{Step: turn, Reason: reason}
}
