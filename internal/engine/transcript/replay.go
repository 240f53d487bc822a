package transcript

import (
	"fmt"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
)

// Replay adds an earlier run of the session, however it ended.
func (c *Conversation) Replay(run *state.Run) {
	// A prompt that no model answered, such as one that a guardrail stopped, is
	// not passed on to the next run's.
	if run.Step(state.ChildID("", 1)).Result == nil {
		return
	}
	c.Prompt(run.Start.Prompt)
	plain := Rules{Tool: func(string) ToolRules { return ToolRules{Poll: true} }}
	for n := 1; ; n++ {
		turn := run.Turn(state.ChildID("", n))
		if turn.Answer.Result == nil {
			return
		}
		for i, call := range turn.Calls {
			if call.Result == nil {
				turn.Calls[i].Result = cutShort(run, call)
			}
		}
		c.Add(turn, plain)
		c.Diagnosed(run.Step(state.ReflectionID(turn.Answer.ID)))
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
