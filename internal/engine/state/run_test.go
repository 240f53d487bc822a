package state_test

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

const timeout = 30 * time.Second

// second returns the time of the event with this index. Events are a second apart.
func second(index int) time.Time { return time.Date(2030, 1, 1, 0, 0, index, 0, time.UTC) }

// A log holds the events that follow a run's start, so its first has the index 1.
type log []event.Event

// fold returns the state of an agent's run, or of one through another door if the log begins
// with its own start.
func (l log) fold(t *testing.T) *state.Run {
	t.Helper()
	if len(l) == 0 || l[0].Start == nil {
		l = slices.Concat(log{started(event.Agent)}, l)
	}
	run := state.New("r")
	for i, e := range l {
		if e.At = second(i); e.Intent != nil {
			e.Intent = new(*e.Intent)
			e.Intent.Sent, e.Intent.Deadline = e.At, e.At.Add(timeout)
		}
		if err := run.Apply(&e); err != nil {
			t.Fatal(err)
		}
	}
	return run
}

func (l log) then(more ...event.Event) log { return slices.Concat(l, more) }

var (
	flow, gateway = started(event.Flow), started(event.Gateway)

	resumed     = event.Event{Type: event.Resumed}
	retried     = event.Event{Type: event.Retried}
	crashed     = event.Event{Type: event.Crashed}
	lapsed      = event.Event{Type: event.Crashed, Lapsed: true}
	interrupted = event.Event{Type: event.Interrupted}
	paused      = event.Event{Type: event.Paused}
	ticked      = event.Event{Type: event.Ticked}
	cancelled   = event.Event{Type: event.Cancelled}
	runDone     = event.Event{Type: event.Ended, Status: event.StatusSucceeded}
	runFailed   = failedAt("")
)

func started(door event.Door) event.Event {
	return event.Event{Type: event.Started, Start: &event.Start{Door: door, Nonce: "n"}}
}

func failedAt(id string) event.Event {
	return event.Event{Type: event.Ended, Status: event.StatusFailed, Step: id, Reason: "gave up"}
}

// answer finishes a turn. Each call is a tool's name, followed by its arguments if it has any.
func answer(id string, calls ...string) event.Event {
	parts := []model.Part{{Text: "said in " + id}}
	for _, call := range calls {
		name, arguments, _ := strings.Cut(call, " ")
		parts = append(parts, model.Part{Call: &model.Call{Name: name, Arguments: arguments}})
	}
	return finished(id, event.Result{Outcome: event.Succeeded, Answer: &model.Answer{Parts: parts}})
}

func finished(id string, result event.Result) event.Event {
	return event.Event{Type: event.Finished, Step: id, Result: &result}
}

func ended(id string, outcome event.Outcome) event.Event {
	return finished(id, event.Result{Outcome: outcome})
}

func ok(id string) event.Event { return ended(id, event.Succeeded) }

// calling makes an event the first of a flow's step.
func calling(tool string, e event.Event) event.Event {
	e.Call = &event.Call{Tool: tool}
	return e
}

func intent(id string, intent event.Intent) event.Event {
	intent.Route = "a"
	return event.Event{Type: event.Intended, Step: id, Intent: &intent}
}

func intended(id string) event.Event { return intent(id, event.Intent{}) }
func claimed(id string) event.Event  { return intent(id, event.Intent{Claim: "c"}) }

func attempted(id string, attempt event.Attempt) event.Event {
	return event.Event{Type: event.Attempted, Step: id, Attempt: &attempt}
}

// lost is an attempt whose outcome is unknown, and refused one that is known not to have run.
func lost(id string) event.Event {
	return attempted(id, event.Attempt{Route: "a", Failure: &event.Failure{Class: failure.Transient, Message: "no reply"}})
}

func refused(id string) event.Event {
	return attempted(id, event.Attempt{Route: "a", Failure: &event.Failure{Class: failure.Auth, NotRun: true}})
}

