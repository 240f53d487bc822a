package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/route"
)

// Tenancy is what a request says about whose run it is for. It becomes that of a run which the request begins.
type Tenancy struct {
	// Scope and Metadata are as in [belaytype.Input]. This scope is a tenant's, and no [Scope].
	Scope    string
	Metadata map[string]string
	// Binding is set if the request has named the scope itself, or begins a start of the run's program.
	Binding bool
	// Caller has sent the request.
	Caller access.Caller
}

type tenancyKey struct{}

// WithTenancy has the runs that are entered with the context held to a tenancy. Without one, any run may be entered.
func WithTenancy(ctx context.Context, tenancy Tenancy) context.Context {
	return context.WithValue(ctx, tenancyKey{}, tenancy)
}

// TenancyOf returns the tenancy of a context, and reports whether it has one.
func TenancyOf(ctx context.Context) (Tenancy, bool) {
	tenancy, ok := ctx.Value(tenancyKey{}).(Tenancy)
	return tenancy, ok
}

// checkTenancy refuses a run of another scope. A request may leave its scope out if it goes on with a run
// whose program has named that on entering, since an SDK may be given nothing but the run's URL.
func (r *HostedRun) checkTenancy(ctx context.Context) error {
	tenancy, stated := TenancyOf(ctx)
	if err := View(r, func(run *state.Run) error { return checkCaller(tenancy.Caller, r.ID, run.Start) }); err != nil {
		return err
	}
	if !stated || tenancy.Scope == r.x.About.Scope || !tenancy.Binding && View(r, func(run *state.Run) bool { return len(run.Gateway.Scopes) > 0 }) {
		return nil
	}
	return errOtherScope(r.ID)
}

func errOtherScope(runID string) error {
	return refuse.Usagef("run %q belongs to another scope; use another run id", runID)
}

// checkCaller keeps a caller to its scope, and an agent to its own runs. A gateway run that was begun
// under no name is any agent's, so that runs in flight can go on when tokens are first given out.
func checkCaller(caller access.Caller, runID string, start event.Start) error {
	switch {
	case caller.Scope != "" && caller.Scope != start.Scope:
		return errOtherScope(runID)
	case caller.Role == access.Agent && (start.Door != event.Gateway || start.Holder != "" && start.Holder != caller.Name):
		return refuse.Usagef("run %q was not begun with the token %q; use the token that began it, or another run id", runID, caller.Name)
	}
	return nil
}

// admission is a caller's leave to enter a run. It never lapses, since a run's start does not change.
type admission struct {
	caller access.Caller
	runID  string
}

// Admit refuses a run that is out of a caller's reach. [Host.Enter] does so too, but only once it has waited
// for the run's lease, and has put right what a dead owner has left.
func (h *Host) Admit(ctx context.Context, runID string, caller access.Caller) error {
	key := admission{caller, runID}
	if runID == "" || caller.Scope == "" && caller.Role != access.Agent || h.admitted.Contains(key) {
		return nil
	}
	start, err := step.ReadStart(ctx, h.engine.store, runID)
	if errors.Is(err, journal.ErrNotFound) {
		return nil
	}
	if err = cmp.Or(err, checkCaller(caller, runID, start)); err == nil {
		h.admitted.Add(key, struct{}{})
	}
	return err
}

// About returns what the run's tools are told about it.
func (r *HostedRun) About() route.RunInfo { return r.x.About }

// visit returns a run that exists as a guest sees it. Nothing can be made in it, and it need not be left.
func (h *Host) visit(ctx context.Context, runID string) (r *HostedRun, err error) {
	if err := h.engine.exists(ctx, runID); err != nil {
		return nil, err
	}
	r = &HostedRun{h.newOwnership(runID), ctx}
	if r.log, err = r.shared.Visit(ctx, runID); err != nil {
		return nil, err
	}
	r.x = step.NewExecutor(r.shared, r.log, r.observe)
	if err := r.fits(View(r, (*state.Run).Copy).Start); err != nil {
		return nil, err
	}
	return r, r.checkTenancy(ctx)
}

// SendSignal is [Engine.SendSignal] for a run that the request may name.
func (h *Host) SendSignal(ctx context.Context, runID string, signal belaytype.Signal) error {
	if _, err := h.visit(ctx, runID); err != nil {
		return err
	}
	return h.engine.SendSignal(ctx, runID, signal)
}
