package engine

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/route"
)

// This file serves the functions that a client has wrapped. Each claims an attempt before it runs,
// and reports afterwards.

// Claim is a wrapped function's request to run.
type Claim struct {
	event.Claim
	Arguments string
	// Nonce is the same when the request is repeated because its reply was lost.
	Nonce string
	// Gone reports whether the client has stopped waiting for the reply.
	Gone func() bool
}

// Grant is the answer to a claim. If its step has a result, that stands in for the call. If the step
// has not begun, the function may run, and nothing is recorded of it.
type Grant struct {
	state.Step
	// Fallback counts the function to run among the fallbacks from 1, or is zero for the function itself.
	Fallback int
	// CheckFrom is set if the function's check is to run in its place.
	CheckFrom       time.Time
	CorrectionsLeft int
}

// Claim commits the intent of a wrapped tool's next attempt at a slot, unless the slot has a
// result. If no slot fitted, slot has not begun, and the tool may run only if it needs no slot and
// passes its guardrails.
func (r *HostedRun) Claim(claim *Claim, slot state.Step) (Grant, error) {
	if err := cmp.Or(r.Forward(), validateClaim(&claim.Claim)); err != nil {
		return Grant{}, err
	}
	if write := View(r, func(run *state.Run) string { return run.Gateway.Behind[slot.ID] }); write != "" && slot.Result == nil {
		grant, err := r.grant(write, claim, "")
		if err = cmp.Or(err, r.releaseBehind(grant.Step)); err != nil || grant.Result == nil {
			return grant, err
		}
	}
	if slot.Begun() {
		return r.grant(slot.ID, claim, "")
	}
	tool := r.clientTool(state.Step{Tool: claim.Name, Claim: &claim.Claim})
	if needsSlot(tool) {
		return Grant{}, refuse.Usagef("%s was not run: the model has not asked for it with these arguments in run %q; "+
			"wrap it under the name that the model calls, and send the model's requests through this gateway. "+
			"If your own code calls it, or the model does so through text, wrap it as a step", claim.Name, r.ID)
	}
	r.host.ranSlotless(r.ID, claim.Name)
	rejection, err := turn.Guard(r.ctx, tool.Guardrails, claim.Arguments)
	if rejection != nil {
		err = refuse.Usagef("%s was not run: %s", claim.Name, r.x.ErrorText(rejection.Text))
	}
	return Grant{CorrectionsLeft: r.correctionsLeft(slot, tool)}, err
}

// grant takes a claimed step as far as its next attempt, or its result.
func (r *HostedRun) grant(id string, claim *Claim, diverges string) (_ Grant, err error) {
	defer r.Lock(id)()
	if claim.Gone() { // It would take the attempt of a later claim for lost.
		return Grant{}, ErrGone
	}
	call := r.Step(id)
	// Which start has replayed a standalone step matters to its later writes.
	if (call.Result == nil || call.Standalone()) && !reflect.DeepEqual(call.Claim, &claim.Claim) {
		if err := r.log.CommitSoon(&event.Event{Type: event.Claimed, Step: id, Claim: &claim.Claim}); err != nil {
			return Grant{}, err
		}
		call = r.Step(id)
	}
	if call.Result != nil {
		return Grant{Step: call}, nil
	}
	tool, client := r.clientTool(call), &step.Client{Claim: claim.Nonce, Diverges: diverges}
	if routeToClient(tool, call.Claim, client); !call.InFlight || call.Intent.Claim != claim.Nonce {
		err = r.follow(call, tool, client)
		// The client may have died during a backoff. Nobody has been told of the attempt, so it is taken back.
		if call = r.Step(id); call.InFlight && call.Intent.Claim == claim.Nonce && claim.Gone() {
			return Grant{}, firstStop([]error{r.follow(call, tool, &step.Client{Report: &step.Report{Suspended: true}}), ErrGone})
		}
	}
	grant := Grant{Step: r.Step(id), CheckFrom: client.CheckFrom, CorrectionsLeft: r.correctionsLeft(call, tool)}
	if grant.InFlight {
		grant.Fallback = max(0, slices.IndexFunc(tool.Routes, func(to route.Route) bool { return r.x.Masker.Known(to.Info().ID) == grant.Intent.Route }))
	}
	return grant, firstStop([]error{err})
}

// Report is how an attempt of a wrapped function has ended, or a run of its check.
type Report struct {
	step.Report
	Step    string
	Attempt int
	// Start names the life of the program that reports, or is empty if that is unknown.
	Start string
	// Response is the service's reply that has made the function fail, if there was one. Unsent is set
	// if the function has failed to connect to the service.
	Response *failure.Response
	Unsent   bool
}

