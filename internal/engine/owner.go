package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/spans"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// owner works on a run for as long as it holds the run's lease.
type owner struct {
	*Engine
	*job
	log     *step.Log
	x       *step.Executor
	session *session // nil if the run has none
	limits  belaytype.Limits
	span    *spans.Span // nil if the work is not traced
	// saved is how much of what replay has saved the observers need not be told of. The log's lock guards it.
	saved money.Amount
	// equalWrites holds a lock for each signature of a write that must never be repeated.
	equalWrites sync.Map
	// undoAsked is the [state.Run.UndoAsked] that the owner is working on, and began the length of the log
	// when it took the run up.
	undoAsked, began int
	beganAt          time.Time
	// rewound is set if the run may have left-over writes, and takingLeftOver guards those.
	rewound        bool
	takingLeftOver sync.Mutex
}

// serve takes the run up, works on it, and records how that ended.
func (o *owner) serve(ctx context.Context) (_ *belaytype.Result, err error) {
	run := step.View(o.log, (*state.Run).Copy)
	if result, err := o.consider(run); result != nil || err != nil {
		return result, err
	}
	if o.work != nil {
		ctx, o.span = o.shared.Tracer.Run(ctx, run, o.agent.Name, o.in.Session)
		defer func() {
			if o.span != nil {
				o.span.RunCost(step.View(o.log, costOf))
			}
			o.span.End(err)
		}()
	}
	if err := o.takeUp(ctx, run); err != nil {
		return o.afterError(err)
	}
	if o.work == nil {
		return o.result(), nil
	}
	o.saved = run.Costs.Saved.Amount
	o.tellSaved()
	o.x = step.NewExecutor(o.shared, o.log, o.observe)

	if o.limits.Time > 0 && !o.undoing() {
		var cancel context.CancelFunc
		ctx, cancel = o.limitTime(ctx, run.Worked)
		defer cancel()
	}
	if reason := turn.OutOfCrashes(run, &o.limits); reason != "" {
		return o.leave("", &step.Failure{Reason: reason})
	}
	return o.leave(o.work(ctx, o))
}

// consider notes the state in which the owner has found the run. It returns a result or an error if the
// job is not to take the run up.
func (o *owner) consider(run *state.Run) (*belaytype.Result, error) {
	o.limits, o.undoAsked, o.began, o.beganAt, o.rewound = turn.Limits(o.agent), run.UndoAsked, run.Length, o.log.Now(), run.Start.Rewind != nil
	if o.listed && (run.Length == 0 || run.Start.Session != "") {
		return nil, errAgain // It has been pruned, or its session must be entered first.
	}
	if run.Length == 0 {
		return nil, nil
	}
	if err := o.fits(run.Start); err != nil {
		return nil, err
	}
	if result := o.storedOutcome(run); result != nil {
		return result, ErrorOf(result)
	}
	return nil, nil
}

// limitTime returns a context that ends when the run has worked for its limit.
func (o *owner) limitTime(ctx context.Context, worked time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeoutCause(ctx, o.limits.Time-worked, &step.Failure{
		Reason: fmt.Sprintf("the run has worked for its limit of %v; raise limits.time to go on", o.limits.Time)})
	go o.tick(ctx)
	return ctx, cancel
}

// tick records that time is passing, so that a crash inside a long step gives at
// most a twentieth of the limit back.
func (o *owner) tick(ctx context.Context) {
	stillOwned := func(run *state.Run) error {
		if !run.Owned {
			return context.Canceled
		}
		return nil
	}
	for breaker.Sleep(ctx, max(o.limits.Time/20, 100*time.Millisecond)) == nil {
		_ = o.log.CommitIf(stillOwned, &event.Event{Type: event.Ticked}) // A failure halts the work.
	}
}

// storedOutcome returns the run's result if this job has nothing to add to it, and nil otherwise.
func (o *owner) storedOutcome(run *state.Run) *belaytype.Result {
	// A starter that waited for another shares its outcome, and spends no try.
	witnessed := run.Stopped >= o.seen && run.Status != event.StatusRunning
	outOfTries := turn.OutOfTries(run, o.limits)
	spent := outOfTries != "" && !o.in.Force
	notDue := o.in.IfDue && (run.Wake.IsZero() || run.Status == event.StatusPaused && run.Wake.After(o.log.Now()))
	submitted := o.work == nil && run.Status != event.StatusFailed
	if !run.Final() && !witnessed && !spent && !notDue && !submitted {
		return nil
	}
	result := o.result()
	switch {
	case result.Status == belaytype.StatusPaused && len(result.Pending) == 0 && !submitted:
		return nil
	case spent && !witnessed:
		result.Reason, result.OutOfTries = result.Reason+outOfTries, true
	}
	return result
}

