package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// This file decides when a hosted run is undone, and by whom. While the run has a program, that is left to
// the end of its start, when no more of its writes can be out. At any other time any host may do it.

// errUndone refuses the requests of a run whose undoing is over.
var errUndone = refuse.Usagef("the run is cancelled and its undoing is over, so it makes no other step")

var errNotUndoing = refuse.Usagef("nobody has asked for the run to be undone")

// IsUndoing reports whether an error refuses a request because its run is being undone, or has been.
func IsUndoing(err error) bool { return errors.Is(err, step.ErrUndoing) || errors.Is(err, errUndone) }

// Forward returns the error that refuses new work, if the run is being undone or has been.
func (r *HostedRun) Forward() error {
	return View(r, func(run *state.Run) error {
		switch {
		case !run.Undoing():
			return nil
		case run.Final() && run.UndoFrom != "": // Under another id, it would repeat the writes that have been kept.
			return fmt.Errorf("%w; its work goes on in the run that its rewind makes", errUndone)
		case run.Final():
			return fmt.Errorf("%w; use another run id", errUndone)
		}
		return step.ErrUndoing
	})
}

// undoesFailures reports whether the configuration or the program wants a final failure undone.
func (r *HostedRun) undoesFailures() bool {
	return r.ID != "" && (r.agent.OnFailure == belaytype.FailureUndo || View(r, func(run *state.Run) bool { return run.Gateway.UndoOnFailure }))
}

// undoAfter asks for the run to be undone because it has failed. It returns [step.ErrUndoing] once that is journaled.
func (r *HostedRun) undoAfter(reason string) error {
	if err := r.log.CommitIf(step.NotCancelled, &event.Event{Type: event.UndoAsked, Reason: r.x.ErrorText(reason), Unowned: true}); err != nil {
		return err
	}
	r.halt(step.ErrUndoing)
	r.nudge()
	return step.ErrUndoing
}

// failsForGood reports whether the failure that ends a start is final.
func (r *HostedRun) failsForGood(start Start, exit Exit) bool {
	run := View(r, (*state.Run).Copy)
	if exit.Stopped || run.Tripped != "" || !start.scope && run.Gateway.FailedStarts+1 >= r.limits.Tries {
		return true
	}
	// If the run has failed before its program, that was over a model request, which may work next time.
	return run.Status == event.StatusRunning && slices.ContainsFunc(View(r, (*state.Run).Unrecovered), func(call state.Step) bool {
		return r.toolOf(call).Required && View(r, func(run *state.Run) bool { return start.cameTo(run, call) })
	})
}

// cameTo reports whether a call has finished in this start, or this start has been replayed as far as that
// call. An earlier start may have died between the call's failure and its own end.
func (s Start) cameTo(run *state.Run, call state.Step) bool {
	for id := state.TurnOf(call.ID); id != ""; id = run.Gateway.Next[id] {
		if served := run.Step(id).Served; served > 0 && served >= s.From {
			return true
		}
	}
	return call.Done >= s.From
}

// AskUndo is [Engine.Undo] for a run that the request may name.
func (h *Host) AskUndo(ctx context.Context, runID string) error {
	if _, err := h.visit(ctx, runID); err != nil {
		return err
	}
	return h.engine.Undo(ctx, runID, "")
}

// PlanUndo is [Engine.PlanUndo] for a hosted run.
func (h *Host) PlanUndo(ctx context.Context, runID, from string) ([]belaytype.PlannedUndo, error) {
	r, err := h.visit(ctx, runID)
	if err != nil {
		return nil, err
	}
	run := View(r, func(run *state.Run) *state.Run { return run }) // Nobody else has a guest's state.
	plan, err := h.engine.plan(ctx, run, from, r.newUnwinding(nil).find)
	return slices.DeleteFunc(plan, func(planned belaytype.PlannedUndo) bool { return run.OnlyCarriedOutput(run.Step(planned.Step)) }), err
}

// Undo takes a run whose undoing has been asked for as far as it goes without its program. It waits a
// while for a program that is still at work.
func (h *Host) Undo(ctx context.Context, runID string) (*belaytype.Result, error) {
	if _, err := h.visit(ctx, runID); err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeoutCause(ctx, ownerPatience,
		refuse.Busyf("the program of run %q is still at work; its steps are refused, and the run is undone when it ends", runID))
	defer cancel()
	program, err := lease.Wait(waiting, h.engine.store, ProgramLog(runID))
	if err != nil {
		return nil, err
	}
	defer program.Release()
	result, _, err := unwindAlone(ctx, func() (*HostedRun, error) { return h.Enter(ctx, runID) }, false)
	if err != nil {
		return nil, err
	}
	return result, ErrorOf(result)
}

// Tend carries out the undoing of hosted runs as it falls due, until the host is shut down.
func (h *Host) Tend(onError func(error)) {
	if h.addWork() != nil {
		return
	}
	defer h.busy.Done()
	w := h.engine.newWorker(belaytype.WorkOptions{Agents: []*belaytype.Agent{h.Agent}, OnError: onError})
	w.work(h.ctx, func(ctx context.Context, _ *belaytype.Agent, runID string) time.Time {
		if start, err := step.ReadStart(ctx, w.store, runID); err != nil || start.Door != event.Gateway {
			return time.Now().Add(troubleRest)
		}
		program, err := lease.Try(ctx, w.store, ProgramLog(runID))
		if err == nil {
			defer program.Release()
			_, _, err = unwindAlone(ctx, func() (*HostedRun, error) { return h.Enter(ctx, runID) }, false)
		}
		switch {
		case err == nil || ctx.Err() != nil:
			return time.Now()
		case errors.Is(err, journal.ErrHeld):
			return time.Now().Add(ownedRest)
		}
		w.report("run %q cannot be undone now: %w", runID, err)
		return time.Now().Add(troubleRest)
	})
}

// unwindAlone undoes a run with no program to help. If that is known to be gone, nothing waits for the
// reports of its calls. It also reports whether the next thing to do is a function of the program.
func unwindAlone(ctx context.Context, enter func() (*HostedRun, error), gone bool) (*belaytype.Result, bool, error) {
	for {
		r, err := enter()
		if err != nil {
			return nil, false, err
		}
		if gone {
			err = r.loseClaims()
		}
		u := r.newUnwinding(nil)
		if err == nil {
			_, err = u.advance()
		}
		result := r.result()
		if r.Leave(); !errors.Is(err, ErrNotYet) {
			return result, u.needsProgram, err
		}
		if err := breaker.Sleep(ctx, clientPoll); err != nil {
			return nil, false, err
		}
	}
}

// loseClaims ends the attempts that a program which is gone had out, in a run that is being undone.
func (r *HostedRun) loseClaims() error {
	for _, call := range View(r, (*state.Run).InFlight) {
		if !call.Claimed() {
			continue
		}
		if err := firstStop([]error{r.presumeLost(call.ID)}); errors.Is(err, step.ErrUndoing) {
			return ErrNotYet
		} else if err != nil && !errors.Is(err, step.ErrPaused) {
			return err
		}
	}
	return nil
}
