package engine

import (
	"context"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/model"
)

// reflect adds the diagnosis of a turn to the history, if the journal has one. It first asks for
// one if the turn has just failed and the agent wants that.
func (l *loop) reflect(ctx context.Context, turnID string, justFailed bool) error {
	id := state.ReflectionID(turnID)
	if justFailed && l.tools.agent.Reflect == belaytype.ReflectStep && !l.log.Finished(id) {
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
	return l.request(ctx, &step.Spec{
		ID:      id,
		Policy:  decide.Policy{Retry: retryOf(agent.Retry, belaytype.Retry{}), Model: true, Optional: true},
		Targets: l.x.ModelTargets(models, step.Prompt{Request: func(state.Step) *model.Request { return request }}),
	})
}
