package state_test

import (
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
)

var (
	// inDoubt and handedOut each leave one write that may have run: step 1, and step 1.0.
	inDoubt   = log{intended("1"), lost("1")}
	handedOut = log{gateway, answer("1", "pay"), served(event.Serving{Calls: []int{0}, Exposed: []int{0}})}

	accepted    = event.Event{Type: event.Accepted, Step: "1", Handle: &event.Handle{Route: "a", Value: "task"}}
	checkMissed = attempted("1", event.Attempt{Check: true, Absent: true})
	checkProved = attempted("1", event.Attempt{Check: true, Absent: true, Settled: true})
	checkFailed = attempted("1", event.Attempt{Check: true, Failure: &event.Failure{Class: failure.Transient}})
)

func TestWhichWritesMayHaveRun(t *testing.T) {
	claimedRead := intent("1", event.Intent{Claim: "c", Repeatable: true})
	rules[string]{
		{"not one that was only asked for", log{answer("1", "pay")}, ""},
		{"each one in flight", log{intended("1"), intended("2")}, "1 2"},
		{"one whose outcome is unknown", inDoubt, "1"},
		{"one whose owner died", log{intended("1"), crashed}, "1"},
		{"not one with a result", inDoubt.then(ok("1")), ""},
		{"not one that was refused", log{intended("1"), refused("1")}, ""},
		{"one that was refused only when it was resent", inDoubt.then(intended("1"), refused("1")), "1"},
		{"not one whose accepted task was rejected", log{intended("1"), accepted, lost("1"), refused("1")}, ""},
		{"one whose accepted task could not be polled", log{intended("1"), accepted, lost("1"), lost("1")}, "1"},
		{"one that a check missed too early", inDoubt.then(checkMissed), "1"},
		{"one whose check failed", inDoubt.then(checkFailed), "1"},
		{"not one that a check proved absent", inDoubt.then(checkProved), ""},
		{"not one that a person found had not run", inDoubt.then(notRun("1")), ""},
		{"not after a late check of such a write", inDoubt.then(notRun("1"), checkMissed), ""},
		{"one from an earlier try", inDoubt.then(runFailed, retried), "1"},
		{"not a read with an unknown outcome", log{lost("1")}, ""},
		{"not a read that a program has claimed", log{claimedRead}, ""},
		{"not a claimed read with an unknown outcome", log{claimedRead, lost("1")}, ""},
		{"one that was handed to a program", handedOut, "1.0"},
		{"not one that the program came to claim and that was held", handedOut.then(held("1.0", event.Approval)), ""},
		{"not one that the program claimed and that was refused", handedOut.then(claimed("1.0"), refused("1.0")), ""},
		{"not a handed-out one that a person found had not run", handedOut.then(notRun("1.0")), ""},
		{"not a handed-out one with a result", handedOut.then(ok("1.0")), ""},
		{"not a call that was served as a read", log{gateway, answer("1", "look"), served(event.Serving{Calls: []int{0}})}, ""},
	}.check(t, func(run *state.Run) string { return ids(run.Unsettled()) })
}

func TestWhatIsPendingInEachStatus(t *testing.T) {
	forced := log{gateway, answer("1", "output"), served(event.Serving{Calls: []int{0}, Exposed: []int{0}, Forced: []int{0}})}
	rules[string]{
		{"running: a held call", log{held("1", event.Approval)}, "approval: held"},
		{"running: not a write in flight", log{intended("1")}, ""},
		{"running: not a handed-out write", handedOut, ""},
		{"running: not a doubt that the owner is settling", inDoubt, ""},
		{"running: a doubt that has no owner", inDoubt.then(interrupted), "unknown: no reply"},
		{"running: not a doubt that a program is resending", inDoubt.then(claimed("1"), interrupted), ""},
		{"running: a write whose owner died", log{intended("1"), crashed}, "unknown: the process died during the call"},
		{"running: a lapsed lease is not called a death", log{intended("1"), lapsed}, "unknown: the process lost its lease during the call, and may still be running"},
		{"paused: a held call", log{held("1", event.Waiting), paused}, "waiting: held"},
		{"paused: not a call that has been approved", log{held("1", event.Approval), paused, approved("1")}, ""},
		{"cancelled: a write in flight", log{intended("1"), cancelled}, "unknown: the call was in flight when the run ended, and no result has been recorded"},
		{"cancelled: a handed-out write", handedOut.then(cancelled), "unknown: " + state.NoResult},
		{"cancelled: a claimed write", log{claimed("1"), cancelled}, "unknown: " + state.NoResult},
		{"cancelled: not a request for approval", log{held("1", event.Approval), cancelled}, ""},
		{"cancelled: a doubt keeps its explanation", inDoubt.then(held("1", event.Unknown), cancelled), "unknown: held"},
		{"cancelled: a doubt no longer waits for a time", inDoubt.then(held("1", event.Waiting), cancelled), "unknown: no reply"},
		{"cancelled: not a write that has been resolved", log{intended("1"), cancelled, notRun("1")}, ""},
		{"failed: a doubt", inDoubt.then(runFailed), "unknown: no reply"},
		{"failed: a forced call", forced.then(runFailed), "unknown: " + state.NoResult},
		{"succeeded: a handed-out write", handedOut.then(runDone), "unknown: " + state.NoResult},
		{"succeeded: not a forced call, which was the output", forced.then(runDone), ""},
	}.check(t, func(run *state.Run) (pending string) {
		for _, step := range run.Pending() {
			pending += string(step.Blocker().Kind) + ": " + step.Blocker().Reason
		}
		return pending
	})
}