func held(id string, kind event.HoldKind) event.Event {
	return event.Event{Type: event.Held, Step: id, Hold: &event.Hold{Kind: kind, Reason: "held"}}
}

func notRun(id string) event.Event   { return event.Event{Type: event.Resolved, Step: id} }
func approved(id string) event.Event { return event.Event{Type: event.Approved, Step: id} }

// served hands calls of the first turn to the program behind the gateway.
func served(serving event.Serving) event.Event {
	return event.Event{Type: event.Served, Step: "1", Serving: &serving}
}

func ids(steps []state.Step) string {
	var ids []string
	for _, step := range steps {
		ids = append(ids, step.ID)
	}
	return strings.Join(ids, " ")
}

// rules say what a query must return after each of several logs.
type rules[T comparable] []struct {
	name string
	log  log
	want T
}

func (rules rules[T]) check(t *testing.T, query func(*state.Run) T) {
	t.Helper()
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			if got := query(rule.log.fold(t)); got != rule.want {
				t.Errorf("got %+v, want %+v", got, rule.want)
			}
		})
	}
}

func TestALogThatCannotBeReadIsRefused(t *testing.T) {
	if state.New("r").Apply(new(ticked)) == nil {
		t.Error("a log without a start was accepted")
	}
	if (log{}).fold(t).Apply(new(flow)) == nil {
		t.Error("a second start was accepted")
	}
	if err := (log{}).fold(t).Apply(&event.Event{Type: "novel"}); !errors.Is(err, journal.ErrNewerFormat) {
		t.Errorf("an unknown type of event: got %v", err)
	}
}

func TestStatusAndWakeTime(t *testing.T) {
	phase := func(status event.Status, wake time.Time) state.Phase { return state.Phase{Status: status, Wake: wake} }
	var never time.Time
	rules[state.Phase]{
		{"a run that has started needs an owner", log{ok("1")}, phase(event.StatusRunning, second(0))},
		{"a pause for a person has no wake time", log{paused, {Type: event.Warned}}, phase(event.StatusPaused, never)},
		{"a pause for a wait has one", log{{Type: event.Paused, Wake: new(second(99))}}, phase(event.StatusPaused, second(99))},
		{"settling a step wakes a paused run", log{paused, approved("1")}, phase(event.StatusPaused, second(2))},
		{"settling a step does not wake a failed run", log{runFailed, notRun("1")}, phase(event.StatusFailed, never)},
		{"a resumed run is running", log{paused, resumed}, phase(event.StatusRunning, second(2))},
		{"a new try is running", log{runFailed, retried}, phase(event.StatusRunning, second(2))},
		{"nothing undoes a cancellation", log{cancelled, resumed, runDone}, phase(event.StatusCancelled, never)},
		{"only its own program wakes a gateway run", log{gateway, paused, approved("1")}, phase(event.StatusPaused, never)},
	}.check(t, func(run *state.Run) state.Phase { return run.Phase })

	rules[bool]{
		{"success is final", log{runDone}, true},
		{"cancellation is final", log{cancelled}, true},
		{"failure is not final", log{runFailed}, false},
	}.check(t, func(run *state.Run) bool { return run.Final() })
}

func TestWhichRunsHaveEnded(t *testing.T) {
	type over struct{ ended, final bool }
	rules[over]{
		{"a paused run has not", log{paused}, over{}},
		{"a failed run has, but can be tried again", log{runFailed}, over{ended: true}},
		{"a success is final", log{runDone}, over{true, true}},
		{"so is a cancellation", log{cancelled}, over{true, true}},
	}.check(t, func(run *state.Run) over { return over{run.Ended(), run.Final()} })
}

