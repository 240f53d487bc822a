package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// ownerPatience is how long a decision waits for the run's owner to leave.
const ownerPatience = 15 * time.Second

// maxSource is the most bytes that are kept of a source.
const maxSource = 256

type sourceKey struct{}

// WithSource implements belay.WithSource.
func WithSource(ctx context.Context, source string) context.Context {
	return context.WithValue(ctx, sourceKey{}, source)
}

func (eng *Engine) sourceOf(ctx context.Context) string {
	source, _ := ctx.Value(sourceKey{}).(string)
	return mask.Cut(eng.masker.All(source), maxSource)
}

// ResolveDone implements the method of belay.Runtime that has this name.
func (eng *Engine) ResolveDone(ctx context.Context, runID, stepID, result string) error {
	if len(result) > event.MaxResult {
		return refuse.Usagef("the result has %d bytes; the limit is %d KiB", len(result), event.MaxResult>>10)
	}
	done := &event.Result{Outcome: event.Succeeded, Changed: true, Sealed: mask.Sealed{Text: eng.masker.All(result)}}
	decision := &event.Event{Type: event.Resolved, Step: stepID, Reason: "done", Result: done}
	return eng.settle(ctx, runID, decision, func(run *state.Run) error {
		// A write that is still with a program has no intent yet, and a repeat is recognised by that.
		if s := run.Step(stepID); s.Exposed && s.Intent == nil {
			c := turn.NewCall(s, nil, func(sealed mask.Sealed) (string, error) { return eng.masker.Unseal(sealed, run.Start.Nonce) })
			decision.Intent = &event.Intent{Route: event.InClient, Signature: signature(run.Start.Nonce, s.Tool, c), After: s.Asked}
		}
		if run.Start.Door == event.Flow { // Code will read it, and must get it as it was given.
			done.Sealed = eng.masker.Seal(result, run.Start.Nonce)
		}
		return nil
	}, belaytype.PendingUnknown, belaytype.PendingEscalated)
}

// ResolveNotRun implements the method of belay.Runtime that has this name.
func (eng *Engine) ResolveNotRun(ctx context.Context, runID, stepID string, attempts int) error {
	if attempts < 0 {
		return refuse.Usagef("the number of attempts cannot be negative")
	}
	return eng.settle(ctx, runID, &event.Event{Type: event.Resolved, Step: stepID, Reason: "not run"}, func(run *state.Run) error {
		if run.Step(stepID).Result != nil {
			return refuse.Usagef("step %s of run %q has run, and its flow no longer replays it; restore the code, or resolve it as done", stepID, runID)
		}
		if made := run.Step(stepID).Attempts; attempts != 0 && made != attempts {
			return refuse.Usagef("step %s of run %q is at attempt %d, not %d; check the latest with the service before you settle it", stepID, runID, made, attempts)
		}
		return nil
	}, belaytype.PendingUnknown, belaytype.PendingEscalated)
}

// Approve implements the method of belay.Runtime that has this name.
func (eng *Engine) Approve(ctx context.Context, runID, stepID string) error {
	return eng.settle(ctx, runID, &event.Event{Type: event.Approved, Step: stepID}, nil, belaytype.PendingApproval)
}

// Deny implements the method of belay.Runtime that has this name.
func (eng *Engine) Deny(ctx context.Context, runID, stepID, reason string) error {
	reason = mask.Cut(eng.masker.All(reason), event.MaxError)
	denial := &event.Result{Outcome: event.Denied, Sealed: mask.Sealed{Text: reason}}
	return eng.settle(ctx, runID, &event.Event{Type: event.Declined, Step: stepID, Reason: reason, Result: denial}, nil, belaytype.PendingApproval, belaytype.PendingEscalated)
}

// settle records a decision on a step that is pending as one of the kinds, if it
// passes any check. It owns the run meanwhile, so that no attempt can be in flight.
func (eng *Engine) settle(ctx context.Context, runID string, decision *event.Event, check func(*state.Run) error, kinds ...belaytype.PendingKind) error {
	if err := eng.exists(ctx, runID); err != nil {
		return err
	}
	waitCtx, cancel := context.WithTimeoutCause(ctx, ownerPatience,
		refuse.Busyf("run %q is being worked on; wait until it pauses, or cancel it", runID))
	defer cancel()
	held, err := lease.Wait(waitCtx, eng.store, step.LogOf(runID))
	if err != nil {
		return cmp.Or(context.Cause(waitCtx), err)
	}
	defer held.Release()
	log, err := eng.shared.Own(ctx, held, func(error) {})
	if err != nil {
		return err
	}
	decision.Source = eng.sourceOf(ctx)
	return log.CommitIf(func(run *state.Run) error {
		if err := checkPending(run, decision.Step, kinds); err != nil || check == nil {
			return err
		}
		return check(run)
	}, decision)
}

// remedies says what settles each kind of pause.
var remedies = map[belaytype.PendingKind]string{
	belaytype.PendingUnknown:   "may or may not have run; resolve it as done or as not run",
	belaytype.PendingApproval:  "awaits approval; approve or deny it",
	belaytype.PendingWaiting:   "only waits; resume the run when it is due",
	belaytype.PendingEscalated: "has no route left; resolve or deny it",
}

func checkPending(run *state.Run, stepID string, kinds []belaytype.PendingKind) error {
	// A write that may have run can be settled in any state of its run, also while it waits for
	// its check, or for a program that may never report it.
	mayHaveRun := run.Step(stepID).MayHaveRun()
	if mayHaveRun && slices.Contains(kinds, belaytype.PendingUnknown) {
		return nil
	}
	var others []string
	for _, p := range pendingOf(run) {
		if p.Step != stepID {
			others = append(others, p.Step)
			continue
		}
		if mayHaveRun {
			p.Kind = belaytype.PendingUnknown
		}
		if slices.Contains(kinds, p.Kind) {
			return nil
		}
		return refuse.Usagef("step %s of run %q %s", stepID, run.ID, remedies[p.Kind])
	}
	if len(others) == 0 {
		return refuse.Usagef("step %q is not pending: run %q is %s, and waits for no decision", stepID, run.ID, run.Status)
	}
	return refuse.Usagef("step %q is not pending: run %q waits on %s", stepID, run.ID, strings.Join(others, ", "))
}

func (eng *Engine) exists(ctx context.Context, runID string) error {
	if err := refuse.BadID("run id", runID); err != nil {
		return err
	}
	_, err := eng.store.Head(ctx, step.LogOf(runID))
	if errors.Is(err, journal.ErrNotFound) {
		return eng.noSuchRun(ctx, runID)
	}
	return err
}
