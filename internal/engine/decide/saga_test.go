package decide_test

import (
	"testing"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
)

func TestWaits(t *testing.T) {
	wake := move{Action: event.Wake}
	sleep := event.Hold{Kind: event.Waiting, Sleep: true, Until: start.Add(time.Hour)}
	signal := event.Hold{Kind: event.ForSignal, Name: "paid"}
	question := event.Hold{Kind: event.ForAnswer, Until: start.Add(time.Hour)}
	is := func(hold event.Hold) fact { return func(s *scene) { s.policy.Wait = &hold } }
	began := func(hold event.Hold) fact {
		return func(s *scene) { s.record(event.Event{Type: event.Held, Hold: &hold}) }
	}
	rules{
		{"a wait begins with its hold", given{is(sleep)}, pause(event.Waiting).in(time.Hour)},
		{"but not before its approval", given{is(sleep), needsApproval}, pause(event.Approval)},
		{"a sleep lasts until its time", given{is(sleep), began(sleep), later(time.Hour - 1)}, pause(event.Waiting).in(1)},
		{"and no longer", given{is(sleep), began(sleep), later(time.Hour)}, wake},
		{"a wait with no timeout never ends by itself", given{is(signal), began(signal), later(1e6 * time.Hour)}, pause(event.ForSignal)},
		{"a question times out", given{began(question), later(time.Hour)}, wake},
		{"the journal's wait holds when the tool is edited", given{began(sleep), is(signal)}, pause(event.Waiting).in(time.Hour)},
		{"and when it is no wait any more", given{began(signal)}, pause(event.ForSignal)},
		{"a pause for a rate limit is no sleep", given{held(event.Waiting)}, send("a")},
	}.check(t)
}

func TestUndoing(t *testing.T) {
	anUndo := func(s *scene) {
		s.policy.Undo, s.policy.Write, s.policy.Escalate, s.world.Routes = true, true, true, s.world.Routes[:1]
	}
	abandoned := func(s *scene) { s.policy.Abandoned = true }
	unknown := attempt("a", event.Failure{Class: failure.Transient, Message: "no reply"})
	rules{
		{"an undo is retried like any write", given{anUndo, failed("a", failure.Transient)}, send("a").in(time.Second).alone()},
		{"one that fails for good needs a person", given{anUndo, failed("a", failure.Permanent)}, pause(event.Escalated).because("it broke")},
		{"there is no model to correct it", given{anUndo, failed("a", failure.InvalidRequest)}, pause(event.Escalated)},
		{"a stop does not end the undoing", given{anUndo, attempt("a", event.Failure{Class: failure.Permanent, NotRun: true, Stop: true})}, pause(event.Escalated)},
		{"one in doubt is not sent again", given{anUndo, unknown}, pause(event.Unknown)},
		{"until a person has found that it did not run", given{anUndo, unknown, resolved}, send("a").alone()},
		{"a write of a run that is being undone is not sent again under its key", given{keyed, unknown, abandoned}, pause(event.Unknown)},
		{"but it is checked", given{keyed, withCheck, unknown, abandoned}, move{Action: event.Check}},
		{"and if it has not run, it stays so", given{aWrite, unknown, resolved, abandoned}, tell},
	}.check(t)
}

func TestExpiryAndEscalation(t *testing.T) {
	expires := func(s *scene) { s.policy.NeedsApproval, s.policy.ApprovalExpires = true, time.Hour }
	onPermanent := func(s *scene) { s.policy.EscalatePermanent = true }
	rules{
		{"an approval holds for its time", given{expires, approved, later(time.Hour)}, send("a")},
		{"then it is asked for again", given{expires, approved, later(time.Hour + 1)}, pause(event.Approval).because("has expired")},
		{"the new one has its own time", given{expires, approved, later(2 * time.Hour), held(event.Approval), approved}, send("a")},
		{"one that has been used does not expire", given{expires, approved, failed("a", failure.Transient), later(2 * time.Hour)}, send("a")},
		{"a permanent failure is escalated if the tool asks", given{onPermanent, failed("a", failure.Permanent)}, pause(event.Escalated)},
		{"the model's own mistake is not", given{onPermanent, failed("a", failure.InvalidRequest)}, correct},
		{"nor is a stop", given{onPermanent, aWrite, attempt("a", event.Failure{Class: failure.Permanent, NotRun: true, Stop: true})}, tell},
	}.check(t)
}
