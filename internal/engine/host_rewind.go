package engine

import (
	"context"
	"errors"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// A gateway run can be rewound if it has only standalone steps. Its program is then started with the new
// run's id, and is replayed the steps before the cut.

// excludeProgram keeps the program of a gateway run from starting, until the lease is released.
func (eng *Engine) excludeProgram(ctx context.Context, runID string) (*lease.Held, error) {
	held, err := lease.Try(ctx, eng.store, ProgramLog(runID))
	if errors.Is(err, journal.ErrHeld) {
		return nil, refuse.Busyf("the program of run %q is at work; rewind the run when that has ended", runID)
	}
	return held, err
}

// checkHostedRewindable refuses the gateway runs that cannot be rewound to any step.
func checkHostedRewindable(run *state.Run) error {
	switch {
	case len(run.Gateway.Exchanges) > 0:
		return refuse.Usagef("run %q has model requests that came through the gateway, so its history belongs to its program, and Belay cannot rewind it; "+
			"undo it, and start the program with another run id", run.ID)
	case run.Start.Door == event.Gateway && run.Undoing(): // A step that stands may have called one that is undone, and only its client knows.
		return refuse.Usagef("run %q has been undone; start its program with another run id", run.ID)
	}
	return nil
}

// keepClaim adds to the event of a left-over write what its client needs, to replay it or to undo it.
func keepClaim(e *event.Event, write state.Step) {
	e.Claim = &event.Claim{Name: write.Claim.Name, Effect: write.Claim.Effect, Policy: write.Claim.Policy}
	e.Result.Memo, e.Result.Code = write.Result.Memo, write.Result.Code
	switch {
	case write.Intent == nil:
	case write.Intent.Repeatable: // It is idempotent, and has an intent only because it was claimed.
		e.Intent = nil
	default:
		e.Intent.Claim = write.Intent.Claim
	}
}

// guardRewound is [owner.guardLeftOvers] for a hosted call. It returns why the call needs approval, if it does.
func (r *HostedRun) guardRewound(ctx context.Context, c *turn.Call) (diverges string, err error) {
	if !r.rewound || c.Exposed || c.Definition == nil {
		return "", nil
	}
	spec, digest := new(step.Spec), c.Digest
	if c.Standalone() {
		spec.Call = new(event.Call) // Code has asked for it, and it has begun.
	} else {
		digest = signature(r.x.Nonce, c.Definition.Name, c)
	}
	err = r.guardLeftOvers(ctx, c, spec, digest)
	return spec.Diverges, err
}
