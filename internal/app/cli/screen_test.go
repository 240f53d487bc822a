package cli

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
)

// steering has a title, a link, a clipboard write, their C1 forms, a return, a backspace,
// bidi controls, a line separator, hidden characters and a byte that is not UTF-8.
const steering = "a\x1b]0;t\x07\x1b]8;;http://x\x1b\\\x1b]52;c;eA==\x07\x1b[2J\u009b2J\u009d0;t\u009c\rb\b\x7f" +
	"\u202e\u2066\u200f\u2028\u200b\ufeff\U000e0041\x9bz"

func wantOnlyText(t *testing.T, what, shown string) {
	t.Helper()
	if !utf8.ValidString(shown) || strings.ContainsAny(shown, "\x1b\x07\u009b\u009c\u009d\r\b\x7f\u202e\u2066\u200f\u2028\u200b\ufeff\U000e0041") ||
		!strings.Contains(shown, `a\u001b]0;t`) {
		t.Errorf("%s: got %q", what, shown)
	}
}

func TestEveryFieldReachesATerminalAsText(t *testing.T) {
	t.Parallel()
	const x = steering
	attempt := belay.Attempt{Route: x, Class: x, Rule: x, Message: x, Decision: x}
	step := belay.Step{ID: x, Kind: x, Tool: x, Arguments: x, Key: x, Status: x, Text: x + "!", Diagnosis: x, Attempts: []belay.Attempt{attempt}}
	answer := belay.Step{ID: x, Kind: x, Status: belay.StepSucceeded, Text: x}
	problems := []belay.Problem{{Step: x, Tool: x, Message: x}}
	timeline := &belay.Timeline{Prompt: x, Steps: []belay.Step{step, answer}, Marks: []belay.Mark{{Kind: x, Step: x, Reason: x, Source: x}},
		Result: belay.Result{RunID: x, Agent: x, Session: x, Status: x, Output: x, Reason: x, Degraded: problems, Unrecovered: problems, Warnings: []string{x}}}
	rows := []belay.StatsRow{{Name: x, Classes: map[failure.Class]int{x: 1}}}

	for name, show := range map[string]func(*app){
		"show":        func(a *app) { timelineView{screen: a.out, Timeline: timeline}.print() },
		"show --full": func(a *app) { timelineView{screen: a.out, Timeline: timeline, full: true}.print() },
		"JSON":        func(a *app) { _ = a.out.printJSON(timeline) },
		"a list":      func(a *app) { a.out.table([]string{"ID", "STATUS"}, [][]string{{x, x}}) },
		"stats":       func(a *app) { statsView{a.out, &belay.Stats{Tools: rows, Models: rows}}.print() },
		"an error":    func(a *app) { a.exit(&belay.FailedError{RunID: x, Reason: x}) },
		"an answer":   func(a *app) { a.newProgress(runOptions{}).answer(x) },
		"a pause": func(a *app) {
			for _, kind := range []belay.PendingKind{belay.PendingUnknown, belay.PendingApproval, belay.PendingEscalated, belay.PendingWaiting} {
				a.adviseNext(a.err, &belay.Result{RunID: x, Pending: []belay.Pending{{Step: x, Tool: x, Kind: kind, Reason: x, Arguments: x, Key: x}}})
			}
		},
		"progress": func(a *app) {
			p := a.newProgress(runOptions{})
			for _, kind := range []belay.EventKind{belay.EventStepStarted, belay.EventAttempt, belay.EventStepEnded, belay.EventNotice} {
				p.show(belay.Event{Kind: kind, Step: &step, Attempt: &attempt, Text: x})
				p.show(belay.Event{Kind: kind, Step: &answer, Attempt: &attempt, Text: x})
			}
		},
	} {
		a, shown := onFakeTerminal()
		show(a)
		wantOnlyText(t, name, shown.String())
	}
}

func onFakeTerminal() (*app, *strings.Builder) {
	shown := new(strings.Builder)
	terminal := &screen{w: shown, terminal: true, columns: 2000}
	return &app{out: terminal, err: terminal}, shown
}

func TestAStreamIsTextWhereverItIsSplit(t *testing.T) {
	t.Parallel()
	for i := range len(steering) {
		a, shown := onFakeTerminal()
		p := a.newProgress(runOptions{})
		p.show(belay.Event{Kind: belay.EventText, Text: steering[:i]})
		p.show(belay.Event{Kind: belay.EventText, Text: steering[i:]})
		wantOnlyText(t, steering[:i], shown.String())
	}
}

func TestProgressWidensItsColumns(t *testing.T) {
	t.Parallel()
	a, shown := onFakeTerminal()
	p := a.newProgress(runOptions{})
	p.line(&belay.Step{ID: "1.0/1.0", Tool: "list_allowed_folders"}, plain, "calling", "", "")
	p.line(&belay.Step{ID: "2", Kind: belay.KindModel}, plain, "asking", "", "")
	if want := "1.0/1.0 list_allowed_folders calling\n2       model                asking\n"; shown.String() != want {
		t.Errorf("got\n%swant\n%s", shown, want)
	}
}

func TestSpellingOutLosesNothing(t *testing.T) {
	t.Parallel()
	const ordinary = "naïve 請求書 فاتورة\u200cها 👩\u200d💻\n\tnext"
	wantExactly(t, harmless(ordinary), ordinary)

	a, shown := onFakeTerminal()
	text, decoded := strings.ToValidUTF8(steering, ""), ""
	_ = a.out.printJSON(text)
	if err := json.Unmarshal([]byte(shown.String()), &decoded); err != nil {
		t.Fatal(err)
	}
	wantExactly(t, decoded, text)
}
