package route

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/placeholder"
)

// callAndSetState takes the state before the call is sent, so that the change is made in the order of the calls.
func (m *mapped) callAndSetState(ctx context.Context, call Call, given json.RawMessage) (Result, error) {
	var before json.RawMessage
	if call.State != nil {
		var err error
		if before, err = call.State(); err != nil {
			return Result{}, err
		}
	}
	state := placeholder.Arguments{}
	if call.SetState == nil || string(before) != "null" && json.Unmarshal(before, &state) != nil {
		return Result{}, &failure.Error{Class: failure.Permanent, Rule: "state", NotRun: true, Message: "the route sets members of the state, which is not a JSON object"}
	}
	result, err := m.next.Call(ctx, call)
	if err != nil {
		return result, err
	}
	args, _ := placeholder.Decode(given) // They were decoded before the call.
	facts := placeholder.Facts{Key: call.Key, Result: result.Text, Run: call.Run, State: func() (json.RawMessage, error) { return before, nil }}
	if len(result.Structured) > 0 {
		facts.Result = string(result.Structured)
	}
	for _, name := range slices.Sorted(maps.Keys(m.mapping.SetState)) {
		// The call has run, so it cannot fail now. An old value would pass for the new one, so it goes.
		if state[name], err = facts.FillWith(m.mapping.SetState[name], args); err != nil || string(state[name]) == "null" {
			delete(state, name)
		}
	}
	return result, call.SetState(state.Encode())
}
