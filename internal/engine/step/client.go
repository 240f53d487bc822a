package step

import (
	"context"
	"errors"
	"slices"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/route"
)

// ErrReady means that the step's next attempt is for the program behind the gateway
// to make.
var ErrReady = errors.New("the call is the program's to make")

// Client is the route to a tool inside the program behind the gateway. The executor
// cannot call it, so an attempt spans several runs of the executor, each with a
// Client that says what the program has just done. With neither a claim nor a
// report, the program is asking for the call again: an attempt that is out is lost.
type Client struct {
	// Keyed is set if the tool claims its calls, and so is given their keys.
	Keyed bool
	// Declared is set if the tool's effect is stated, and not merely assumed.
	Declared bool
	// Claim names a request to make an attempt.
	Claim string
	// Report is how the attempt that is out has ended.
	Report *Report
}

// Report is the outcome of a call in the program. Text is JSON if the call was claimed.
type Report struct {
	Text string
	Err  error
	// InRequest is set if the outcome was read from the program's next model request, and not
	// sent by a wrapped tool.
	InRequest bool
	// Verdict is the outcome with which an error ends the step at once. If it is empty, the error
	// is a failed attempt like any other, and may leave a write in doubt.
	Verdict event.Outcome
	// Verbatim is the result as the client sent it, unmasked, if Text does not hold all of it.
	Verbatim *event.Verbatim
}

// Info implements [route.Route].
func (c *Client) Info() route.Info { return route.Info{ID: event.InClient, CarriesKey: c.Keyed} }

// Call implements [route.Route], and is never reached.
func (*Client) Call(context.Context, route.Call) (route.Result, error) {
	return route.Result{}, ErrReady
}

// leftToClient reports whether the decision is to send a call that the program has
// yet to claim. If the decision includes a wait, the claim sits it out.
func (s *Spec) leftToClient(d decide.Decision) bool {
	if d.Action != event.Retry && d.Action != event.NextRoute {
		return false
	}
	client := s.Targets[d.Route].client
	return client != nil && client.Claim == ""
}

// grantClaim commits the intent of an attempt that the program will make.
func (a *attempt) grantClaim(ctx context.Context) error {
	a.scope = new(Scope)
	switch err := a.intend(a.clientIntent()); {
	case errors.Is(err, errOvertaken):
		return nil
	case err != nil:
		return err
	}
	if fault := a.mayLeave(ctx); fault != nil {
		return a.fail(ctx, fault)
	}
	return ErrReady
}

func (a *attempt) clientIntent() *event.Intent {
	inDoubt := a.step.Doubt != nil
	intent := a.intent(a.target.client.Claim != "" && (a.spec.Policy.Keyed || inDoubt))
	intent.Claim, intent.Repeatable = a.target.client.Claim, !a.spec.Policy.Write && !inDoubt
	return intent
}

// outInClient returns the attempt that the program has made or been handed, if it
// is time to record how that ended.
func (x *Executor) outInClient(spec *Spec, step *state.Step) *attempt {
	i := slices.IndexFunc(spec.Targets, func(t *Target) bool { return t.client != nil })
	if i < 0 {
		return nil
	}
	a := &attempt{Executor: x, spec: spec, step: step, target: spec.Targets[i], scope: new(Scope)}
	a.record = event.Attempt{Route: a.target.id, Started: x.Log.Now()}
	switch client := a.target.client; {
	case step.InFlight:
		a.record.Started = step.Intent.Sent
	case client.Report != nil && (step.Claimed() || step.Doubt != nil):
		// The result has come after all, for an attempt that was presumed lost. A call that has been
		// handed out again since then needs a new intent, or its failure would raise no doubt.
	case client.Report != nil, step.Exposed && client.Claim == "":
		a.late = a.clientIntent()
		a.late.Repeatable = a.late.Repeatable && !step.Exposed
	default:
		return nil
	}
	return a
}

// conclude records how the attempt that is out in the program has ended.
func (a *attempt) conclude(ctx context.Context) error {
	report := a.target.client.Report
	if a.target.client.Report = nil; report == nil {
		return a.fail(ctx, &failure.Error{Class: failure.Transient, Rule: "no-result", Message: state.NoResult})
	}
	fault := failure.FromError(report.Err)
	if a.reported = report.InRequest; fault != nil && report.Verdict == "" {
		return a.fail(ctx, fault)
	}
	result, err := a.routeResult(route.Result{Text: report.Text},
		Call{Whole: a.step.Claimed() && len(report.Text) <= MaxValue, KeepTokens: a.target.keepTokens})
	if err != nil {
		return err
	}
	if v := report.Verbatim; v != nil {
		// An image's base64 may look like a token, so shapes are masked only if the text had one.
		result.Verbatim = &event.Verbatim{Format: v.Format, JSON: a.SealResult(v.JSON.Text, a.target.keepTokens || !result.Hides())}
	}
	if result.Reported = report.InRequest; fault == nil {
		return a.succeed(result)
	}
	a.record.Failure, a.record.Decision = a.failureOf(fault), event.Tell
	result.Outcome, result.Changed = report.Verdict, a.spec.Changes && !fault.NotRun
	result.Write = a.spec.Policy.Write && a.target.client.Declared
	return a.finish(result)
}