func TestAClaimedCallOutlivesTheOwner(t *testing.T) {
	before := log{intended("1"), claimed("2"), lost("3")}
	if run := before.fold(t); ids(run.InFlight()) != "1 2" || ids(run.Orphans()) != "1" {
		t.Errorf("in flight are %q, and orphans %q", ids(run.InFlight()), ids(run.Orphans()))
	}
	if run := before.then(crashed).fold(t); ids(run.InFlight()) != "2" || run.Orphans() != nil {
		t.Errorf("after a crash, in flight are %q, and orphans %q", ids(run.InFlight()), ids(run.Orphans()))
	}
}

func TestTheTimesOfADoubt(t *testing.T) {
	type times struct{ since, ended, notBefore time.Time }
	var never time.Time
	deadline := second(1).Add(timeout)
	longAfter := log{intended("1")}
	for range timeout / time.Second {
		longAfter = longAfter.then(ticked)
	}
	rules[times]{
		{"it runs from the intent to the failure", inDoubt, times{second(1), second(2), never}},
		{"a resend moves its end but not its start", inDoubt.then(intended("1"), lost("1")), times{second(1), second(4), never}},
		{"a failed poll moves neither", inDoubt.then(lost("1")), times{second(1), second(2), never}},
		{"a dead owner can send nothing more", log{intended("1"), crashed}, times{second(1), second(2), never}},
		{"an owner that lost its lease can send until the deadline", log{intended("1"), lapsed}, times{second(1), deadline, deadline}},
		{"a resend that fails sooner does not end the doubt sooner", log{intended("1"), lapsed, intended("1"), lost("1")}, times{second(1), deadline, deadline}},
		{"a person's verdict does not lift that deadline", log{intended("1"), lapsed, notRun("1")}, times{never, never, deadline}},
		{"nor does a new try", log{intended("1"), lapsed, notRun("1"), runFailed, retried}, times{never, never, deadline}},
		{"a deadline that has passed delays nothing", longAfter.then(lapsed), times{second(1), deadline.Add(time.Second), never}},
	}.check(t, func(run *state.Run) times {
		s := run.Step("1")
		if s.Doubt == nil {
			return times{notBefore: s.NotBefore}
		}
		return times{s.Doubt.Since, s.Doubt.Ended, s.NotBefore}
	})
}

func TestADoubtKeepsTheRouteAndKeyOfItsIntent(t *testing.T) {
	if doubt := (log{intent("1", event.Intent{Keyed: true}), crashed}).fold(t).Step("1").Doubt; doubt.Route != "a" || !doubt.Keyed {
		t.Errorf("got %+v", doubt)
	}
}

func TestAttemptsAreCountedForEachRouteAndRound(t *testing.T) {
	type counts struct{ all, onA, last, shrinks int }
	onB := attempted("1", event.Attempt{Route: "b", Failure: &event.Failure{}})
	halved := attempted("1", event.Attempt{Route: "a", Failure: &event.Failure{}, Decision: event.Shrink})
	polled := log{intended("1"), accepted, lost("1")}
	rules[counts]{
		{"each route has its own count", log{lost("1"), lost("1"), onB}, counts{3, 2, 1, 0}},
		{"a crash adds the write in flight", log{intended("1"), crashed, resumed, crashed}, counts{1, 1, 1, 0}},
		{"a crash between attempts adds none", log{lost("1"), crashed, resumed}, counts{1, 1, 1, 0}},
		{"checks are no attempts", inDoubt.then(checkFailed, checkMissed), counts{1, 1, 1, 0}},
		{"halvings are counted", log{halved, lost("1"), halved}, counts{3, 3, 3, 2}},
		{"a new try gives a new round", log{lost("1"), runFailed, retried}, counts{1, 0, 0, 0}},
		{"but not to a write in doubt", inDoubt.then(runFailed, retried), counts{1, 1, 1, 0}},
		{"nor to a held step", log{lost("1"), held("1", event.Escalated), runFailed, retried}, counts{1, 1, 1, 0}},
		{"a verdict of not run gives a new round", inDoubt.then(notRun("1")), counts{1, 0, 0, 0}},
		{"resuming gives a doubt no more sendings", inDoubt.then(held("1", event.Unknown), paused, resumed), counts{1, 1, 1, 0}},
		{"resuming gives an accepted task more polls", polled.then(held("1", event.Unknown), paused, resumed), counts{1, 0, 1, 0}},
	}.check(t, func(run *state.Run) counts {
		s := run.Step("1")
		return counts{s.Attempts, s.Round["a"].Count, s.Last().Count, s.Shrinks}
	})
}

