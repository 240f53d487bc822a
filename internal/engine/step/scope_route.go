package step

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/belay/belay/failure"
)

// stateAccess returns the State and SetState of a route's call.
func stateAccess(ctx context.Context) (get func() (json.RawMessage, error), set func(json.RawMessage) error) {
	scope := ScopeOf(ctx)
	if scope == nil {
		return nil, nil
	}
	get = func() (json.RawMessage, error) {
		value, err := scope.State(ctx, new(json.RawMessage))
		if err != nil {
			return nil, &failure.Error{Class: failure.Transient, Rule: "state", NotRun: true, Err: fmt.Errorf("not sent: %w", err)}
		}
		if state := *value.(*json.RawMessage); len(state) > 0 {
			return state, nil
		}
		return json.RawMessage("null"), nil
	}
	set = func(state json.RawMessage) error {
		value, err := scope.State(ctx, new(json.RawMessage))
		if err == nil {
			*value.(*json.RawMessage) = state
			err = scope.Capture()
		}
		if err != nil {
			return &failure.Error{Class: failure.Permanent, Rule: "unstorable", Err: err}
		}
		return nil
	}
	return get, set
}
