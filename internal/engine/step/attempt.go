package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/route"
)

// errOvertaken means that a replaced owner has reported on the step since the decision to send it.
var errOvertaken = errors.New("the step has changed")

// leastQueue is the shortest wait for a route that is journaled. A shorter one may be only the scheduler's.
const leastQueue = 50 * time.Millisecond

// attempt is one sending of a step, or one check on it.
type attempt struct {
	*Executor
	spec   *Spec
	step   *state.Step
	target *Target
	record event.Attempt
	scope  *Scope
	// early and only are as in [decide.Decision].
	early, only bool
	// late is the intent of a call that was made without one. It goes into the
	// same commit as the outcome.
	late *event.Intent
	// report is set if the outcome comes from the program behind the gateway.
	report *Report
	// question is set if the route has asked one, and may also have made its write.
	question *event.Question
}

// newAttempt prepares to carry out a decision to send or to check, if the step is admitted.
func (x *Executor) newAttempt(spec *Spec, step *state.Step, d decide.Decision) (*attempt, error) {
	if spec.Admit != nil {
		if err := spec.Admit(); err != nil {
			return nil, err
		}
	}
	if !spec.announced {
		spec.announced = true
		x.Observe(spec, nil)
	}
	a := &attempt{Executor: x, spec: spec, step: step, target: spec.Check, early: d.Early, only: d.Only}
	if a.record.Check = d.Action == event.Check; !a.record.Check {
		a.target = spec.Targets[d.Route]
	}
	a.record.Route, a.record.Started = a.target.id, x.Log.Now()
	return a, nil
}

// make makes the attempt, and journals its outcome.
func (a *attempt) make(ctx context.Context) error {
	// Only a write that leaves at once brings a commit, that of its intent, before anything else happens.
	if !a.spec.Policy.Write || a.record.Check || a.target.nested != nil || !a.target.breaker.AdmitsAtOnce() {
		if err := a.Log.commitRider(); err != nil {
			return err
		}
	}
	if a.target.nested != nil {
		return a.runNested(ctx)
	}
	a.scope = a.newScope(a.spec, a.step)
	defer a.scope.close()
	if fault := a.target.unfit(); fault != nil { // Nothing is sent, so its breaker learns nothing.
		return a.fail(ctx, fault)
	}

	pass, err := a.enter(ctx)
	switch {
	case errors.Is(err, breaker.ErrProbed):
		return nil
	case errors.Is(err, breaker.ErrChanged):
		return a.awaitCheck(ctx)
	case errors.Is(err, breaker.ErrDown):
		return a.fail(ctx, a.notSent("breaker", err))
	case err != nil:
		return err
	}
	if a.target.client != nil {
		return a.grantClaim(ctx, pass)
	}
	if err := a.earmark(ctx); err != nil {
		a.leave(ctx, pass, nil, err)
		return err
	}
	defer a.land()
	result, fault, err := a.send(ctx)
	a.leave(ctx, pass, fault, err)
	question, asks := errors.AsType[*route.Question](err)
	switch {
	case asks:
		return a.ask(ctx, question)
	case errors.Is(err, errOvertaken):
		return nil
	case err != nil:
		return err
	}
	return a.end(ctx, result, fault)
}

// enter waits for the route's breaker to let the attempt pass.
func (a *attempt) enter(ctx context.Context) (*breaker.Pass, error) {
	if a.early {
		a.target.breaker.Lift()
	}
	since := cmp.Or(a.spec.queued, time.Now())
	pass, err := a.target.breaker.Enter(ctx, a.only || a.record.Check, a.spec.Policy.Retry, since)
	if a.spec.queued = (time.Time{}); errors.Is(err, breaker.ErrProbed) {
		a.spec.queued = since
	}
	if queued := time.Since(since); queued >= leastQueue {
		a.record.Queued, a.record.Started = event.Nanoseconds(queued), a.Log.Now()
	}
	return pass, err
}

