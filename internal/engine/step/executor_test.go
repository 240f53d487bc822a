package step_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// as gives a spec another step's id.
func as(id string, spec *step.Spec) *step.Spec {
	spec.ID = id
	return spec
}

func TestRepeatedWrites(t *testing.T) {
	for _, rule := range []struct {
		name    string
		repeats state.Repeats
		// writes are the signatures of the steps, one letter each.
		writes, want string
		effects      int
	}{
		{"an equal write gets the earlier result", state.StandingRepeats, "aa", "skipped: receipt", 1},
		{"it runs after a different write", state.StandingRepeats, "aba", "succeeded", 3},
		{"on_repeat never ignores what came between", state.AllRepeats, "aba", "skipped: receipt", 2},
		{"on_repeat run runs it", state.NoRepeats, "aa", "succeeded", 2},
	} {
		run(t, rule.name, func(t *testing.T, o *owner) {
			shop := serve("a", done)
			for i, signature := range rule.writes {
				spec, want := as(fmt.Sprint(i+1), o.tool(write, shop)), "succeeded"
				spec.Signature, spec.Repeats, spec.Sequential = string(signature), rule.repeats, true
				if i == len(rule.writes)-1 {
					want = rule.want
				}
				o.expect(spec, want)
			}
			shop.saw(t, rule.effects, rule.effects)
		})
	}
}

func TestOnlyASequentialWriteComesAfterTheOthersOfItsAnswer(t *testing.T) {
	for sequential, want := range map[bool]string{true: "succeeded", false: "skipped"} {
		run(t, fmt.Sprint("sequential: ", sequential), func(t *testing.T, o *owner) {
			answer := says(call("a", "pay", "{}"), call("b", "refund", "{}")).Answer
			must(t, o.Finish(o.ctx, "1", &event.Result{Outcome: event.Succeeded, Answer: answer}))
			signed := func(id, signature string) *step.Spec {
				spec := as(id, o.tool(write, serve("a", done)))
				spec.Signature, spec.Repeats, spec.Sequential = signature, state.StandingRepeats, sequential
				return spec
			}
			o.expect(signed("1.0", "pay"), "succeeded")
			o.expect(signed("1.1", "refund"), "succeeded")
			must(t, o.Finish(o.ctx, "2", &event.Result{Outcome: event.Succeeded, Answer: says(call("c", "pay", "{}")).Answer}))
			o.expect(signed("2.0", "pay"), want)
		})
	}
}

func TestWaitsBetweenAttempts(t *testing.T) {
	run(t, "each backoff is journaled, jittered and kept", func(t *testing.T, o *owner) {
		shop := serve("a", down, down, done)
		o.expect(o.tool(read, shop), "succeeded")
		_, events := o.stored()
		for i, e := range events[1:3] {
			waited := shop.at[i+1].Sub(shop.at[i])
			if e.Attempt.Decision != event.Retry || e.Attempt.Wait.Duration() != waited || waited <= 0 || waited >= retry.Base<<i {
				t.Errorf("waited %v after %+v", waited, e.Attempt)
			}
		}
	})
	run(t, "a stated wait holds in another process", func(t *testing.T, o *owner) {
		shop := serve("a", asksToWait(time.Hour), done)
		o.expect(o.tool(read, shop), "waiting")
		next := o.loseLease()
		next.expect(as("2", next.tool(read, shop)), "waiting")
		time.Sleep(time.Hour)
		next.expect(as("2", next.tool(read, shop)), "succeeded")
		shop.saw(t, 2, 1)
	})
	run(t, "it does not hold for other credentials, nor for another route", func(_ *testing.T, o *owner) {
		mine, theirs := serve("a", asksToWait(time.Hour)), serve("a", done)
		mine.info.Secrets, theirs.info.Secrets = []string{"my-api-key"}, []string{"their-api-key"}
		o.expect(o.tool(read, mine), "waiting")
		o.expect(as("2", o.tool(read, theirs)), "succeeded")
		elsewhere := serve("b", done)
		elsewhere.info.Secrets = mine.info.Secrets
		o.expect(as("3", o.tool(read, elsewhere)), "succeeded")
	})
	run(t, "routes with one address each have their own attempts", func(t *testing.T, o *owner) {
		o.expect(o.tool(read, serve("a", down), serve("a", down), serve("a", done)), "succeeded")
		if got := o.step().Result.Route; got != "a #3" {
			t.Errorf("got the route %q", got)
		}
	})
	run(t, "later steps skip a route whose breaker has opened", func(t *testing.T, o *owner) {
		var changes []belaytype.RouteHealth
		o.OnBreaker = func(health belaytype.RouteHealth) { changes = append(changes, health) }
		first, second := serve("a", down, down, down, done), serve("b", done)
		o.expect(o.tool(read, first, second), "succeeded")
		o.expect(as("2", o.tool(read, first, second)), "succeeded")
		first.saw(t, 3, 0)
		o.expect(as("3", o.tool(read, first)), "succeeded")
		if len(changes) != 2 || !changes[0].Open || changes[1].Open || len(o.Breakers()) != 2 {
			t.Errorf("got the changes %+v", changes)
		}
	})
	run(t, "steps that queue at a route that stays down all end", func(t *testing.T, o *owner) {
		shop := serve("a", down.after(20*time.Second))
		o.expect(o.tool(read, shop), "failed")
		var steps sync.WaitGroup
		began := time.Now()
		for i := range 20 {
			steps.Go(func() { o.expect(as(fmt.Sprint(i+2), o.tool(write, shop)), "failed") })
		}
		if steps.Wait(); time.Since(began) > 5*time.Minute {
			t.Errorf("three attempts, each queueing for at most a minute, took %v", time.Since(began))
		}
	})
}

