package belaytype

import (
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

// Timeline is all that has happened in a run.
type Timeline struct {
	Result
	Prompt  string    `json:"prompt"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	// ProgramHeard is when the program behind the gateway last had a request or a call under way. It is
	// zero if the program's start has ended since, if the run has, or if no program has begun a rewound run.
	ProgramHeard time.Time `json:"program_heard,omitzero"`
	// ProgramAnswered is set if all that the program has out are calls that carry its typed output. It
	// need not come back from those.
	ProgramAnswered bool `json:"program_answered,omitempty"`
	// HandedOut lists the writes that such a program has been handed and has not reported on, unless they
	// are pending. If the program has died, settle them as [PendingUnknown] ones.
	HandedOut []Pending `json:"handed_out,omitempty"`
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
	// Edited is set if a person has approved these arguments in place of those that were asked for.
	Edited bool `json:"edited,omitempty"`
	// Copied is set on a step that the run has taken over from the one that was rewound.
	Copied bool `json:"copied,omitempty"`
	// Key is set for a write that was sent.
	Key    string     `json:"key,omitempty"`
	Status StepStatus `json:"status"`
	// Text is the answer, the result or the error.
	Text string `json:"text,omitempty"`
	// Diagnosis is what the model made of the step's failure: its reflection, or
	// else the text of its next answer.
	Diagnosis string      `json:"diagnosis,omitempty"`
	Usage     model.Usage `json:"usage,omitzero"`
	// Cost is that of all of a model request's attempts. Only a [Timeline] has it, and not for a step that was copied.
	Cost     *Cost     `json:"cost,omitempty"`
	Attempts []Attempt `json:"attempts"`
}

// Attempt is one sending of a step, or one check on it.
type Attempt struct {
	Route string `json:"route"`
	// Check is set when the tool's check was asked, and not the tool.
	Check   bool      `json:"check,omitempty"`
	Started time.Time `json:"started"`
	// QueuedMS is how long the attempt had waited for its turn by then, in milliseconds: behind its route's
	// open breaker, or for the route's limits on rate and concurrency.
	QueuedMS int64 `json:"queued_ms,omitempty"`
	// Ended is zero while a write is in flight.
	Ended time.Time `json:"ended,omitzero"`
	// Class is [failure.OK] for a success, and empty while in flight.
	Class failure.Class `json:"class"`
	// Rule names what chose the class.
	Rule string `json:"rule,omitempty"`
	// Code is the service's own name for a failure, if it gave one.
	Code string `json:"code,omitempty"`
	// Usage is what a model request used although it failed.
	Usage model.Usage `json:"usage,omitzero"`
	// Cost is set for a request to a model that has a price, whether or not it failed.
	Cost *Cost `json:"cost,omitempty"`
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
	// Source is who settled a step, or started or cancelled the run: see belay.WithSource.
	Source string `json:"source,omitempty"`
	// Takeover is set on a crash if the owner only stopped renewing its lease, and
	// so may still be alive.
	Takeover bool `json:"takeover,omitempty"`
}
