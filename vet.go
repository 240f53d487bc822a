package belay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// vetPrompt runs the input guardrails, unless the model has already been asked.
func (l *loop) vetPrompt(ctx context.Context, prompt []model.Part) error {
	if l.log.Step(state.ChildID(l.parent, 1)).Begun() {
		return nil
	}
	rejection, err := l.guard(ctx, l.tools.agent.InputGuardrails, model.Text(prompt))
	if rejection != nil {
		return &step.Failure{Step: l.parent, Reason: l.blame("a guardrail rejected the prompt: " + rejection.Text)}
	}
	return err
}

// guard returns the rejection by the first guardrail that fails. One that panics
// has not passed the text, and is a tripwire.
func (l *loop) guard(ctx context.Context, guardrails []Guardrail, text string) (rejection *event.Result, err error) {
	defer func() {
		if value := recover(); value != nil {
			rejection, err = l.tripwire(fmt.Sprint("a guardrail panicked: ", value)), nil
		}
	}()
	for _, guardrail := range guardrails {
		switch err := guardrail(ctx, text); {
		case err == nil:
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case isStop(err):
			return l.tripwire(err.Error()), nil
		default:
			return l.correction("%v", err), nil
		}
	}
	return nil, nil
}

func (l *loop) correction(format string, args ...any) *event.Result {
	return l.x.Reject(event.Correction, fmt.Sprintf(format, args...))
}

func (l *loop) tripwire(reason string) *event.Result {
	result := l.x.Reject(event.Failed, reason)
	result.Fatal = true
	return result
}

// vetAnswer journals the rejection of a final answer, if there is cause for one.
func (l *loop) vetAnswer(ctx context.Context, turn state.Turn) error {
	if turn.Vetting.Result != nil {
		return nil
	}
	id, output := turn.Answer.ID, l.tools.agent.outputOf(turn)
	rejection, err := l.rejectAnswer(ctx, output)
	switch {
	case err != nil:
		return err
	case rejection != nil:
		if l.streams() {
			l.say(EventReset, id, "")
		}
		return l.x.Finish(ctx, state.VettingID(id), rejection)
	case !l.streams() && l.parent == "":
		l.say(EventText, id, output)
	}
	if turn.Answer.Result.Answer.Finish == model.Truncated {
		return l.warn(l.blame("the answer was cut off at the model's output limit; raise that in the model's options"))
	}
	return nil
}

func (l *loop) rejectAnswer(ctx context.Context, output string) (*event.Result, error) {
	if call, failed := l.talk.FailedRequirement(l.rules()); failed {
		return l.tripwire(fmt.Sprintf("the tool %s is required, and its last call (step %s) did not succeed: %s",
			call.Tool, call.ID, call.Result.Text)), nil
	}
	if strings.TrimSpace(output) == "" {
		return l.correction("it was empty"), nil
	}
	agent := l.tools.agent
	if len(agent.Output) > 0 {
		value, err := schema.Parse(output)
		if err != nil {
			return l.correction("it must be JSON and nothing else: %v", err), nil
		}
		compiled, _ := schema.Compile(agent.Output)
		if err := compiled.Validate(value); err != nil {
			return l.correction("it does not satisfy the schema: %v", err), nil
		}
	}
	return l.guard(ctx, agent.OutputGuardrails, output)
}

// outputInstructions ask for typed output in words, which works with any model,
// also where a provider's own switch for it excludes tools.
func (a *Agent) outputInstructions() string {
	if len(a.Output) == 0 {
		return ""
	}
	return "\n\nYour final answer must be only JSON that satisfies this schema:\n" + string(a.Output)
}

// outputOf returns a final answer's text; if that should be JSON, without the
// code fence that models like to put around it.
func (a *Agent) outputOf(turn state.Turn) string {
	text := model.Text(turn.Answer.Result.Answer.Parts)
	if len(a.Output) == 0 {
		return text
	}
	text = strings.TrimSpace(text)
	if inner, fenced := strings.CutPrefix(text, "```"); fenced && strings.HasSuffix(inner, "```") {
		text = strings.TrimSpace(strings.TrimPrefix(strings.TrimSuffix(inner, "```"), "json"))
	}
	return text
}

// vetCall returns a call that may go to the executor, or else its result.
func (l *loop) vetCall(ctx context.Context, turn state.Turn, s state.Step) (*call, *event.Result, error) {
	if l.tools.byName[s.Tool] == nil {
		if err := l.stock(ctx, true); err != nil {
			return nil, nil, err
		}
	}
	c := &call{Step: s, tool: l.tools.byName[s.Tool]}
	unreadable := c.read(l.x)
	if l.insideAgent(s) {
		if c.tool == nil || len(c.tool.agents()) == 0 {
			return nil, nil, usagef("step %s of run %q is inside an agent, but the tool %s no longer leads to one; put it back, or cancel the run",
				s.ID, l.in.RunID, s.Tool)
		}
		return c, nil, nil
	}
	// A call that may have run, or that a person has a say in, can no longer be
	// rejected, whatever has been edited since. At worst it has nowhere to go.
	decided := s.Approved && l.tools.unlisted != nil || s.Hold != nil && (s.Hold.Kind != event.Waiting || l.tools.unlisted != nil)
	if s.Doubt != nil || c.tool == nil && decided {
		if c.tool == nil || unreadable != nil {
			c.tool = &Tool{Name: s.Tool, Effect: Write, OnExhausted: ExhaustedEscalate, OnRepeat: RepeatRun}
		}
		return c, nil, nil
	}

	switch {
	case turn.Answer.Result.Answer.Finish == model.Truncated:
		return nil, l.correction("the answer was cut off at the output limit, so none of its calls was run; send less at once"), nil
	case c.tool == nil:
		return nil, l.noSuchTool(s.Tool), nil
	case unreadable != nil:
		return nil, l.correction("%v", unreadable), nil
	case c.tool.handoff != nil:
		return nil, l.transfer(turn, s, c.tool.handoff), nil
	case len(c.tool.agents()) > 0 && strings.Count(s.ID, "/") >= maxDepth:
		return nil, l.correction("agents are already nested %d deep, which is the limit; do the work yourself", maxDepth), nil
	}
	if err := c.tool.schema().Validate(c.values); err != nil {
		return nil, l.correction("the arguments do not satisfy the tool's schema: %v", err), nil
	}
	if err := c.checkOnceBy(); err != nil {
		return nil, l.correction("%v", err), nil
	}
	rejection, err := l.guard(ctx, c.tool.Guardrails, c.arguments)
	return c, rejection, err
}

func (l *loop) noSuchTool(name string) *event.Result {
	if l.tools.unlisted != nil {
		return l.x.Reject(event.Failed, fmt.Sprintf("the tool %s is not available now: a server that may offer it is down", name))
	}
	result := l.correction(event.NoSuchTool+"%q; the tools are: %s", name,
		strings.Join(slices.Sorted(maps.Keys(l.tools.byName)), ", "))
	result.Invented = true
	return result
}

// transfer answers a handoff. Of several in one answer, the first is taken.
func (l *loop) transfer(turn state.Turn, s state.Step, to *Agent) *event.Result {
	for _, other := range l.log.Turn(turn.Answer.ID).Calls {
		if other.ID != s.ID && other.Result != nil && other.Result.Handoff != "" {
			return l.x.Reject(event.Failed, "not transferred: the conversation has gone to "+other.Result.Handoff)
		}
	}
	return &event.Result{Outcome: event.Succeeded, Handoff: to.Name, Sealed: mask.Sealed{Text: "Transferred. You are now " + to.Name + "."}}
}
