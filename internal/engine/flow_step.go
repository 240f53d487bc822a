package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/route"
)

// flowStep is a step as a flow's code asks for it.
type flowStep struct {
	tool *belaytype.Tool
	code Code
	// invalid says what is wrong with the step's task, if anything is.
	invalid error
	// needsApproval and onceByStrict are the task's.
	needsApproval, onceByStrict bool
	// anyInput is set if the step replays whatever its input.
	anyInput bool
}

func newFlowStep(task *belaytype.Task, r route.Route, code Code) *flowStep {
	return &flowStep{tool: belaytype.TaskTool(task, r), code: code, invalid: task.Validate(), needsApproval: task.NeedsApproval, onceByStrict: task.OnceByStrict}
}

// collect hands over the result of a step that has finished. A flow asks for each
// only once, so its run takes no more memory as it gets longer.
func (r *flowRun) collect(id, name string) (string, error) {
	done := step.View(r.log, func(run *state.Run) *state.Step { return run.Collect(id) })
	result := done.Result
	if !result.Outcome.OK() {
		r.failed.Store(&id)
		err := &belaytype.StepError{Step: id, Name: name, Message: result.Text,
			Class: cmp.Or(done.Last().Class, failure.Permanent), Code: cmp.Or(result.Code, done.Last().Code)}
		if result.Outcome == event.Denied {
			err.Message, err.Class, err.Code = strings.TrimSuffix("it was denied: "+err.Message, ": "), failure.Refused, "denied"
		}
		return "", err
	}
	if result.Code == event.Erased {
		r.failed.Store(&id)
		return "", &belaytype.StepError{Step: id, Name: name, Message: ErasedMessage, Class: failure.Permanent, Code: event.Erased}
	}
	r.failed.Store(nil)
	text, err := r.x.Unseal(result.Sealed)
	if err != nil {
		return "", fmt.Errorf("step %s (%s) has run, but its result cannot be read: %w", id, name, err)
	}
	return text, nil
}

// step gives a step its result, unless the journal has one. It returns the step that holds the result.
func (r *flowRun) step(ctx context.Context, id string, s *flowStep) (from string, err error) {
	switch c, asked, err := r.prepare(id, s); {
	case err != nil:
		return "", err
	case r.undoing():
		return r.replay(c, asked.Digest)
	case c.Result != nil:
		return id, nil
	default:
		return id, r.make(ctx, c, asked, s)
	}
}

func (r *flowRun) make(ctx context.Context, c *turn.Call, asked *event.Call, s *flowStep) error {
	id := c.ID
	if err := r.admit(id); err != nil {
		return err
	}
	if mask.HasPlaceholder(c.Input) && step.View(r.log, func(run *state.Run) bool { return run.MaskedFrom > 0 && !run.Begun(id) }) {
		return refuse.Usagef("step %q: %w", s.tool.Name, turn.ErrMasked)
	}
	if ctx.Done() != r.ctx.Done() {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(r.ctx, func() { cancel(context.Cause(r.ctx)) })()
	}
	if err := context.Cause(r.ctx); err != nil {
		return err
	}
	spec, err := r.specFor(ctx, c, asked, s)
	if err != nil {
		return err
	}
	return r.execute(ctx, c, spec, s.onceByStrict)
}

func (r *flowRun) specFor(ctx context.Context, c *turn.Call, asked *event.Call, s *flowStep) (_ *step.Spec, err error) {
	if c.Unreadable != nil && !c.MayHaveRun() {
		return nil, r.askAgain(c.Step, c.Unreadable.Error())
	}
	spec := r.specOf(c, r.agent)
	spec.Call, spec.Policy.NeedsApproval = asked, s.needsApproval
	spec.Admit = func() error { return r.admit(spec.ID) }
	if spec.Policy.Wait, err = waitOf(c, r.log.Now()); err != nil {
		return nil, refuse.Usagef("step %q: %w", s.tool.Name, err)
	}
	if agents := belaytype.InnerAgents(s.tool); len(agents) > 0 {
		// The call is journaled first, since the agent's steps are under it.
		c.Arguments.Text = r.masker.Known(c.Input)
		spec.Targets[0] = step.NestedTarget(s.tool.Routes[0].Info().ID, func(ctx context.Context) (string, error) { return r.runInner(ctx, agents[0], c) })
		return spec, r.x.Begin(c.ID, asked)
	}
	return spec, r.guardLeftOvers(ctx, c, spec, asked.Digest)
}

