package step

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/schema"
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
	// Diverges is for [Spec.Diverges].
	Diverges string

	// CheckFrom is set by the executor, to the present time, if the claim is to run the tool's check.
	CheckFrom time.Time
	// Due is set by the executor if it has stopped because nobody has claimed the next attempt or check.
	Due bool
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

	// CheckFrom is set if the outcome is that of a check, to the [Client.CheckFrom] that led to it.
	CheckFrom time.Time
	// Suspended is set if there is no outcome, because the framework has stopped the call.
	Suspended bool
	// Signal is set if the outcome is one that the framework will word for the model itself.
	Signal bool
	// Printed and Memo are as in [event.Result], but neither hashed nor masked.
	Printed, Memo string
}

// clientRoute is a function inside the program.
type clientRoute struct {
	*Client
	// service names the function's breaker.
	id, service string
}

// Route returns the route to a tool's own function. The name is empty for a plain tool, which has
// no use for a breaker of its own.
func (c *Client) Route(name string) route.Route {
	return &clientRoute{c, event.InClient, strings.TrimSuffix(event.InClient+":"+name, ":")}
}

// Helper returns the route to one of a tool's other functions: a fallback, or its check.
func (c *Client) Helper(tool, name string) route.Route {
	id := event.InClient + ":" + tool + "/" + name
	return &clientRoute{c, id, id}
}

// InClient reports whether a route leads to a function of the program.
func InClient(r route.Route) bool {
	_, ok := r.(*clientRoute)
	return ok
}

func (r *clientRoute) Info() route.Info { return route.Info{ID: r.id, CarriesKey: r.Keyed} }

// Call is reached only for a check, which the program has made by then.
func (r *clientRoute) Call(context.Context, route.Call) (route.Result, error) {
	return route.Result{Text: r.Report.Text}, r.Report.Err
}

// leftToClient reports whether the decision is to send or check a call that the program has
// yet to claim. If the decision includes a wait, the claim sits it out.
func (s *Spec) leftToClient(d decide.Decision) bool {
	var client *clientRoute
	switch d.Action {
	case event.Retry, event.NextRoute:
		client = s.Targets[d.Route].client
	case event.Check:
		client = s.Check.client
	}
	if client == nil || client.Claim != "" {
		return false
	}
	client.Due = true
	return true
}

// grantClaim lets the program make an attempt, and commits its intent unless it is a check.
func (a *attempt) grantClaim(ctx context.Context, pass *breaker.Pass) error {
	a.holdPass(pass)
	if a.record.Started = a.Log.Now(); a.record.Check {
		a.target.client.CheckFrom = a.record.Started
		return ErrReady
	}
	var fault *failure.Error
	err := a.intend(a.clientIntent())
	if err == nil {
		if fault = a.mayLeave(ctx); fault == nil {
			return ErrReady
		}
	}
	a.dropPass()
	switch {
	case errors.Is(err, errOvertaken):
		return nil
	case err != nil:
		return err
	}
	return a.fail(ctx, fault)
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
	if len(spec.Targets) == 0 || spec.Targets[0].client == nil {
		return nil
	}
	used := slices.IndexFunc(spec.Targets, func(t *Target) bool { return step.Intent != nil && t.id == step.Intent.Route })
	a := &attempt{Executor: x, spec: spec, step: step, target: spec.Targets[max(0, used)], scope: x.newScope(spec, step)}
	a.record, a.report = event.Attempt{Route: a.target.id, Started: x.Log.Now()}, a.target.client.Report
	switch {
	case a.report != nil && !a.report.CheckFrom.IsZero():
		a.target, a.record = spec.Check, event.Attempt{Route: spec.Check.id, Started: a.report.CheckFrom, Check: true}
	case step.InFlight:
		a.record.Started = step.Intent.Sent
	case a.report != nil && (step.Claimed() || step.Doubt != nil):
		// The result has come after all, for an attempt that was presumed lost. A call that has been
		// handed out again since then needs a new intent, or its failure would raise no doubt.
	case a.report != nil, step.Exposed && a.target.client.Claim == "":
		a.late = a.clientIntent()
		a.late.Repeatable = a.late.Repeatable && !step.Exposed
	default:
		return nil
	}
	return a
}

// conclude records how the attempt that is out in the program has ended.
func (a *attempt) conclude(ctx context.Context) error {
	report := a.report
	defer func() { a.target.client.Report = nil }()
	switch {
	case report == nil:
		a.dropPass()
		return a.fail(ctx, &failure.Error{Class: failure.Transient, Rule: "no-result", Message: state.NoResult})
	case report.Suspended:
		a.dropPass()
		return cmp.Or(a.commit(a.spec, nil, &event.Event{Type: event.Suspended}), ErrReady)
	}
	fault := failure.FromError(report.Err)
	switch {
	case report.InRequest: // A plain tool has no breaker of its own.
	case fault != nil && !isAboutService(fault):
		a.dropPass()
	default:
		a.leave(ctx, a.takePass(), fault, nil)
	}
	if a.record.Check {
		found, err := a.target.send(ctx, request{step: a.step, policy: &a.spec.Policy, record: &a.record})
		return cmp.Or(a.end(ctx, found, failure.FromError(err)), ErrReady)
	}
	if fault != nil && report.Verdict == "" {
		return a.fail(ctx, fault)
	}
	whole := a.step.Claimed() && len(report.Text) <= MaxValue
	result, err := a.routeResult(route.Result{Text: report.Text}, Call{Whole: whole, KeepTokens: a.target.keepTokens})
	if err != nil {
		return err
	}
	if a.step.Claimed() && !whole {
		result.Code = event.TooLarge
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

// annotate adds to a result what a wrapped function has reported along with it.
func (a *attempt) annotate(result *event.Result) {
	if result.Reported = result.Reported || a.report.Signal; a.report.Memo != "" {
		result.Memo = new(a.SealResult(a.report.Memo, true))
	}
	// Where something was masked, the framework's text would show it to the model.
	if a.report.Printed != "" && !result.Hides() {
		result.Printed = schema.Digest(a.report.Printed)
	}
}
