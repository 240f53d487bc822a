package step_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/route"
)

var (
	cancel = event.Event{Type: event.Cancelled}
	notRun = event.Event{Type: event.Resolved, Step: "1"}
	byHand = event.Event{Type: event.Resolved, Step: "1", Result: &event.Result{Outcome: event.Succeeded, Sealed: mask.Sealed{Text: "by hand"}}}
)

func TestEachEffectUnderEachFailure(t *testing.T) {
	panics := done.while(func() { panic("oops") })
	conflict := rejects(failure.InvalidRequest, 409)
	for _, rule := range []struct {
		name           string
		effect         effect
		replies        []reply
		want           string
		calls, effects int
		// fallback is the number of calls on the second route.
		fallback int
	}{
		{"a write runs once", write, []reply{done}, "succeeded: receipt", 1, 1, 0},
		{"a nil *failure.Error is a success", write, []reply{{acts: true, err: (*failure.Error)(nil)}}, "succeeded", 1, 1, 0},
		{"a write that did not run is retried", write, []reply{down, done}, "succeeded", 2, 1, 0},
		{"it goes to the next route when its attempts are used up", write, []reply{down}, "succeeded", 3, 0, 1},
		{"a declined write is told to the model", write, []reply{rejects(failure.Refused, 402)}, "failed: rejected", 1, 0, 0},
		{"rejected arguments are a correction", write, []reply{conflict}, "correction: rejected", 1, 0, 0},
		{"so are arguments that are too large", write, []reply{rejects(failure.ContextOverflow, 413)}, "correction: rejected", 1, 0, 0},
		{"an unknown write is not sent again", write, []reply{lost, done}, "unknown: connection lost", 1, 1, 0},
		{"a timeout leaves a write unknown", write, []reply{hangs}, "unknown: no reply within 30s", 1, 1, 0},
		{"a panic leaves a write unknown", write, []reply{panics}, "unknown: panic: oops", 1, 1, 0},
		{"a read that panics is not retried", read, []reply{panics}, "failed: panic: oops", 1, 1, 0},
		{"an unknown read is sent again", read, []reply{lost, done}, "succeeded", 2, 2, 0},
		{"an unknown idempotent call is sent again", idempotent, []reply{lost}, "succeeded", 3, 3, 1},
		{"an unknown keyed call is sent again with its key", keyed, []reply{lost, done}, "succeeded", 2, 1, 0},
		{"it never goes to another route", keyed, []reply{lost}, "unknown", 3, 1, 0},
		{"a later refusal leaves it unknown", keyed, []reply{lost, rejects(failure.InvalidRequest, 400), done}, "unknown", 2, 1, 0},
		{"a conflict means that its first sending is still at work", keyed, []reply{lost, conflict, done}, "succeeded", 3, 1, 0},
		{"a conflict that is permanent does not", keyed, []reply{lost, rejects(failure.Permanent, 409), done}, "unknown", 2, 1, 0},
	} {
		run(t, rule.name, func(t *testing.T, o *owner) {
			first, second := serve("a", rule.replies...), serve("b", done)
			o.expect(o.tool(rule.effect, first, second), rule.want)
			_, before := o.stored()
			o.expect(o.tool(rule.effect, first, second), rule.want) // Running the step again changes nothing.
			first.saw(t, rule.calls, rule.effects)
			second.saw(t, rule.fallback, rule.fallback)
			if _, after := o.stored(); len(after) != len(before) {
				t.Errorf("running the step again journaled %+v", after[len(before):])
			}
			if s := o.step(); s.Result != nil && (s.Result.Changed != (rule.effect != read && !s.Failed()) || s.Result.Write != (rule.effect == write && s.Failed())) {
				t.Errorf("got the result %+v", s.Result)
			}
			for _, call := range first.calls {
				if call.Key != first.calls[0].Key || call.Key == "" || call.Keyed != (rule.effect == keyed) {
					t.Errorf("got the key %q, keyed %v", call.Key, call.Keyed)
				}
			}
		})
	}
}