func TestHowAFailureEndsAStep(t *testing.T) {
	stops := reply{err: &failure.Error{Class: failure.Permanent, NotRun: true, Code: "fraud", Err: event.ErrStop}}
	run(t, "a read's Stop fails the try", func(_ *testing.T, o *owner) {
		o.expect(o.tool(read, serve("a", stops)), "error: pay stopped the run")
	})
	run(t, "a write's Stop is its result", func(t *testing.T, o *owner) {
		spec := o.tool(write, serve("a", stops))
		spec.Required = true
		o.expect(spec, "failed")
		if s := o.step(); !s.Result.Fatal || !s.Result.Required || s.Last().Code != "fraud" {
			t.Errorf("got %+v after %+v", s.Result, s.Last())
		}
	})
	run(t, "a tool without routes fails", func(_ *testing.T, o *owner) { o.expect(o.tool(read), "failed: no route") })
	run(t, "a correction carries a lesson", func(t *testing.T, o *owner) {
		spec := o.tool(read, serve("a", rejects(failure.InvalidRequest, 400)))
		spec.Lesson = func(_ context.Context, message string) string { return "after " + message }
		if o.expect(spec, "correction"); o.step().Result.Lesson != "after rejected" {
			t.Errorf("got %+v", o.step().Result)
		}
	})
	run(t, "a hold that cannot be journaled is no pause", func(t *testing.T, o *owner) {
		o.store.full = errors.New("disk full")
		if err := o.Hold(state.Step{ID: "1"}, event.Hold{Kind: event.Escalated}); !errors.Is(err, o.store.full) || !errors.Is(context.Cause(o.ctx), o.store.full) {
			t.Errorf("got %v, and the run's work ended with %v", err, context.Cause(o.ctx))
		}
	})
	for _, rule := range []struct {
		name  string
		fault failure.Error
		class failure.Class
		want  string
	}{
		{"a guessed class may be interpreted", failure.Error{Class: failure.Permanent, Status: 200, Guessed: true}, failure.InvalidRequest, "correction"},
		{"a recognised one may not", failure.Error{Class: failure.Permanent, Status: 200}, failure.InvalidRequest, "failed"},
		{"a transient failure inside a 200 leaves a write unknown", failure.Error{Class: failure.Permanent, Status: 200, Guessed: true}, failure.Transient, "unknown"},
		{"a 4xx stays proof whatever its class", failure.Error{Class: failure.Permanent, Status: 400, Guessed: true}, failure.Transient, "succeeded"},
		{"so does a failure to connect", failure.Error{Class: failure.Transient, Guessed: true}, failure.Transient, "succeeded"},
	} {
		run(t, rule.name, func(_ *testing.T, o *owner) {
			rule.fault.NotRun = true
			spec := o.tool(write, serve("a", reply{err: &rule.fault}, done))
			spec.Interpret = func(_ context.Context, _ state.Step, f *event.Failure) { f.Class = rule.class }
			o.expect(spec, rule.want)
		})
	}
}

