package state_test

import (
	"strings"
	"testing"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
)

var (
	undoAsked  = event.Event{Type: event.UndoAsked}
	afterwards = event.Event{Type: event.Started, Start: &event.Start{Door: event.Agent, Nonce: "n", Rewind: &event.Rewind{Copied: 1}}}
)

func changed(id string) event.Event {
	return finished(id, event.Result{Outcome: event.Succeeded, Changed: true})
}

// leftOver brings a write of the tool a from the run that was rewound. Those with one digest are equal.
func leftOver(id, digest string) event.Event {
	e := changed(state.LeftOverID(1, id))
	e.Call, e.Intent = &event.Call{Tool: "a", Digest: digest}, new(event.Intent)
	return e
}

func taking(id, leftOver string) event.Event {
	return finished(id, event.Result{Outcome: event.Skipped, Changed: true, Earlier: state.LeftOverID(1, leftOver)})
}

func TestWhatIsToBeUndone(t *testing.T) {
	two := log{answer("1", "a", "b"), changed("1.1"), changed("1.0")}
	idempotent := leftOver("1.0", "")
	idempotent.Intent = nil
	rules[string]{
		{"the last to finish comes first", two, "1.0 1.1"},
		{"a read, a failure and a skipped write are nothing", log{answer("1", "a", "b", "c"), ok("1.0"), ended("1.1", event.Failed),
			finished("1.2", event.Result{Outcome: event.Skipped, Changed: true})}, ""},
		{"an inner agent's calls count in place of its own", log{answer("1", "clerk"), answer("1.0/1", "a"), changed("1.0/1.0"), changed("1.0")}, "1.0/1.0"},
		{"an undo is not undone", two.then(undoAsked, calling("a", changed("1.0.undo"))), "1.1"},
		{"one that was denied is not asked for again", two.then(undoAsked, calling("a", ended("1.0.undo", event.Denied))), "1.1"},
		{"one in doubt is still to do", two.then(undoAsked, calling("a", intended("1.0.undo")), lost("1.0.undo")), "1.0 1.1"},
		{"a left-over counts once, whoever has its result", log{afterwards, leftOver("1.0", "x"), answer("1", "a"), taking("1.0", "1.0")}, "earlier-1/1.0"},
		{"an idempotent left-over gives way to an equal call", log{afterwards, idempotent, answer("1", "a"), changed("1.0")}, "1.0"},
		{"but not to another", log{afterwards, idempotent, answer("1", "a 2"), changed("1.0")}, "1.0 earlier-1/1.0"},
	}.check(t, func(run *state.Run) string { return ids(run.ToUndo("")) })
}

func TestWhatPrecedesAStep(t *testing.T) {
	rules[string]{
		{"earlier turns and earlier calls of its answer do, whenever they finish", log{answer("1", "a"), ok("1.0"), answer("2", "a", "b", "c"), ok("2.2"), ok("2.1"), ok("2.0")}, "1 1.0 2 2.0"},
		{"a call with no result does not", log{answer("1", "a"), ok("1.0"), answer("2", "a", "b"), held("2.0", event.Approval)}, "1 1.0 2"},
		{"a left-over does if the step that got its result does", log{afterwards, leftOver("1.0", "x"), leftOver("2.0", "y"),
			answer("1", "a"), taking("1.0", "1.0"), answer("2", "b", "a"), taking("2.1", "2.0")}, "1 1.0 2 earlier-1/1.0"},
	}.check(t, func(run *state.Run) string {
		var before []state.Step
		for _, s := range run.Steps() {
			if run.Precedes(s, "2.1") {
				before = append(before, s)
			}
		}
		return ids(before)
	})
}

func TestWhichLeftOversAreFree(t *testing.T) {
	three := log{afterwards, leftOver("1", "x"), leftOver("2", "x"), leftOver("3", "y")}
	rules[string]{
		{"the first equal one, and the last of the tool", three, "1 3 "},
		{"each goes to one step", three.then(taking("1", "1")), "2 3 1"},
		{"in any order", three.then(taking("1", "3"), taking("2", "2")), "1 1 2"},
		{"until none is left", three.then(taking("1", "1"), taking("2", "3"), taking("3", "2")), "  2"},
	}.check(t, func(run *state.Run) string {
		return strings.ReplaceAll(ids([]state.Step{run.EqualLeftOver("x"), run.LastLeftOver("a"), run.TakenLeftOver("x")}), "earlier-1/", "")
	})
}

func TestWhichWaitGetsASignal(t *testing.T) {
	signal := func(name, value string) event.Event {
		return event.Event{Type: event.Signalled, Signal: &event.Signal{Name: name, Value: mask.Sealed{Text: value}}}
	}
	// waits begins a wait, whose deadline is the time of the event with an index, if that is not zero.
	waits := func(id string, until int) event.Event {
		e := event.Event{Type: event.Held, Step: id, Hold: &event.Hold{Kind: event.ForSignal, Name: "paid"}}
		if until > 0 {
			e.Hold.Until = second(until)
		}
		return e
	}
	x, y := signal("paid", "x"), signal("paid", "y")
	rules[string]{
		{"the oldest wait", log{waits("2", 0), waits("1", 0), x}, "2:x"},
		{"signals that came early go in order", log{x, y, waits("1", 0), waits("2", 0)}, "1:x 2:y"},
		{"a wait takes one", log{waits("1", 0), x, y, waits("1", 0)}, "1:x kept"},
		{"and only of its name", log{signal("sent", "x"), waits("1", 0), signal("sent", "y")}, "kept kept"},
		{"one that is stored at the deadline wins", log{waits("1", 2), x}, "1:x"},
		{"a later one is kept for the next wait", log{waits("1", 1), x, waits("2", 0)}, "2:x"},
		{"a wait that ends without its signal passes it on", log{waits("1", 0), x, waits("2", 0), ended("1", event.Failed)}, "2:x"},
		{"or puts it back in its place", log{waits("1", 0), x, y, ended("1", event.Failed), waits("2", 0)}, "2:x kept"},
	}.check(t, func(run *state.Run) string {
		var got []string
		for _, s := range run.Steps() {
			if signal := s.Heard().Signal; signal != nil {
				got = append(got, s.ID+":"+signal.Value.Text)
			}
		}
		return strings.TrimSpace(strings.Join(got, " ") + strings.Repeat(" kept", run.KeptSignals()))
	})
	rules[bool]{
		{"a signal that a wait takes makes a paused run due", log{waits("1", 0), paused, x}, true},
		{"one that none takes does not", log{waits("1", 0), paused, signal("sent", "x")}, false},
		{"a request to undo makes any run due", log{cancelled, undoAsked}, true},
	}.check(t, func(run *state.Run) bool { return !run.Wake.IsZero() })
}