func TestWhatMustHoldBeforeAWriteLeaves(t *testing.T) {
	run(t, "its intent is in the store", func(t *testing.T, o *owner) {
		o.expect(o.tool(write, serve("a", done.while(func() {
			if s := o.step(); !s.InFlight || s.Tool != "pay" || s.Intent.Route != "a" || time.Until(s.Intent.Deadline) != timeout {
				t.Errorf("during the call the store has %+v", s)
			}
		}))), "succeeded")
	})
	for _, rule := range []struct {
		name    string
		arrange func(*owner, *step.Spec)
		want    string
	}{
		{"the journal can be written", func(o *owner, _ *step.Spec) { o.store.full = errors.New("disk full") }, `error: record run "r": disk full`},
		{"the run is not cancelled, even if its owner has yet to hear of it", func(o *owner, _ *step.Spec) { o.guest(cancel) }, "error: the run was cancelled"},
		{"the owner has not been told to stop", func(o *owner, _ *step.Spec) { o.halt(errors.New("shutdown")) }, "error: shutdown"},
		{"the run has no other owner", func(o *owner, _ *step.Spec) { o.loseLease() }, "replaced"},
		{"nobody has given the step a result", func(o *owner, _ *step.Spec) { o.guest(byHand) }, "succeeded: by hand"},
		{"nobody has reported that it was sent", func(o *owner, _ *step.Spec) {
			o.guest(event.Event{Type: event.Attempted, Step: "1", Intent: &event.Intent{Route: "a"}, Attempt: &event.Attempt{Route: "a", Failure: &event.Failure{}}})
		}, "unknown"},
		{"the run's limits admit it", func(_ *owner, spec *step.Spec) { spec.Admit = func() error { return errors.New("over budget") } }, "error: over budget"},
		{"it has been approved", func(_ *owner, spec *step.Spec) { spec.Policy.NeedsApproval = true }, "approval"},
		{"its once_by value has had no success", func(_ *owner, spec *step.Spec) { spec.Once.Result = step.Skipped(byHand.Result) }, "skipped: by hand"},
		{"its once_by value is not in doubt", func(_ *owner, spec *step.Spec) { spec.Once.InDoubt = "another run" }, "waiting"},
		{"its once_by reservation is confirmed after the intent", func(o *owner, spec *step.Spec) {
			var lost error
			o.store.onIntent = func() { lost = journal.ErrFenced }
			spec.Once.Confirm = func(context.Context) error { return lost }
		}, "failed: not sent: its once_by"},
		{"its deadline has not passed", func(o *owner, spec *step.Spec) {
			spec.Policy.Attempts, o.store.onIntent = 1, func() { time.Sleep(timeout) }
		}, "failed: not sent"},
		{"the lease is still held after a stall", func(o *owner, _ *step.Spec) {
			o.store.onIntent = func() { time.Sleep(time.Second); o.loseLease() }
		}, "replaced"},
	} {
		run(t, rule.name, func(t *testing.T, o *owner) {
			shop := serve("a", done)
			spec := o.tool(write, shop)
			rule.arrange(o, spec)
			o.expect(spec, rule.want)
			shop.saw(t, 0, 0)
		})
	}
	run(t, "a slow commit and a confirmed reservation do not keep it back", func(t *testing.T, o *owner) {
		shop := serve("a", done)
		spec := o.tool(write, shop)
		spec.Once.Confirm, spec.Admit = func(context.Context) error { return nil }, func() error { return nil }
		o.store.onIntent = func() { time.Sleep(timeout / 2) }
		o.expect(spec, "succeeded")
		if shop.saw(t, 1, 1); o.step().Attempts != 0 {
			t.Errorf("it took %d more attempts", o.step().Attempts)
		}
	})
}

