package engine

import (
	"cmp"
	"context"
	"strings"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/transcript"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

func innerPrompt(arguments string) string {
	object := schema.Object(arguments)
	if prompt, ok := object["prompt"].(string); ok && len(object) == 1 && strings.TrimSpace(prompt) != "" {
		return prompt
	}
	return cmp.Or(strings.TrimSpace(arguments), "{}")
}

// runInner runs an agent as the route of a call. Its steps are journaled under that call.
func (o *owner) runInner(ctx context.Context, agent *belaytype.Agent, c *turn.Call) (string, error) {
	if err := o.checkCostsOf(agent); err != nil {
		return "", err
	}
	inner := &loop{owner: o, parent: c.ID, talk: new(transcript.Transcript)}
	prompt := []model.Part{{Text: innerPrompt(c.Arguments.Text)}}
	ctx, span := o.shared.Tracer.Inner(ctx, agent.Name, prompt)
	output, err := inner.run(ctx, agent, prompt)
	span.Leave(output, err)
	return output, err
}

// handoffPrefix begins the name of a tool that hands the conversation over to another agent.
const handoffPrefix = "transfer_to_"

func handoffTool(next *belaytype.Agent) *belaytype.Tool {
	return &belaytype.Tool{Name: handoffPrefix + next.Name,
		Description: strings.TrimSpace("Hand the conversation over to " + next.Name + ". " + next.Description)}
}

// handoffOf returns the agent that a tool hands the conversation over to, or nil.
func handoffOf(agent *belaytype.Agent, tool string) *belaytype.Agent {
	return lists.First(agent.Handoffs, func(next *belaytype.Agent) bool { return tool == handoffPrefix+next.Name })
}

// transfer answers a handoff. Of several in one answer, the first is taken.
func (l *loop) transfer(s state.Step, to *belaytype.Agent) *event.Result {
	for _, other := range l.log.Turn(state.TurnOf(s.ID)).Calls {
		if other.Result != nil && other.Result.Handoff != "" {
			return turn.Failure("not transferred: the conversation has gone to " + other.Result.Handoff)
		}
	}
	return &event.Result{Outcome: event.Succeeded, Handoff: to.Name, Sealed: mask.Sealed{Text: "Transferred. You are now " + to.Name + "."}}
}

// handOff passes the conversation to the agent that the turn transferred to.
func (l *loop) handOff(t state.Turn) error {
	from := l.tools.agent
	transfer := lists.First(t.Calls, func(call state.Step) bool { return call.Result.Handoff != "" }).Result
	if transfer == nil {
		return nil
	}
	next := handoffOf(from, handoffPrefix+transfer.Handoff)
	if next == nil {
		return refuse.Usagef("run %q was handed over to agent %q, which is no longer among the handoffs of %q; put it back, or cancel the run",
			l.in.RunID, transfer.Handoff, from.Name)
	}
	l.tools = &toolbox{agent: next}
	return nil
}
