// Package decide chooses what a step does next: send, check, pause or give up. [Next] holds
// every rule of recovery. It does no I/O and is given the time and the randomness that it needs,
// so a process that takes over a run decides as the last one would have.
package decide

import (
	"fmt"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
)

// Policy is what the user has said about a step, with defaults filled in.
type Policy struct {
	Retry
	// Model is set for a model request, and Optional for one that the run can do
	// without.
	Model, Optional bool
	// Relayed is set for a model request of the gateway's client. It never pauses for a wait longer
	// than MaxWait: it fails, and the client chooses when to ask again.
	Relayed bool
	// Write is set for both write and keyed tools, and Keyed only for the latter.
	Write, Keyed bool
	// Looks is set for a tool that is a read or may be one. It is no mistake if it finds nothing.
	Looks bool

	// HasCheck is set if the tool has a route that can look up whether a write was made.
	HasCheck bool
	// SettleAfter is how long after its attempt a write can still take effect. Until then, a check
	// that does not find the write proves nothing.
	SettleAfter time.Duration
	// KeyTTL is how long the service remembers an idempotency key, counted from the first sending.
	KeyTTL time.Duration

	NeedsApproval bool
	// ApprovalExpires is how long an approval holds that has not been used. Zero means for ever.
	ApprovalExpires time.Duration
	// Wait is the hold with which the step begins, if waiting is all that it does.
	Wait *event.Hold
	// Undo is set for a step that takes another back. There is no model to tell of its failure.
	Undo bool
	// Abandoned is set for a write of a run that is being undone. It is only checked, and never sent.
	Abandoned bool
	// AskOnRepeat asks a person where a repeated write would be skipped.
	AskOnRepeat bool
	// Escalate asks a person when no route is left, instead of telling the model.
	Escalate bool
	// EscalatePermanent also asks after a failure that no route would help with.
	EscalatePermanent bool
}

// Retry is the budget and pace of attempts on one route, with every default filled in.
type Retry belaytype.Retry

// Backoff returns the wait after the nth failure in a row, with full jitter.
func (r Retry) Backoff(n int, jitter float64) time.Duration {
	ceiling := r.Base
	for ; n > 1 && ceiling < r.Cap; n-- {
		ceiling *= 2
	}
	return time.Duration(jitter * float64(min(ceiling, r.Cap)))
}

// World is what a decision needs to know beyond the step and its policy.
type World struct {
	Now time.Time
	// Jitter is in [0, 1). It must be the same until the step's next attempt, so
	// that deciding again, after a crash too, gives the same time.
	Jitter float64
	// Routes are in order of preference.
	Routes []Route
	// CanShrink is set if the history can be halved.
	CanShrink bool
	// Blank is set if a model has given the gateway's client an empty answer, which is better than none.
	Blank bool
	// Repeats is set if an equal write has succeeded in this run.
	Repeats bool
	// OnceDone is set if another write stands in for this one: one with the same once_by value, in any
	// run, or an equal one that an earlier start has left over.
	OnceDone bool
	// OnceInDoubt names another step with that value whose write may have run, if there is one.
	OnceInDoubt string
	// Diverges says why the write may repeat the work of an earlier start, although it equals none of
	// that start's writes. It is empty if nothing suggests that.
	Diverges string
}

// Route is one way to make the step, with what all runs have learned about its health.
type Route struct {
	ID string
	// CarriesKey is set if the route passes the idempotency key on to the service.
	CarriesKey bool
	// Open is set while the route's breaker is open and no probe is due.
	Open bool
	// Resting is set during the cooldown after the service has refused the credential, or found it out of credit.
	Resting bool
	// Demoted is set for a model that has used up its corrections in this run.
	Demoted bool
	// Repairable is set if the model has rejected a part of the request, and there is a repair to try.
	// LastResort is set if that repair loses so much that other models should be asked first.
	Repairable, LastResort bool
	// Failures is the number of transient failures in a row on this route.
	Failures int
	// Stated is the length of the last wait that the service asked for, as with Retry-After.
	// Wait is how much of it remains.
	Wait, Stated time.Duration
}

// Decision is a step's next move.
type Decision struct {
	// Action is what to do. [event.Retry] stands for a step's first attempt as well as for
	// another one on the same route.
	Action event.Decision
	// Route indexes [World.Routes].
	Route int
	// At is the earliest time to send or check.
	At time.Time
	// Only is set if no other route can take the call.
	Only bool
	// Early is set if the route is to be tried although its service has asked for a wait.
	Early bool
	// Hold says what the step waits for, if Action is [event.Pause].
	Hold *event.Hold
}

