package belay

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/belay/belay/internal/engine"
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
//
// If fn returns without replaying a write that the journal holds, as after an edit
// of its code, the run does not succeed. It pauses until a person has settled that step.
func (rt *Runtime) RunFlow(ctx context.Context, agent *Agent, in Input, fn func(context.Context, *Flow) (string, error)) (*Result, error) {
	return rt.engine().RunFlow(ctx, agent, in, func(ctx context.Context, flow *engine.Flow) (string, error) {
		return fn(ctx, (*Flow)(flow))
	})
}

// Flow is a sequence of durable steps. Its steps are named by their position, so
// it makes one at a time: give each goroutine a [Flow.Fork].
type Flow engine.Flow

// Fork returns a flow that can make steps beside f's. It takes a position in f,
// so call it before starting the goroutine.
func (f *Flow) Fork() *Flow { return (*Flow)((*engine.Flow)(f).Fork()) }

// Do makes one durable step: it calls fn under the rules for a tool with the
// task's effect, and journals the result. If the step has finished before, Do
// returns that result and calls nothing; if it had another name or input then,
// that is an error.
//
// In and Out must survive JSON. The result is journaled as it is, apart from the
// secrets that the runtime knows, so fetch other credentials inside the step that
// uses them. A step that fails for good returns a [*StepError]; any other error
// means that the flow must return. After a [Stop], no further step begins in that try.
func Do[In, Out any](ctx context.Context, flow *Flow, task Task, in In, fn func(context.Context, In) (Out, error)) (Out, error) {
	var out Out
	text, id, err := (*engine.Flow)(flow).Do(ctx, &task, in, func(ctx context.Context, _ json.RawMessage) (route.Result, error) {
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
