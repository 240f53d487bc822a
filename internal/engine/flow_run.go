package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
)

// flowRun is what a flow shares with its forks.
type flowRun struct {
	*owner
	ctx    context.Context // the run's, which a step obeys beside its own
	active sync.WaitGroup
	// failed names the last step, if that failed.
	failed atomic.Pointer[string]
	// stop is the first failure that a step has ended this try with. A read that returns
	// belay.Stop is one: it stays open for the next try, so the journal has no tripwire for it.
	stop atomic.Pointer[step.Failure]

	// names holds the positions of the named flows so far.
	names sync.Map
	// replayed is set if the run is being undone.
	replayed *replayed

	mu    sync.Mutex
	ended bool
	halts []error
}

func (r *flowRun) enter() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ended {
		r.active.Add(1)
	}
	return !r.ended
}

// halt notes what stopped a step, so that it ends the run even if the flow's code
// swallows it, and returns the error that the code gets.
func (r *flowRun) halt(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.halts = append(r.halts, err)
	if errors.Is(err, step.ErrPaused) {
		pending := step.View(r.log, pendingOf)
		return &belaytype.PausedError{RunID: r.in.RunID, Reason: pauseReason(pending), Pending: pending}
	}
	if failed, ok := errors.AsType[*step.Failure](err); ok {
		r.stop.CompareAndSwap(nil, failed)
		return &belaytype.FailedError{RunID: r.in.RunID, Reason: failed.Reason}
	}
	return err
}

// close waits for the steps in progress, and lets no other begin.
func (r *flowRun) close() {
	r.mu.Lock()
	r.ended = true
	r.mu.Unlock()
	r.active.Wait()
}

// end turns the error of a flow that has been closed into the run's.
func (r *flowRun) end(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Code may cancel the steps beside one that has paused, as an errgroup does. They have not interrupted the run.
	if r.ctx.Err() == nil && errors.Is(errors.Join(r.halts...), step.ErrPaused) {
		r.halts = slices.DeleteFunc(r.halts, func(err error) bool {
			_, paused := errors.AsType[*belaytype.PausedError](err)
			return paused || errors.Is(err, context.Canceled)
		})
	}
	switch halted := gravest(r.halts); {
	case halted != nil:
		return halted
	case err == nil:
		return r.mayEnd()
	case r.ctx.Err() != nil:
		return context.Cause(r.ctx)
	}
	failed := &step.Failure{Reason: r.x.ErrorText(err.Error()), Final: errors.Is(err, event.ErrStop) || r.stopped() != nil}
	if culprit, ok := errors.AsType[*belaytype.StepError](err); ok {
		failed.Step = culprit.Step
	} else if last := r.failed.Load(); last != nil {
		failed.Step = *last
	}
	return failed
}

// stopped returns the failure of a try in which a step of any fork has returned belay.Stop, or nil.
func (r *flowRun) stopped() error {
	if id, reason := r.tripwire(); id != "" {
		return &step.Failure{Step: id, Reason: reason, Final: true}
	}
	if failed := r.stop.Load(); failed != nil {
		return failed
	}
	return nil
}

// admit returns the failure of a stopped try for a step that must make no further attempt. A write
// that may have run goes on, since only its key or its check can tell what became of it.
func (r *flowRun) admit(id string) error {
	err := r.stopped()
	if err != nil && step.View(r.log, func(run *state.Run) bool { return run.Step(id).MayHaveRun() }) {
		return nil
	}
	return err
}

// mayEnd returns nil if a flow whose code has returned without an error has succeeded. It has not
// if it was stopped, or if the journal holds a write that the code did not come back to: its
// output then takes no account of that write.
func (r *flowRun) mayEnd() error {
	errs, forgotten := []error{r.stopped()}, []string(nil)
	for _, s := range step.View(r.log, (*state.Run).Steps) {
		switch {
		case s.Tool == "" || s.Replayed || step.View(r.log, func(run *state.Run) bool { return run.IsAccountedFor(s) }):
		case s.MayHaveRun():
			errs = append(errs, r.x.Hold(s, event.Hold{Kind: event.Unknown, Reason: s.Doubt.Cause + "; the flow has ended without coming back to this step"}))
		case s.Result != nil && s.Result.Outcome == event.Succeeded && s.Result.Changed && !s.Waived && !r.insideAgent(s.ID):
			errs = append(errs, r.x.Hold(s, event.Hold{Kind: event.Escalated,
				Reason: "it has run, but the flow has ended without replaying it; restore the code, or resolve it as done to let the run end"}))
		default:
			forgotten = append(forgotten, fmt.Sprintf("%s (%s)", s.ID, s.Tool))
		}
	}
	if err := gravest(errs); err != nil || forgotten == nil {
		return err
	}
	return r.warn("the flow ended without replaying these recorded steps: " + strings.Join(forgotten, ", "))
}
