package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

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

// RunFlow implements the method of belay.Runtime that has this name.
func (eng *Engine) RunFlow(ctx context.Context, agent *belaytype.Agent, in belaytype.Input, fn func(context.Context, *Flow) (string, error)) (*belaytype.Result, error) {
	if err := agent.ValidateLimits(); err != nil {
		return nil, err
	}
	return eng.runJob(ctx, &job{agent: agent, in: in, door: event.Flow, work: func(ctx context.Context, o *owner) (string, error) {
		run := &flowRun{owner: o, ctx: ctx}
		output, err := fn(ctx, &Flow{run: run})
		return o.masker.Known(output), run.end(err)
	}})
}

// Flow implements belay.Flow, which is defined as this type. Its fields must stay unexported.
type Flow struct {
	run    *flowRun
	parent string

	mu sync.Mutex
	// steps counts the positions taken, and halted is why no more can be.
	steps  int
	halted error
}

// Fork returns a flow that can make steps beside f's. It takes a position in f,
// so call it before starting the goroutine.
func (f *Flow) Fork() *Flow {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.steps++
	return &Flow{run: f.run, parent: state.ChildID(f.parent, f.steps), halted: f.halted}
}

type stepFunc = func(context.Context, json.RawMessage) (route.Result, error)

// Do makes the flow's next step, and returns its result and its id.
func (f *Flow) Do(ctx context.Context, task *belaytype.Task, in any, fn stepFunc) (text, id string, err error) {
	if !f.mu.TryLock() {
		return "", "", f.run.halt(refuse.Usagef("step %q began while another step of its flow was running; "+
			"give each goroutine its own Flow.Fork, and do not call Do inside a step", task.Name))
	}
	defer f.mu.Unlock()
	if f.halted != nil {
		return "", "", f.halted
	}
	if !f.run.enter() {
		return "", "", refuse.Usagef("step %q began after its flow had returned", task.Name)
	}
	defer f.run.active.Done()

	f.steps++
	id = state.ChildID(f.parent, f.steps)
	if err := f.run.step(ctx, id, task, in, fn); err != nil {
		f.halted = f.run.halt(err)
		return "", id, f.halted
	}
	text, err = f.run.collect(id, task.Name)
	return text, id, err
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
	r.failed.Store(nil)
	text, err := r.x.Unseal(result.Sealed)
	if err != nil {
		return "", fmt.Errorf("step %s (%s) has run, but its result cannot be read: %w", id, name, err)
	}
	return text, nil
}

// step gives a step its result, unless the journal has one.
func (r *flowRun) step(ctx context.Context, id string, task *belaytype.Task, in any, fn stepFunc) error {
	c, asked, err := r.prepare(id, task, in, fn)
	if err != nil || c.Result != nil {
		return err
	}
	if err := r.admit(id); err != nil {
		return err
	}
	if mask.HasPlaceholder(c.Input) && step.View(r.log, func(run *state.Run) bool { return run.MaskedFrom > 0 && !run.Begun(id) }) {
		return refuse.Usagef("step %q: %w", task.Name, turn.ErrMasked)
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
	spec := r.specOf(c, r.agent)
	spec.Call, spec.Policy.NeedsApproval = asked, task.NeedsApproval
	spec.Admit = func() error { return r.admit(id) }
	return r.execute(ctx, c, spec, task.OnceByStrict)
}

// prepare checks a step, and that it is the one that the journal has in its place.
func (r *flowRun) prepare(id string, task *belaytype.Task, in any, fn stepFunc) (*turn.Call, *event.Call, error) {
	c := &turn.Call{Step: r.log.Step(id), Definition: &belaytype.Tool{Name: task.Name, Effect: task.Effect, Routes: []route.Route{FuncRoute{task.Name, fn}},
		Timeout: task.Timeout, Retry: task.Retry, Check: task.Check, FoundWhen: task.FoundWhen,
		SettleAfter: task.SettleAfter, KeyTTL: task.KeyTTL, OnceBy: task.OnceBy, OnExhausted: task.OnExhausted, KeepTokens: true}}
	encoded, err := json.Marshal(in)
	var value any
	if c.Input = string(encoded); err == nil {
		value, err = schema.Parse(c.Input)
	}
	if err != nil {
		return nil, nil, refuse.Usagef("step %q: its input cannot be journaled: %w", task.Name, err)
	}
	c.Values, _ = value.(map[string]any)
	if err := task.Validate(); err != nil {
		return nil, nil, err
	}
	if err := c.CheckOnceBy(); err != nil {
		return nil, nil, refuse.Usagef("step %q: %w", task.Name, err)
	}

	asked := &event.Call{Tool: r.masker.Known(task.Name), Digest: schema.Digest(r.x.Nonce, task.Name, value),
		Arguments: mask.Cut(r.masker.Known(c.Input), event.MaxResult)}
	return c, asked, step.View(r.log, func(run *state.Run) error {
		// A step may also have become a fork, or a fork a step.
		for _, place := range [...]string{id, state.Parent(id), state.ChildID(id, 1)} {
			if was := run.Step(place); was.Begun() && (was.ID != id || was.Digest != asked.Digest) {
				return refuse.Usagef("run %q does not replay: step %s is %s(%s), but the journal has %s(%s) as step %s; "+
					"restore the code or its input, or use another run id",
					r.in.RunID, id, asked.Tool, mask.Cut(asked.Arguments, 200), was.Tool, mask.Cut(was.Arguments.Text, 200), was.ID)
			}
		}
		return nil
	})
}
