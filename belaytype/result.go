package belaytype

import (
	"encoding/json"
	"fmt"
	"time"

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
	// DoorAgent is Belay's own loop, as in belay.Runtime.Run.
	DoorAgent Door = "agent"
	// DoorFlow is the loop of a belay.Runtime.RunFlow.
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
	// Reason says why the run failed, paused or was cancelled. A success has one only if its
	// program, under belay exec, sent no model request through the gateway.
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
	// State is what the run's tools have made of the belay.State, if there is one.
	State json.RawMessage `json:"state,omitempty"`
}

// Problem is a call that did not give a proper result.
type Problem struct {
	Step    string `json:"step"`
	Tool    string `json:"tool"`
	Message string `json:"message"`
}

// Pending is a step that a run is paused on, or a write that may have run in a run that has ended.
type Pending struct {
	Step string `json:"step"`
	// Tool is empty for a model request.
	Tool   string      `json:"tool"`
	Kind   PendingKind `json:"kind"`
	Reason string      `json:"reason"`
	// Arguments and Key identify a call to the service that may have run it.
	Arguments string `json:"arguments,omitempty"`
	Key       string `json:"key,omitempty"`
	// Attempts counts those that have failed. See belay.Runtime.ResolveNotRun.
	Attempts int `json:"attempts"`
	// HasRun is set on a flow's [PendingEscalated] step that has run, but that the flow's code has
	// ended without replaying. Restore the code, or let the run end with belay.Runtime.ResolveDone.
	HasRun bool `json:"has_run,omitempty"`
	// Until is when a [PendingWaiting] step can go on.
	Until time.Time `json:"until,omitzero"`
}

// PendingKind says what a step is paused for.
type PendingKind string

// The kinds of pause.
const (
	// PendingUnknown is a write that may or may not have run. Settle it with
	// belay.Runtime.ResolveDone or belay.Runtime.ResolveNotRun.
	PendingUnknown PendingKind = "unknown"
	// PendingApproval awaits belay.Runtime.Approve or belay.Runtime.Deny.
	PendingApproval PendingKind = "approval"
	// PendingWaiting needs only time.
	PendingWaiting PendingKind = "waiting"
	// PendingEscalated is a call with no route left. Settle it as an unknown one, or
	// give it up with belay.Runtime.Deny.
	PendingEscalated PendingKind = "escalated"
)

// Decode unmarshals the output of an agent that has an [Agent.Output] schema.
func (r *Result) Decode(v any) error {
	if r.Status != StatusSucceeded {
		return fmt.Errorf("run %q has no output: it is %s", r.RunID, r.Status)
	}
	return schema.Unmarshal([]byte(r.Output), v)
}
