package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
)

// option is a route on which the step has attempts left.
type option struct {
	route int
	// at is the earliest time at which the route may be used.
	at time.Time
	// shunned is set if the route's breaker is open, if its service asked for a wait longer than
	// MaxWait, or if it is a model that is unlikely to do well. Such a route is used only if there is no other.
	shunned bool
	// tooFar is set if that wait still has more than MaxWait to go.
	tooFar bool
}

// choose picks the route for a step that is safe to send: it is no write, or it has not run.
func choose(step *state.Step, policy *Policy, world *World) Decision {
	var options []option
	for i, route := range world.Routes {
		tally := new(step.Round[route.ID])
		if asked := step.Heard().Questions; len(asked) > 0 && asked[0].Route != route.ID {
			continue // Only the route that has asked can use the answer.
		}
		if !mayRetry(tally, policy.Attempts) && !route.Repairable && !mayShrink(tally, step, policy, world) {
			continue
		}
		o := consider(i, tally, policy, world)
		if step.Handle != nil && step.Handle.Route == route.ID && !o.tooFar {
			return send(o, true, step, world) // Poll the task that this service has accepted.
		}
		options = append(options, o)
	}

	if len(options) == 0 {
		if policy.Escalate {
			return pause(event.Escalated, "no route is left: "+cmp.Or(step.Last().Message, "the tool is not available"))
		}
		return Decision{Action: giveUp(policy)}
	}
	if i := slices.IndexFunc(options, func(o option) bool { return !o.shunned }); i >= 0 {
		others := slices.ContainsFunc(options[i+1:], func(o option) bool { return !o.shunned })
		return send(options[i], !others, step, world)
	}
	if policy.Optional {
		return Decision{Action: event.Tell}
	}
	soonest := slices.MinFunc(options, func(a, b option) int { return a.at.Compare(b.at) })
	if near := slices.DeleteFunc(slices.Clone(options), func(o option) bool { return o.tooFar }); len(near) > 0 {
		// Probe the route with the fewest failures, so that open routes take turns. If the first
		// were always probed, nobody would notice that a later one has recovered.
		least := slices.MinFunc(near, func(a, b option) int {
			return cmp.Compare(world.Routes[a.route].Failures, world.Routes[b.route].Failures)
		})
		return send(least, true, step, world)
	}
	if policy.Relayed {
		return tryEarly(options, step, world)
	}
	return waitForRoute(world.Routes[soonest.route].ID, soonest.at)
}

// tryEarly decides for a relayed request whose routes have all asked for a long wait. It is sent once
// on each, since only the service can say whether it is back.
func tryEarly(options []option, step *state.Step, world *World) Decision {
	for _, o := range options {
		if step.Round[world.Routes[o.route].ID].Count == 0 {
			d := send(option{route: o.route}, true, step, world)
			d.Early = true
			return d
		}
	}
	return Decision{Action: event.Fail}
}

// mayRetry reports whether a route is untried, or has attempts left after a failure that may pass.
func mayRetry(tally *state.Tally, attempts int) bool {
	return tally.Count == 0 || tally.Count < attempts &&
		(tally.Class == failure.Transient || tally.Class == failure.RateLimited)
}

// mayShrink reports whether the model whose context has just overflowed may be asked again, with
// the history halved.
func mayShrink(tally *state.Tally, step *state.Step, policy *Policy, world *World) bool {
	return policy.Model && tally.Class == failure.ContextOverflow && tally.Count < policy.Attempts &&
		tally.Route == step.Last().Route && (tally.Shrunk || world.CanShrink)
}

// consider works out when a route may be used.
func consider(index int, tally *state.Tally, policy *Policy, world *World) option {
	route := world.Routes[index]
	o := option{route: index, at: retryAt(tally, policy, world), shunned: route.Open || policy.Model && (route.Resting || route.Demoted || route.LastResort || tally.Stalled)}
	told := func(until time.Time, stated time.Duration) {
		if until.After(o.at) {
			o.at = until
		}
		if remaining := until.Sub(world.Now); remaining > 0 && stated > policy.MaxWait {
			o.shunned, o.tooFar = true, o.tooFar || remaining > policy.MaxWait || policy.Relayed
		}
	}
	told(tally.At.Add(tally.RetryAfter.Duration()), tally.RetryAfter.Duration())
	if route.Wait > 0 {
		told(world.Now.Add(route.Wait), route.Stated)
	}
	return o
}

// retryAt returns when the next attempt is due: after the wait that the service asked for, or
// else after a backoff. It returns the zero time if there is no reason to wait.
func retryAt(tally *state.Tally, policy *Policy, world *World) time.Time {
	switch {
	case tally.Count == 0, tally.Class == failure.ContextOverflow, tally.Rejected != "":
		return time.Time{}
	case tally.RetryAfter > 0:
		return tally.At.Add(tally.RetryAfter.Duration())
	}
	return tally.At.Add(policy.Backoff(tally.Count, world.Jitter))
}

// send makes the decision to use a route, and names it by how it follows on the last attempt.
func send(o option, only bool, step *state.Step, world *World) Decision {
	d := Decision{Action: event.Retry, Route: o.route, At: o.at, Only: only}
	switch {
	case world.Routes[o.route].Repairable:
		d.Action = event.Mend
	case step.Last().Count == 0:
	case step.Last().Route != world.Routes[o.route].ID:
		d.Action = event.NextRoute
	case step.Last().Class == failure.ContextOverflow:
		d.Action = event.Shrink
	}
	return d
}
