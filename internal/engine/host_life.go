package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/refuse"
)

// This file starts, pauses, continues and ends hosted runs.

// Halt records the pause or the failure that err reports, and returns the error that the
// library would give for it. It returns any other error as it is.
func (r *HostedRun) Halt(err error) error {
	_, failed := errors.AsType[*step.Failure](err)
	switch paused := errors.Is(err, step.ErrPaused); {
	case errors.Is(err, step.ErrCancelled), paused && r.status() == event.StatusPaused:
		return errorOf(r.result())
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
func (o *owner) reopen(newTry, force bool) error {
	errAsItIs := errors.New("the run needs no event")
	e := &event.Event{Unowned: true}
	err := o.log.CommitIf(func(run *state.Run) error {
		switch spent := turn.OutOfTries(run, o.limits); {
		case run.Status == event.StatusCancelled:
			return step.ErrCancelled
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

// grantTry gives a gateway run that has failed another try, for its program to use.
func (eng *Engine) grantTry(ctx context.Context, runID string) error {
	held, err := lease.Wait(ctx, eng.store, step.LogOf(runID))
	if err != nil {
		return err
	}
	defer held.Release()
	o := &owner{Engine: eng}
	if o.log, err = eng.shared.Own(ctx, held, func(error) {}); err != nil {
		return err
	}
	if err = o.reopen(true, true); errors.Is(err, step.ErrCancelled) {
		err = errorOf(o.result())
	}
	if err != nil {
		return fmt.Errorf("grant a try: %w", err)
	}
	return refuse.Usagef("run %q was made through the gateway, and may now go on; start its agent again with the same run id", runID)
}

// reviewPause returns [step.ErrPaused] for a paused run, unless its holds have been lifted:
// by a person, by time, or by a check that can now be asked.
func (r *HostedRun) reviewPause() error {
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
	return &step.Failure{Step: state.TurnOf(id), Reason: reason}
}

func (o *owner) tripwire() (id, reason string) {
	id = step.View(o.log, func(run *state.Run) (id string) {
		id, reason = turn.Tripwire(run)
		return id
	})
	return id, reason
}

// Answered records that a client has been served a final answer. Unless one program owns the
// run, nothing else can tell that it is over, so it succeeds. Another prompt reopens it.
func (r *HostedRun) Answered() {
	if r.ID == "" || r.host.OneProgram {
		return
	}
	// If the event is lost, the run only stays listed as running.
	_ = r.succeed(false, func(run *state.Run) error {
		if run.Status != event.StatusRunning || len(run.Open()) > 0 || run.Tripped != "" {
			return errors.New("the run is not over")
		}
		return nil
	})
}

func (r *HostedRun) succeed(exited bool, check func(*state.Run) error) error {
	output := View(r, func(run *state.Run) string { return run.Gateway.Output })
	return r.log.CommitIf(check, &event.Event{Type: event.Ended, Status: event.StatusSucceeded, Output: output, Exited: exited})
}

// BeginProgram readies the run for its program. If there is no use in starting that, it
// returns the run's result: the program has succeeded before, or the run is cancelled, out of
// tries or still paused.
func (r *HostedRun) BeginProgram(force bool) (*belaytype.Result, error) {
	if View(r, func(run *state.Run) bool { return run.Status == event.StatusSucceeded && run.Exited }) {
		return r.result(), nil
	}
	err := r.reviewPause()
	if err == nil {
		err = r.reopen(true, force)
	}
	if err = r.Halt(err); !isOutcome(err) {
		return nil, err
	}
	result := r.result()
	if failed, ok := errors.AsType[*belaytype.FailedError](err); ok {
		result.Reason = failed.Reason
	}
	return result, nil
}

// EndProgram shuts the host down, and records that the program of a run has exited. It also
// returns the names of the tools that wrote inside the program without claiming their calls.
func (h *Host) EndProgram(ctx context.Context, runID, start string, exit int, interrupted bool) (result *belaytype.Result, unprotected []string, err error) {
	h.Shutdown()
	last := &Host{HostConfig: h.HostConfig, engine: h.engine, runs: map[string]*ownership{}, folds: h.folds, clients: h.clients, ctx: ctx}
	r, err := last.Enter(ctx, runID)
	if err != nil {
		return nil, nil, err
	}
	defer r.Leave()
	unprotected = View(r, func(run *state.Run) []string {
		index := &run.Gateway
		return slices.DeleteFunc(slices.Sorted(maps.Keys(index.Wrote)), func(tool string) bool { return index.Claimed[tool] && !index.Unclaimed[tool] })
	})
	if err := r.Halt(r.endProgram(start, exit, interrupted)); err != nil && !isOutcome(err) {
		return nil, nil, err
	}
	return r.result(), unprotected, nil
}

func (r *HostedRun) endProgram(start string, exit int, interrupted bool) error {
	// A program that exits cleanly with a call out may only have stopped for an approval of its own,
	// and bring the result at its next start. For any other call that is out, no result will come.
	clean := exit == 0 && !interrupted && r.status() == event.StatusRunning
	var errs []error
	var awaited []string
	for _, call := range View(r, (*state.Run).Open) {
		served := call.Tool != "" && call.Served > 0 && View(r, func(run *state.Run) bool {
			return strings.HasPrefix(run.Gateway.Exchanges[run.Step(state.TurnOf(call.ID)).Exchange].Start, start)
		})
		switch {
		case clean && call.Forced: // It only carries typed output.
		case call.InFlight && call.Claimed(), call.Exposed && (!clean || !served) && !r.madeByGateway(call):
			errs = append(errs, r.presumeLost(call.ID))
		}
		if now := r.Step(call.ID); now.Result == nil && !call.Forced && (now.MayHaveRun() || served && r.toolOf(call).Effect != belaytype.Read) {
			awaited = append(awaited, fmt.Sprintf("step %s (%s)", call.ID, call.Tool))
		}
	}

	run, err := View(r, copyOf), cmp.Or(firstStop(errs), r.heedTripwire())
	end := &event.Event{Type: event.Ended, Status: event.StatusFailed, Exited: true}
	switch failed, isFailure := errors.AsType[*step.Failure](err); {
	case err != nil && !isFailure && !isOutcome(err) && !errors.Is(err, step.ErrPaused):
		return err
	case run.Status == event.StatusFailed: // Some frameworks print the error that stopped them, and exit 0.
		end.Reason = run.Reason
	case run.Status != event.StatusRunning:
		return nil
	case isFailure:
		end.Step, end.Reason = failed.Step, r.masker.All(failed.Reason)
	case err != nil:
		return err
	case interrupted:
		end = &event.Event{Type: event.Interrupted}
	case exit != 0:
		end.Reason = fmt.Sprintf("the program exited with status %d", exit)
	case len(awaited) > 0:
		end = &event.Event{Type: event.Paused, Exited: true,
			Reason: fmt.Sprintf("the program exited without a result for %s; start it again to go on", strings.Join(awaited, ", "))}
	default:
		return r.succeed(true, step.NotCancelled)
	}
	return r.log.CommitIf(step.NotCancelled, end)
}

// isOutcome reports whether an error only says what the run's result says too.
func isOutcome(err error) bool {
	_, paused := errors.AsType[*belaytype.PausedError](err)
	_, failed := errors.AsType[*belaytype.FailedError](err)
	return paused || failed || errors.Is(err, refuse.ErrCancelled)
}

// firstStop returns the first error that stops a request. That a call is ready for the client
// to make is no such error.
func firstStop(errs []error) error {
	for _, err := range errs {
		if err != nil && !errors.Is(err, step.ErrReady) {
			return err
		}
	}
	return nil
}
