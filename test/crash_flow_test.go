package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
)

// startFlow is the crash test's door of flows.
func (w *world) startFlow(p *process) (*belay.Result, error) {
	return p.runtime.RunFlow(w.Context(), w.agent(), w.in, func(ctx context.Context, flow *belay.Flow) (string, error) {
		err := w.follow(ctx, flow, w.in.Prompt)
		if err == nil && w.saga != nil && w.saga.fails {
			err = errNoStock
		}
		return "done", err
	})
}

// follow makes the calls that are planned for a prompt. Those of one answer run side by side, the
// last in the flow itself and the others in forks.
func (w *world) follow(ctx context.Context, flow *belay.Flow, prompt string) error {
	for _, answer := range w.plans[prompt] {
		var wg sync.WaitGroup
		last, errs := len(answer.Calls)-1, make([]error, len(answer.Calls))
		for i, call := range answer.Calls[:last] {
			fork := flow.Fork()
			wg.Go(func() { errs[i] = w.do(ctx, fork, call) })
		}
		errs[last] = w.do(ctx, flow, answer.Calls[last])
		wg.Wait()
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	return nil
}

// do makes one call as a step. A step that fails for good fails the try the first time, and
// is passed over from then on.
func (w *world) do(ctx context.Context, flow *belay.Flow, call model.Call) error {
	in, policies := parse(call.Arguments), w.policies()
	if call.Name == "clerk" {
		return w.follow(ctx, flow, in["prompt"].(string))
	}
	if call.Name == "await" {
		_, err := belay.WaitForSignal[string](ctx, flow, "paid", 0)
		return err
	}
	tool := policies[slices.IndexFunc(policies, func(t *belay.Tool) bool { return t.Name == call.Name })]
	task := belay.Task{Name: tool.Name, Effect: tool.Effect, Check: tool.Check, OnceBy: tool.OnceBy, NeedsApproval: tool.NeedsApproval != nil, Undo: tool.Undo}
	result, err := belay.Do(ctx, flow, task, in, w.function(tool.Name))
	if _, failed := errors.AsType[*belay.StepError](err); err != nil && !failed {
		return err
	}
	w.tell(in, fmt.Sprint(result, " ", err))

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.gaveUp[callOf(in)] || tool.Name == "wrong" {
		return nil
	}
	w.gaveUp[callOf(in)] = err != nil
	return err
}
