package gateway

import (
	"context"

	"github.com/belay/belay"
)

// Undo takes back the writes of a run that was made through a gateway, through the [belay.Tool.Undo] of the
// agent's tools and of the declared ones. The run ends as cancelled, so the error of a finished undo
// matches [belay.ErrCancelled], and the result lists what was taken back. After a pause or a crash, call Undo again.
//
// If the run's program is still at work after 15 seconds, the error matches [belay.ErrBusy]. Its requests are
// refused from then on, and the run is undone when it ends. Inside [Gateway.Run], call [belay.Runtime.Undo]
// and return, so that there is no such wait.
func (g *Gateway) Undo(ctx context.Context, runID string) (*belay.Result, error) {
	// The plan refuses a run that is not this gateway's, before anything is asked of it.
	if _, err := g.core.PlanUndo(ctx, runID, ""); err != nil {
		return nil, err
	}
	if err := g.core.Runtime.Undo(ctx, runID); err != nil {
		return nil, err
	}
	return g.core.Undo(ctx, runID)
}

// PlanUndo lists what [Gateway.Undo] would do, and changes nothing.
func (g *Gateway) PlanUndo(ctx context.Context, runID string) ([]belay.PlannedUndo, error) {
	return g.core.PlanUndo(ctx, runID, "")
}
