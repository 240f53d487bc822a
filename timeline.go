package belay

import (
	"context"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/model"
)

// Timeline is all that has happened in a run.
type Timeline struct {
	Result
	Prompt  string    `json:"prompt"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	// Steps are in the order of their positions.
	Steps []Step `json:"steps"`
	Marks []Mark `json:"marks"`
}

// Step is one model request or tool call, with all its attempts.
type Step struct {
	// ID is the step's position: "2" is the second answer, "2.0" its first call,
	// and "2.0/1" the first answer of the agent that this call ran.
	ID        string   `json:"step"`
	Kind      StepKind `json:"kind"`
	Tool      string   `json:"tool,omitempty"`
	Arguments string   `json:"arguments,omitempty"`
	// Key is set for a write that was sent.
	Key    string     `json:"key,omitempty"`
	Status StepStatus `json:"status"`
	// Text is the answer, the result or the error.
	Text string `json:"text,omitempty"`
	// Diagnosis is what the model made of the step's failure: its reflection, or
	// else the text of its next answer.
	Diagnosis string      `json:"diagnosis,omitempty"`
	Usage     model.Usage `json:"usage,omitzero"`
	Attempts  []Attempt   `json:"attempts"`
}

// Attempt is one sending of a step, or one check on it.
type Attempt struct {
	Route string `json:"route"`
	// Check is set when the tool's check was asked, and not the tool.
	Check   bool      `json:"check,omitempty"`
	Started time.Time `json:"started"`
	// Ended is zero while a write is in flight.
	Ended time.Time `json:"ended,omitzero"`
	// Class is [failure.OK] for a success, and empty while in flight.
	Class failure.Class `json:"class"`
	// Rule names what chose the class.
	Rule string `json:"rule,omitempty"`
	// Delivery is set for a failure.
	Delivery Delivery `json:"delivery,omitempty"`
	Message  string   `json:"message,omitempty"`
	// Decision is what followed a failure.
	Decision Decision `json:"decision,omitempty"`
	// WaitMS is the wait before the next attempt, in milliseconds.
	WaitMS int64 `json:"wait_ms,omitempty"`
}

// Mark is something that happened to a run between its steps.
type Mark struct {
	At     time.Time `json:"at"`
	Kind   MarkKind  `json:"kind"`
	Step   string    `json:"step,omitempty"`
	Reason string    `json:"reason,omitempty"`
	// Source is who settled a step, or started or cancelled the run: see [WithSource].
	Source string `json:"source,omitempty"`
	// Takeover is set on a crash if the owner only stopped renewing its lease, and
	// so may still be alive.
	Takeover bool `json:"takeover,omitempty"`
}

// Show returns a run's timeline. It does not wait for the run's owner.
func (rt *Runtime) Show(ctx context.Context, runID string) (*Timeline, error) {
	timeline := &Timeline{Steps: []Step{}, Marks: []Mark{}}
	attempts := map[string][]Attempt{}
	run, err := rt.load(ctx, runID, func(run *state.Run, e *event.Event) {
		timeline.Updated = e.At
		if mark, ok := markOf(e); ok && mark.Kind != MarkStarted {
			timeline.Marks = append(timeline.Marks, mark)
		}
		if e.Attempt != nil {
			attempts[e.Step] = append(attempts[e.Step], attemptOf(e.Attempt, e.At))
		}
		if e.Type == event.Crashed {
			for _, step := range run.Orphans() {
				attempts[step.ID] = append(attempts[step.ID], attemptOf(state.CrashAttempt(step.Intent), e.At))
			}
		}
	})
	if err != nil {
		return nil, err
	}
	timeline.Result, timeline.Prompt, timeline.Created = *resultOf(run), model.Text(run.Start.Prompt), run.Created
	for _, step := range run.Steps() {
		row := stepOf(run, step)
		row.Attempts = append(row.Attempts, attempts[step.ID]...)
		if step.Failed() {
			row.Diagnosis = run.Diagnosis(step.ID)
		}
		if step.InFlight {
			row.Attempts = append(row.Attempts, Attempt{Route: step.Intent.Route, Started: step.Intent.Sent})
		}
		timeline.Steps = append(timeline.Steps, row)
	}
	return timeline, nil
}

func stepOf(run *state.Run, step state.Step) Step {
	row := Step{ID: step.ID, Kind: StepKind(step.Kind()), Tool: step.Tool, Arguments: step.Arguments.Text, Status: StepOpen, Attempts: []Attempt{}}
	if step.Intent != nil {
		row.Key = run.Key(step.ID)
	}
	switch {
	case step.Result != nil:
		row.Status, row.Text = StepStatus(step.Result.Outcome), step.Result.Text
		if answer := step.Result.Answer; answer != nil {
			row.Text, row.Usage = model.Text(answer.Parts), answer.Usage
		}
	case step.Hold != nil:
		row.Status, row.Text = StepStatus(step.Hold.Kind), step.Hold.Reason
	case step.GaveUp != "":
		row.Status, row.Text = StepFailed, step.GaveUp
	}
	return row
}

func attemptOf(a *event.Attempt, ended time.Time) Attempt {
	attempt := Attempt{Route: a.Route, Check: a.Check, Started: a.Started, Ended: ended, Class: failure.OK,
		Decision: Decision(a.Decision), WaitMS: a.Wait.Duration().Milliseconds()}
	switch f := a.Failure; {
	case f != nil:
		attempt.Class, attempt.Rule, attempt.Message, attempt.Delivery = f.Class, f.Rule, f.Message, DeliveryUnknown
		if f.NotRun {
			attempt.Delivery = DeliveryNotRun
		}
	case a.Absent:
		attempt.Message = "not found"
	}
	return attempt
}

func markOf(e *event.Event) (Mark, bool) {
	switch e.Type {
	case event.Ticked, event.Intended, event.Accepted, event.Attempted, event.Finished, event.Held, event.Served:
		return Mark{}, false
	case event.Ended:
		return Mark{At: e.At, Kind: MarkKind(e.Status), Step: e.Step, Reason: e.Reason}, true
	}
	return Mark{At: e.At, Kind: MarkKind(e.Type), Step: e.Step, Reason: e.Reason, Source: e.Source, Takeover: e.Lapsed}, true
}
