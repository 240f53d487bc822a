//go:build unix

package cli

import (
	"os"
	"regexp"
	"testing"

	"github.com/belay/belay"
)

func TestShowSaysWhoDecidedAndWhatTheModelMadeOfAFailure(t *testing.T) {
	t.Parallel()
	f := configured(t, newModel(t, reply{tool: "charge", arguments: "{"}, reply{text: "I left a brace open.", tool: "charge", arguments: "{}"}, charge),
		newService(t).tool("approve: true"))
	p, keyboard := f.onTerminal("run", "--run-id", "r", "Charge it.")
	p.out.await(t, "Allow it?")
	keyboard("no\nToo large.\n\n")
	p.exits(3)
	f.belay(0, "approve", "r", "3.0")
	f.belay(0, "cancel", "r")

	host, _ := os.Hostname()
	shown := regexp.MustCompile(`by cli [^@\n]+@`+regexp.QuoteMeta(host)).ReplaceAllString(f.belay(0, "show", "r").out.String(), "by ME")
	t.Log("\n" + shown)
	wantInOrder(t, shown, "not valid JSON", "diagnosis: I left a brace open.", "-- denied", "by ME, Too large.", "-- approved", "by ME", "-- cancelled", "by ME")
}

func TestShowTellsATakeoverFromACrash(t *testing.T) {
	t.Parallel()
	a, shown := onFakeTerminal()
	timelineView{screen: a.out, Timeline: &belay.Timeline{Marks: []belay.Mark{{Kind: belay.MarkCrashed}, {Kind: belay.MarkCrashed, Takeover: true}}}}.print()
	wantInOrder(t, shown, "-- crashed", "-- taken over", "may still be alive")
}

func TestShowDoesNotCallASubmittedRunResumed(t *testing.T) {
	t.Parallel()
	a, shown := onFakeTerminal()
	marks := []belay.Mark{{Kind: belay.MarkResumed}, {Kind: belay.MarkPaused}, {Kind: belay.MarkResumed}}
	timelineView{screen: a.out, Timeline: &belay.Timeline{Marks: marks}}.print()
	wantInOrder(t, shown, "-- taken up", "-- paused", "-- resumed")
}
