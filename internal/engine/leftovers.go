package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
)

// guardLeftOvers keeps a run that was rewound from repeating the writes that its history no longer
// shows. A write that equals one of them gets its result. Any other write of that tool needs approval,
// since it may be the same work with an argument changed.
func (o *owner) guardLeftOvers(ctx context.Context, c *turn.Call, spec *step.Spec, digest string) error {
	if !o.rewound || !guarded(c.Definition) || c.Intent != nil || c.Diverged && c.Approved && !c.Edited {
		return nil
	}
	o.takingLeftOver.Lock() // Equal calls beside each other take one each.
	defer o.takingLeftOver.Unlock()
	if left := step.View(o.log, func(run *state.Run) state.Step { return run.EqualLeftOver(digest) }); left.Begun() {
		if err := o.x.Begin(c.ID, spec.Call); err != nil {
			return err
		}
		return o.takeLeftOver(ctx, c.Step, left)
	}
	spec.Diverges = step.View(o.log, func(run *state.Run) string {
		// A flow's code may make one write twice, but a model that insists may not have understood.
		left := run.TakenLeftOver(digest)
		if !left.Begun() || spec.Call != nil {
			left = run.LastLeftOver(c.Tool)
		}
		if len(c.Definition.OnceBy) > 0 || run.Trusted {
			return ""
		}
		return divergence(mask.Cut(o.masker.Known(c.Input), event.MaxResult), left)
	})
	return nil
}

// takeLeftOver gives a call the result of the left-over write that it equals. If that write comes with a
// reason to make it again, a person decides, and a call that has been approved is left to be made.
func (o *owner) takeLeftOver(ctx context.Context, call, left state.Step) error {
	switch {
	case left.Result.Warning == "":
		return o.x.Finish(ctx, call.ID, madeBeforeRewind(left))
	case call.Approved:
		return nil
	}
	return o.x.Hold(call, event.Hold{Kind: event.Approval, Fixed: true, Earlier: left.ID, Reason: fmt.Sprintf(
		"it equals step %s, and %s; approve to make the call again, or deny to keep its earlier result", left.ID, left.Result.Warning)})
}

// madeBeforeRewind returns the result of a call that equals a left-over write.
func madeBeforeRewind(left state.Step) *event.Result {
	result := step.Skipped(left.Result)
	result.Earlier = left.ID
	result.Warning = fmt.Sprintf("it was not run, because the run that was rewound had already made this write (step %s)", left.ID)
	return result
}

// noteLeftOvers tells the model of the left-over writes of its tools, before its first turn after the rewind.
func (l *loop) noteLeftOvers(turnID string) {
	writes := step.View(l.log, func(run *state.Run) []state.Step {
		if s := run.Step(turnID); l.noted || s.Begun() && run.IsCopied(s.Asked) {
			return nil
		}
		l.noted = true
		return run.BroughtLeftOvers()
	})
	l.talk.TellOfEarlier(slices.DeleteFunc(writes, func(write state.Step) bool { return write.Agent != "" && write.Agent != l.tools.agent.Name }))
}
