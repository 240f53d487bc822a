package decide_test

import (
	"testing"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
)

var (
	unknown = pause(event.Unknown)
	check   = move{Action: event.Check}
)

// lost is an attempt whose outcome is unknown.
func lost(id string) fact {
	return attempt(id, event.Failure{Class: failure.Transient, Message: "no reply"})
}

func dropsKey(id string) fact { return func(s *scene) { s.route(id).CarriesKey = false } }

func accepted(id string) fact {
	return func(s *scene) {
		s.record(event.Event{Type: event.Accepted, Handle: &event.Handle{Route: id, Value: "task"}})
	}
}

func checkMissed(s *scene) { s.record(event.Event{Attempt: &event.Attempt{Check: true, Absent: true}}) }

func checkFailed(class failure.Class, wait time.Duration) fact {
	return func(s *scene) {
		s.record(event.Event{Attempt: &event.Attempt{Check: true, Failure: &event.Failure{Class: class, Message: "check broke", RetryAfter: event.Nanoseconds(wait)}}})
	}
}

func TestAWriteInDoubt(t *testing.T) {
	rules{
		{"it is not sent again, goes to no other route, and is not told", given{aWrite, lost("a")}, unknown.because("no reply")},
		{"a permanent failure with no proof is not told either", given{aWrite, attempt("a", event.Failure{Class: failure.Permanent})}, unknown},
		{"it is not skipped as a repeat", given{aWrite, lost("a"), repeats, onceDone}, unknown},
		{"an edit to read does not have it sent again", given{aWrite, lost("a"), func(s *scene) { s.policy.Write = false }}, unknown},
		{"an edit to keyed does not have it sent again", given{aWrite, lost("a"), keyed}, unknown},
		{"it is sent again once a person says that it did not run", given{aWrite, lost("a"), resolved}, send("a")},
		{"a model request with hosted tools pauses likewise", given{aModel, intended("a"), lost("a")}, unknown.because("the provider may have run tools")},
	}.check(t)
}

func TestAKeyedCallInDoubt(t *testing.T) {
	rules{
		{"it is sent again after a backoff", given{keyed, lost("a")}, send("a").in(time.Second).alone()},
		{"it keeps its route although an earlier one is free", given{keyed, lost("b")}, send("b").in(time.Second).alone()},
		{"it keeps its route although that is open", given{keyed, lost("a"), open("a", 3)}, send("a").in(time.Second).alone()},
		{"it keeps its key after an edit to write", given{keyed, lost("a"), aWrite}, send("a").in(time.Second).alone()},
		{"it is not resent on a route that does not carry the key", given{keyed, lost("a"), dropsKey("a")}, unknown},
		{"it is not resent once its route is removed", given{keyed, lost("b"), oneRoute}, unknown},
		{"it is not resent once its attempts are used up", given{keyed, times(3, lost("a"))}, unknown},
		{"a later refusal does not remove the doubt", given{keyed, lost("a"), failed("a", failure.Auth)}, unknown},
		{"it is resent until key_ttl ends", given{keyed, lost("a"), later(keyTTL - 1)}, send("a").alone()},
		{"it is not resent after key_ttl, although its backoff ended in time", given{keyed, lost("a"), later(keyTTL)}, unknown},
		{"it is not resent if key_ttl ends during the wait", given{keyed, lost("a"), limited("a", keyTTL)}, unknown},
		{"key_ttl counts from the first sending", given{keyed, lost("a"), later(keyTTL / 2), lost("a"), later(keyTTL / 2)}, unknown},
		{"a long stated wait within key_ttl pauses the run", given{keyed, lost("a"), limited("a", keyTTL/2)}, pause(event.Waiting).in(keyTTL / 2)},
		{"the key is used before the check", given{keyed, withCheck, lost("a")}, send("a").in(time.Second).alone()},
		{"the check is asked once the key is of no use", given{keyed, withCheck, lost("a"), later(keyTTL)}, check},
	}.check(t)
}

func TestAcceptedWork(t *testing.T) {
	rules{
		{"a write is polled with no need of a key", given{aWrite, accepted("a"), lost("a")}, send("a").in(time.Second).alone()},
		{"a write pauses once its polls are used up", given{aWrite, accepted("a"), times(3, lost("a"))}, unknown},
		{"a read is polled although an earlier route is free", given{accepted("b"), lost("b")}, send("b").in(time.Second).alone()},
		{"a read changes routes if polling means a long wait", given{accepted("b"), attempt("b", event.Failure{Class: failure.RateLimited, RetryAfter: event.Nanoseconds(time.Hour)})}, switchTo("a").alone()},
	}.check(t)
}

