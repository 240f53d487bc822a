package transcript

import (
	"fmt"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
)

// Replay adds an earlier run of the session, however it ended.
func (tr *Transcript) Replay(run *state.Run) {
	// A prompt that no model answered, such as one that a guardrail stopped, is
	// not passed on to the next run's.
	if run.Step(state.ChildID("", 1)).Result == nil {
		return
	}
	tr.Prompt(run.Start.Prompt)
	plain := turn.Rules{Tool: func(string) turn.ToolRules { return turn.ToolRules{Poll: true} }}
	for n := 1; ; n++ {
		t := run.Turn(state.ChildID("", n))
		if t.Answer.Result == nil {
			tr.TellOfEarlier(run.LeftOvers())
			tr.tellOfUndone(run)
			return
		}
		for i, call := range t.Calls {
			if call.Result == nil {
				t.Calls[i].Result = cutShort(run, call)
			}
		}
		tr.Add(t, plain)
		tr.Diagnosed(run.Step(state.ReflectionID(t.Answer.ID)))
	}
}

// cutShort stands for the result of a call that its run did not finish. It is no
// write in doubt, since one of those blocks the session.
func cutShort(run *state.Run, call state.Step) *event.Result {
	changes := run.ChangesUnder(call.ID)
	text := "the run ended before this call had any effect"
	if len(changes) > 0 {
		text = "the run ended before this call finished. It had already done this:"
	}
	for _, change := range changes {
		text += fmt.Sprintf("\n%s(%s): %s", change.Tool, mask.Cut(change.Arguments.Text, maxQuote), mask.Cut(change.Result.Text, maxQuote))
	}
	return &event.Result{Outcome: event.Failed, Sealed: mask.Sealed{Text: text}, Changed: len(changes) > 0}
}