// gives is a route that has one result.
type gives route.Result

func (gives) Info() route.Info                                         { return route.Info{ID: "gives", Degraded: true} }
func (g gives) Call(context.Context, route.Call) (route.Result, error) { return route.Result(g), nil }

func TestWhatIsKeptOfAResult(t *testing.T) {
	token := "ghp_" + strings.Repeat("a1B2", 9)
	long := strings.Repeat("x ", event.MaxResult)
	for _, rule := range []struct {
		name, text string
		call       step.Call
		// want is the text as a later step gets it back.
		want string
	}{
		{"a secret is masked for a model", secret, step.Call{}, mask.Placeholder},
		{"so is a token", token, step.Call{}, mask.Placeholder},
		{"unless the tool keeps tokens", token + " " + secret, step.Call{KeepTokens: true}, token + " " + mask.Placeholder},
		{"a long result is cut", long, step.Call{}, mask.Cut(long, event.MaxResult)},
		{"code gets its result whole, secrets included", long + secret, step.Call{Whole: true}, long + secret},
	} {
		run(t, rule.name, func(t *testing.T, o *owner) {
			spec := o.tool(read)
			rule.call.Timeout = timeout
			spec.Targets = []*step.Target{o.RouteTarget(gives{Text: rule.text}, rule.call)}
			o.expect(spec, "degraded")
			sealed := o.step().Result.Sealed
			if got, err := o.Unseal(sealed); got != rule.want || err != nil || strings.Contains(sealed.Text, secret) {
				t.Errorf("got %.80q, %v from %.80q", got, err, sealed.Text)
			}
		})
	}
	run(t, "a value above the limit is an error", func(_ *testing.T, o *owner) {
		spec := o.tool(read)
		spec.Targets = []*step.Target{o.RouteTarget(gives{Text: strings.Repeat(" ", step.MaxValue+1)}, step.Call{Whole: true, Timeout: timeout})}
		o.expect(spec, "failed: the result is larger than the limit of 16 MiB")
	})
	run(t, "media above the limit are left out", func(t *testing.T, o *owner) {
		media := []model.Media{{Data: []byte("small")}, {Data: make([]byte, step.MaxValue-1)}, {}}
		if o.expect(o.tool(read, gives{Text: "pictures", Media: media}), "degraded: pictures\n[2 attachments left out"); len(o.step().Result.Media) != 1 {
			t.Errorf("got %d attachments", len(o.step().Result.Media))
		}
	})
	run(t, "errors, holds and routes are masked, before any cutting", func(t *testing.T, o *owner) {
		leak := strings.Repeat(secret, 500)
		shop := serve("a?key="+secret, reply{err: &failure.Error{Class: failure.Permanent, Code: secret, Message: leak}})
		shop.info.Secrets = []string{"hunter3-hunter3"}
		o.expect(o.tool(write, shop), "unknown")
		must(t, o.Finish(o.ctx, "2", &event.Result{Outcome: event.Correction, Sealed: mask.Sealed{Text: leak + " hunter3-hunter3"}}))
		_ = o.Hold(state.Step{ID: "3"}, event.Hold{Reason: leak})
		for record := range o.store.Read(t.Context(), step.LogOf("r"), 0) {
			if strings.Contains(string(record), "hunter") || len(record) > 2*event.MaxError {
				t.Errorf("the store has %s", record)
			}
		}
	})
}

