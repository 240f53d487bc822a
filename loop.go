package belay

import (
	"context"
	"fmt"
	"slices"

	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/transcript"
	"github.com/belay/belay/model"
)

// loop is one agent's conversation within a run. It always starts at the first
// turn: steps that have finished answer from the journal, so continuing a run and
// making it are the same code.
type loop struct {
	*owner
	// parent is the call that runs this agent, or "" for the outermost.
	parent string
	talk   *transcript.Conversation
	// tools and its agent change with a handoff.
	tools *toolbox
}

// converse is the work of a run whose steps a model chooses.
func converse(ctx context.Context, o *owner) (string, error) {
	talk := o.session.history()
	prompt := step.View(o.log, func(run *state.Run) []model.Part { return run.Start.Prompt })
	return (&loop{owner: o, talk: talk}).run(ctx, o.agent, prompt)
}

func (l *loop) run(ctx context.Context, agent *Agent, prompt []model.Part) (string, error) {
	l.tools = &toolbox{agent: agent}
	if err := l.vetPrompt(ctx, prompt); err != nil {
		return "", err
	}
	l.talk.Prompt(prompt)

	for n := 1; ; n++ {
		id := state.ChildID(l.parent, n)
		// What the run has moved on from is not judged again, whatever was edited.
		past := l.log.Step(state.ChildID(l.parent, n+1)).Begun()
		turn, err := l.takeTurn(ctx, id)
		if err != nil {
			return "", err
		}
		if turn.Final() && turn.Vetting.Result == nil {
			return l.tools.agent.outputOf(turn), nil
		}

		outcome := l.talk.Add(turn, l.rules())
		if !past {
			l.learn(ctx, outcome.Recoveries)
			// A try that began after this turn is the one more chance that it gets.
			if outcome.Verdict != "" && turn.Done() > step.View(l.log, tryBegan) {
				return "", &step.Failure{Step: id, Reason: l.blame(outcome.Verdict)}
			}
		}
		if outcome.Failed && !past && l.tools.agent.Reflect == ReflectStep {
			if err := l.reflect(ctx, id); err != nil {
				return "", err
			}
		}
		l.talk.Diagnosed(l.log.Step(state.ReflectionID(id)))
		if err := l.handOff(turn); err != nil {
			return "", err
		}
	}
}

func tryBegan(run *state.Run) int { return run.TryBegan }

// blame names the agent in a reason, unless it is the run's own.
func (l *loop) blame(reason string) string {
	if l.tools.agent == l.agent && l.parent == "" {
		return reason
	}
	return fmt.Sprintf("agent %s: %s", l.tools.agent.Name, reason)
}

// takeTurn gets an answer, and makes its calls or vets it as the last.
func (l *loop) takeTurn(ctx context.Context, id string) (state.Turn, error) {
	if err := l.stock(ctx, false); err != nil {
		return state.Turn{}, err
	}
	if l.log.Step(id).Result == nil {
		if err := l.ask(ctx, id); err != nil {
			return state.Turn{}, err
		}
	}
	var err error
	if turn := l.log.Turn(id); turn.Final() {
		err = l.vetAnswer(ctx, turn)
	} else {
		err = l.makeCalls(ctx, turn)
	}
	return l.log.Turn(id), err
}

func (l *loop) ask(ctx context.Context, id string) error {
	agent := l.tools.agent
	prompt := step.Prompt{Request: func(s state.Step) *model.Request {
		l.talk.ShrinkFor(s)
		return &model.Request{Instructions: l.tools.instructions, Messages: l.talk.Messages(), Tools: l.tools.offered}
	}}
	if l.streams() {
		prompt.OnText = func(text string) { l.say(EventText, id, text) }
		prompt.OnReset = func() { l.say(EventReset, id, "") }
	}
	return l.request(ctx, &step.Spec{
		ID:        id,
		Policy:    decide.Policy{Retry: agent.Retry.over(Retry{}), Model: true},
		Targets:   l.x.ModelTargets(agent.Models, prompt),
		CanShrink: l.talk.CanShrink,
	})
}

// streams reports whether text is passed on as the model writes it.
func (l *loop) streams() bool {
	return l.emit != nil && l.parent == "" && len(l.tools.agent.OutputGuardrails) == 0
}

func (l *loop) say(kind EventKind, id, text string) {
	l.tell(Event{Kind: kind, Text: text, Step: &Step{ID: id, Kind: KindModel, Status: StepOpen}})
}

// request makes a model step, if the run has tokens left.
func (o *owner) request(ctx context.Context, spec *step.Spec) error {
	usage := step.View(o.log, func(run *state.Run) model.Usage { return run.Usage })
	if used := usage.InputTokens + usage.OutputTokens; o.limits.Tokens > 0 && used >= o.limits.Tokens {
		return &step.Failure{Reason: fmt.Sprintf(
			"the run has used %d tokens, and its limit is %d; raise limits.tokens to go on", used, o.limits.Tokens)}
	}
	return o.x.Run(ctx, spec)
}

// reflect asks for a diagnosis of a turn's failures. If no model gives one, the
// run goes on without.
func (l *loop) reflect(ctx context.Context, turn string) error {
	agent, id := l.tools.agent, state.ReflectionID(turn)
	if l.log.Step(id).Result != nil {
		return nil
	}
	models := agent.ReflectModels
	if len(models) == 0 {
		models = agent.Models
	}
	request := &model.Request{Instructions: l.tools.instructions, Messages: l.talk.AskingForDiagnosis(), Tools: l.tools.offered, NoCalls: true}
	return l.request(ctx, &step.Spec{
		ID:      id,
		Policy:  decide.Policy{Retry: agent.Retry.over(Retry{}), Model: true, Optional: true},
		Targets: l.x.ModelTargets(models, step.Prompt{Request: func(state.Step) *model.Request { return request }}),
	})
}

// handOff passes the conversation to the agent that the turn transferred to.
func (l *loop) handOff(turn state.Turn) error {
	for _, call := range turn.Calls {
		name, from := call.Result.Handoff, l.tools.agent
		if name == "" {
			continue
		}
		i := slices.IndexFunc(from.Handoffs, func(a *Agent) bool { return a.Name == name })
		if i < 0 {
			return usagef("run %q was handed over to agent %q, which is no longer among the handoffs of %q; put it back, or cancel the run",
				l.in.RunID, name, from.Name)
		}
		l.tools = &toolbox{agent: from.Handoffs[i]}
		return nil
	}
	return nil
}
