package step

import (
	"context"
	"errors"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/journal"
)

// This file journals how an attempt has ended.

func (a *attempt) succeed(result *event.Result) error {
	if err := a.chargeAnswer(result.Answer); err != nil {
		return err
	}
	result.Changed, result.State = a.spec.Changes || a.step.Doubt != nil, a.scope.changedState()
	return a.finish(result)
}

func (a *attempt) finish(result *event.Result) error {
	result.Route = a.target.id
	return a.commitOutcome(&event.Event{Type: event.Finished, Intent: a.late, Attempt: &a.record, Result: result})
}

func (a *attempt) fail(ctx context.Context, fault *failure.Error) error {
	a.record.Failure = a.failureOf(fault)
	a.chargeFailure(fault)
	if fault.Guessed && a.spec.Interpret != nil && !a.record.Check {
		a.spec.Interpret(ctx, *a.step, a.record.Failure)
		// A transient fault inside a well-formed reply proves nothing.
		if a.record.Failure.Class == failure.Transient && fault.Class != failure.Transient && fault.Status < 300 {
			a.record.Failure.NotRun = false
		}
	}
	return a.goOn(ctx)
}

func (a *attempt) failureOf(fault *failure.Error) *event.Failure {
	rule := fault.Rule
	if a.target.walk == nil && fault.Class == failure.InvalidRequest && (rule == "bad-arguments" || rule == "bad-request") && failure.NotFound(fault.Status, fault.Message) {
		rule = event.NotFound
	}
	return &event.Failure{Class: fault.Class, Rule: rule, Rejected: fault.Rejected, Code: a.ErrorText(fault.Code), Message: a.ErrorText(fault.Error()),
		NotRun: fault.NotRun, RetryAfter: event.Nanoseconds(fault.RetryAfter), BadOutput: fault.BadOutput,
		Stop: errors.Is(fault, event.ErrStop), Reported: a.report != nil && a.report.InRequest}
}

// goOn journals an attempt that brought no result, with the decision that it
// leads to. A decision that ends the step goes into the same commit.
func (a *attempt) goOn(ctx context.Context) error {
	e := &event.Event{Type: event.Attempted, At: a.Log.Now(), Intent: a.late, Attempt: &a.record, Question: a.question}
	after := new(a.Log.Step(a.step.ID).After(e))
	d := a.decide(a.spec, after)
	a.record.Decision = d.Action
	if d.At.After(e.At) {
		a.record.Wait = event.Nanoseconds(d.At.Sub(e.At))
	}
	// A client claims again after each of its checks. If the step had failed by then, that claim would
	// be taken for a new call, so it is left to that claim to end the step.
	if (d.Action == event.Correct || d.Action == event.Tell) && (a.report == nil || !a.record.Check) {
		e.Type, e.Result = event.Finished, a.failedResult(ctx, a.spec, after, d)
	}
	if d.Action == event.Correct {
		e.Result.State = a.scope.changedState()
	}
	return a.commitOutcome(e)
}

// commitOutcome journals the end of an attempt. If the run has passed to a new owner, that owner
// can only doubt a write that this one had in flight, so this one reports it as a guest: its
// result if it has one, and otherwise that it was sent after all.
func (a *attempt) commitOutcome(e *event.Event) error {
	if a.report != nil && e.Result != nil {
		a.annotate(e.Result)
	}
	err := a.commit(a.spec, nil, e)
	if errors.Is(err, journal.ErrFenced) {
		a.reportAsGuest(e)
	}
	return err
}

func (a *attempt) reportAsGuest(e *event.Event) {
	mine, fault := a.Log.Step(a.step.ID), a.record.Failure
	if !mine.InFlight || fault != nil && (fault.NotRun || e.Result != nil) {
		return
	}
	if fault == nil {
		e.Result.State = nil // The new owner may have changed the state since.
	} else {
		e.Intent = mine.Intent
	}
	if guest, err := a.Visit(context.Background(), a.Log.held.Log.Name); err == nil {
		// Nothing more can be done if this fails, and the new owner's doubt then stands.
		_ = guest.CommitIf(func(run *state.Run) error {
			if now := run.Step(a.step.ID); !now.Begun() || fault != nil && (now.Result != nil || now.MayHaveRun()) {
				return errOvertaken
			}
			return nil
		}, e)
	}
}
