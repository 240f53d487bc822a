package engine

import (
	"context"
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/transcript"
	"github.com/belay/belay/model"
)

// reflect adds the diagnosis of a turn to the history, if the journal has one. It first asks for
// one if the turn has just failed and the agent wants that.
func (l *loop) reflect(ctx context.Context, turnID string, justFailed bool) error {
	id, mode := state.ReflectionID(turnID), l.tools.agent.Reflect
	if justFailed && (mode == belaytype.ReflectStep || mode == belaytype.ReflectFresh) && !l.log.Finished(id) {
		if err := l.diagnose(ctx, id, l.log.Turn(turnID)); err != nil {
			return err
		}
	}
	l.talk.Diagnosed(l.log.Step(id))
	return nil
}

// diagnose asks for a diagnosis of a turn's failures. If no model gives one, the run goes on without.
func (l *loop) diagnose(ctx context.Context, id string, t state.Turn) error {
	agent := l.tools.agent
	models := agent.ReflectModels
	if len(models) == 0 {
		models = agent.Models
	}
	request := &model.Request{Instructions: l.tools.instructions, Messages: l.talk.AskingForDiagnosis(t), Tools: l.tools.offered, NoCalls: true}
	// The choice is journaled, so that the history stays the same if the agent is edited.
	replaces := agent.Reflect == belaytype.ReflectFresh && transcript.Replaceable(t) && !slices.ContainsFunc(agent.Models, hostsTools)
	prompt := step.Prompt{
		Request:  func(state.Step) *model.Request { return request },
		Annotate: func(diagnosis *event.Result) { diagnosis.Replaces = replaces },
	}
	return l.request(ctx, &step.Spec{
		ID:      id,
		Policy:  decide.Policy{Retry: retryOf(agent.Retry, belaytype.Retry{}), Model: true, Optional: true},
		Targets: l.x.ModelTargets(models, prompt),
	})
}

// hostsTools reports whether a model's provider can run tools that write. Only its answers show those calls.
func hostsTools(m model.Model) bool { return len(m.Info().HostedTools) > 0 }