func TestWhatARunEndedWith(t *testing.T) {
	done := event.Event{Type: event.Ended, Status: event.StatusSucceeded, Output: "output"}
	rules[string]{
		{"a success keeps its output", log{done}, "output"},
		{"a failure keeps its reason", log{runFailed}, "gave up"},
		{"a cancellation keeps its reason", log{{Type: event.Cancelled, Reason: "unwanted"}}, "unwanted"},
		{"a new try forgets the reason", log{runFailed, retried}, ""},
		{"warnings outlast a try", log{{Type: event.Warned, Reason: "careful"}, runFailed, retried}, "careful"},
		{"the warning of a result names its step", log{answer("1", "pay"), finished("1.0", event.Result{Warning: "careful"})}, "step 1.0 (pay): careful"},
	}.check(t, func(run *state.Run) string { return run.Output + run.Reason + strings.Join(run.Warnings, "|") })
}

func TestCrashesAreCountedUntilAStepFinishes(t *testing.T) {
	rules[int]{
		{"each dead owner counts", log{crashed, resumed, lost("1"), lapsed}, 2},
		{"a clean shutdown does not", log{interrupted, resumed}, 0},
		{"a finished step clears the count", log{crashed, resumed, ok("1")}, 0},
		{"a second result of a step does not", log{ok("1"), crashed, ok("1")}, 1},
		{"a new try clears the count", log{crashed, runFailed, retried}, 0},
	}.check(t, func(run *state.Run) int { return run.Crashes })
}

func TestOnlyTimeWithAnOwnerIsCounted(t *testing.T) {
	rules[time.Duration]{
		{"time adds up", log{ticked, ticked}, 2 * time.Second},
		{"a pause is free", log{paused, approved("1"), resumed, ticked}, 2 * time.Second},
		{"the time after a shutdown is free", log{interrupted, resumed}, time.Second},
		{"the time until a crash is noticed is free", log{ticked, crashed, resumed, ticked}, 2 * time.Second},
		{"a try that nobody has taken up is free", log{runFailed, {Type: event.Retried, Unowned: true}, resumed}, time.Second},
	}.check(t, func(run *state.Run) time.Duration { return run.Worked })
}

func TestTokensAreCounted(t *testing.T) {
	usage := model.Usage{InputTokens: 10, OutputTokens: 1}
	twice := model.Usage{InputTokens: 20, OutputTokens: 2}
	answered := finished("1", event.Result{Outcome: event.Succeeded, Answer: &model.Answer{Usage: usage}})
	broke := attempted("1", event.Attempt{Failure: &event.Failure{}, Usage: &usage})
	rules[model.Usage]{
		{"an answer counts", log{answered}, usage},
		{"a failed attempt counts", log{broke, answered}, twice},
		{"crashes and tries clear nothing", log{broke, crashed, runFailed, retried, broke}, twice},
	}.check(t, func(run *state.Run) model.Usage { return run.Usage })
}

func TestTheFirstResultStands(t *testing.T) {
	result := func(text string) event.Event {
		return finished("1", event.Result{Outcome: event.Succeeded, Sealed: mask.Sealed{Text: text}, State: &mask.Sealed{Text: text}})
	}
	first := log{intended("1"), result("first")}
	for name, late := range map[string]log{
		"against a second result":     {result("second")},
		"against a failure":           {ended("1", event.Failed)},
		"against a report of doubt":   {intended("1"), lost("1")},
		"against a verdict of a user": {notRun("1")},
		"against a new try":           {failedAt("1"), retried},
	} {
		t.Run(name, func(t *testing.T) {
			run := first.then(late...).fold(t)
			if s := run.Step("1"); s.Result.Text != "first" || s.Done != 2 || s.Doubt != nil || s.InFlight || s.Waived || run.State.Text != "first" || run.Open() != nil {
				t.Errorf("got %+v with the result %+v", s, s.Result)
			}
		})
	}
}

func TestAResultWithoutStateKeepsTheState(t *testing.T) {
	run := log{finished("1", event.Result{State: &mask.Sealed{Text: "kept"}}), ok("2")}.fold(t)
	if run.State == nil || run.State.Text != "kept" {
		t.Errorf("got %+v", run.State)
	}
}