func TestAnInterruptLetsOnlyAChangeFinish(t *testing.T) {
	for _, rule := range []struct {
		name     string
		effect   effect
		reply    reply
		want     string
		attempts int
	}{
		{"a write is recorded", write, done, "succeeded", 0},
		{"an idempotent call is recorded", idempotent, done, "succeeded", 0},
		{"a write that fails is recorded and not retried", write, down, "error: the run was cancelled", 1},
		{"a read is abandoned, and that costs no attempt", read, done, "error: the run was cancelled", 0},
	} {
		run(t, rule.name, func(t *testing.T, o *owner) {
			shop := serve("a", rule.reply.after(5*time.Second).while(func() { o.guest(cancel) }))
			if o.expect(o.tool(rule.effect, shop), rule.want); o.step().Attempts != rule.attempts || len(shop.calls) != 1 {
				t.Errorf("got %d calls and %+v", len(shop.calls), o.step())
			}
		})
	}
}

func TestTheResendOfAKeyedCall(t *testing.T) {
	// inDoubt leaves step 1 in doubt after one sending.
	inDoubt := func(o *owner, shop *service) {
		spec := o.tool(keyed, shop)
		spec.Policy.Attempts = 1
		o.expect(spec, "unknown")
	}
	run(t, "it keeps its key and intent after an edit to read", func(t *testing.T, o *owner) {
		shop := serve("a", lost)
		inDoubt(o, shop)
		shop.replies = []reply{done.after(time.Second).while(func() {
			if o.halt(errors.New("shutdown")); !o.step().InFlight {
				t.Error("the resend has no intent")
			}
		})}
		o.expect(o.tool(read, shop), "succeeded")
		if shop.saw(t, 2, 1); !o.step().Result.Changed {
			t.Error("the result does not count as a change")
		}
	})
	run(t, "it is not made on a route that no longer carries the key", func(t *testing.T, o *owner) {
		shop := serve("a", lost, done)
		inDoubt(o, shop)
		shop.info.CarriesKey = false
		o.expect(o.tool(keyed, shop), "unknown")
		shop.saw(t, 1, 1)
	})
	run(t, "it is not made after key_ttl", func(t *testing.T, o *owner) {
		shop := serve("a", lost, done)
		inDoubt(o, shop)
		time.Sleep(keyTTL)
		o.expect(o.tool(keyed, shop), "unknown")
		shop.saw(t, 1, 1)
	})
	run(t, "key_ttl counts from the first sending", func(t *testing.T, o *owner) {
		shop := serve("a", lost)
		inDoubt(o, shop)
		time.Sleep(keyTTL - time.Second)
		shop.replies = []reply{lost.after(time.Second)}
		o.expect(o.tool(keyed, shop), "unknown")
		shop.saw(t, 2, 1)
	})
	run(t, "it is not made if key_ttl ends while it queues for the route", func(t *testing.T, o *owner) {
		shop := serve("a", lost, done)
		shop.info.Limits.Rate = 0.5 / keyTTL.Seconds()
		o.expect(o.tool(keyed, shop), "unknown")
		shop.saw(t, 1, 1)
	})
	run(t, "it is not made if key_ttl ends while its intent is committed", func(t *testing.T, o *owner) {
		shop := serve("a", lost, done)
		inDoubt(o, shop)
		time.Sleep(keyTTL - time.Second)
		o.store.onIntent = func() { time.Sleep(time.Second) }
		o.expect(o.tool(keyed, shop), "unknown")
		shop.saw(t, 1, 1)
	})
}

