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
	// StatusCancelled is final, except that the run can still be undone.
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
	RunID    string            `json:"run_id"`
	Agent    string            `json:"agent"`
	Session  string            `json:"session,omitempty"`
	Scope    string            `json:"scope,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Door     Door              `json:"door"`
	Status   Status            `json:"status"`
	// Output is the final answer of a run that succeeded.
	Output string `json:"output"`
	// Reason says why the run failed, paused or was cancelled. A success has one only if its
	// program, under belay exec, sent no model request through the gateway.
	Reason string `json:"reason"`
	// Degraded lists the calls that a stand-in answered.
	Degraded []Problem `json:"degraded"`
	// Unrecovered lists the calls that failed with no later success of their tool.
	Unrecovered []Problem `json:"unrecovered"`
	// Undoing is set from when somebody has asked for the run to be undone.
	Undoing bool `json:"undoing,omitempty"`
	// UndoCutShort is set if the run was cancelled in the middle of its undoing.
	UndoCutShort bool `json:"undo_cut_short,omitempty"`
	// Undone lists the calls that have been taken back, in that order, and Standing those that undoing has
	// had to leave as they are.
	Undone   []Problem `json:"undone"`
	Standing []Problem `json:"standing,omitempty"`
	// UndoFrom is set if only the writes from this step on are to be undone, as ahead of a rewind.
	UndoFrom string `json:"undo_from,omitempty"`
	// NewRunID is the id that such a rewind has chosen for its new run, if any, until that run is made.
	NewRunID string `json:"new_run_id,omitempty"`
	// RewoundFrom names the run whose place this one has taken, and RewoundTo the one that has taken this one's.
	RewoundFrom string `json:"rewound_from,omitempty"`
	RewoundTo   string `json:"rewound_to,omitempty"`
	// Pending lists the steps that cannot go on by themselves.
	Pending []Pending `json:"pending"`
	// Warnings are what else the output should be read with, such as a toolset
	// that could not be reached.
	Warnings []string    `json:"warnings"`
	Usage    model.Usage `json:"usage"`
	// Cost is nil unless a model with a price was asked. Like Usage, it leaves out what a rewind has copied.
	Cost *Cost `json:"cost,omitempty"`
	// Try counts from 1.
	Try int `json:"try"`
	// OutOfTries is set on a failed run that had used up [Limits.Tries], and Stopped on one that a
	// guardrail or a tool has stopped behind the gateway. [Input.Force] grants either another try.
	OutOfTries bool `json:"out_of_tries,omitempty"`
	Stopped    bool `json:"stopped,omitempty"`
	// Corrections counts the turns in which the model was corrected, over all tries.
	Corrections int `json:"corrections"`
	// State is what the run's tools have made of the belay.State, if there is one.
	State json.RawMessage `json:"state,omitempty"`
}

// Problem is a call that did not give a proper result, or that the undoing of its run has dealt with.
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
	// Cause tells apart the reasons for one kind of pause, where what helps differs. It may be empty.
	Cause PendingCause `json:"cause,omitempty"`
	// Arguments and Key identify a call to the service that may have run it.
	Arguments string `json:"arguments,omitempty"`
	Key       string `json:"key,omitempty"`
	// Attempts counts those that have failed. See belay.Runtime.ResolveNotRun.
	Attempts int `json:"attempts"`
	// Decisions counts those that people have made on the step before.
	Decisions int `json:"decisions,omitempty"`
	// HasRun is set on a flow's [PendingEscalated] step that has run, but that the flow's code has
	// ended without replaying. Restore the code, or let the run end with belay.Runtime.ResolveDone.
	HasRun bool `json:"has_run,omitempty"`
	// Until is when a [PendingWaiting] step can go on, or when the wait for a signal or an answer times out.
	Until time.Time `json:"until,omitzero"`
	// Signal is the name of the signal that a [PendingSignal] step waits for.
	Signal string `json:"signal,omitempty"`
	// Schema is the JSON Schema that the answer to a [PendingQuestion] must satisfy, if there is one.
	Schema string `json:"schema,omitempty"`
	// Editable is set on a [PendingApproval] step whose arguments belay.Runtime.ApproveWith may replace.
	Editable bool `json:"editable,omitempty"`
	// Undoes is set on an undo, and names the step that it takes back.
	Undoes string `json:"undoes,omitempty"`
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
	// PendingSignal awaits belay.Runtime.SendSignal.
	PendingSignal PendingKind = "signal"
	// PendingQuestion awaits belay.Runtime.Answer or belay.Runtime.Deny. Its reason is the question.
	PendingQuestion PendingKind = "question"
	// PendingProgram is an undo that is a function of the program behind the gateway, and awaits that
	// program's next start. belay.Runtime.ResolveDone and belay.Runtime.Deny also settle it.
	PendingProgram PendingKind = "program"
)

// PendingCause says why a step is paused.
type PendingCause string

// The causes.
const (
	// CausePolicy is that of a [PendingApproval] step whose tool asks for approval, with no other reason.
	CausePolicy PendingCause = "policy"
	// CauseFailed is that of a [PendingEscalated] step that its service has turned down.
	CauseFailed PendingCause = "failed"
	// CauseNoUndo is that of a [PendingEscalated] undo whose tool has none that could be sent.
	CauseNoUndo PendingCause = "no_undo"
)

// Decode unmarshals the output of an agent that has an [Agent.Output] schema.
func (r *Result) Decode(v any) error {
	if r.Status != StatusSucceeded {
		return fmt.Errorf("run %q has no output: it is %s", r.RunID, r.Status)
	}
	return schema.Unmarshal([]byte(r.Output), v)
}
