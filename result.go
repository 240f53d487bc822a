package belay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// Status is where a run stands.
type Status string

// The statuses.
const (
	// StatusRunning means that the run has work to do. It may have no owner, if the
	// last one died or was interrupted.
	StatusRunning Status = "running"
	// StatusPaused means that the run waits for a person or for a time.
	StatusPaused    Status = "paused"
	StatusSucceeded Status = "succeeded"
	// StatusFailed means that this try has ended. Starting the run again begins another.
	StatusFailed Status = "failed"
	// StatusCancelled is final.
	StatusCancelled Status = "cancelled"
)

// Door says whose loop makes a run.
type Door string

// The doors.
const (
	// DoorAgent is Belay's own loop, as in [Runtime.Run].
	DoorAgent Door = "agent"
	// DoorFlow is the loop of a [Runtime.RunFlow].
	DoorFlow Door = "flow"
	// DoorGateway is that of a program behind the gateway.
	DoorGateway Door = "gateway"
)

// Result is the outcome of a run so far.
type Result struct {
	RunID   string `json:"run_id"`
	Agent   string `json:"agent"`
	Session string `json:"session,omitempty"`
	Door    Door   `json:"door"`
	Status  Status `json:"status"`
	// Output is the final answer of a run that succeeded.
	Output string `json:"output"`
	// Reason says why the run failed, paused or was cancelled.
	Reason string `json:"reason"`
	// Degraded lists the calls that a stand-in answered.
	Degraded []Problem `json:"degraded"`
	// Unrecovered lists the calls that failed with no later success of their tool.
	Unrecovered []Problem `json:"unrecovered"`
	// Pending lists the steps that cannot go on by themselves.
	Pending []Pending `json:"pending"`
	// Warnings are what else the output should be read with, such as a toolset
	// that could not be reached.
	Warnings []string    `json:"warnings"`
	Usage    model.Usage `json:"usage"`
	// Try counts from 1.
	Try int `json:"try"`
	// Corrections counts the turns in which the model was corrected, over all tries.
	Corrections int `json:"corrections"`
	// State is what the run's tools have made of the [State], if there is one.
	State json.RawMessage `json:"state,omitempty"`
}

// Problem is a call that did not give a proper result.
type Problem struct {
	Step    string `json:"step"`
	Tool    string `json:"tool"`
	Message string `json:"message"`
}

// Pending is a step that a run is paused on.
type Pending struct {
	Step string `json:"step"`
	// Tool is empty for a model request.
	Tool   string      `json:"tool"`
	Kind   PendingKind `json:"kind"`
	Reason string      `json:"reason"`
	// Arguments and Key identify a call to the service that may have run it.
	Arguments string `json:"arguments,omitempty"`
	Key       string `json:"key,omitempty"`
	// Attempts counts those that have failed. See [Runtime.ResolveNotRun].
	Attempts int `json:"attempts"`
	// Until is when a [PendingWaiting] step can go on.
	Until time.Time `json:"until,omitzero"`
}

// PendingKind says what a step is paused for.
type PendingKind string

// The kinds of pause.
const (
	// PendingUnknown is a write that may or may not have run. Settle it with
	// [Runtime.ResolveDone] or [Runtime.ResolveNotRun].
	PendingUnknown PendingKind = "unknown"
	// PendingApproval awaits [Runtime.Approve] or [Runtime.Deny].
	PendingApproval PendingKind = "approval"
	// PendingWaiting needs only time.
	PendingWaiting PendingKind = "waiting"
	// PendingEscalated is a call with no route left. Settle it as an unknown one, or
	// give it up with [Runtime.Deny].
	PendingEscalated PendingKind = "escalated"
)

// Decode unmarshals the output of an agent that has an [Agent.Output] schema.
func (r *Result) Decode(v any) error {
	if r.Status != StatusSucceeded {
		return fmt.Errorf("run %q has no output: it is %s", r.RunID, r.Status)
	}
	return schema.Unmarshal([]byte(r.Output), v)
}

func resultOf(run *state.Run) *Result {
	result := &Result{
		RunID:       run.ID,
		Agent:       run.Start.Agent,
		Door:        Door(run.Start.Door),
		Session:     run.Start.Session,
		Status:      Status(run.Status),
		Output:      run.Output,
		Reason:      run.Reason,
		Degraded:    problems(run.Degraded()),
		Unrecovered: problems(run.Unrecovered()),
		Pending:     pendingOf(run),
		Warnings:    append([]string{}, run.Warnings...),
		Usage:       run.Usage,
		Try:         run.Try,
		Corrections: run.Corrections(),
	}
	if result.Status == StatusPaused {
		result.Reason = pauseReason(result.Pending)
	}
	if run.State != nil && json.Valid([]byte(run.State.Text)) {
		result.State = json.RawMessage(run.State.Text)
	}
	return result
}

func pendingOf(run *state.Run) []Pending {
	list := []Pending{}
	for _, step := range run.Pending() {
		hold := step.Blocker()
		pending := Pending{Step: step.ID, Tool: step.Tool, Kind: PendingKind(hold.Kind), Reason: hold.Reason, Attempts: step.Attempts, Until: hold.Until}
		if step.Tool != "" {
			pending.Arguments, pending.Key = step.Arguments.Text, run.Key(step.ID)
		}
		list = append(list, pending)
	}
	return list
}

// pauseReason sums up what a run is paused on.
func pauseReason(list []Pending) string {
	if len(list) == 0 {
		return "it is ready to go on"
	}
	p := list[0]
	name := fmt.Sprintf("step %s (%s)", p.Step, cmp.Or(p.Tool, "model"))
	reason := map[PendingKind]string{
		PendingUnknown:   name + " may or may not have run: ",
		PendingApproval:  name + " awaits approval: ",
		PendingWaiting:   name + " waits until " + p.Until.Format(time.RFC3339) + ": ",
		PendingEscalated: name + " needs a person: ",
	}[p.Kind] + p.Reason
	if len(list) > 1 {
		reason += fmt.Sprintf(" (and %d more)", len(list)-1)
	}
	return reason
}

func problems(steps []state.Step) []Problem {
	list := make([]Problem, len(steps))
	for i, step := range steps {
		list[i] = Problem{Step: step.ID, Tool: step.Tool}
		switch {
		case step.Result == nil:
			list[i].Message = step.GaveUp
		case step.Result.Outcome == event.Degraded:
			list[i].Message = "answered by " + step.Result.Route
		default:
			list[i].Message = step.Result.Text
		}
	}
	return list
}