// Report records an attempt's end, and reports whether the function should claim the call again.
func (r *HostedRun) Report(report *Report) (again bool, err error) {
	if r.claimedStep(report.Step).Claim == nil {
		return false, refuse.Usagef("step %q of run %q has not been claimed", report.Step, r.ID)
	}
	if again, err = r.takeReport(report); err != nil || r.Step(report.Step).Result == nil {
		return again, err
	}
	if err := r.releaseBehind(r.Step(report.Step)); err != nil {
		return false, err
	}
	// A late result may be all that the run was paused for. If anything else is, the run stays paused.
	if r.status() == event.StatusPaused && len(View(r, (*state.Run).Open)) == 0 {
		_ = r.reviewPause()
	}
	if r.Step(report.Step).Standalone() && !r.Step(report.Step).Failed() {
		r.mayBeOver(report.Start)
	}
	return again, nil
}

// claimedStep is [HostedRun.Step] with a claim for an undo that the program has been given, which journals none.
func (r *HostedRun) claimedStep(id string) state.Step {
	s := r.Step(id)
	if write := r.Step(s.Undoes()).Claim; write != nil && write.Policy.Undo != nil && s.Claimed() {
		s.Claim = &event.Claim{Name: write.Name, Policy: event.Policy{Check: write.Policy.Undo.Check}}
	}
	return s
}

func (r *HostedRun) takeReport(report *Report) (again bool, err error) {
	defer r.Lock(report.Step)()
	call, isCheck := r.claimedStep(report.Step), !report.CheckFrom.IsZero()
	tool := r.clientTool(call)
	// A success settles the step whenever it comes. Anything else says something only of the attempt
	// that is out, and a check only of a write that is still in doubt.
	switch {
	case isCheck && (call.Doubt == nil || call.InFlight || !call.Claim.Policy.Check):
		return true, nil
	case !isCheck && (report.Err != nil || report.Suspended) && (!call.InFlight || report.Attempt != call.Attempts+1):
		return call.Result == nil && call.Hold == nil && !call.InFlight && !call.Suspended, nil
	case call.Intent == nil:
		return false, refuse.Usagef("step %q of run %q has not been allowed to run", call.ID, r.ID)
	}
	if report.Err != nil {
		report.Err = report.classify(tool, isCheck || call.Intent.Repeatable || call.Claim.Policy.SingleRequest)
	}
	if now := r.log.Now(); report.CheckFrom.After(now) {
		report.CheckFrom = now
	}
	err = r.follow(call, tool, &step.Client{Report: &report.Report})
	if _, stopped := errors.AsType[*step.Failure](err); stopped || errors.Is(err, step.ErrPaused) {
		// The tool's own error stands, and the run refuses its next request. A function that has asked
		// to be escalated is told of the pause, so that its caller does not act on the failure.
		_ = r.Halt(err)
		hold, policy := r.Step(call.ID).Hold, call.Claim.Policy
		return hold != nil && hold.Kind == event.Escalated && cmp.Or(policy.OnPermanent, policy.OnExhausted) != "", nil
	}
	if errors.Is(err, step.ErrUndoing) { // The attempt is recorded, and no other will follow.
		return false, nil
	}
	// A check may have found the write, and then the next claim gets its result.
	done := r.Step(call.ID).Result
	if errors.Is(err, step.ErrReady) || report.Err != nil && done != nil && done.Outcome == event.Succeeded {
		return !report.Suspended, nil
	}
	return false, err
}

// classify returns the report's error with the class and the wait that the service's reply gives it.
// The reply to one request proves nothing about a write that may have made another before it, so it
// counts as proof only if conclusive is set.
func (r *Report) classify(tool *belaytype.Tool, conclusive bool) error {
	said := failure.FromError(r.Err)
	var found *failure.Error
	switch {
	case said.Class != failure.Transient: // The function has said itself what would help.
	case r.Response != nil:
		found = failure.Classify(*r.Response, tool.ErrorWhen...)
	case r.Unsent:
		found = &failure.Error{Class: failure.Transient, Rule: "network", NotRun: true}
	}
	if found == nil {
		return r.Err
	}
	found.NotRun = said.NotRun || found.NotRun && conclusive
	if detail := cmp.Or(found.Message, said.Error()); !strings.Contains(said.Error(), detail) {
		found.Message = said.Error() + ": " + detail
	} else {
		found.Message = said.Error()
	}
	return found
}