// reservationPoll is how often a call looks at a once_by reservation that is in doubt elsewhere.
const reservationPoll = time.Minute

// Next decides for a step that has no result and no attempt in flight. It does not change its
// arguments. They are pointers only because copies would double the stack of every run.
func Next(step *state.Step, policy *Policy, world *World) Decision {
	if step.Doubt != nil {
		return settle(step, policy, world)
	}
	if policy.Abandoned {
		return Decision{Action: event.Tell}
	}
	if d, waits := await(step, world); waits {
		return d
	}
	if d, kept := KeepBack(step, policy, world); kept {
		return d
	}
	var d Decision
	switch action, ok := verdict(step.Last(), policy); {
	case policy.Wait != nil:
		d = Decision{Action: event.Pause, Hold: new(*policy.Wait)}
	case ok && (policy.Undo || policy.EscalatePermanent && action == event.Tell && !step.Last().Stop):
		d = pause(event.Escalated, "it has failed for good: "+step.Last().Message)
		d.Hold.Cause = event.FailedForGood
	case ok:
		d.Action = action
	default:
		d = awaitStalledOwner(choose(step, policy, world), step, policy, world)
	}
	if d.Action == event.Fail && world.Blank {
		d.Action = event.Skip
	}
	return d
}

// KeepBack is the first half of [Next], for a step that has not run. It reports whether the step is to
// be skipped or held, whatever its routes. The gateway asks this of a call before it serves it.
func KeepBack(step *state.Step, policy *Policy, world *World) (Decision, bool) {
	switch heldForApproval := step.Hold != nil && step.Hold.Kind == event.Approval; {
	case world.OnceDone, world.Repeats && !policy.AskOnRepeat:
		return Decision{Action: event.Skip}, true
	case world.OnceInDoubt != "" && !heldForApproval:
		return wait(world.Now.Add(reservationPoll), "the same write may have run in "+world.OnceInDoubt+"; settle that first"), true
	case heldForApproval:
		return Decision{Action: event.Pause, Hold: new(*step.Hold)}, true
	case step.Approved && hasExpired(step, policy, world):
		return pause(event.Approval, fmt.Sprintf("its approval was not used within %v, and has expired", policy.ApprovalExpires)), true
	case step.Approved:
	case world.Repeats:
		return pause(event.Approval, "an equal write has already succeeded in this run"), true
	case world.Diverges != "":
		return Decision{Action: event.Pause, Hold: &event.Hold{Kind: event.Approval, Reason: world.Diverges, Diverged: true}}, true
	case policy.NeedsApproval:
		return Decision{Action: event.Pause, Hold: &event.Hold{Kind: event.Approval, Reason: "the tool requires approval", Cause: event.ByPolicy}}, true
	}
	return Decision{}, false
}

// hasExpired reports whether a step's approval has grown too old before any attempt has left.
func hasExpired(step *state.Step, policy *Policy, world *World) bool {
	return policy.ApprovalExpires > 0 && step.Intent == nil && step.Attempts == 0 && world.Now.Sub(*step.ApprovedAt) > policy.ApprovalExpires
}

// verdict decides after a failure that neither a retry nor another route would help with. It
// reports false for any other failure, and if there has been none.
func verdict(last *state.Tally, policy *Policy) (event.Decision, bool) {
	switch {
	case last.Count == 0:
		return "", false
	case policy.Model && last.Class == failure.Refused:
		return giveUp(policy), true
	case policy.Model:
		return event.Correct, last.BadOutput && !policy.Optional
	case last.Stop && !policy.Write:
		return event.Fail, true // The step gets no result, so the next try sends it again.
	case last.Class == failure.InvalidRequest && last.Rule == event.NotFound && policy.Looks:
		return event.Tell, true
	case last.Class == failure.InvalidRequest, last.Class == failure.ContextOverflow:
		return event.Correct, true
	}
	return event.Tell, last.Class == failure.Refused || last.Class == failure.Permanent
}

// giveUp ends a step that cannot succeed. A run cannot go on without its model, but the model
// can be told that a tool has failed.
func giveUp(policy *Policy) event.Decision {
	if policy.Model && !policy.Optional {
		return event.Fail
	}
	return event.Tell
}

func pause(kind event.HoldKind, reason string) Decision {
	return Decision{Action: event.Pause, Hold: &event.Hold{Kind: kind, Reason: reason}}
}

func wait(until time.Time, reason string) Decision {
	return Decision{Action: event.Pause, Hold: &event.Hold{Kind: event.Waiting, Reason: reason, Until: until}}
}

func waitForRoute(id string, until time.Time) Decision {
	return wait(until, fmt.Sprintf("%s asked for a wait that is longer than max_wait", id))
}
