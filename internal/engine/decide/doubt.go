package decide

import (
	"slices"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
)

// settle decides for a write that may have run. It goes to no other route, and
// the model never hears of it as a failure.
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
		at := retryAt(checks, policy, world)
		switch {
		case !mayRetry(checks, policy):
			return pause(event.Unknown, doubt.Cause+"; its check failed too: "+checks.Message)
		case checks.RetryAfter > 0 && at.Sub(world.Now) > policy.MaxWait:
			return waitForRoute("its check", at)
		}
		return Decision{Action: event.Check, At: at}
	}
	if doubt.Misses == 0 {
		return Decision{Action: event.Check}
	}

	// "Not found" came too early. Look again after 1, 2, 4… seconds in case the
	// write turns up, and last when its absence is proof.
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

// resend covers the two ways to ask again that cannot make a write run twice:
// by the service's handle for it, and under a key that the service still knows.
// It goes by the intent, whatever the tool has been edited to since.
func resend(step *state.Step, policy *Policy, world *World) (Decision, bool) {
	doubt, tally := step.Doubt, step.Round[step.Doubt.Route]
	i := slices.IndexFunc(world.Routes, func(r Route) bool { return r.ID == doubt.Route })
	if i < 0 || !mayRetry(tally, policy) {
		return Decision{}, false
	}
	o := consider(i, tally, policy, world)
	expiry := doubt.Since.Add(policy.KeyTTL)
	keyHolds := doubt.Keyed && world.Routes[i].CarriesKey && o.at.Before(expiry) && world.Now.Before(expiry)
	switch {
	case step.Handle == nil && !keyHolds:
		return Decision{}, false
	case o.tooFar:
		return waitForRoute(doubt.Route, o.at), true
	}
	return Decision{Action: event.Retry, Route: i, At: o.at, Only: true}, true
}

// Settled reports whether a check that began at this time, and found nothing,
// proves that the write did not run.
func Settled(step *state.Step, policy *Policy, began time.Time) bool {
	return !began.Before(step.Doubt.Ended.Add(policy.SettleAfter))
}

// reportGrace is how long a stalled owner is given, after its deadline, to report what it sent.
const reportGrace = time.Second

// awaitStalledOwner delays a sending until an owner that lost its lease can no longer send the
// same write. A person who found that the write had not run could not know of one still to come.
// Only a key that both sendings carry to the same route makes the wait needless.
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
