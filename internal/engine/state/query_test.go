package state_test

import (
	"testing"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/model"
)

func declined(id string) event.Event {
	return finished(id, event.Result{Outcome: event.Failed, Write: true})
}

func TestTheResultListsWhatDidNotWork(t *testing.T) {
	type lists struct{ unrecovered, leftUnmade, degraded string }
	first := log{answer("1", "pay order-1")}
	rules[lists]{
		{"a success is not listed", first.then(ok("1.0")), lists{}},
		{"a failure is", first.then(declined("1.0")), lists{unrecovered: "1.0"}},
		{"a correction is", first.then(ended("1.0", event.Correction)), lists{unrecovered: "1.0"}},
		{"a denial is not", first.then(ended("1.0", event.Denied)), lists{}},
		{"a call of no tool is not", first.then(finished("1.0", event.Result{Outcome: event.Correction, Invented: true})), lists{}},
		{"a failed model request is not", log{ended("1", event.Failed)}, lists{}},
		{"a stand-in's answer is listed as degraded", first.then(ended("1.0", event.Degraded)), lists{degraded: "1.0"}},
		{"a later success makes up for a failure", first.then(declined("1.0"), answer("2", "pay order-1"), ok("2.0")), lists{}},
		{"so does an earlier write that stands in", first.then(declined("1.0"), answer("2", "pay order-1"), ended("2.0", event.Skipped)), lists{}},
		{"a stand-in's answer does not", first.then(declined("1.0"), answer("2", "pay order-1"), ended("2.0", event.Degraded)), lists{unrecovered: "1.0", degraded: "2.0"}},
		{"another tool's success does not", first.then(declined("1.0"), answer("2", "mail order-1"), ok("2.0")), lists{unrecovered: "1.0"}},
		{"a success in the same answer does not", log{answer("1", "pay a", "pay b"), declined("1.0"), ok("1.1")}, lists{unrecovered: "1.0"}},
		{"a declined write stays listed when another order's succeeds", first.then(declined("1.0"), answer("2", "pay order-2"), ok("2.0")), lists{leftUnmade: "1.0"}},
		{"it stays listed when it is then denied", first.then(declined("1.0"), answer("2", "pay order-1", "pay order-2"), ended("2.0", event.Denied), ok("2.1")), lists{leftUnmade: "1.0"}},
		{"every declined write does", log{answer("1", "pay a", "pay b"), declined("1.0"), declined("1.1"), answer("2", "pay c"), ok("2.0")}, lists{leftUnmade: "1.0 1.1"}},
		{"a failed read does not", first.then(ended("1.0", event.Failed), answer("2", "pay order-2"), ok("2.0")), lists{}},
		{"nor does a write whose arguments were corrected", first.then(finished("1.0", event.Result{Outcome: event.Correction, Write: true}), answer("2", "pay order-2"), ok("2.0")), lists{}},
		{"an approved call whose tool was renamed is listed", first.then(approved("1.0"), finished("1.0", event.Result{Outcome: event.Correction, Invented: true})), lists{leftUnmade: "1.0"}},
		{"an inner agent's failure is its call's too", first.then(answer("1.0/1", "mail"), failedAt("1.0/1.0")), lists{unrecovered: "1.0 1.0/1.0"}},
		{"until a new try takes it up", first.then(failedAt("1.0"), retried), lists{}},
	}.check(t, func(run *state.Run) lists {
		return lists{ids(run.Unrecovered()), ids(run.LeftUnmade()), ids(run.Degraded())}
	})
}

func TestCorrectionsAreCountedByTurn(t *testing.T) {
	wrong := func(id string) event.Event { return ended(id, event.Correction) }
	rules[int]{
		{"those of one turn count once", log{wrong("1.0"), wrong("1.1")}, 1},
		{"an inner agent's turns count too", log{wrong("1.0"), wrong("1.1/1.0"), wrong("2.vetting")}, 3},
		{"other failures do not count", log{declined("1.0")}, 0},
		{"a new try clears nothing", log{wrong("1.0"), runFailed, retried}, 1},
	}.check(t, (*state.Run).Corrections)
}

func TestWhatAnInnerAgentHasChanged(t *testing.T) {
	changed := func(id string) event.Event {
		return finished(id, event.Result{Outcome: event.Succeeded, Changed: true})
	}
	rules[string]{
		{"reads change nothing", log{answer("1.0/1", "look"), ok("1.0/1.0")}, ""},
		{"the writes of every turn count", log{answer("1.0/1", "pay"), changed("1.0/1.0"), answer("1.0/2", "pay"), changed("1.0/2.0")}, "1.0/1.0 1.0/2.0"},
		{"so do those of an unfinished agent within it", log{answer("1.0/1", "agent"), answer("1.0/1.0/1", "pay"), changed("1.0/1.0/1.0")}, "1.0/1.0/1.0"},
	}.check(t, func(run *state.Run) string { return ids(run.ChangesUnder("1.0")) })
}

