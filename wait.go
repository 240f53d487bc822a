package belay

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/route"
)

// WaitTool makes a tool with which a model sleeps, waits for a signal or asks a person. A call of it
// pauses the run, which holds no process meanwhile. If the wait times out, the model is told so.
func WaitTool(name, description string, wait route.Wait) *Tool {
	return &Tool{Name: name, Description: description, Effect: Read, Parameters: parametersOf(wait), Routes: []route.Route{wait}}
}

// parametersOf returns the schema of the arguments that a wait reads, or nil if it reads none.
func parametersOf(w route.Wait) json.RawMessage {
	switch {
	case w.Kind == route.Sleep && w.Duration == 0:
		return json.RawMessage(`{"type":"object","properties":{"seconds":{"type":"number","description":"How long to sleep."},` +
			`"until":{"type":"string","description":"In place of seconds: the time to wake, such as 2030-01-31T09:00:00Z."}}}`)
	case w.Kind == route.Ask && w.Question == "":
		return json.RawMessage(`{"type":"object","properties":{"question":{"type":"string",` +
			`"description":"The whole question, with all that is needed to answer it."}},"required":["question"]}`)
	}
	return nil
}

// SendSignal stores a signal for a run, and makes the run due if one of its waits takes it. A signal that
// comes before its wait is kept. Each goes to one wait, in the order in which they were stored. The run
// must exist, so submit it before you ask anyone to signal it.
func (rt *Runtime) SendSignal(ctx context.Context, runID string, signal Signal) error {
	return rt.engine().SendSignal(ctx, runID, signal)
}

// Answer answers a [PendingQuestion], with up to 256 KiB. [Runtime.Deny] declines it.
func (rt *Runtime) Answer(ctx context.Context, runID, stepID, answer string) error {
	return rt.engine().Answer(ctx, runID, stepID, answer)
}

// Sleep pauses the run for a time, counted from when the flow first comes here. Like the other waits, it
// then returns a [*PausedError], which the flow must return. It returns nil in the start after the sleep.
func (f *Flow) Sleep(ctx context.Context, d time.Duration) error {
	_, _, err := f.engine().Wait(ctx, route.Wait{Kind: route.Sleep}, map[string]any{"seconds": d.Seconds()})
	return err
}

// SleepUntil is [Flow.Sleep] until a time. The time that is given when the flow first comes here holds.
func (f *Flow) SleepUntil(ctx context.Context, t time.Time) error {
	_, _, err := f.engine().Wait(ctx, route.Wait{Kind: route.Sleep}, map[string]any{"until": t.UTC().Format(time.RFC3339Nano)})
	return err
}

// Ask pauses the run until a person has answered, and returns the answer. If the timeout is not zero and
// passes first, it returns a [*StepError] with the code "timeout". If the person declines, the code is "denied".
func (f *Flow) Ask(ctx context.Context, question string, timeout time.Duration) (string, error) {
	answer, _, err := f.engine().Wait(ctx, route.Wait{Kind: route.Ask, Timeout: timeout}, map[string]any{"question": question})
	return answer, err
}

// WaitForSignal pauses the run until a signal with this name has come, and returns its value. If the timeout is
// not zero and passes first, it returns a [*StepError] with the code "timeout".
func WaitForSignal[T any](ctx context.Context, flow *Flow, name string, timeout time.Duration) (value T, err error) {
	text, id, err := flow.engine().Wait(ctx, route.Wait{Kind: route.Signal, Name: name, Timeout: timeout}, map[string]any{})
	if err != nil {
		return value, err
	}
	if err := schema.Unmarshal(json.RawMessage(text), &value); err != nil {
		return value, fmt.Errorf("step %s has got the signal %q, but its value cannot be read as %T: %w", id, name, value, err)
	}
	return value, nil
}
