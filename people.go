package belay

import (
	"context"
	"encoding/json"

	"github.com/belay/belay/internal/engine"
)

// WithSource says who settles the steps, or starts or cancels the runs, that ctx is
// used for. The source is journaled, up to 256 bytes, and appears as [Mark.Source].
func WithSource(ctx context.Context, source string) context.Context {
	return engine.WithSource(ctx, source)
}

// ResolveDone records that a [PendingUnknown] or [PendingEscalated] call has had its effect,
// with the result that the model or the flow is to be given. Like the other
// decisions it only records: run the run again to continue it.
func (rt *Runtime) ResolveDone(ctx context.Context, runID, stepID, result string) error {
	return rt.engine().ResolveDone(ctx, runID, stepID, result)
}

// ResolveNotRun records that a [PendingUnknown] or [PendingEscalated] call has had no effect.
// It gets a new round of attempts, under the same key.
//
// Give as attempts the [Pending.Attempts] that you have checked. If the call has
// been sent again since, you know nothing of that sending, and are refused. Zero
// stands for however many there are.
func (rt *Runtime) ResolveNotRun(ctx context.Context, runID, stepID string, attempts int) error {
	return rt.engine().ResolveNotRun(ctx, runID, stepID, attempts)
}

// Approve lets one call that awaits [PendingApproval] run.
func (rt *Runtime) Approve(ctx context.Context, runID, stepID string) error {
	return rt.engine().Approve(ctx, runID, stepID, nil)
}

// ApproveWith is [Runtime.Approve] with other arguments, of up to 256 KiB, for a call that is
// [Pending.Editable]. They are vetted as the model's were. If they fail that, the run asks for approval
// again and says why. The model is told what was sent.
func (rt *Runtime) ApproveWith(ctx context.Context, runID, stepID string, arguments json.RawMessage) error {
	return rt.engine().Approve(ctx, runID, stepID, append(json.RawMessage{}, arguments...))
}

// Deny ends one call that awaits [PendingApproval] or a [PendingQuestion], or is [PendingEscalated]. The model is told
// so, with the reason if there is one.
func (rt *Runtime) Deny(ctx context.Context, runID, stepID, reason string) error {
	return rt.engine().Deny(ctx, runID, stepID, reason)
}

// Cancel ends a run for good. An owner in any process stops within about a second,
// and starts no write from now on; one that is in flight finishes and is
// recorded. Cancelling twice is no error, and a run that has succeeded cannot be.
// A run whose journal is damaged can be cancelled too.
func (rt *Runtime) Cancel(ctx context.Context, runID string) error {
	return rt.engine().Cancel(ctx, runID)
}