func TestATurnHoldsAllItsCallsInOrder(t *testing.T) {
	if got := ids(log{answer("1", "a", "b", "c"), ok("1.2")}.fold(t).Turn("1").Calls); got != "1.0 1.1 1.2" {
		t.Errorf("got %q", got)
	}
}

func TestWhichAnswersAreFinal(t *testing.T) {
	rules[bool]{
		{"one without calls", log{answer("1")}, true},
		{"not one with calls", log{answer("1", "pay")}, false},
		{"not one that the model means to continue", log{finished("1", event.Result{Answer: &model.Answer{Finish: model.Unfinished}})}, false},
		{"not bad output", log{ended("1", event.Correction)}, false},
		{"not one that has yet to come", log{lost("1")}, false},
	}.check(t, func(run *state.Run) bool { return run.Turn("1").Final() })
}

func TestATurnIsDoneWithItsLastStep(t *testing.T) {
	rules[int]{
		{"its answer", log{answer("1")}, 1},
		{"the rejection of its answer", log{answer("1"), ended("1.vetting", event.Correction)}, 2},
		{"the call that finished last", log{answer("1", "a", "b"), ok("1.1"), ok("1.0")}, 3},
	}.check(t, func(run *state.Run) int { return run.Turn("1").Done() })
}

func TestWhichGatewayTurnsAreUnserved(t *testing.T) {
	placed := func(e event.Event) log {
		e.Place = &event.Place{}
		return log{gateway, e}
	}
	asked, corrected := placed(answer("1", "pay")), ended("1.0", event.Correction)
	rules[bool]{
		{"bad output", placed(ended("1", event.Correction)), true},
		{"an answer that was withheld", placed(answer("1")).then(event.Event{Type: event.Withheld, Step: "1"}, event.Event{Type: event.Forwarded, Step: "1"}), true},
		{"an answer whose calls were all corrected", asked.then(corrected), true},
		{"an answer whose calls were all skipped", asked.then(ended("1.0", event.Skipped)), true},
		{"not one that was served", asked.then(served(event.Serving{Calls: []int{0}}), corrected), false},
		{"not one whose call a person has resolved", asked.then(ok("1.0"), event.Event{Type: event.Forwarded, Step: "1"}), false},
		{"not one whose call a person has denied", asked.then(ended("1.0", event.Denied)), false},
		{"not a final answer", placed(answer("1")), false},
		{"not a turn of Belay's own loop", log{answer("1", "pay"), corrected}, false},
	}.check(t, func(run *state.Run) bool { return run.Turn("1").Unserved() })
}

func TestTheDiagnosisIsWhatTheModelSaidNext(t *testing.T) {
	second := answer("7")
	second.Place = &event.Place{After: "1"}
	rules[string]{
		{"its reflection", log{answer("1.reflection"), answer("2")}, "said in 1.reflection"},
		{"else its next answer", log{ended("1.reflection", event.Failed), answer("2")}, "said in 2"},
		{"behind the gateway, the next answer of that conversation", log{gateway, answer("2"), second}, "said in 7"},
		{"nothing before it has answered", log{}, ""},
	}.check(t, func(run *state.Run) string { return run.Diagnosis("1.0") })
	if got := (log{answer("1.0/10")}).fold(t).Diagnosis("1.0/9.0"); got != "said in 1.0/10" {
		t.Errorf("in an inner agent: got %q", got)
	}
}

func TestAPlainRepeatOfAWrite(t *testing.T) {
	type repeat struct{ found, followed bool }
	write := func(id, signature string, after int) event.Event {
		return intent(id, event.Intent{Signature: signature, After: after})
	}
	paid := log{write("1.0", "pay", 1), ok("1.0")}
	rules[repeat]{
		{"an equal write of an earlier turn is found", paid, repeat{true, false}},
		{"a different write has come between them", paid.then(write("2.0", "refund", 3), ok("2.0")), repeat{true, true}},
		{"a different write that failed has not", paid.then(write("2.0", "refund", 3), declined("2.0")), repeat{true, false}},
		{"a write that failed is not repeated", log{write("1.0", "pay", 1), declined("1.0")}, repeat{}},
		{"one of the same answer counts only for never", log{write("3.1", "pay", 1), ok("3.1")}, repeat{true, true}},
		{"a write beside it has not come between", log{answer("1", "pay", "refund")}.then(paid...).then(write("1.1", "refund", 1), ok("1.1")), repeat{true, false}},
		{"unless its intent says that it waited, as in format 1", log{answer("1", "pay", "refund")}.then(paid...).then(write("1.1", "refund", 4), ok("1.1")), repeat{true, true}},
	}.check(t, func(run *state.Run) repeat {
		next, equal := state.Step{ID: "3.0", Asked: run.Length}, event.Intent{Signature: "pay"}
		found := run.Repeated(next, equal, state.AllRepeats, nil) != nil
		return repeat{found, found && run.Repeated(next, equal, state.StandingRepeats, nil) == nil}
	})
}
