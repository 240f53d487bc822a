package belay

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/route"
)

// RunFlow is [Runtime.Run] for a loop of your own. The agent lends its name, its
// retry settings, its limits and its interpreter, and needs no model. Only your own
// program can continue such a flow. One that workers should continue is a [Workflow].
//
// When the run is continued, fn starts from the top, and each [Do] that has
// finished returns what it did before. So fn must make the same calls in the same
// order, and do all else that is not repeatable inside one. It should return the
// errors of Do that it does not handle. Its own result is the run's output, and
// its error fails the try. The next try gives new attempts to the step whose
// [*StepError] that error wraps, or else to the last step, if it failed; but not
// if the flow has made another step since, such as one that undoes its work.
//
// If fn returns without replaying a write that the journal holds, as after an edit
// of its code, the run does not succeed. It pauses until a person has settled that step.
func (rt *Runtime) RunFlow(ctx context.Context, agent *Agent, in Input, fn func(context.Context, *Flow) (string, error)) (*Result, error) {
	return rt.engine().RunFlow(ctx, agent, in, func(ctx context.Context, flow *engine.Flow) (string, error) {
		return fn(ctx, (*Flow)(flow))
	})
}

// Flow is a sequence of durable steps. Its steps are named by their position, so
// it makes one at a time: give each goroutine a [Flow.Fork] or a [Flow.Named].
type Flow engine.Flow

// Fork returns a flow that can make steps beside f's. It takes a position in f,
// so call it before starting the goroutine.
func (f *Flow) Fork() *Flow { return (*Flow)(f.engine().Fork()) }

// Named returns a flow whose steps are known by this name, and not by their place among f's. They
// replay in whatever order they are asked for, and after other steps have been added or removed. It
// may be called from any goroutine, so it suits a framework that runs its tools side by side:
//
//	belay.Do(ctx, flow.Named(callID), task, in, fn)
//
// The name is printable text of up to 200 bytes, and must be the same in every start. Using one twice
// in a start is an error, which the next step returns. Once a named step has paused the run, neither f
// nor its other named flows begin a new step.
func (f *Flow) Named(name string) *Flow { return (*Flow)(f.engine().Named(name)) }

func (f *Flow) engine() *engine.Flow { return (*engine.Flow)(f) }

// Run makes an agent's work on a prompt one step of the flow, and returns its final answer. The agent's
// own steps are journaled under that step. If it pauses or fails, so does the flow, and the next start
// goes on inside the agent. It keeps its own limits on turns and corrections.
func (f *Flow) Run(ctx context.Context, agent *Agent, prompt string) (string, error) {
	output, _, err := f.engine().Converse(ctx, agent, prompt)
	return output, err
}

// Do makes one durable step: it calls fn under the rules for a tool with the
// task's effect, and journals the result. If the step has finished before, Do
// returns that result and calls nothing; if it had another name or input then,
// that is an error. A field that has been added to the input is none.
//
// In and Out must survive JSON. The result is journaled as it is, apart from the
// secrets that the runtime knows, so fetch other credentials inside the step that
// uses them. A step that fails for good returns a [*StepError]; any other error
// means that the flow must return. After a [Stop], no further step begins in that try.
func Do[In, Out any](ctx context.Context, flow *Flow, task Task, in In, fn func(context.Context, In) (Out, error)) (Out, error) {
	text, id, err := flow.engine().Do(ctx, &task, engine.Code{Input: in,
		Func: func(ctx context.Context) (route.Result, error) { return encodeResult(fn(ctx, in)) },
		Replace: func(edited json.RawMessage) error {
			decoder := json.NewDecoder(bytes.NewReader(edited))
			decoder.UseNumber()
			decoder.DisallowUnknownFields() // A field that is misspelt would be sent as zero.
			in = *new(In)
			return decoder.Decode(&in)
		}})
	if err != nil {
		return *new(Out), err
	}
	out, err := decodeResult[Out](text)
	if err != nil {
		return out, fmt.Errorf("step %s (%s) has run, but its result cannot be read as %T: %w", id, task.Name, out, err)
	}
	return out, nil
}
