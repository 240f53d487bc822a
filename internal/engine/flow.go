package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/belaytype"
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

// flowRun is what a flow shares with its forks.
type flowRun struct {
	*owner
	ctx    context.Context // the run's, which a step obeys beside its own
	active sync.WaitGroup
	// failed names the last step, if that failed.
	failed atomic.Pointer[string]

	mu    sync.Mutex
	ended bool
	halts []error
}

func (r *flowRun) enter() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ended {
		r.active.Add(1)
	}
	return !r.ended
}

// halt notes what stopped a step, so that it ends the run even if the flow's code
// swallows it, and returns the error that the code gets.
func (r *flowRun) halt(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.halts = append(r.halts, err)
	if errors.Is(err, step.ErrPaused) {
		pending := step.View(r.log, pendingOf)
		return &belaytype.PausedError{RunID: r.in.RunID, Reason: pauseReason(pending), Pending: pending}
	}
	return err
}

// end waits for the steps in progress, and turns the flow's error into the run's.
func (r *flowRun) end(err error) error {
	r.mu.Lock()
	r.ended = true
	r.mu.Unlock()
	r.active.Wait()

	r.mu.Lock()
	defer r.mu.Unlock()
	switch halted := gravest(r.halts); {
	case halted != nil || err == nil:
		return halted
	case r.ctx.Err() != nil:
		return context.Cause(r.ctx)
	}
	failure := &step.Failure{Reason: r.x.ErrorText(err.Error())}
	if culprit, ok := errors.AsType[*belaytype.StepError](err); ok {
		failure.Step = culprit.Step
	} else if last := r.failed.Load(); last != nil {
		failure.Step = *last
	}
	return failure
}

// collect hands over the result of a step that has finished. A flow asks for each
// only once, so its run takes no more memory as it gets longer.
func (r *flowRun) collect(id, name string) (string, error) {
	result := step.View(r.log, func(run *state.Run) *event.Result { return run.Collect(id) })
	if !result.Outcome.OK() {
		r.failed.Store(&id)
		message := result.Text
		if result.Outcome == event.Denied {
			message = strings.TrimSuffix("it was denied: "+message, ": ")
		}
		return "", &belaytype.StepError{Step: id, Name: name, Message: message}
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
	if ctx.Done() != r.ctx.Done() {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(r.ctx, func() { cancel(context.Cause(r.ctx)) })()
	}
	if err := context.Cause(r.ctx); err != nil {
		return err
	}
	spec := r.specOf(c, r.agent, true)
	spec.Call, spec.Policy.NeedsApproval = asked, task.NeedsApproval
	return r.execute(ctx, c, spec)
}

// prepare checks a step, and that it is the one that the journal has in its place.
func (r *flowRun) prepare(id string, task *belaytype.Task, in any, fn stepFunc) (*turn.Call, *event.Call, error) {
	c := &turn.Call{Step: r.log.Step(id), Definition: &belaytype.Tool{Name: task.Name, Effect: task.Effect, Routes: []route.Route{FuncRoute{task.Name, fn}},
		Timeout: task.Timeout, Retry: task.Retry, Check: task.Check, FoundWhen: task.FoundWhen,
		SettleAfter: task.SettleAfter, KeyTTL: task.KeyTTL, OnceBy: task.OnceBy, OnExhausted: task.OnExhausted}}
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
	if err := c.Sendable(); err != nil {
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