// end journals what a route has answered. A check that has not found its write has no result.
func (a *attempt) end(ctx context.Context, result *event.Result, fault *failure.Error) error {
	switch {
	case a.record.Check && (fault == nil && result == nil || fault != nil && isNotFound(fault)):
		a.record.Absent, a.record.Settled = true, decide.Settled(a.step, &a.spec.Policy, a.record.Started)
		return a.goOn(ctx)
	case fault != nil:
		return a.fail(ctx, fault)
	case a.setsAside(result):
		return a.fail(ctx, &failure.Error{Class: failure.Permanent, Rule: emptyAnswer, Message: "the answer was empty"})
	}
	return a.succeed(result)
}

// awaitCheck sits out a wait that a check's service has stated. For any other
// route that is the next decision's business.
func (a *attempt) awaitCheck(ctx context.Context) error {
	if !a.record.Check {
		return nil
	}
	var route decide.Route
	a.target.breaker.Describe(&route)
	fault := a.notSent("stated-wait", errors.New("not sent: the service has asked for a wait"))
	fault.Class, fault.RetryAfter = failure.RateLimited, route.Wait
	return a.fail(ctx, fault)
}

func isNotFound(fault *failure.Error) bool {
	return fault.Status == http.StatusNotFound && fault.Class != failure.Transient
}

// polling reports whether the attempt only asks after work already accepted.
func (a *attempt) polling() bool {
	return !a.record.Check && a.step.Handle != nil && a.step.Handle.Route == a.target.id
}

func (a *attempt) notSent(rule string, err error) *failure.Error {
	return &failure.Error{Class: failure.Transient, Rule: rule, NotRun: !a.polling(), Err: err}
}

// send commits the intent, if the step needs one, and makes the call. It returns
// the call's failure as fault, and as err whatever ends the step's execution.
func (a *attempt) send(ctx context.Context) (result *event.Result, fault *failure.Error, err error) {
	a.record.Started = a.Log.Now()
	inDoubt := a.step.Doubt != nil
	call := request{step: a.step, key: a.scope.Key, keyed: a.spec.Policy.Keyed || inDoubt, policy: &a.spec.Policy, saveHandle: a.saveHandle, record: &a.record}
	switch {
	case a.record.Check:
		call.keyed, call.saveHandle = false, nil
	case a.polling():
		call.handle = a.step.Handle.Value
	}
	sends := !a.record.Check && !a.polling()
	finishes := sends && (a.spec.Changes || inDoubt || a.target.hosted)

	callCtx := ctx
	if finishes {
		callCtx = context.WithoutCancel(ctx)
	}
	var intent *event.Intent
	if sends && (a.spec.Policy.Write || inDoubt || a.target.hosted) {
		intent = a.intent(call.keyed)
	}
	// The clock starts before the intent, so a slow commit or a stalled process
	// cannot send later than the intent says.
	callCtx, progress, cancel := a.withTimeout(context.WithValue(callCtx, scopeKey{}, a.scope), intent)
	defer cancel()
	if call.progress = progress; intent != nil {
		if err := a.intend(intent); err != nil {
			return nil, nil, err
		}
		if fault := a.mayLeave(callCtx); fault != nil {
			return nil, fault, nil
		}
	} else if finishes && a.step.Hold != nil && a.step.Hold.Kind == event.Escalated {
		// A guest may settle a step for as long as it is held, and no intent lifts this one's hold.
		if err := a.Log.CommitIf(unsettled(a.step), &event.Event{Type: event.Begun, Step: a.step.ID}); err != nil {
			return nil, nil, err
		}
	}

	result, err = a.target.protectedSend(callCtx, call)
	switch {
	case err == nil:
		return result, nil, nil
	case isQuestion(err) && !a.record.Check && !inDoubt:
		return nil, nil, err
	case ctx.Err() != nil && !finishes:
		return nil, nil, context.Cause(ctx) // The run was interrupted, which does not count as a failed attempt.
	}
	fault = new(*failure.FromError(err))
	if inDoubt && sends && fault.Status == http.StatusConflict && fault.Class == failure.InvalidRequest {
		fault.Class, fault.Rule, fault.Guessed = failure.Transient, "key-in-use", false // The service is still working on the first sending.
	}
	if a.target.hosted && fault.Status/100 == 2 {
		fault.NotRun = false // The provider had begun its answer, and runs its tools along the way.
	}
	if callCtx.Err() != nil && fault.Class == failure.Transient {
		fault.Rule, fault.Guessed, fault.Message = "timeout", false, fmt.Sprintf("no reply within %v", a.target.timeout)
		if took := a.Log.Now().Sub(a.record.Started).Round(time.Second); a.target.extends && took > a.target.timeout {
			fault.Message = fmt.Sprintf("no reply within %v, to which its progress had extended the timeout", took)
		}
	}
	return nil, fault, nil
}

