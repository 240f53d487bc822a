package state_test

import (
	"testing"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
)

// looked is a read that has succeeded, set an idempotent call, and wrote a write.
func looked(id string) event.Event {
	return finished(id, event.Result{Outcome: event.Succeeded, Route: "a"})
}

func set(id string) event.Event {
	return finished(id, event.Result{Outcome: event.Succeeded, Route: "a", Changed: true})
}

func wrote(id, signature string) event.Event {
	return under(event.Intent{Signature: signature}, set(id))
}

// under commits an intent together with its outcome.
func under(intent event.Intent, e event.Event) event.Event {
	e.Intent = &intent
	return e
}

// waitedFor says that the call with this index, in the same answer, waits for the event's.
func waitedFor(by int, e event.Event) event.Event {
	e.Next = by
	return e
}

// repeated returns the write that the last open call of the tool pay would repeat, or "".
func repeated(run *state.Run, repeats state.Repeats) string {
	var call state.Step
	for _, step := range run.Open() {
		if step.Tool == "pay" {
			call = step
		}
	}
	if earlier := run.Repeated(call, event.Intent{Signature: "pay", After: call.Asked}, repeats, nil); earlier != nil {
		return earlier.ID
	}
	return ""
}

func TestWhatSetsTwoEqualWritesApart(t *testing.T) {
	// Each holds the write that would be repeated, for a tool with an entry and for an MCP tool with none.
	type repeats struct{ declared, bare string }
	nothing, forBareOnly, forBoth := repeats{"1.0", "1.0"}, repeats{declared: "1.0"}, repeats{}
	paid, again := log{answer("1", "pay"), wrote("1.0", "pay")}, answer("3", "pay")
	between := func(events ...event.Event) log { return paid.then(answer("2", "other")).then(events...).then(again) }
	read := log{answer("2", "look"), looked("2.0"), again}
	reported := func(outcome event.Outcome, changed bool) event.Event {
		return under(event.Intent{Signature: "refund"}, finished("2.0", event.Result{Outcome: outcome, Reported: true, Changed: changed}))
	}
	rules[repeats]{
		{"not a new turn alone", paid.then(again), nothing},
		{"nor a model's answer, which is no read", paid.then(looked("2"), again), nothing},
		{"a different write", between(wrote("2.0", "refund")), forBoth},
		{"also if a client reports an error of it", between(reported(event.Failed, true)), forBoth},
		{"not if that error proves that it did not run", between(reported(event.Failed, false)), nothing},
		{"not if it was skipped", between(reported(event.Skipped, true)), nothing},
		{"an idempotent call", between(set("2.0")), forBareOnly},
		{"also after a crash", between(crashed, resumed, set("2.0")), forBareOnly},
		{"also if a program claimed it", between(crashed, resumed, under(event.Intent{Repeatable: true}, set("2.0"))), forBareOnly},
		{"a write that polls is only a read", between(crashed, resumed, under(event.Intent{}, set("2.0"))), nothing},
		{"not a handoff", between(ok("2.0")), nothing},
		{"not an inner agent that has called nothing", between(answer("2.0/1"), looked("2.0")), nothing},
		{"a read", paid.then(read...), forBareOnly},
		{"not one that failed", between(ended("2.0", event.Failed)), nothing},
		{"not one that took two attempts", between(lost("2.0"), looked("2.0")), nothing},
		{"not after a failed model request", paid.then(lost("2")).then(read...), nothing},
		{"not if the request that led to the second write failed", between(looked("2.0"), lost("3")), nothing},
		{"not after a crash", paid.then(crashed, resumed).then(read...), nothing},
		{"not after a call beside the first write has failed", log{answer("1", "pay", "look"), lost("1.1"), looked("1.1"), wrote("1.0", "pay")}.then(read...), nothing},
		{"not after a failure that ended its call at once", paid.then(answer("2", "look", "look"), looked("2.0"),
			event.Event{Type: event.Finished, Step: "2.1", Attempt: lost("").Attempt, Result: &event.Result{Outcome: event.Failed}}, again), nothing},
		{"a read, if the crash came before the first write was asked for", log{crashed, resumed}.then(paid...).then(read...), forBareOnly},
		{"a read, if only the request that led to the first write failed", log{lost("1")}.then(paid...).then(read...), forBareOnly},
		{"a read, if only a call beside the second write has failed", paid.then(answer("2", "look"), looked("2.0"), answer("3", "pay", "look"), lost("3.1"), looked("3.1")), forBareOnly},
		{"a read, if the crash came after the second write was let through", paid.then(read...).then(intent("3.0", event.Intent{Signature: "pay"}), refused("3.0"), crashed, resumed), forBareOnly},
		{"not a write beside the second", paid.then(answer("3", "refund", "pay"), wrote("3.0", "refund")), nothing},
		{"a write that the second waits for", paid.then(answer("3", "refund", "pay"), waitedFor(1, wrote("3.0", "refund"))), forBoth},
		{"also through another call", paid.then(answer("3", "refund", "look", "pay"), waitedFor(1, wrote("3.0", "refund")), waitedFor(2, declined("3.1"))), forBoth},
		{"not one that only another call waits for", paid.then(answer("3", "refund", "look", "pay"), waitedFor(1, wrote("3.0", "refund"))), nothing},
		{"not a write beside the first", log{answer("1", "pay", "refund"), wrote("1.0", "pay"), wrote("1.1", "refund"), again}, nothing},
		{"a write that waited for the first", log{answer("1", "pay", "refund"), waitedFor(1, wrote("1.0", "pay")), wrote("1.1", "refund"), again}, forBoth},
		{"not one whose intent is from just before the first finished", log{answer("1", "pay", "refund"), wrote("1.0", "pay"), under(event.Intent{Signature: "refund", After: 2}, set("1.1")), again}, nothing},
	}.check(t, func(run *state.Run) repeats {
		return repeats{repeated(run, state.StandingRepeats), repeated(run, state.BareRepeats)}
	})
}

