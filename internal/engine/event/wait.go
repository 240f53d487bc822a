package event

import (
	"encoding/json"

	"github.com/belay/belay/internal/mask"
)

// Signal is a message from outside the run, for one of its waits.
type Signal struct {
	Name string `json:"name"`
	// ID is the sender's, and keeps a signal that is sent again from being stored twice.
	ID    string      `json:"id,omitempty"`
	Value mask.Sealed `json:"value"`
}

// Question is what a route has asked in the middle of a call.
type Question struct {
	Route  string          `json:"route"`
	Text   string          `json:"text"`
	Schema json.RawMessage `json:"schema,omitempty"`
	State  mask.Sealed     `json:"state"`
}

// TimedOut is the [Result.Code] of a wait that has reached its deadline.
const TimedOut = "timeout"