func TestAChangeOfStateIsCommittedWithItsResult(t *testing.T) {
	counts := func(t *testing.T, r reply) reply {
		r.during = func(ctx context.Context, _ route.Call) {
			scope := step.ScopeOf(ctx)
			n, err := scope.State(ctx, new(int))
			must(t, err)
			if again, _ := scope.State(ctx, new(int)); again != n {
				t.Error("the state was opened twice")
			}
			if _, err := scope.State(ctx, new(string)); err == nil {
				t.Error("the state was opened as two types")
			}
			time.Sleep(time.Second)
			*n.(*int) += scope.Attempt
			must(t, scope.Capture())
		}
		return r
	}
	stateOf := func(o *owner) string {
		if run, _ := o.stored(); run.State != nil {
			return run.State.Text
		}
		return ""
	}
	for _, rule := range []struct {
		name    string
		replies []reply
		want    string
	}{
		{"a success keeps it", []reply{done}, "1"},
		{"a correction keeps it", []reply{rejects(failure.InvalidRequest, 400)}, "1"},
		{"a failure loses it", []reply{rejects(failure.Permanent, 400)}, ""},
		{"a retry starts from the state before", []reply{down, done}, "2"},
	} {
		run(t, rule.name, func(t *testing.T, o *owner) {
			shop := serve("a")
			for _, r := range rule.replies {
				shop.replies = append(shop.replies, counts(t, r))
			}
			if o.expect(o.tool(read, shop), ""); stateOf(o) != rule.want {
				t.Errorf("got the state %q, want %q", stateOf(o), rule.want)
			}
		})
	}
	run(t, "tools take turns", func(t *testing.T, o *owner) {
		var steps sync.WaitGroup
		for _, id := range []string{"1", "2", "3"} {
			steps.Go(func() { o.expect(as(id, o.tool(read, serve(id, counts(t, done)))), "succeeded") })
		}
		if steps.Wait(); stateOf(o) != "3" {
			t.Errorf("got the state %q", stateOf(o))
		}
	})
	run(t, "a replaced owner reports its result without it", func(t *testing.T, o *owner) {
		r := done
		r.during = func(ctx context.Context, call route.Call) { counts(t, done).during(ctx, call); o.loseLease() }
		if o.expect(o.tool(write, serve("a", r)), "replaced"); o.step().Result == nil || stateOf(o) != "" {
			t.Errorf("got %+v and the state %q", o.step(), stateOf(o))
		}
	})
	run(t, "a tool that was abandoned cannot open it", func(t *testing.T, o *owner) {
		var scope *step.Scope
		o.expect(o.tool(read, serve("a", reply{during: func(ctx context.Context, _ route.Call) { scope = step.ScopeOf(ctx) }})), "succeeded")
		if _, err := scope.State(t.Context(), new(int)); err == nil {
			t.Error("the state was opened after the call had ended")
		}
		o.expect(as("2", o.tool(read, serve("b", counts(t, done)))), "succeeded")
	})
}

func TestTheStateMayHave16MiB(t *testing.T) {
	const limit, quotes = 16 << 20, 2
	for name, size := range map[string]int{"exactly that is kept": limit, "a byte more is refused": limit + 1} {
		run(t, name, func(t *testing.T, o *owner) {
			fills := rejects(failure.Permanent, 400) // A failure spares the journal the state.
			fills.during = func(ctx context.Context, _ route.Call) {
				scope := step.ScopeOf(ctx)
				text, err := scope.State(ctx, new(string))
				must(t, err)
				*text.(*string) = strings.Repeat(" ", size-quotes)
				if err := scope.Capture(); (err != nil) != (size > limit) {
					t.Errorf("got %v", err)
				}
			}
			o.expect(o.tool(read, serve("a", fills)), "failed: rejected")
		})
	}
}

func TestAnInnerAgent(t *testing.T) {
	nested := func(o *owner, id string, inner func(context.Context) (string, error)) *step.Spec {
		spec := as(id, o.tool(write))
		spec.Targets, spec.Signature, spec.Repeats = []*step.Target{step.NestedTarget("agent", inner)}, "refund", state.StandingRepeats
		return spec
	}
	run(t, "what stops it stops the outer run, and leaves no doubt", func(t *testing.T, o *owner) {
		o.expect(nested(o, "1", func(context.Context) (string, error) { return "", errors.New("it paused") }), "error: it paused")
		if o.step().Begun() {
			t.Errorf("got %+v", o.step())
		}
	})
	run(t, "a write that it stood in for is not repeated", func(t *testing.T, o *owner) {
		answers := func(context.Context) (string, error) { return "refunded", nil }
		o.expect(nested(o, "1", answers), "succeeded: refunded")
		if o.expect(nested(o, "2", answers), "skipped: refunded"); o.step().Result.Changed {
			t.Error("an agent that made no call has changed something")
		}
	})
}