func TestWhichOfSeveralEqualWritesIsRepeated(t *testing.T) {
	paid, again := log{answer("1", "pay"), wrote("1.0", "pay")}, answer("4", "pay")
	agents := log{answer("1", "agent", "agent")}
	rules[string]{
		{"the latest", paid.then(answer("2", "refund"), wrote("2.0", "refund"), answer("3", "pay"), wrote("3.0", "pay"), again), "3.0"},
		{"of simultaneous ones, the last by position", log{answer("1", "pay", "pay"), wrote("1.0", "pay"), wrote("1.1", "pay"), again}, "1.1"},
		{"whichever finished first", log{answer("1", "pay", "pay"), wrote("1.1", "pay"), wrote("1.0", "pay"), again}, "1.1"},
		{"one that no different write waited for", log{answer("1", "pay", "pay", "refund"), wrote("1.0", "pay"), waitedFor(2, wrote("1.1", "pay")), wrote("1.2", "refund"), again}, "1.0"},
		{"none of the same answer", log{answer("1", "pay", "pay"), wrote("1.0", "pay")}, ""},
		{"not even one that it waits for", log{answer("1", "pay", "pay"), waitedFor(1, wrote("1.0", "pay"))}, ""},
		{"an earlier turn's, although one beside it has run", paid.then(answer("2", "pay", "pay"), wrote("2.0", "pay")), "1.0"},
		{"not an earlier turn's, if one that it waits for has run", paid.then(answer("2", "pay", "pay"), waitedFor(1, wrote("2.0", "pay"))), ""},
		{"that of an inner agent beside it", agents.then(answer("1.1/1", "pay"), answer("1.0/1", "pay"), wrote("1.0/1.0", "pay")), "1.0/1.0"},
		{"although that agent has made a different write since", agents.then(answer("1.0/1", "pay"), wrote("1.0/1.0", "pay"), answer("1.0/2", "refund"), wrote("1.0/2.0", "refund"), answer("1.1/1", "pay")), "1.0/1.0"},
		{"not if its own agent has", agents.then(answer("1.0/1", "pay"), wrote("1.0/1.0", "pay"), answer("1.1/1", "refund"), wrote("1.1/1.0", "refund"), answer("1.1/2", "pay")), ""},
		{"that agent's, although one that it waits for has run", agents.then(answer("1.1/1", "pay", "pay"), answer("1.0/1", "pay"), wrote("1.0/1.0", "pay"), waitedFor(1, wrote("1.1/1.0", "pay"))), "1.0/1.0"},
		{"within an inner agent, one beside a different write", agents.then(answer("1.0/1", "pay", "refund"), wrote("1.0/1.0", "pay"), wrote("1.0/1.1", "refund"), answer("1.0/2", "pay")), "1.0/1.0"},
		{"within an inner agent, not one that a different write waited for", agents.then(answer("1.0/1", "pay", "refund"), waitedFor(1, wrote("1.0/1.0", "pay")), wrote("1.0/1.1", "refund"), answer("1.0/2", "pay")), ""},
		{"within an inner agent, not one that a different write followed", agents.then(answer("1.0/1", "pay"), wrote("1.0/1.0", "pay"), answer("1.0/2", "refund"), wrote("1.0/2.0", "refund"), answer("1.0/3", "pay")), ""},
	}.check(t, func(run *state.Run) string { return repeated(run, state.StandingRepeats) })
}

func TestAnEqualWriteInDoubtIsFound(t *testing.T) {
	sent := func(id, signature string) event.Event { return intent(id, event.Intent{Signature: signature}) }
	rules[string]{
		{"one in flight", log{sent("1.0", "pay")}, "1.0"},
		{"one whose outcome is unknown", log{sent("1.0", "pay"), lost("1.0")}, "1.0"},
		{"not one that was refused", log{sent("1.0", "pay"), refused("1.0")}, ""},
		{"not a different write", log{sent("1.0", "refund")}, ""},
		{"not the step itself", log{sent("1.1", "pay"), lost("1.1")}, ""},
	}.check(t, func(run *state.Run) string { return run.EqualInDoubt("1.1", "pay") })
}

func TestASkippedRepeatIsWarnedOfOnce(t *testing.T) {
	rules[int]{
		{"a repeat is a warning", log{finished("1.0", event.Result{Outcome: event.Skipped, Repeat: true})}, 1},
		{"a write of other work has only its own", log{finished("1.0", event.Result{Outcome: event.Skipped, Repeat: true, Earlier: "2.0", Warning: "made earlier"})}, 1},
		{"a write that ran is none", log{wrote("1.0", "pay")}, 0},
	}.check(t, func(run *state.Run) int { return len(run.Warnings) })
}
