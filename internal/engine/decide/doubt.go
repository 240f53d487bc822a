package decide

import (
	"slices"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
)

// checkRounds is how many routes' worth of attempts a check may fail in a row. Any other call that has used up
// a route's attempts goes on to another route or to the model, but after a check there is only a person.
// Asking again sends no write, so it risks nothing, and the growing backoff outlasts a short outage.
const checkRounds = 2

// settle decides for a write that may have run. It sends the write again if that is safe, or else
// asks the tool's check, or else pauses for a person. It never picks another route and never
// tells the model of a failure, because either could have the write made twice.
func settle(step *state.Step, policy *Policy, world *World) Decision {
	if d, ok := resend(step, policy, world); ok {
		return d
	}
	doubt := step.Doubt
	if policy.Model {
		return pause(event.Unknown, "the provider may have run tools that can write before the request failed: "+doubt.Cause)
	}
	if !policy.HasCheck {
		return pause(event.Unknown, doubt.Cause)
	}
	if checks := doubt.Checks; checks.Count > 0 {
		at := retryAt(&checks, policy, world)
		switch {
		case !mayRetry(&checks, checkRounds*policy.Attempts):
			return pause(event.Unknown, doubt.Cause+"; its check failed too: "+checks.Message)
		case checks.RetryAfter > 0 && at.Sub(world.Now) > policy.MaxWait:
			return waitForRoute("its check", at)
		}
		return Decision{Action: event.Check, At: at}
	}
	if doubt.Misses == 0 {
		return Decision{Action: event.Check}
	}

	// The check has not found the write, but the write may still be on its way. Check again after
	// 1, 2, 4… seconds, and a last time when settle_after ends. Only that last miss is proof.
	settled := doubt.Ended.Add(policy.SettleAfter)
	at := doubt.MissedAt.Add(time.Second << min(doubt.Misses-1, 16))
	if at.After(settled) {
		at = settled
	}
	if at.After(world.Now) && settled.Sub(world.Now) > policy.MaxWait {
		return wait(settled, "its check has not found it, but settle_after has not passed")
	}
	return Decision{Action: event.Check, At: at}
}

// resend decides to contact the service again about a write in doubt, if that cannot make the
// write run twice. There are two such ways: polling a task id that the service gave, and sending
// the call with an idempotency key that the service still remembers.
//
// The route, and whether the call had a key, come from the journaled intent. The user may have
// edited the tool since, but that does not change what was sent.
func resend(step *state.Step, policy *Policy, world *World) (Decision, bool) {
	doubt, tally := step.Doubt, step.Round[step.Doubt.Route]
	i := slices.IndexFunc(world.Routes, func(r Route) bool { return r.ID == doubt.Route })
	if i < 0 || !mayRetry(&tally, policy.Attempts) {
		return Decision{}, false
	}
	o := consider(i, &tally, policy, world)
	keyHolds := doubt.Keyed && !policy.Abandoned && world.Routes[i].CarriesKey && !KeyExpired(step, policy, o.at) && !KeyExpired(step, policy, world.Now)
	switch {
	case step.Handle == nil && !keyHolds:
		return Decision{}, false
	case o.tooFar:
		return waitForRoute(doubt.Route, o.at), true
	}
	return Decision{Action: event.Retry, Route: i, At: o.at, Only: true}, true
}

// KeyExpired reports whether, at this time, the service may have forgotten the idempotency key of
// a write in doubt. Sending the write again could then make it run twice.
func KeyExpired(step *state.Step, policy *Policy, at time.Time) bool {
	return step.Doubt != nil && !at.Before(step.Doubt.Since.Add(policy.KeyTTL))
}

// Settled reports whether a check that began at this time, and found nothing,
// proves that the write did not run.
func Settled(step *state.Step, policy *Policy, began time.Time) bool {
	return !began.Before(step.Doubt.Ended.Add(policy.SettleAfter))
}

// reportGrace is how long a stalled owner is given, after its deadline, to report what it sent.
const reportGrace = time.Second

// awaitStalledOwner delays a write while an earlier owner of the run may still send it. An owner
// that lost its lease may only be stalled, and can wake up and send until its intent's deadline.
// So a person may rightly find that the write has not run, and it may run a moment later.
//
// There is no need to wait if both owners send the same idempotency key on the same route.
func awaitStalledOwner(d Decision, step *state.Step, policy *Policy, world *World) Decision {
	safe := step.NotBefore.Add(reportGrace)
	if d.Action != event.Retry && d.Action != event.NextRoute || !safe.After(world.Now) || !safe.After(d.At) {
		return d
	}
	if route := world.Routes[d.Route]; policy.Keyed && step.Intent.Keyed && route.CarriesKey && route.ID == step.Intent.Route {
		return d
	}
	if safe.Sub(world.Now) > policy.MaxWait {
		return wait(safe, "a process that lost its lease may still send this call, until its timeout has passed")
	}
	d.At = safe
	return d
}
