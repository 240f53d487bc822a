package belay

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/journal"
)

// ownerPatience is how long a decision waits for the run's owner to leave.
const ownerPatience = 15 * time.Second

// maxSource is the most bytes that are kept of a source.
const maxSource = 256

type sourceKey struct{}

// WithSource says who settles the steps, or starts or cancels the runs, that ctx is
// used for. The source is journaled, up to 256 bytes, and appears as [Mark.Source].
func WithSource(ctx context.Context, source string) context.Context {
	return context.WithValue(ctx, sourceKey{}, source)
}

func (rt *Runtime) sourceOf(ctx context.Context) string {
	source, _ := ctx.Value(sourceKey{}).(string)
	return mask.Cut(rt.masker.All(source), maxSource)
}

// ResolveDone records that a [PendingUnknown] or [PendingEscalated] call has had its effect,
// with the result that the model or the flow is to be given. Like the other
// decisions it only records: run the run again to continue it.
func (rt *Runtime) ResolveDone(ctx context.Context, runID, stepID, result string) error {
	if len(result) > step.MaxResult {
		return usagef("the result has %d bytes; the limit is %d KiB", len(result), step.MaxResult>>10)
	}
	done := &event.Result{Outcome: event.Succeeded, Changed: true, Sealed: mask.Sealed{Text: rt.masker.All(result)}}
	return rt.settle(ctx, runID, &event.Event{Type: event.Resolved, Step: stepID, Reason: "done", Result: done}, nil, PendingUnknown, PendingEscalated)
}

// ResolveNotRun records that a [PendingUnknown] or [PendingEscalated] call has had no effect.
// It gets a new round of attempts, under the same key.
//
// Give as attempts the [Pending.Attempts] that you have checked. If the call has
// been sent again since, you know nothing of that sending, and are refused. Zero
// stands for however many there are.
func (rt *Runtime) ResolveNotRun(ctx context.Context, runID, stepID string, attempts int) error {
	if attempts < 0 {
		return usagef("the number of attempts cannot be negative")
	}
	return rt.settle(ctx, runID, &event.Event{Type: event.Resolved, Step: stepID, Reason: "not run"}, func(run *state.Run) error {
		if made := run.Step(stepID).Attempts; attempts != 0 && made != attempts {
			return usagef("step %s of run %q is at attempt %d, not %d; check the latest with the service before you settle it", stepID, runID, made, attempts)
		}
		return nil
	}, PendingUnknown, PendingEscalated)
}

// Approve lets one call that awaits [PendingApproval] run.
func (rt *Runtime) Approve(ctx context.Context, runID, stepID string) error {
	return rt.settle(ctx, runID, &event.Event{Type: event.Approved, Step: stepID}, nil, PendingApproval)
}

// Deny ends one call that awaits [PendingApproval] or is [PendingEscalated]. The model is told
// so, with the reason if there is one.
func (rt *Runtime) Deny(ctx context.Context, runID, stepID, reason string) error {
	reason = mask.Cut(rt.masker.All(reason), step.MaxError)
	denial := &event.Result{Outcome: event.Denied, Sealed: mask.Sealed{Text: reason}}
	return rt.settle(ctx, runID, &event.Event{Type: event.Declined, Step: stepID, Reason: reason, Result: denial}, nil, PendingApproval, PendingEscalated)
}

// settle records a decision on a step that is pending as one of the kinds, if it
// passes any check. It owns the run meanwhile, so that no attempt can be in flight.
func (rt *Runtime) settle(ctx context.Context, runID string, decision *event.Event, check func(*state.Run) error, kinds ...PendingKind) error {
	if err := rt.exists(ctx, runID); err != nil {
		return err
	}
	waitCtx, cancel := context.WithTimeoutCause(ctx, ownerPatience,
		busyf("run %q is being worked on; wait until it pauses, or cancel it", runID))
	defer cancel()
	held, err := lease.Wait(waitCtx, rt.store, step.LogOf(runID))
	if err != nil {
		return firstError(context.Cause(waitCtx), err)
	}
	defer held.Release()
	log, err := rt.shared.Own(ctx, held, func(error) {})
	if err != nil {
		return err
	}
	decision.Source = rt.sourceOf(ctx)
	return log.CommitIf(func(run *state.Run) error {
		if err := checkPending(run, decision.Step, kinds); err != nil || check == nil {
			return err
		}
		return check(run)
	}, decision)
}

// remedies says what settles each kind of pause.
var remedies = map[PendingKind]string{
	PendingUnknown:   "may or may not have run; resolve it as done or as not run",
	PendingApproval:  "awaits approval; approve or deny it",
	PendingWaiting:   "only waits; resume the run when it is due",
	PendingEscalated: "has no route left; resolve or deny it",
}

func checkPending(run *state.Run, stepID string, kinds []PendingKind) error {
	var others []string
	for _, p := range pendingOf(run) {
		if p.Step != stepID {
			others = append(others, p.Step)
			continue
		}
		// A write in doubt can be settled while it waits for its check, too.
		if run.Step(stepID).Doubt != nil {
			p.Kind = PendingUnknown
		}
		if slices.Contains(kinds, p.Kind) {
			return nil
		}
		return usagef("step %s of run %q %s", stepID, run.ID, remedies[p.Kind])
	}
	if len(others) == 0 {
		return usagef("step %q is not pending: run %q is %s, and waits for no decision", stepID, run.ID, run.Status)
	}
	return usagef("step %q is not pending: run %q waits on %s", stepID, run.ID, strings.Join(others, ", "))
}

// Cancel ends a run for good. An owner in any process stops within about a second,
// and starts no write from now on; one that is in flight finishes and is
// recorded. Cancelling twice is no error, and a run that has succeeded cannot be.
func (rt *Runtime) Cancel(ctx context.Context, runID string) error {
	if err := rt.exists(ctx, runID); err != nil {
		return err
	}
	var log *step.Log
	held, err := lease.Try(ctx, rt.store, step.LogOf(runID))
	switch {
	case err == nil:
		defer held.Release()
		log, err = rt.shared.Own(ctx, held, func(error) {})
	case errors.Is(err, journal.ErrHeld):
		log, err = rt.shared.Visit(ctx, runID)
	}
	if err != nil {
		return err
	}
	err = log.CommitIf(func(run *state.Run) error {
		if run.Status == event.StatusSucceeded {
			return usagef("run %q has already succeeded, so there is nothing to cancel", runID)
		}
		return step.NotCancelled(run)
	}, &event.Event{Type: event.Cancelled, Reason: "it was cancelled", Source: rt.sourceOf(ctx)})
	if errors.Is(err, step.ErrCancelled) {
		return nil
	}
	return err
}

func (rt *Runtime) exists(ctx context.Context, runID string) error {
	if err := checkID("run id", runID); err != nil {
		return err
	}
	_, err := rt.store.Head(ctx, step.LogOf(runID))
	if errors.Is(err, journal.ErrNotFound) {
		return rt.noSuchRun(ctx, runID)
	}
	return err
}