func TestChecks(t *testing.T) {
	inDoubt := func(s *scene) { aWrite(s); withCheck(s); lost("a")(s) }
	settlesAfter := func(d time.Duration) fact { return func(s *scene) { s.policy.SettleAfter = d } }
	rules{
		{"the check is asked at once", given{inDoubt}, check},
		{"a check that found nothing too early is asked again", given{inDoubt, checkMissed}, check.in(time.Second)},
		{"the time between checks doubles", given{inDoubt, times(3, checkMissed)}, check.in(4 * time.Second)},
		{"the last check is made when settle_after ends", given{inDoubt, times(100, checkMissed)}, check.in(settleAfter)},
		{"a settle_after of exactly max_wait is sat out", given{inDoubt, settlesAfter(maxWait), checkMissed}, check.in(time.Second)},
		{"a longer settle_after pauses the run until it ends", given{inDoubt, settlesAfter(time.Hour), checkMissed}, pause(event.Waiting).in(time.Hour)},
		{"a run that is resumed during settle_after checks again", given{inDoubt, settlesAfter(time.Hour), checkMissed, later(time.Minute)}, check},
		{"a check that fails is retried after a backoff", given{inDoubt, checkFailed(failure.Transient, 0)}, check.in(time.Second)},
		{"a backoff beyond max_wait does not pause the run", given{inDoubt, checkFailed(failure.Transient, 0), func(s *scene) { s.policy.MaxWait = 0 }}, check.in(time.Second)},
		{"a check goes on when a route would have no attempts left", given{inDoubt, times(3, checkFailed(failure.Transient, 0))}, check.in(4 * time.Second)},
		{"a check that fails twice as often leaves the write to a person", given{inDoubt, times(6, checkFailed(failure.Transient, 0))}, unknown.because("check broke")},
		{"a check that is refused leaves the write to a person", given{inDoubt, checkFailed(failure.Auth, 0)}, unknown},
		{"a check obeys a stated wait", given{inDoubt, checkFailed(failure.RateLimited, maxWait)}, check.in(maxWait)},
		{"a check pauses for a long stated wait", given{inDoubt, checkFailed(failure.RateLimited, time.Hour)}, pause(event.Waiting).in(time.Hour)},
	}.check(t)
}

func TestAbsenceIsProofOnlyOnceSettleAfterHasPassed(t *testing.T) {
	s := given{aWrite, lost("a")}.scene()
	for began, want := range map[time.Duration]bool{0: false, settleAfter - 1: false, settleAfter: true} {
		if got := decide.Settled(&s.step, &s.policy, start.Add(began)); got != want {
			t.Errorf("a check that began after %v: got %v, want %v", began, got, want)
		}
	}
}

func TestAnOwnerThatLostItsLeaseIsWaitedFor(t *testing.T) {
	// The owner may send until its deadline, and is given a second more to report.
	const safe = timeout + time.Second
	stalled := func(s *scene) {
		lost("a")(s)
		s.step.NotBefore = s.step.Intent.Deadline
		resolved(s)
	}
	waitsAtMost := func(d time.Duration) fact { return func(s *scene) { s.policy.MaxWait = d } }
	rules{
		{"a write is not resent before the deadline, whatever a person says", given{aWrite, stalled}, send("a").in(safe)},
		{"nor does it go to another route", given{aWrite, stalled, failed("a", failure.Auth)}, switchTo("b").in(safe).alone()},
		{"it is resent at once after the deadline", given{aWrite, stalled, later(safe)}, send("a")},
		{"a longer stated wait still holds", given{aWrite, stalled, othersWereTold("a", maxWait, maxWait)}, send("a").in(maxWait)},
		{"a deadline exactly max_wait away is sat out", given{aWrite, stalled, waitsAtMost(safe)}, send("a").in(safe)},
		{"a deadline beyond max_wait pauses the run", given{aWrite, stalled, waitsAtMost(time.Second)}, pause(event.Waiting).in(safe).because("lost its lease")},
		{"a decision to send nothing is not delayed", given{aWrite, stalled, noRoute}, tell},
		{"the same key on the same route needs no wait", given{keyed, stalled}, send("a")},
		{"a key does not help on another route", given{keyed, stalled, open("a", 3)}, send("b").in(safe).alone()},
		{"a key does not help if the route does not carry it", given{keyed, stalled, dropsKey("a")}, send("a").in(safe)},
		{"a key does not help if the first sending had none", given{aWrite, stalled, keyed}, send("a").in(safe)},
		{"a key does not help if this sending has none", given{keyed, stalled, aWrite}, send("a").in(safe)},
	}.check(t)
}
