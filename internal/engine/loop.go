package engine

import (
	"context"
	"fmt"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/transcript"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/model"
)

// loop is one agent's conversation within a run. It always starts at the first
// turn: steps that have finished answer from the journal, so continuing a run and
// making it are the same code.
type loop struct {
	*owner
	// parent is the call that runs this agent, or "" for the outermost.
	parent string
	talk   *transcript.Transcript
	// tools and its agent change with a handoff.
	tools *toolbox
	// prompt is the text that the conversation is to answer.
	prompt string
	// noted is set once the model has been told of the run's left-over writes.
	noted bool
}

// converse is the work of a run whose steps a model chooses.
func converse(ctx context.Context, o *owner) (string, error) {
	if o.undoing() {
		tools := &toolIndex{eng: o.Engine, nonce: o.x.Nonce}
		tools.add(o.agent)
		return "", o.unwind(ctx, tools.find)
	}
	talk, edits := o.session.history()
	o.x.Inherited = edits
	prompt := step.View(o.log, func(run *state.Run) []model.Part { return run.Start.Prompt })
	return (&loop{owner: o, talk: talk}).run(ctx, o.agent, prompt)
}

func (l *loop) run(ctx context.Context, agent *belaytype.Agent, prompt []model.Part) (string, error) {
	l.tools, l.prompt = &toolbox{agent: agent}, model.Text(prompt)
	if err := l.vetPrompt(ctx); err != nil {
		return "", err
	}
	l.talk.Prompt(prompt)

	for n := 1; ; n++ {
		id := state.ChildID(l.parent, n)
		// A turn that already has a successor is not judged again, even if the limits were edited.
		past := l.log.Begun(state.ChildID(l.parent, n+1))
		if l.rewound {
			l.noteLeftOvers(id)
		}
		if err := l.takeTurn(ctx, id); err != nil {
			return "", err
		}
		if output, over, err := l.closeTurn(ctx, id, past); over || err != nil {
			return output, err
		}
	}
}

// closeTurn returns the output if a turn has ended the conversation. Otherwise it adds the
// turn to the history, and acts on its failures and its handoff.
func (l *loop) closeTurn(ctx context.Context, id string, past bool) (output string, over bool, err error) {
	t := l.log.Turn(id)
	if t.Final() && t.Vetting.Result == nil {
		return outputOf(l.tools.agent, t), true, nil
	}

	outcome := l.talk.Add(t, l.rules())
	if !past {
		l.learn(ctx, l.tools.agent, outcome.Recoveries)
		if outcome.Verdict != "" && step.View(l.log, func(run *state.Run) bool { return turn.VerdictStands(t, run) }) {
			return "", false, &step.Failure{Step: id, Reason: l.blame(outcome.Verdict), Final: turn.StopReason(t) != ""}
		}
		if outcome.GaveWay != "" {
			if err := l.warn(l.blame(outcome.GaveWay)); err != nil {
				return "", false, err
			}
		}
	}
	if err := l.reflect(ctx, id, outcome.Failed && !past); err != nil {
		return "", false, err
	}
	l.log.Retire(&t)
	return "", false, l.handOff(t)
}

// blame names the agent in a reason, unless it is the run's own.
func (l *loop) blame(reason string) string {
	if l.tools.agent == l.agent && l.parent == "" {
		return reason
	}
	return fmt.Sprintf("agent %s: %s", l.tools.agent.Name, reason)
}

// takeTurn gets an answer, and makes its calls or vets it as the last.
//
// This function and run are on the stack for as long as a request or a call lasts. They leave
// the large snapshots of steps and turns to functions that return sooner, which saves each
// waiting run several kilobytes.
func (l *loop) takeTurn(ctx context.Context, id string) error {
	if err := l.listTools(ctx, false); err != nil {
		return err
	}
	if !l.log.Finished(id) {
		if err := l.ask(ctx, id); err != nil {
			return err
		}
	}
	lanes, err := l.vetTurn(ctx, id)
	if lanes == nil {
		return err
	}
	return l.runLanes(ctx, id, lanes)
}

func (l *loop) ask(ctx context.Context, id string) error {
	agent := l.tools.agent
	prompt := step.Prompt{HostedWrite: hostedWrite(agent), Typed: len(agent.Output) > 0, Request: func(s state.Step) *model.Request {
		l.talk.ShrinkFor(s)
		return &model.Request{Instructions: l.tools.instructions, Messages: l.talk.Messages(), Tools: l.tools.offered}
	}}
	if l.streams() {
		prompt.OnText = func(text string) { l.say(belaytype.EventText, id, text) }
		prompt.OnReset = func() { l.say(belaytype.EventReset, id, "") }
	}
	return l.request(ctx, &step.Spec{
		ID:        id,
		Policy:    decide.Policy{Retry: retryOf(agent.Retry, belaytype.Retry{}), Model: true},
		Targets:   l.x.ModelTargets(agent.Models, prompt),
		CanShrink: l.talk.CanShrink,
		Demoted:   l.talk.Demoted(),
		Rides:     l.rides,
	})
}

// rides reports whether an answer can share the commit of the event that follows it: the end of the run, or the
// intent of its one write. No code of the user's may come between the two, since that could act on the answer.
// A listener is such code, as it can stop the run at any event.
func (l *loop) rides(answer *model.Answer) bool {
	if l.parent != "" || l.emit != nil {
		return false
	}
	switch calls := model.Calls(answer.Parts); len(calls) {
	case 0:
		return len(l.tools.agent.OutputGuardrails) == 0 && l.tools.unlisted == nil
	case 1:
		tool := l.tools.byName[calls[0].Name]
		return tool != nil && tool.Effect.Writes() && len(tool.Guardrails) == 0 && tool.NeedsApproval == nil && len(tool.OnceBy) == 0
	}
	return false
}

// streams reports whether text is passed on as the model writes it.
func (l *loop) streams() bool {
	return l.emit != nil && l.parent == "" && len(l.tools.agent.OutputGuardrails) == 0
}

func (l *loop) say(kind belaytype.EventKind, id, text string) {
	l.tell(belaytype.Event{Kind: kind, Text: text, Step: &belaytype.Step{ID: id, Kind: belaytype.KindModel, Status: belaytype.StepOpen}})
}

// rules returns those of the agent that has the conversation now.
func (l *loop) rules() turn.Rules {
	rules := turn.AgentRules(l.tools.agent, l.tools.byName)
	rules.Corrections, rules.RunCorrections = step.View(l.log, (*state.Run).Corrections), l.limits.TotalCorrections
	return rules
}