// prepare checks a step, and that it is the one that the journal has in its place.
func (r *flowRun) prepare(id string, s *flowStep) (*turn.Call, *event.Call, error) {
	name := s.tool.Name
	c := &turn.Call{Step: r.log.Step(id), Definition: s.tool}
	encoded, err := json.Marshal(s.code.Input)
	var value any
	if c.Input = string(encoded); err == nil {
		value, err = schema.Parse(c.Input)
	}
	if err != nil {
		return nil, nil, refuse.Usagef("step %q: its input cannot be journaled: %w", name, err)
	}
	c.Values, _ = value.(map[string]any)
	if s.invalid != nil {
		return nil, nil, s.invalid
	}
	if err := c.CheckOnceBy(); err != nil {
		return nil, nil, refuse.Usagef("step %q: %w", name, err)
	}

	if s.anyInput {
		value = nil
	}
	asked := &event.Call{Tool: r.masker.Known(name), Digest: schema.Digest(r.x.Nonce, name, value),
		Arguments: mask.Cut(r.masker.Known(c.Input), event.MaxResult), Undo: r.masker.Known(undoName(s.tool))}
	if c.Begun() && c.Digest != asked.Digest && r.extends(c.Step, name, value) {
		asked.Digest = c.Digest
	}
	if c.Tool = asked.Tool; c.Edited {
		r.useEdit(c, s)
	}
	return c, asked, step.View(r.log, func(run *state.Run) error {
		// A step may also have become a fork, or a fork a step.
		for _, place := range [...]string{id, state.Parent(id), state.ChildID(id, 1)} {
			if was := run.Step(place); was.Begun() && (was.ID != id || was.Digest != asked.Digest) && (was.Digest != "" || !c.Begun()) {
				return refuse.Usagef("run %q does not replay: step %s is %s(%s), but the journal has %s(%s) as step %s; "+
					"restore the code or its input, or rewind the run to step %[7]s, which repeats none of its writes",
					r.in.RunID, id, asked.Tool, mask.Cut(asked.Arguments, 200), was.Tool, mask.Cut(was.Arguments.Text, 200), was.ID)
			}
		}
		return nil
	})
}

// undoName returns the [event.Call.Undo] of a tool.
func undoName(tool *belaytype.Tool) string {
	switch {
	case tool.Undo == nil:
		return ""
	case tool.Undo.Route == nil:
		return event.NothingToUndo
	}
	return tool.Undo.Route.Info().ID
}

// useEdit gives a call the input that a person has approved, or says why it cannot have that.
func (r *flowRun) useEdit(c *turn.Call, s *flowStep) {
	if c.Input, c.Unreadable = r.x.Unseal(c.Arguments); c.Unreadable != nil {
		return
	}
	value, err := schema.Parse(c.Input)
	c.Values, _ = value.(map[string]any)
	c.Unreadable = cmp.Or(err, c.CheckOnceBy(), s.code.Replace(json.RawMessage(c.Input)))
}

// extends reports whether a step's input is the one that the journal has, but for fields that were added.
// The journal's text is masked, so it gives only the shape, and the digest tells whether the values agree.
func (r *flowRun) extends(was state.Step, name string, input any) bool {
	shape, err := schema.Parse(was.Arguments.Text)
	return err == nil && schema.Digest(r.x.Nonce, name, trimmedTo(shape, input)) == was.Digest
}

// trimmedTo returns a value without the fields, at any depth, that a shape lacks.
func trimmedTo(shape, value any) any {
	switch value := value.(type) {
	case map[string]any:
		if fields, ok := shape.(map[string]any); ok {
			trimmed := map[string]any{}
			for key, inner := range value {
				if innerShape, known := fields[key]; known {
					trimmed[key] = trimmedTo(innerShape, inner)
				}
			}
			return trimmed
		}
	case []any:
		if items, ok := shape.([]any); ok && len(items) == len(value) {
			trimmed := make([]any, len(value))
			for i := range value {
				trimmed[i] = trimmedTo(items[i], value[i])
			}
			return trimmed
		}
	}
	return value
}
