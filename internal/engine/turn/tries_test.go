package turn_test

import (
	"testing"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/model"
)

func TestTheDefaultLimits(t *testing.T) {
	want := belaytype.Limits{Turns: 25, Corrections: 3, TotalCorrections: 10, Crashes: 3, Tries: 5}
	if got := turn.Limits(&belaytype.Agent{}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if !turn.AgentRules(&belaytype.Agent{}, nil).Reflect || turn.AgentRules(&belaytype.Agent{Reflect: belaytype.ReflectOff}, nil).Reflect {
		t.Error("reflection must be on unless it is turned off")
	}
}

func TestTriesAreLimited(t *testing.T) {
	for _, rule := range []struct {
		name              string
		status            event.Status
		try, failedStarts int
		want              string
	}{
		{"a failed run with tries left may start again", event.StatusFailed, 2, 0, ""},
		{"the first start counts as a try", event.StatusFailed, 3, 0, "its 3 tries"},
		{"a paused run may finish its last try", event.StatusPaused, 3, 0, ""},
		{"the failed requests of a gateway run do not count", event.StatusFailed, 60, 2, ""},
		{"the failed starts of its program do", event.StatusFailed, 60, 3, "its 3 tries"},
	} {
		run := &state.Run{Phase: state.Phase{Status: rule.status}, Try: rule.try, Gateway: &state.GatewayIndex{FailedStarts: rule.failedStarts}}
		if rule.failedStarts > 0 {
			run.Start.Door = event.Gateway
		}
		if got := turn.OutOfTries(run, belaytype.Limits{Tries: 3}); !holds(got, rule.want) {
			t.Errorf("%s: got %q, want %q", rule.name, got, rule.want)
		}
	}
}

func TestInputAndOutputTokensAreLimitedTogether(t *testing.T) {
	run := &state.Run{Usage: model.Usage{InputTokens: 70, OutputTokens: 30}}
	for limit, want := range map[int]string{0: "", 101: "", 100: "used 100 tokens"} {
		if got := turn.OutOfTokens(run, belaytype.Limits{Tokens: limit}); !holds(got, want) {
			t.Errorf("with a limit of %d: got %q, want %q", limit, got, want)
		}
	}
}

func TestANewTryAsksTheModelOnceMore(t *testing.T) {
	run := &state.Run{TryBegan: 5}
	for done, want := range map[int]bool{4: false, 6: true} {
		if got := turn.VerdictStands(state.Turn{Answer: state.Step{Done: done}}, run); got != want {
			t.Errorf("the verdict on a turn that ended at %d: got %v", done, got)
		}
	}
}

func TestATripwireNamesItsStep(t *testing.T) {
	run := state.New("r")
	if err := run.Apply(&event.Event{Type: event.Started, Start: &event.Start{Door: event.Flow}}); err != nil {
		t.Fatal(err)
	}
	if id, reason := turn.Tripwire(run); id != "" || reason != "" {
		t.Errorf("before any call: got %q, %q", id, reason)
	}
	if err := run.Apply(&event.Event{Type: event.Finished, Step: "1", Call: &event.Call{Tool: "pay"}, Result: new(results["stop"])}); err != nil {
		t.Fatal(err)
	}
	if id, reason := turn.Tripwire(run); id != "1" || !holds(reason, "pay stopped the run") {
		t.Errorf("got %q, %q", id, reason)
	}
	if got := describe(turn.Stopped(), nil); !holds(got, "failed: not run") {
		t.Errorf("a call that the tripwire kept back: got %q", got)
	}
}
