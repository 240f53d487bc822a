package belay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/route"
)

// RunFlow is [Runtime.Run] for a loop of your own. The agent lends its name, its
// retry settings, its limits and its interpreter, and needs no model. Only your own
// program can continue a flow: it cannot be streamed, submitted or given to a worker.
//
// When the run is continued, fn starts from the top, and each [Do] that has
// finished returns what it did before. So fn must make the same calls in the same
// order, and do all else that is not repeatable inside one. It should return the
// errors of Do that it does not handle. Its own result is the run's output, and
// its error fails the try. The next try gives new attempts to the step whose
// [*StepError] that error wraps, or else to the last step, if it failed; but not
// if the flow has made another step since, such as one that undoes its work.
func (rt *Runtime) RunFlow(ctx context.Context, agent *Agent, in Input, fn func(context.Context, *Flow) (string, error)) (*Result, error) {
	if agent == nil {
		return nil, usagef("the agent is nil")
	}
	if err := agent.validateBudgets(); err != nil {
		return nil, usagef("agent %q: %w", agent.Name, err)
	}
	return rt.execute(ctx, &job{agent: agent, in: in, door: event.Flow, work: func(ctx context.Context, o *owner) (string, error) {
		run := &flowRun{owner: o, ctx: ctx}
		output, err := fn(ctx, &Flow{run: run})
		return o.masker.Known(output), run.end(err)
	}})
}

// Flow is a sequence of durable steps. Its steps are named by their position, so
// it makes one at a time: give each goroutine a [Flow.Fork].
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

// Task describes a step of a flow. Its fields mean what those of a [Tool] do, but
// its name is any printable text up to 200 bytes.
type Task struct {
	Name    string
	Effect  Effect
	Timeout time.Duration
	Retry   Retry
	// Check and OnceBy get the step's input as their arguments.
	Check       route.Route
	FoundWhen   func(result string) bool
	SettleAfter time.Duration
	KeyTTL      time.Duration
	OnceBy      []string
	// NeedsApproval pauses the run before the step. A denial is a [*StepError].
	NeedsApproval bool
	OnExhausted   Exhausted
}

// Do makes one durable step: it calls fn under the rules for a tool with the
// task's effect, and journals the result. If the step has finished before, Do
// returns that result and calls nothing; if it had another name or input then,
// that is an error.
//
// In and Out must survive JSON. The result is always read back from the journal,
// where text shaped like a token is masked, so fetch credentials inside the step
// that uses them. A step that fails for good returns a [*StepError]; any other
// error means that the flow must return.
func Do[In, Out any](ctx context.Context, flow *Flow, task Task, in In, fn func(context.Context, In) (Out, error)) (Out, error) {
	var out Out
	text, id, err := flow.do(ctx, &task, in, func(ctx context.Context, _ json.RawMessage) (route.Result, error) {
		return encodeResult(fn(ctx, in))
	})
	if err != nil {
		return out, err
	}
	if plain, ok := any(&out).(*string); ok {
		*plain = text
	} else if err := schema.Unmarshal([]byte(text), &out); err != nil {
		return out, fmt.Errorf("step %s (%s) has run, but its result cannot be read as %T: %w", id, task.Name, out, err)
	}
	return out, nil
}

type stepFunc = func(context.Context, json.RawMessage) (route.Result, error)

// do makes the flow's next step, and returns its result and its id.
func (f *Flow) do(ctx context.Context, task *Task, in any, fn stepFunc) (text, id string, err error) {
	if !f.mu.TryLock() {
		return "", "", f.run.halt(usagef("step %q began while another step of its flow was running; "+
			"give each goroutine its own Flow.Fork, and do not call Do inside a step", task.Name))
	}
	defer f.mu.Unlock()
	if f.halted != nil {
		return "", "", f.halted
	}
	if !f.run.enter() {
		return "", "", usagef("step %q began after its flow had returned", task.Name)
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
		return &PausedError{RunID: r.in.RunID, Reason: pauseReason(pending), Pending: pending}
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
	if culprit, ok := errors.AsType[*StepError](err); ok {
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
		return "", &StepError{Step: id, Name: name, Message: message}
	}
	r.failed.Store(nil)
	text, err := r.x.Unseal(result.Sealed)
	if err != nil {
		return "", fmt.Errorf("step %s (%s) has run, but its result cannot be read: %w", id, name, err)
	}
	return text, nil
}

// step gives a step its result, unless the journal has one.
func (r *flowRun) step(ctx context.Context, id string, task *Task, in any, fn stepFunc) error {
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
	return r.runClaimed(ctx, c, spec)
}

// prepare checks a step, and that it is the one that the journal has in its place.
func (r *flowRun) prepare(id string, task *Task, in any, fn stepFunc) (*call, *event.Call, error) {
	c := &call{Step: r.log.Step(id), tool: &Tool{Name: task.Name, Effect: task.Effect, Routes: []route.Route{funcRoute{task.Name, fn}},
		Timeout: task.Timeout, Retry: task.Retry, Check: task.Check, FoundWhen: task.FoundWhen,
		SettleAfter: task.SettleAfter, KeyTTL: task.KeyTTL, OnceBy: task.OnceBy, OnExhausted: task.OnExhausted}}
	encoded, err := json.Marshal(in)
	var value any
	if c.arguments = string(encoded); err == nil {
		value, err = schema.Parse(c.arguments)
	}
	if err != nil {
		return nil, nil, usagef("step %q: its input cannot be journaled: %w", task.Name, err)
	}
	c.values, _ = value.(map[string]any)
	if err := firstError(checkID("name", task.Name), c.tool.validatePolicy(), c.checkOnceBy()); err != nil {
		return nil, nil, usagef("step %q: %w", task.Name, err)
	}

	asked := &event.Call{Tool: r.masker.Known(task.Name), Digest: schema.Digest(r.x.Nonce, task.Name, value),
		Arguments: mask.Cut(r.masker.Known(c.arguments), step.MaxResult)}
	return c, asked, step.View(r.log, func(run *state.Run) error {
		// A step may also have become a fork, or a fork a step.
		for _, place := range [...]string{id, state.Parent(id), state.ChildID(id, 1)} {
			if was := run.Step(place); was.Begun() && (was.ID != id || was.Digest != asked.Digest) {
				return usagef("run %q does not replay: step %s is %s(%s), but the journal has %s(%s) as step %s; "+
					"restore the code or its input, or use another run id",
					r.in.RunID, id, asked.Tool, mask.Cut(asked.Arguments, 200), was.Tool, mask.Cut(was.Arguments.Text, 200), was.ID)
			}
		}
		return nil
	})
}
