package belay

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
)

// Workflow is a flow with a name, a typed input and a typed output. Its input is journaled, so any process
// that has the workflow can continue its runs: give its Agent to [Runtime.Work], to [Runtime.Run] with only a
// run id, or to a Temporal worker.
type Workflow[In, Out any] struct {
	// Agent stands for the workflow wherever an agent is wanted. Set its Retry, Limits and OnFailure
	// before the first run.
	*Agent
}

// NewWorkflow makes a workflow of a function, which must keep the rules of [Runtime.RunFlow]. In and Out
// must survive JSON.
func NewWorkflow[In, Out any](name string, fn func(context.Context, *Flow, In) (Out, error)) Workflow[In, Out] {
	return Workflow[In, Out]{&Agent{Name: name, Flow: func(ctx context.Context, input string) (string, error) {
		var in In
		if err := schema.Unmarshal([]byte(input), &in); err != nil {
			return "", fmt.Errorf("the run's input cannot be read as %T: %w", in, err)
		}
		output, err := encodeResult(fn(ctx, (*Flow)(engine.FlowOf(ctx)), in))
		return output.Text, err
	}}}
}

// Run is [Runtime.Run] with a typed input, which stands in place of the prompt. The output is set if the error is nil.
func (w Workflow[In, Out]) Run(ctx context.Context, rt *Runtime, run Input, in In) (out Out, result *Result, err error) {
	if run.Prompt, err = encodeInput(in); err != nil {
		return out, nil, err
	}
	if result, err = rt.Run(ctx, w.Agent, run); err == nil {
		out, err = w.OutputOf(result)
	}
	return out, result, err
}

// Submit is [Runtime.Submit] with a typed input.
func (w Workflow[In, Out]) Submit(ctx context.Context, rt *Runtime, run Input, in In) (_ *Result, err error) {
	if run.Prompt, err = encodeInput(in); err != nil {
		return nil, err
	}
	return rt.Submit(ctx, w.Agent, run)
}

// OutputOf returns the output of one of the workflow's runs that has succeeded.
func (Workflow[In, Out]) OutputOf(result *Result) (out Out, err error) {
	if result.Status != StatusSucceeded {
		return out, fmt.Errorf("run %q has no output: it is %s", result.RunID, result.Status)
	}
	return decodeResult[Out](result.Output)
}

func encodeInput(in any) (string, error) {
	input, err := json.Marshal(in)
	if err != nil {
		return "", refuse.Usagef("the input cannot be journaled: %w", err)
	}
	return string(input), nil
}
