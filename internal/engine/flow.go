package engine

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/route"
)

// RunFlow implements the method of belay.Runtime that has this name.
func (eng *Engine) RunFlow(ctx context.Context, agent *belaytype.Agent, in belaytype.Input, fn func(context.Context, *Flow) (string, error)) (*belaytype.Result, error) {
	if err := belaytype.ValidateLimits(agent); err != nil {
		return nil, err
	}
	return eng.runJob(ctx, &job{agent: agent, in: in, door: event.Flow, promptless: true, work: func(ctx context.Context, o *owner) (string, error) {
		return o.runCode(ctx, func(ctx context.Context) (string, error) { return fn(ctx, FlowOf(ctx)) })
	}})
}

// runRegistered is the work of an agent whose loop is the code in [belaytype.Agent.Flow].
func runRegistered(ctx context.Context, o *owner) (string, error) {
	input, err := o.x.Unseal(step.View(o.log, (*state.Run).Input))
	if err != nil {
		return "", refuse.Usagef("the input of run %q cannot be read: %w", o.in.RunID, err)
	}
	return o.runCode(ctx, func(ctx context.Context) (string, error) { return o.agent.Flow(ctx, input) })
}

// runCode runs a flow's code from the top. If the run is being undone, the code only replays, which
// shows how each of its steps is undone.
func (o *owner) runCode(ctx context.Context, code func(context.Context) (string, error)) (string, error) {
	run := &flowRun{owner: o, ctx: ctx}
	if o.undoing() {
		run.replayed = o.newReplayed()
	}
	output, err := code(context.WithValue(ctx, flowKey{}, &Flow{run: run, halted: new(atomic.Pointer[error])}))
	if run.close(); o.undoing() {
		return "", o.unwind(ctx, run.find)
	}
	return o.masker.Known(output), run.end(err)
}

type flowKey struct{}

// FlowOf returns the flow whose code was given ctx, or nil.
func FlowOf(ctx context.Context) *Flow {
	flow, _ := ctx.Value(flowKey{}).(*Flow)
	return flow
}

// Flow implements belay.Flow, which is defined as this type. Its fields must stay unexported.
type Flow struct {
	run    *flowRun
	parent string
	// halted holds why the flow can make no new step. A named flow shares it with its parent, since
	// code that went on after a pause might ask for the same write again under another name.
	halted *atomic.Pointer[error]
	named  bool

	mu sync.Mutex
	// steps counts the positions taken.
	steps int
}

// About returns what the flow's steps are told about their run.
func (f *Flow) About() route.RunInfo { return f.run.x.About }

// Fork implements the method of belay.Flow that has this name.
func (f *Flow) Fork() *Flow {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.steps++
	fork := &Flow{run: f.run, parent: state.ChildID(f.parent, f.steps), halted: new(atomic.Pointer[error])}
	fork.halted.Store(f.halted.Load())
	return fork
}

// Named implements the method of belay.Flow that has this name.
func (f *Flow) Named(name string) *Flow {
	named := &Flow{run: f.run, parent: state.NamedID(f.parent, f.run.masker.Known(name)), halted: f.halted, named: true}
	err := refuse.BadID("step's name", name)
	if _, used := f.run.names.LoadOrStore(named.parent, true); used && err == nil {
		err = refuse.Usagef("the name %q is used twice in this flow; give each step a name of its own, such as by adding the id of its item", name)
	}
	if err != nil {
		named.named = false // It must not replay the other's steps.
		_ = f.halt(err)     // The next step returns it.
	}
	return named
}

func (f *Flow) halt(err error) error {
	err = f.run.halt(err)
	f.halted.CompareAndSwap(nil, &err)
	return err
}

// Code is what a step of a flow runs.
type Code struct {
	// Input is journaled as JSON.
	Input any
	Func  func(context.Context) (route.Result, error)
	// Replace gives Func the input that a person has approved in place of the flow's.
	Replace func(json.RawMessage) error
}

// Do makes the flow's next step, and returns its result and its id.
func (f *Flow) Do(ctx context.Context, task *belaytype.Task, code Code) (text, id string, err error) {
	return f.make(ctx, newFlowStep(task, codeRoute{task.Name, code.Func}, code))
}

// Wait makes a wait the flow's next step. Its arguments may differ between two starts, as a time to
// wake that is worked out from the present does. Those of the first start hold.
func (f *Flow) Wait(ctx context.Context, wait route.Wait, arguments map[string]any) (text, id string, err error) {
	if err := refuse.BadID("signal's name", wait.Name); err != nil && wait.Kind == route.Signal {
		return "", "", f.halt(err)
	}
	s := newFlowStep(&belaytype.Task{Name: wait.Info().ID, Effect: belaytype.Read}, wait, Code{Input: arguments})
	s.anyInput = true
	return f.make(ctx, s)
}

// Converse makes an agent's work on a prompt the flow's next step.
func (f *Flow) Converse(ctx context.Context, agent *belaytype.Agent, prompt string) (text, id string, err error) {
	if err := agent.Validate(); err != nil {
		return "", "", f.halt(err)
	}
	if agent.Flow != nil {
		return "", "", f.halt(refuse.Usagef("%q is a flow, and cannot run inside another; call its function with this flow instead", agent.Name))
	}
	f.run.learnSecrets(agent)
	task := &belaytype.Task{Name: agent.Name, Effect: belaytype.Read} // Its own tools have their effects.
	return f.make(ctx, newFlowStep(task, agent.Route(), Code{Input: map[string]string{"prompt": prompt}}))
}

func (f *Flow) make(ctx context.Context, s *flowStep) (text, id string, err error) {
	name := s.tool.Name
	if !f.mu.TryLock() {
		return "", "", f.run.halt(refuse.Usagef("step %q began while another step of its flow was running; "+
			"give each goroutine its own Flow.Fork or Flow.Named, and do not call Do inside a step", name))
	}
	defer f.mu.Unlock()
	// A step that has begun goes on, so that one approval need not wait for another beside it.
	if halted := f.halted.Load(); halted != nil && (!f.named || !f.run.log.Begun(state.ChildID(f.parent, f.steps+1))) {
		return "", "", *halted
	}
	if !f.run.enter() {
		return "", "", refuse.Usagef("step %q began after its flow had returned", name)
	}
	defer f.run.active.Done()

	f.steps++
	id = state.ChildID(f.parent, f.steps)
	from, err := f.run.step(ctx, id, s)
	if err != nil {
		f.named = false
		return "", id, f.halt(err)
	}
	text, err = f.run.collect(from, name)
	return text, id, err
}