func TestAFlowIsHeldForAWriteThatItDidNotReplay(t *testing.T) {
	type want struct {
		pending string
		waived  bool
	}
	unreplayed := log{flow, calling("pay", ok("1")), held("1", event.Escalated), paused}
	rules[want]{
		{"the step is pending although it has a result", unreplayed, want{"1", false}},
		{"resolving it waives the replay", unreplayed.then(notRun("1")), want{"", true}},
		{"denying it waives the replay", unreplayed.then(event.Event{Type: event.Declined, Step: "1"}), want{"", true}},
		{"a late result waives nothing", unreplayed.then(ok("1")), want{"1", false}},
		{"resuming lets the flow replay it", unreplayed.then(resumed), want{"", false}},
		{"once resumed, there is nothing to waive", unreplayed.then(resumed, notRun("1")), want{"", false}},
	}.check(t, func(run *state.Run) want {
		if s := run.Step("1"); s.Result.Outcome != event.Succeeded || s.MayHaveRun() || ids(run.Open()) != ids(run.Pending()) {
			t.Errorf("got %+v, and the open steps %q", s, ids(run.Open()))
		}
		return want{ids(run.Pending()), run.Step("1").Waived}
	})
}

func TestANewTryReopensTheStepThatAFlowGaveUpOn(t *testing.T) {
	failed := func(id string) event.Event { return ended(id, event.Failed) }
	rules[string]{
		{"the failed step is tried again", log{flow, ok("1"), failed("2"), failedAt("2"), retried}, "2"},
		{"not in an agent's run", log{failed("1"), failedAt("1"), retried}, ""},
		{"not if it succeeded", log{flow, ok("1"), failedAt("1"), retried}, ""},
		{"not if the flow blamed no step", log{flow, failed("1"), runFailed, retried}, ""},
		{"not if it stopped the run", log{flow, finished("1", event.Result{Outcome: event.Failed, Fatal: true}), failedAt("1"), retried}, ""},
		{"not if the flow acted on the failure", log{flow, failed("1"), ok("2"), failedAt("1"), retried}, ""},
		{"not if it acted in a fork", log{flow, failed("1"), ok("2/1"), failedAt("1"), retried}, ""},
		{"not if it acted after the step's fork", log{flow, failed("1/1"), ok("2"), failedAt("1/1"), retried}, ""},
		{"not if it acted in the step's fork", log{flow, failed("1/1"), ok("1/2"), failedAt("1/1"), retried}, ""},
		{"a fork that ran beside it has not acted on it", log{flow, failed("1/1"), ok("11/1"), failedAt("1/1"), retried}, "1/1"},
	}.check(t, func(run *state.Run) string {
		if open := ids(run.Open()); open == "" || run.Step(open).Result == nil {
			return open
		}
		return "an open step with a result"
	})
}

func TestTriesAreCounted(t *testing.T) {
	run := log{runFailed, retried, paused, resumed}.fold(t)
	if run.Try != 2 || run.TryBegan != 2 || run.Stopped != 3 || run.Length != 5 {
		t.Errorf("got %+v, want try 2, begun at 2 and last stopped at 3", run)
	}
}

func TestATripwireStopsAFlowOrAGatewayRun(t *testing.T) {
	stop := func(id string) event.Event {
		return calling("pay", finished(id, event.Result{Outcome: event.Failed, Fatal: true}))
	}
	rules[string]{
		{"the first one is remembered", log{flow, stop("1"), stop("2")}, "1"},
		{"an ordinary failure is none", log{flow, calling("pay", ended("1", event.Failed))}, ""},
		{"a rejected answer is left to its turn", log{flow, finished("1/1.vetting", event.Result{Fatal: true})}, ""},
		{"a new try clears it", log{flow, stop("1"), runFailed, retried}, ""},
		{"a gateway run has one", log{gateway, stop("1.0")}, "1.0"},
		{"an inner agent's is left to its turn", log{gateway, stop("1.0/1.0")}, ""},
		{"an agent's is left to its turn", log{stop("1.0")}, ""},
	}.check(t, func(run *state.Run) string { return run.Tripped })
}

