package route

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/belay/belay/failure"
)

// Wait is a route that reaches no service: a call of it pauses the run until a time, a signal or a
// person's answer comes. It must be the only route of a tool whose effect is read. belay.WaitTool makes one.
type Wait struct {
	Kind WaitKind
	// Duration is the length of a [Sleep]. If it is zero, the call's argument "seconds" or "until" gives it.
	Duration time.Duration
	// Name is that of the [Signal].
	Name string
	// Question is what [Ask] asks. If it is empty, the call's argument "question" gives it.
	Question string
	// Timeout fails a wait for a signal or an answer that has lasted this long, and is the longest
	// sleep that a call may ask for. Zero means no limit.
	Timeout time.Duration
}

// WaitKind says what a [Wait] waits for.
type WaitKind string

// The kinds of wait.
const (
	Sleep  WaitKind = "sleep"
	Signal WaitKind = "signal"
	Ask    WaitKind = "ask"
)

// Info implements [Route].
func (w Wait) Info() Info { return Info{ID: strings.TrimSuffix(string(w.Kind)+":"+w.Name, ":")} }

// Call implements [Route], and always fails. The runtime makes the wait itself, so Call is reached
// only through a wrapper, which hides the wait from it.
func (Wait) Call(context.Context, Call) (Result, error) {
	return Result{}, &failure.Error{Class: failure.Permanent, Rule: "tool", NotRun: true,
		Message: "a wait cannot be wrapped; put it directly in the tool's routes"}
}

// Question is the error of a call that cannot go on until a person has answered it. It states that the
// call may be sent again. The run pauses, and the same route is then called with the answer in [Call.Answers].
type Question struct {
	Text string
	// Schema is a JSON Schema that the answer must satisfy. If it is empty, any text will do.
	Schema json.RawMessage
	// State is journaled, and comes back with the answer.
	State string
	// Timeout fails the call if no answer has come by then. Zero means no limit.
	Timeout time.Duration
	// Doubt says why a write may have been made without the answer, if it may. Its outcome is then
	// unknown, and the question is asked, with no timeout, once the write is found not to have run.
	Doubt string
}

func (q *Question) Error() string { return "the tool has a question: " + q.Text }

// Answer is what a person has said to a [Question]. Its text is JSON if the question has a schema.
type Answer struct {
	Question Question
	Text     string
}