func (a *attempt) intent(keyed bool) *event.Intent {
	intent := &event.Intent{Route: a.target.id, Keyed: keyed, Sent: a.record.Started,
		Deadline: a.record.Started.Add(a.target.timeout), Signature: a.spec.Signature, Once: a.spec.Once.Log}
	if intent.Signature != "" {
		intent.After = View(a.Log, func(run *state.Run) int { return a.spec.after(run, a.step) })
	}
	return intent
}

func (a *attempt) intend(intent *event.Intent) error {
	return a.commit(a.spec, func(run *state.Run) error {
		if now := run.Step(a.step.ID); now.Result != nil || now.Doubt != nil && a.step.Doubt == nil {
			return errOvertaken
		}
		if a.spec.Policy.Undo && run.Status != event.StatusCancelled {
			return nil
		}
		return NotCancelled(run)
	}, &event.Event{Type: event.Intended, Intent: intent})
}

// mayLeave makes the last checks between a write's intent and its sending.
func (a *attempt) mayLeave(ctx context.Context) *failure.Error {
	// Whoever takes the reservation over reads this log afterwards, so either they see
	// the intent or this sees that the reservation is lost.
	if confirm := a.spec.Once.Confirm; confirm != nil {
		if err := confirm(ctx); err != nil {
			return a.notSent("claim", fmt.Errorf("not sent: its once_by claim could not be confirmed: %w", err))
		}
	}
	if err := a.Log.StillOwned(ctx, a.record.Started); err != nil {
		return a.notSent("lease", fmt.Errorf("not sent: its run may have passed to another process: %w", err))
	}
	// The key held when the resend was decided, but the call may have queued for its route since.
	if decide.KeyExpired(a.step, &a.spec.Policy, a.Log.Now()) {
		return a.notSent("key-ttl", errors.New("not sent again: key_ttl passed while the call was waiting"))
	}
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) || !ok && !a.Log.Now().Before(a.record.Started.Add(a.target.timeout)) {
		return a.notSent("deadline", errors.New("not sent: its timeout passed while the intent was being recorded"))
	}
	return nil
}

func (a *attempt) saveHandle(value string) error {
	return a.commit(a.spec, nil, &event.Event{Type: event.Accepted, Handle: &event.Handle{Route: a.target.id, Value: value}})
}

// leave tells the route's breaker how the attempt went. The pass is nil if another process has it.
func (a *attempt) leave(ctx context.Context, pass *breaker.Pass, fault *failure.Error, err error) {
	var class failure.Class
	switch {
	case err != nil:
	case fault == nil:
		class = failure.OK
	default:
		if class = fault.Class; class == failure.RateLimited {
			a.announceWait(ctx, a.target, a.Log.Now(), fault.RetryAfter)
		}
	}
	if pass == nil {
		return
	}
	if health, tripped := pass.Leave(class); tripped && a.OnBreaker != nil {
		a.OnBreaker(health)
	}
}

// runNested runs an inner agent. Its own steps carry the intents, the timeouts
// and the retries, and whatever stops it stops the outer run.
func (a *attempt) runNested(ctx context.Context) error {
	output, err := a.target.nested(ctx)
	if err != nil {
		return err
	}
	result := a.textResult(output, true) // Its tools' results have been masked as each of them asks.
	result.Route = a.target.id
	result.Changed = View(a.Log, func(run *state.Run) bool { return len(run.ChangesUnder(a.step.ID)) > 0 })
	e := &event.Event{Type: event.Finished, Attempt: &a.record, Result: result}
	if a.spec.Signature != "" {
		e.Intent = a.intent(false) // The agent has stood in for a write, which must not come again.
	}
	return a.commit(a.spec, nil, e)
}