func TestARunKnowsFromWhenOnAValueWasMasked(t *testing.T) {
	gave := func(id string, outcome event.Outcome, text mask.Sealed) event.Event {
		return finished(id, event.Result{Outcome: outcome, Sealed: text})
	}
	token := mask.Sealed{Text: mask.Placeholder}
	known := mask.Sealed{Text: mask.Placeholder, Spots: []mask.Spot{{}}}
	rules[int]{
		{"plain results mask nothing", log{ok("1")}, 0},
		{"the prompt counts", log{{Type: event.Started, Start: &event.Start{Masked: true}}}, 1},
		{"the first masked result counts", log{gave("1", event.Succeeded, known), gave("2", event.Succeeded, token)}, 2},
		{"a model is shown errors too", log{gave("1", event.Failed, token)}, 2},
		{"a secret in a call's arguments counts", log{finished("1", event.Result{CallSpots: map[int][]mask.Spot{0: {{}}}})}, 2},
		{"a placeholder that the tool itself wrote does not", log{gave("1", event.Succeeded, mask.Sealed{Text: mask.Placeholder, Literal: true})}, 0},
		{"a flow gets known secrets back", log{flow, gave("1", event.Succeeded, known)}, 0},
		{"a flow does not get tokens back", log{flow, gave("1", event.Succeeded, token)}, 2},
		{"a flow does not use errors as values", log{flow, gave("1", event.Failed, token)}, 0},
	}.check(t, func(run *state.Run) int { return run.MaskedFrom })
}

func TestCollectingForgetsOnlySuccesses(t *testing.T) {
	run := log{flow, ok("1"), ended("2", event.Failed)}.fold(t)
	if !run.Collect("1").Replayed || !run.Collect("2").Replayed || ids(run.Steps()) != "2" || !run.Step("2").Replayed {
		t.Errorf("got %+v", run.Steps())
	}
}

func TestOnlyATurnOfReadsThatSucceededIsRetired(t *testing.T) {
	asked := log{answer("1", "look", "find"), ok("1.0")}
	rules[string]{
		{"reads are forgotten", asked.then(ok("1.1")), ""},
		{"a change is kept", asked.then(finished("1.1", event.Result{Outcome: event.Succeeded, Changed: true})), "1 1.0 1.1"},
		{"a failure is kept", asked.then(ended("1.1", event.Failed)), "1 1.0 1.1"},
		{"a stand-in's answer is kept", asked.then(ended("1.1", event.Degraded)), "1 1.0 1.1"},
		{"an inner agent's call is kept", asked.then(answer("1.1/1"), ok("1.1")), "1 1.0 1.1 1.1/1"},
		{"an answer without calls is kept", log{answer("1")}, "1"},
	}.check(t, func(run *state.Run) string {
		run.Retire(new(run.Turn("1")))
		return ids(run.Steps())
	})
}

func TestEachStepHasOneKeyOfItsOwn(t *testing.T) {
	run, other := log{}.fold(t), log{{Type: event.Started, Start: &event.Start{Nonce: "n1"}}}.fold(t)
	keys := map[string]bool{run.Key("1.0"): true, run.Key("11.0"): true, other.Key("1.0"): true}
	if len(keys) != 3 || !keys[log{crashed, runFailed, retried}.fold(t).Key("1.0")] {
		t.Errorf("keys collide, or change after a crash: %v", keys)
	}
	uuid := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)
	for key := range keys {
		if !uuid.MatchString(key) {
			t.Errorf("%s is no UUID", key)
		}
	}
}