func (o *owner) result() *belaytype.Result { return step.View(o.log, resultOf) }

// takeUp records the start of the run, of a new try, or of a new owner.
func (o *owner) takeUp(ctx context.Context, run *state.Run) error {
	if err := o.session.admit(run.ID, run.Start.Nonce, o.in.Scope); err != nil && !o.undoing() {
		return err
	}
	if run.Length == 0 {
		start, err := o.newStart()
		if err == nil && !o.freshID {
			err = o.checkUnused(ctx, run.ID)
		}
		if err == nil {
			err = o.session.add(ctx, run.ID, start.Nonce)
		}
		if err != nil {
			return err
		}
		e := &event.Event{Type: event.Started, Start: start, Unowned: o.work == nil, Source: o.sourceOf(ctx), Trace: o.shared.Tracer.Reference(ctx)}
		if o.door == event.Gateway { // A client is waiting, and its request only reads.
			return o.log.CommitSoon(e)
		}
		return o.record(stillEmpty, e)
	}

	e, notice := &event.Event{Type: event.Resumed, Unowned: o.work == nil, Trace: o.shared.Tracer.Reference(ctx)}, "continuing"
	switch {
	case run.Status == event.StatusFailed:
		if err := o.checkNotPruned(ctx, run.ID); err != nil {
			return err // Its pruning was cut short.
		}
		e.Type, e.Source, notice = event.Retried, o.sourceOf(ctx), fmt.Sprintf("starting try %d", run.Try+1)
	case o.undoing():
		notice = "undoing"
	case run.Crashes > 0 && run.Lapsed:
		notice = "continuing after a crash, or a stall that cost the last process its lease"
	case run.Crashes > 0:
		notice = "continuing after a crash"
	}
	if o.undoing() {
		if err := o.session.revisit(ctx, run.ID); err != nil {
			return err
		}
	} else if used := o.result().Corrections; used > 0 {
		notice += fmt.Sprintf("; corrections used so far: %d of %d", used, o.limits.TotalCorrections)
	}
	if err := o.record(o.stillWanted, e); err != nil {
		return err
	}
	if run.Length > 1 { // A run that was only submitted is just starting.
		o.tell(belaytype.Event{Kind: belaytype.EventNotice, Text: notice})
	}
	return nil
}

// checkUnused refuses the id of a new run if other work has had it, or is to have it.
func (o *owner) checkUnused(ctx context.Context, runID string) error {
	if marked, err := journal.AnyExists(ctx, o.store, step.TombstoneOf(runID), ForgottenOf(runID), successorLog(runID)); !marked || err != nil {
		return err
	}
	return cmp.Or(o.checkNotPruned(ctx, runID), o.checkNotSuccessor(ctx, runID))
}

// stillEmpty is the check for a run's first event. An import may have brought a run with this id
// since the log was read. The job then begins again, as it does when it has lost its lease.
func stillEmpty(run *state.Run) error {
	if run.Length > 0 {
		return journal.ErrFenced
	}
	return nil
}

// record commits an event of the run as a whole.
func (o *owner) record(check func(*state.Run) error, e *event.Event) error {
	err := o.log.CommitIf(check, e)
	if err == nil {
		o.span.Record(e)
	}
	return err
}

// stillWanted is the check for an event that goes on with the owner's work, be that forward or an undo.
func (o *owner) stillWanted(run *state.Run) error {
	if o.undoing() && run.UndoAsked == o.undoAsked && run.Status != event.StatusCancelled {
		return nil
	}
	return step.NotCancelled(run)
}

