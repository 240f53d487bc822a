package step

import (
	"context"

	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/lists"
)

// Playback answers for all models and routes from a recording. It is told what would be done about a step,
// and returns the step's next event. It returns nil if the step is to go to its inner agent.
type Playback func(step state.Step, spec *Spec, d decide.Decision) (*event.Event, error)

// play takes the place of all that a decision can lead to, so nothing is sent and nothing is waited for.
func (x *Executor) play(ctx context.Context, spec *Spec, step *state.Step, d decide.Decision) error {
	if spec.Admit != nil {
		if err := spec.Admit(); err != nil {
			return err
		}
	}
	e, err := x.Playback(View(x.Log, spec.In), spec, d)
	switch {
	case err != nil:
		return err
	case e == nil:
		return (&attempt{Executor: x, spec: spec, step: step, target: spec.Inner()}).runNested(ctx)
	case e.Hold != nil:
		return x.hold(spec, step, *e.Hold)
	}
	return x.commit(spec, nil, e)
}

// ID returns that of the target's model or route.
func (t *Target) ID() string { return t.id }

// Inner returns the first of the step's targets that is an agent, or nil.
func (s *Spec) Inner() *Target {
	return lists.First(s.Targets, func(target *Target) bool { return target.nested != nil })
}
