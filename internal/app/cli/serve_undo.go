package cli

import (
	"context"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/gateway"
)

// undoGatewayRun carries out the undoing that has been asked of a gateway run, as far as that goes without
// the run's program. It returns what [belay.Runtime.Run] would.
func (a *app) undoGatewayRun(ctx context.Context, runID string) (*belay.Result, error) {
	h, err := a.openQuietHost(ctx)
	if err != nil {
		return nil, err
	}
	defer h.close(func() {})
	defer h.gateway.Shutdown()
	defer context.AfterFunc(ctx, h.gateway.Shutdown)()
	return h.gateway.Undo(ctx, runID)
}

// planGatewayUndo lists what undoing a gateway run would do.
func (a *app) planGatewayUndo(ctx context.Context, runID string) ([]belay.PlannedUndo, error) {
	h, err := a.openQuietHost(ctx)
	if err != nil {
		return nil, err
	}
	defer h.close(func() {})
	defer h.gateway.Shutdown()
	return h.gateway.PlanUndo(ctx, runID, "")
}

// openQuietHost readies a gateway that has the configuration's tools, and no port.
func (a *app) openQuietHost(ctx context.Context) (*host, error) {
	h, err := a.newHost()
	if err != nil {
		return nil, err
	}
	if h.engine, err = a.openForWork(ctx, h.project, false); err == nil {
		h.Names = h.engine.store
		h.gateway, err = gateway.New(gateway.Config{Runtime: h.engine.Runtime, Agent: h.Agent(), Declared: h.Declared})
	}
	if err != nil {
		h.close(func() {})
		return nil, err
	}
	return h, nil
}