func TestChecksAreCounted(t *testing.T) {
	type counts struct{ failed, missed int }
	rules[counts]{
		{"failures and misses are counted apart", inDoubt.then(checkMissed, checkMissed, checkFailed, checkFailed), counts{2, 2}},
		{"a check that answers clears the failures", inDoubt.then(checkFailed, checkMissed), counts{0, 1}},
		{"resuming a run that gave up on the check clears them", inDoubt.then(checkFailed, held("1", event.Unknown), paused, resumed), counts{}},
		{"resuming after a wait does not", inDoubt.then(checkFailed, held("1", event.Waiting), paused, resumed), counts{1, 0}},
		{"nor does a crash", inDoubt.then(checkFailed, crashed, resumed), counts{1, 0}},
	}.check(t, func(run *state.Run) counts {
		doubt := run.Step("1").Doubt
		return counts{doubt.Checks.Count, doubt.Misses}
	})
}

func TestATaskIsPolledUntilItIsKnownNotToHaveRun(t *testing.T) {
	polled := log{intended("1"), accepted, lost("1")}
	rules[bool]{
		{"its id outlasts a crash", polled.then(crashed, resumed), true},
		{"a rejection drops it", polled.then(refused("1")), false},
		{"a check's proof drops it", polled.then(checkProved), false},
		{"a person's verdict drops it", polled.then(notRun("1")), false},
	}.check(t, func(run *state.Run) bool { return run.Step("1").Handle != nil })
}

func TestAFinishedStepKeepsItsLastFailureAndNoDoubt(t *testing.T) {
	e := ended("1", event.Failed)
	e.Attempt = &event.Attempt{Failure: &event.Failure{Class: failure.Refused, Code: "declined"}}
	if s := inDoubt.then(intended("1"), e).fold(t).Step("1"); s.Last().Code != "declined" || s.Doubt != nil || s.InFlight {
		t.Errorf("got %+v, whose last failure is %+v", s, s.Last())
	}
}

func TestAClientsReportIsCountedOnceForEachHandOut(t *testing.T) {
	reported := handedOut.then(attempted("1.0", event.Attempt{Failure: &event.Failure{Reported: true}}))
	rules[bool]{
		{"it is remembered past later failures", reported.then(lost("1.0")), true},
		{"other failures are no report", handedOut.then(lost("1.0")), false},
		{"a new hand-out can be reported again", reported.then(served(event.Serving{Calls: []int{0}})), false},
	}.check(t, func(run *state.Run) bool { return run.Step("1.0").Reported })
}

func TestStepsAreNamedAndOrderedByPosition(t *testing.T) {
	positions := []struct{ id, parent, turn, kind string }{
		{state.ChildID("", 2), "", "2", "model"},
		{state.CallID("2", 0), "", "2", "tool"},
		{state.ChildID("2.0", 1), "2.0", "2.0/1", "model"},
		{state.VettingID("2.0/1"), "2.0", "2.0/1", "vetting"},
		{state.InterpreterID("2.0", 2), "", "2", "interpreter"},
		{state.ReflectionID("2"), "", "2", "reflection"},
		{"10", "", "10", "model"},
	}
	l := log{answer("2", "pay")}
	for _, p := range positions {
		l = l.then(held(p.id, event.Waiting))
	}
	run := l.fold(t)
	if got, want := ids(run.Steps()), "2 2.0 2.0/1 2.0/1.vetting 2.0.2.interpreter 2.reflection 10"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, p := range positions {
		got := strings.Join([]string{state.Parent(p.id), state.TurnOf(p.id), run.Step(p.id).Kind()}, ", ")
		if got != p.parent+", "+p.turn+", "+p.kind || !run.Step(p.id).Begun() {
			t.Errorf("%+v: got %s", p, got)
		}
	}
	if s := run.Step("3"); s.ID != "3" || s.Begun() {
		t.Errorf("a step that has not begun: got %+v", s)
	}
}
