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
	// Claim names a request to make an attempt.
	Claim string
	// Report is how the attempt that is out has ended.
	Report *Report
}

// Report is the outcome of a call in the program. Text is JSON if it was claimed.
type Report struct {
	Text string
	Err  error
}

// Info implements [route.Route].
func (c *Client) Info() route.Info { return route.Info{ID: event.InClient, CarriesKey: c.Keyed} }

// Call implements [route.Route], and is never reached.
func (*Client) Call(context.Context, route.Call) (route.Result, error) {
	return route.Result{}, ErrReady
}

// leftToClient reports whether the decision is to send a call that the program has
// yet to claim. Any wait falls to the claim.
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
	case errors.Is(err, errFinished):
		return nil
	case err != nil:
		return err
	}
	if confirm := a.spec.Once.Confirm; confirm != nil {
		if err := confirm(ctx); err != nil {
			return a.fail(ctx, a.notSent("claim", err))
		}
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
	case client.Report != nil && step.Intent != nil: // It was given up for lost.
	case client.Report != nil, step.Exposed && client.Claim == "":
		a.late = a.clientIntent()
		a.late.Repeatable = a.late.Repeatable && !step.Exposed
	default:
		return nil
	}
	return a
}

func (a *attempt) conclude(ctx context.Context) error {
	report := a.target.client.Report
	a.target.client.Report = nil
	if report == nil {
		return a.fail(ctx, &failure.Error{Class: failure.Transient, Rule: "no-result",
			Message: "the call was handed to the agent, and no result came back"})
	}
	if report.Err != nil {
		return a.fail(ctx, failure.FromError(report.Err))
	}
	result, err := a.routeResult(route.Result{Text: report.Text}, a.step.Claimed() && len(report.Text) <= MaxValue)
	if err != nil {
		return err
	}
	return a.succeed(result)
}