func TestAnOwnerKeepsInStepWithTheStore(t *testing.T) {
	for _, rule := range []struct {
		name    string
		happens func(*owner)
		want    error
	}{
		{"it hears of a cancellation", func(o *owner) { o.guest(cancel) }, step.ErrCancelled},
		{"it hears that it has been replaced", func(o *owner) { o.loseLease() }, journal.ErrFenced},
		{"other news does not stop it", func(o *owner) { o.guest(byHand) }, nil},
	} {
		run(t, rule.name, func(t *testing.T, o *owner) {
			rule.happens(o)
			if time.Sleep(2 * time.Second); !errors.Is(context.Cause(o.ctx), rule.want) {
				t.Errorf("its work ended with %v, want %v", context.Cause(o.ctx), rule.want)
			}
		})
	}
	run(t, "nothing runs after a failed commit, even if the store recovers", func(t *testing.T, o *owner) {
		o.store.full = errors.New("disk full")
		_ = o.Log.Commit(&event.Event{Type: event.Ticked})
		if o.store.full = nil; o.Log.Commit(&event.Event{Type: event.Ticked}) == nil || o.Log.Close() != nil {
			t.Error("the log is still in use")
		}
	})
	run(t, "it stops if its run has been deleted", func(t *testing.T, o *owner) {
		must(t, o.store.Delete(t.Context(), o.held.Lease))
		o.expect(o.tool(write, serve("a", done)), `error: run "r" is shorter in the store`)
		if _, err := step.ReadStart(t.Context(), o.store, "r"); !errors.Is(err, journal.ErrNotFound) {
			t.Errorf("got %v", err)
		}
	})
	run(t, "a damaged record is an error", func(t *testing.T, o *owner) {
		if start, err := step.ReadStart(t.Context(), o.store, "r"); err != nil || start.Nonce != "n" {
			t.Errorf("got %+v, %v", start, err)
		}
		if events, err := step.ReadAll[event.Event](t.Context(), o.store, step.LogOf("r")); err != nil || len(events) != 1 || events[0].Start == nil {
			t.Errorf("got %+v, %v", events, err)
		}
		must(t, o.store.Append(t.Context(), journal.Batch{Log: step.LogOf("r"), ID: "x", Length: 1, Records: [][]byte{{0}}}))
		if _, err := step.ReadAll[event.Event](t.Context(), o.store, step.LogOf("r")); err == nil {
			t.Error("the damage was not noticed")
		}
		if err := o.Log.Commit(&event.Event{Type: event.Ticked}); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("got %v", err)
		}
	})
	for name, crashes := range map[event.Type]int{event.Ticked: 1, event.Interrupted: 0} {
		run(t, fmt.Sprintf("an owner whose last event is %s counts as %d crashes", name, crashes), func(t *testing.T, o *owner) {
			must(t, o.Log.Commit(&event.Event{Type: name}))
			if run, _ := o.loseLease().stored(); run.Crashes != crashes {
				t.Errorf("got %d", run.Crashes)
			}
		})
	}
	for ahead, want := range map[time.Duration]time.Duration{time.Second - 1: 0, time.Second: time.Second, -time.Hour: -time.Hour} {
		run(t, fmt.Sprint("it keeps time with a store that is ahead by ", ahead), func(t *testing.T, o *owner) {
			o.held.Now = time.Now().Add(ahead)
			log, err := o.Own(t.Context(), o.held, o.halt)
			if must(t, err); time.Until(log.Now()) != want {
				t.Errorf("its clock is ahead by %v, want %v", time.Until(log.Now()), want)
			}
		})
	}
}