func TestACheckSettlesAnUnknownWrite(t *testing.T) {
	found := reply{text: "found"}
	for _, rule := range []struct {
		name   string
		check  []reply
		want   string
		resent bool
	}{
		{"what it finds is the result", []reply{found}, "succeeded: found", false},
		{"an early miss is no proof", []reply{notFound, {text: "[]"}, found}, "succeeded: found", false},
		{"a 404 after settle_after is proof", []reply{notFound}, "succeeded: receipt", true},
		{"so is an empty answer", []reply{{text: " { } "}}, "succeeded: receipt", true},
		{"a transient 404 is no miss", []reply{rejects(failure.Transient, 404)}, "unknown", false},
		{"a check that is refused proves nothing", []reply{rejects(failure.Auth, 401)}, "unknown", false},
		{"a check that is rate limited is asked again", []reply{asksToWait(time.Second), found}, "succeeded: found", false},
	} {
		run(t, rule.name, func(t *testing.T, o *owner) {
			shop, check := serve("a", reply{err: lost.err}, done), serve("check", rule.check...)
			o.expect(o.withCheck(o.tool(write, shop), check), rule.want)
			if resent := len(shop.calls) > 1; resent != rule.resent || resent && shop.at[1].Sub(shop.at[0]) < timeout {
				t.Errorf("the write was sent at %v", shop.at)
			}
			if call := check.calls[0]; call.Key != shop.calls[0].Key || call.Keyed || call.SaveHandle != nil {
				t.Errorf("the check got %+v", call)
			}
		})
	}
	run(t, "a miss counts from when the check began", func(t *testing.T, o *owner) {
		shop := serve("a", lost)
		spec := o.withCheck(o.tool(write, shop), serve("check", notFound.after(10*time.Second), found))
		spec.Policy.SettleAfter = 5 * time.Second
		o.expect(spec, "succeeded: found")
		shop.saw(t, 1, 1)
	})
	run(t, "found_when decides what counts as found", func(_ *testing.T, o *owner) {
		spec := o.withCheck(o.tool(write, serve("a", lost)), serve("unused"))
		spec.Check = o.CheckTarget(serve("check", reply{text: "none"}, found), step.Call{Timeout: timeout}, func(text string) bool { return text != "none" })
		o.expect(spec, "succeeded: found")
	})
	run(t, "it obeys a wait that its service stated to another step", func(t *testing.T, o *owner) {
		check := serve("check", asksToWait(time.Hour))
		other := o.tool(read, check)
		other.ID = "2"
		o.expect(other, "waiting")
		o.expect(o.withCheck(o.tool(write, serve("a", lost)), check), "waiting")
		check.saw(t, 1, 0)
	})
}

func TestAcceptedWorkIsPolled(t *testing.T) {
	accepts := lost
	accepts.during = func(_ context.Context, call route.Call) { _ = call.SaveHandle("task") }
	run(t, "and not sent again", func(t *testing.T, o *owner) {
		shop := serve("a", accepts, reply{err: lost.err}, reply{text: "finished"})
		o.expect(o.tool(write, shop), "succeeded: finished")
		if shop.saw(t, 3, 1); shop.calls[1].Handle != "task" || shop.calls[2].Handle != "task" {
			t.Errorf("got the calls %+v", shop.calls)
		}
	})
	run(t, "however old it is, with no new intent", func(t *testing.T, o *owner) {
		shop := serve("a", accepts.after(time.Second), reply{text: "finished"}.while(func() {
			if o.step().InFlight {
				t.Error("the poll has an intent")
			}
		}))
		spec := o.tool(keyed, shop)
		spec.Policy.KeyTTL = time.Second
		o.expect(spec, "succeeded: finished")
	})
	run(t, "only on the route that accepted it", func(t *testing.T, o *owner) {
		other := serve("b", done)
		if o.expect(o.tool(read, serve("a", accepts), other), "succeeded"); other.calls[0].Handle != "" {
			t.Errorf("the other route got %+v", other.calls[0])
		}
	})
	run(t, "a poll that the breaker keeps back is no proof", func(t *testing.T, o *owner) {
		shop := serve("a", accepts, down, down, reply{takes: time.Hour})
		spec := o.tool(write, shop)
		spec.Policy.Attempts = 1
		o.expect(spec, "unknown")
		other := o.tool(read, shop)
		other.ID, other.Policy.Cap = "2", time.Nanosecond
		go func() { _ = o.Run(o.ctx, other) }() // It opens the breaker, and then holds its probe.
		time.Sleep(time.Second)
		synctest.Wait()
		spec = o.tool(write, shop)
		spec.Policy.Attempts, spec.Policy.Cap, spec.Policy.MaxWait = 2, time.Second, 0
		if o.expect(spec, "unknown"); len(shop.calls) != 4 || new(o.step()).Last().Rule != "breaker" {
			t.Errorf("got %d calls and %+v", len(shop.calls), new(o.step()).Last())
		}
		o.halt(nil)
		synctest.Wait()
	})
}

