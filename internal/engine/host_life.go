package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/lists"
)

// This file starts, pauses, continues and ends hosted runs.

// Halt records the pause or the failure that err reports, and returns the error that the
// library would give for it. It returns any other error as it is.
func (r *HostedRun) Halt(err error) error {
	failure, failed := errors.AsType[*step.Failure](err)
	switch paused := errors.Is(err, step.ErrPaused); {
	case (paused || failed) && r.Forward() != nil: // Only the undoing says how such a run stands.
		return r.Forward()
	case failed && failure.Final && r.undoesFailures():
		return r.undoAfter(failure.Reason)
	case errors.Is(err, step.ErrCancelled), paused && r.status() == event.StatusPaused:
		return ErrorOf(r.result())
	case paused, failed:
		_, err = r.leave("", err)
	}
	return err
}

func (o *owner) status() event.Status {
	return step.View(o.log, func(run *state.Run) event.Status { return run.Status })
}

// reopen has a gateway run go on that was paused or had succeeded. With newTry, it also
// starts the next try of one that has failed, if it has tries left or force is set.
func (o *owner) reopen(newTry, force bool) error { return o.reopenBy("", newTry, force) }

func (o *owner) reopenBy(source string, newTry, force bool) error {
	errAsItIs := errors.New("the run needs no event")
	e := &event.Event{Unowned: true, Source: source}
	err := o.log.CommitIf(func(run *state.Run) error {
		switch spent := turn.OutOfTries(run, o.limits); {
		case run.Status == event.StatusCancelled:
			return step.ErrCancelled
		case run.Undoing():
			return step.ErrUndoing
		case run.Status == event.StatusPaused, run.Status == event.StatusSucceeded:
			e.Type = event.Resumed
		case run.Status != event.StatusFailed || !newTry:
			return errAsItIs
		case spent != "" && !force:
			return &belaytype.FailedError{RunID: run.ID, Reason: run.Reason + spent}
		default:
			e.Type = event.Retried
		}
		return nil
	}, e)
	if errors.Is(err, errAsItIs) {
		return nil
	}
	return err
}

// GrantTry gives a gateway run that has failed another try, for its program to use.
func (eng *Engine) GrantTry(ctx context.Context, runID string) error {
	held, err := lease.Wait(ctx, eng.store, step.LogOf(runID))
	if err != nil {
		return err
	}
	defer held.Release()
	o := &owner{Engine: eng}
	if o.log, err = eng.shared.Own(ctx, held, func(error) {}); err != nil {
		return err
	}
	if err = o.reopenBy(eng.sourceOf(ctx), true, true); errors.Is(err, step.ErrCancelled) {
		err = ErrorOf(o.result())
	}
	if err != nil {
		return fmt.Errorf("grant a try: %w", err)
	}
	return nil
}

// reviewPause returns [step.ErrPaused] for a paused run, unless its holds have been lifted:
// by a person, by time, or by a check that can now be asked.
func (r *HostedRun) reviewPause() error {
	if err := r.Forward(); err != nil {
		return err
	}
	var errs []error
	for _, s := range View(r, (*state.Run).Pending) {
		if s.Tool == "" && s.Doubt != nil && state.Parent(s.ID) == "" {
			errs = append(errs, step.ErrPaused) // Only a person can settle a model request.
		} else if s.Hold != nil && s.Tool != "" {
			// A hold inside an inner agent is reviewed through the call that runs that agent.
			id, _, _ := strings.Cut(s.ID, "/")
			errs = append(errs, r.advance(id, nil, ""))
		}
	}
	if err := firstStop(errs); err != nil || r.status() != event.StatusPaused {
		return err
	}
	return r.reopen(false, false)
}

// heedTripwire fails the try if one of its calls has stopped the run. No request starts
// the next try, as it would after another failure, because clients repeat requests by themselves.
func (r *HostedRun) heedTripwire() error {
	id, reason := r.tripwire()
	if id == "" {
		return nil
	}
	for _, call := range r.Turn(state.TurnOf(id)).Calls {
		if call.Result == nil && call.Served == 0 {
			if err := r.x.Finish(r.ctx, call.ID, turn.Stopped()); err != nil {
				return err
			}
		}
	}
	if r.status() == event.StatusFailed {
		return &belaytype.FailedError{RunID: r.ID, Reason: reason + " (`belay resume --force` lets it go on)"}
	}
	return &step.Failure{Step: state.TurnOf(id), Reason: reason, Final: true}
}

func (o *owner) tripwire() (id, reason string) {
	id = step.View(o.log, func(run *state.Run) (id string) {
		if run.Tripped != "" {
			id, reason = turn.Tripwire(run)
		}
		return id
	})
	return id, reason
}

// Answered records that the client has been served a final answer.
func (q *Request) Answered() { q.mayBeOver(q.Start) }

// mayBeOver has the run succeed, unless the end of a program or a scope will tell when it is over.
// Nothing else can tell that. Another prompt or step reopens the run.
func (r *HostedRun) mayBeOver(start string) {
	if r.ID == "" || r.ID == r.host.Program || View(r, func(run *state.Run) bool { return run.Gateway.Scopes[start] > 0 }) {
		return
	}
	// If the event is lost, the run only stays listed as running.
	_ = r.succeed(new(event.Event), func(run *state.Run) error {
		if run.Status != event.StatusRunning || len(run.Open()) > 0 || run.Tripped != "" || run.Undoing() {
			return errors.New("the run is not over")
		}
		return nil
	})
}

// succeed commits end as the run's success, with the latest final answer for its output.
func (r *HostedRun) succeed(end *event.Event, check func(*state.Run) error) error {
	end.Type, end.Status = event.Ended, event.StatusSucceeded
	end.Output = View(r, func(run *state.Run) string { return run.Gateway.Output })
	return r.log.CommitIf(check, end)
}

// firstStop returns the first error that stops a request. That a call is ready for the client
// to make is no such error.
func firstStop(errs []error) error {
	return lists.First(errs, func(err error) bool { return err != nil && !errors.Is(err, step.ErrReady) })
}