// leave records how the work ended.
func (o *owner) leave(output string, err error) (*belaytype.Result, error) {
	e, again := new(event.Event), false
	failure, failed := errors.AsType[*step.Failure](err)
	if paused := errors.Is(err, step.ErrPaused); err == nil || failed || paused {
		// The event is made under the log's lock, so that it takes account of all that guests have appended.
		err = o.record(func(run *state.Run) error {
			switch *e = (event.Event{At: e.At}); {
			case failed && o.isFinal(failure, run):
				e.Type, e.Reason, e.Unowned, again = event.UndoAsked, o.masker.All(failure.Reason), true, true
			case failed:
				e.Type, e.Status, e.Step, e.Reason, e.Tries = event.Ended, event.StatusFailed, failure.Step, o.masker.All(failure.Reason), o.limits.Tries
			case paused:
				pending := pendingOf(run)
				e.Type, e.Reason, e.Wake = event.Paused, pauseReason(pending), wakeOf(o.putOffUnreached(pending, e.At), e.At)
				if again = o.work != nil && run.Nudged >= o.began && run.Nudged > 0; again {
					e.Wake = new(e.At)
				}
			case o.undoing():
				e.Type, e.Status, e.Reason = event.Ended, event.StatusCancelled, undoneReason(run)
			default:
				e.Type, e.Status, e.Output = event.Ended, event.StatusSucceeded, output
			}
			return o.stillWanted(run)
		}, e)
	}
	if err != nil {
		if err := o.log.Commit(&event.Event{Type: event.Interrupted}); err != nil {
			return nil, err
		}
		return o.afterError(err)
	}
	if again {
		return nil, o.again()
	}
	result := o.result()
	return result, ErrorOf(result)
}

// isFinal reports whether a failure is one after which the agent wants its run undone.
func (o *owner) isFinal(failure *step.Failure, run *state.Run) bool {
	return o.agent.OnFailure == belaytype.FailureUndo && o.work != nil && !o.undoing() && (failure.Final || run.Try >= o.limits.Tries)
}

// again has the job take the run up anew. How the run has stopped so far is then no outcome for it.
func (o *owner) again() error {
	o.seen = step.View(o.log, (*state.Run).Copy).Length
	return errAgain
}

// afterError returns what Run does when the work was cut short.
func (o *owner) afterError(err error) (*belaytype.Result, error) {
	switch result := o.result(); {
	case result.Status == belaytype.StatusCancelled && result.Undoing && !o.undoing():
		// What still stands depends on steps that this owner's fold has let go of.
		run, err := o.Load(context.Background(), result.RunID, nil)
		if err != nil {
			return nil, err
		}
		result = resultOf(run)
		return result, ErrorOf(result)
	case result.Status == belaytype.StatusCancelled:
		return result, ErrorOf(result)
	case (errors.Is(err, step.ErrUndoing) || errors.Is(err, step.ErrCancelled)) && o.work != nil: // Only an undo follows a cancellation.
		return nil, o.again()
	case errors.Is(err, refuse.ErrUsage) || o.x == nil:
		return nil, err
	default:
		return result, fmt.Errorf("run %q was interrupted: %w", result.RunID, err)
	}
}

// putOffUnreached moves on the times of the steps that were due all along, and that the work has not come to,
// as when a flow pauses earlier in its code. Each start doubles the delay, so they keep no worker busy.
func (o *owner) putOffUnreached(pending []belaytype.Pending, now time.Time) []belaytype.Pending {
	pending = slices.Clone(pending)
	for i, p := range pending {
		if o.door == event.Flow && !p.Until.IsZero() && !p.Until.After(o.beganAt) {
			pending[i].Until = now.Add(max(time.Second, now.Sub(p.Until)))
		}
	}
	return pending
}

// wakeOf returns when a paused run can first go on by itself, or nil.
func wakeOf(pending []belaytype.Pending, now time.Time) (wake *time.Time) {
	if len(pending) == 0 {
		return &now
	}
	for _, p := range pending {
		if !p.Until.IsZero() && (wake == nil || p.Until.Before(*wake)) {
			wake = &p.Until
		}
	}
	return wake
}

// warn records a warning, once in the run.
func (o *owner) warn(text string) error {
	text = o.x.ErrorText(text)
	o.tell(belaytype.Event{Kind: belaytype.EventNotice, Text: text})
	if step.View(o.log, func(run *state.Run) bool { return slices.Contains(run.Warnings, text) }) {
		return nil
	}
	return o.log.Commit(&event.Event{Type: event.Warned, Reason: text})
}