func TestAnOwnerThatIsReplacedDuringAWrite(t *testing.T) {
	for _, rule := range []struct {
		name string
		// reply is what the replaced owner gets, after a person has given the verdict.
		reply   reply
		verdict *event.Event
		// want is how the step ends for the new owner.
		want           string
		calls, effects int
	}{
		{"it reports its result", done, nil, "succeeded: receipt", 1, 1},
		{"its result overrules a verdict of not run", done, &notRun, "succeeded: receipt", 1, 1},
		{"its result does not replace an earlier one", done, &byHand, "succeeded: by hand", 1, 1},
		{"its unknown outcome overrules a verdict of not run", lost, &notRun, "unknown: connection lost", 1, 1},
		{"its unknown outcome does not disturb a result", lost, &byHand, "succeeded: by hand", 1, 1},
		{"its unknown outcome adds nothing to the new owner's doubt", lost, nil, "unknown: the process lost its lease", 1, 1},
		{"its refusal does not remove that doubt", rejects(failure.Refused, 402), nil, "unknown: the process lost its lease", 1, 0},
		{"its refusal does not use up the new owner's attempts", rejects(failure.Auth, 401), &notRun, "succeeded: receipt", 2, 1},
	} {
		run(t, rule.name, func(t *testing.T, o *owner) {
			var next *owner
			shop := serve("a", rule.reply.while(func() {
				if next = o.loseLease(); rule.verdict != nil {
					must(t, next.Log.Commit(new(*rule.verdict)))
				}
			}), done)
			o.expect(o.tool(write, shop, serve("b", done)), "replaced")
			must(t, next.Log.Commit(&event.Event{Type: event.Ticked}))
			next.expect(next.tool(write, shop), rule.want)
			shop.saw(t, rule.calls, rule.effects)
		})
	}
	run(t, "the new owner waits for its report before it resends", func(t *testing.T, o *owner) {
		shop := serve("a", done.after(timeout-time.Second), done)
		go o.expect(o.tool(write, shop), "replaced")
		synctest.Wait()
		next := o.loseLease()
		must(t, next.Log.Commit(new(notRun)))
		next.expect(next.tool(write, shop), "succeeded")
		shop.saw(t, 1, 1)
	})
	run(t, "it does not report a read", func(t *testing.T, o *owner) {
		o.expect(o.tool(read, serve("a", down, done.while(func() { o.loseLease() }))), "replaced")
		if s := o.step(); s.Result != nil {
			t.Errorf("got %+v", s.Result)
		}
	})
	run(t, "a failed resend does not make a check's miss proof before its deadline", func(t *testing.T, o *owner) {
		shop := serve("a", hangs, reply{err: lost.err})
		go o.expect(o.tool(keyed, shop), "replaced")
		synctest.Wait()
		next := o.loseLease()
		spec := next.withCheck(next.tool(keyed, shop), serve("check", notFound))
		spec.Policy.SettleAfter = time.Second
		if next.expect(spec, "failed"); time.Since(shop.at[0]) < timeout+time.Second {
			t.Errorf("the model was told of a failure after %v, while the first owner could still send", time.Since(shop.at[0]))
		}
		time.Sleep(timeout)
	})
}
