// Package event defines the records of a run's log. They are the stored format:
// a change here must leave every earlier journal readable.
//
// All text in an event is masked before it gets here.
package event

import (
	"errors"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/model"
)

// Type says what an event records.
type Type string

// Events of the run as a whole.
const (
	Started        Type = "started"
	Resumed        Type = "resumed"     // an owner took up the run
	Retried        Type = "retried"     // an owner began a new try
	Crashed        Type = "crashed"     // the last owner was found dead
	Interrupted    Type = "interrupted" // the owner left cleanly, with work to do
	Paused         Type = "paused"
	Ended          Type = "ended" // the try succeeded or failed
	Cancelled      Type = "cancelled"
	Warned         Type = "warned"
	Ticked         Type = "ticked" // the owner is still at work, under a time limit
	Signalled      Type = "signalled"
	UndoAsked      Type = "undoing"
	SuccessorNamed Type = "successor" // a rewind that waits for its undos has chosen the id of its new run
	Rewound        Type = "rewound"   // the run is closed, and another takes its place
)

// Events of one step.
const (
	Begun     Type = "begun"     // a step that no answer has announced is asked for
	Intended  Type = "intended"  // a write is about to leave
	Accepted  Type = "accepted"  // the service named the work that it took on
	Attempted Type = "attempted" // an attempt ended and the step goes on
	Repaired  Type = "repaired"  // a request that was rejected is about to be sent with edits
	Finished  Type = "finished"
	Held      Type = "held"
	Resolved  Type = "resolved" // by a person: done if there is a result, else not run
	Approved  Type = "approved"
	Declined  Type = "denied"
	Answered  Type = "answered"
)

// Events of one turn that another program asked for through the gateway.
const (
	Requested Type = "requested" // a request has come to it, and is not yet answered
	Served    Type = "served"    // its answer is going out to the program
	Forwarded Type = "forwarded" // a repeated attempt was taken past it
	Withheld  Type = "withheld"  // its answer is corrected, and never served
)

// Events of a client's package, inside the program behind the gateway.
const (
	Entered   Type = "entered"   // the program has entered a scope of the run
	Claimed   Type = "claimed"   // a wrapped function has come to make a call, or to have it replayed
	Suspended Type = "suspended" // its framework has stopped the attempt, and will call it again
)

// Status is where a run stands.
type Status string

// The statuses.
const (
	StatusRunning   Status = "running"
	StatusPaused    Status = "paused"
	StatusSucceeded Status = "succeeded"
	StatusFailed    Status = "failed"
	StatusCancelled Status = "cancelled"
)

// Event is one record. Which fields are set depends on its type.
type Event struct {
	Type Type `json:"type"`
	// At is by the store's clock, as are all times in events.
	At   time.Time `json:"at"`
	Step string    `json:"step,omitempty"`
	// Next is the index of the call in the same answer that waits for this one, or zero if none does.
	Next int `json:"next,omitempty"`
	// Agent names the agent whose call this is, if the call changes something and the run may have several.
	Agent string `json:"agent,omitempty"`

	Start   *Start   `json:"start,omitempty"`
	Call    *Call    `json:"call,omitempty"`
	Place   *Place   `json:"place,omitempty"`
	Request *Request `json:"request,omitempty"`
	Serving *Serving `json:"serving,omitempty"`
	Claim   *Claim   `json:"claim,omitempty"`
	Intent  *Intent  `json:"intent,omitempty"`
	Handle  *Handle  `json:"handle,omitempty"`
	Attempt *Attempt `json:"attempt,omitempty"`
	Earmark *Earmark `json:"earmark,omitempty"`
	Repair  *Repair  `json:"repair,omitempty"`
	Result  *Result  `json:"result,omitempty"`
	Hold    *Hold    `json:"hold,omitempty"`

	Signal   *Signal   `json:"signal,omitempty"`
	Question *Question `json:"question,omitempty"`
	Rewind   *Rewind   `json:"rewind,omitempty"`
	// Value holds the arguments that a person has approved in place of the call's, or the answer to a route's question.
	Value *mask.Sealed `json:"value,omitempty"`
	// From is the step from which on the run is to be undone, or is empty if all of it is.
	From string `json:"from,omitempty"`

	Status Status `json:"status,omitempty"`
	Output string `json:"output,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Tries is the limit on tries under which this one has failed.
	Tries int `json:"tries,omitempty"`
	// Wake is when a paused run can go on by itself, if it can.
	Wake *time.Time `json:"wake,omitempty"`
	// Exited is set if the run ended or paused with the exit of the program behind the gateway.
	Exited bool `json:"exited,omitempty"`
	// Scope names the start that is entering or leaving a scope of the run.
	Scope string `json:"scope,omitempty"`
	// Unowned is set if whoever began the run, the try or the undoing is not staying to work on it.
	Unowned bool `json:"unowned,omitempty"`
	// Lapsed is set if the owner that was replaced may still be alive.
	Lapsed bool `json:"lapsed,omitempty"`
	// Source says who settled a step, or started or cancelled the run.
	Source string `json:"source,omitempty"`
	// Trace is the W3C traceparent of the work that begins here, if it is traced.
	Trace string `json:"trace,omitempty"`
}

// Door says whose loop makes a run.
type Door string

// The doors.
const (
	Agent   Door = "agent"   // Belay's own
	Flow    Door = "flow"    // Go code's
	Gateway Door = "gateway" // another program's
)

// Start is what a run was asked to do.
type Start struct {
	Agent  string       `json:"agent"`
	Door   Door         `json:"door"`
	Prompt []model.Part `json:"prompt,omitempty"`
	// Digest is a hash of the prompt before masking. It shows whether a later start has the same prompt.
	Digest string `json:"digest"`
	// Nonce makes keys and digests differ from those of any other run.
	Nonce   string       `json:"nonce"`
	Session string       `json:"session,omitempty"`
	State   *mask.Sealed `json:"state,omitempty"`
	// Masked is set if a value was masked in the prompt, or in an earlier run of the session.
	Masked bool `json:"masked,omitempty"`
	// Spots restore the secrets in the prompt of a flow, which is its input.
	Spots    []mask.Spot       `json:"spots,omitempty"`
	Scope    string            `json:"scope,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Holder names the token with which a gateway run was begun. No other agent's token may enter the run.
	Holder string `json:"holder,omitempty"`
	// Rewind is set if the run has taken the place of another.
	Rewind *Rewind `json:"rewind,omitempty"`
}

// Call describes a step of a flow or of a client's code, which no answer of a model has announced.
// It is stored with the step's first event.
type Call struct {
	Tool      string `json:"tool"`
	Arguments string `json:"arguments"`
	Digest    string `json:"digest"`
	// Spots restore the secrets in the arguments of a client's step. A flow's code brings them anew.
	Spots []mask.Spot `json:"spots,omitempty"`
	// Undo names the route that takes the call back, for those who cannot ask its code.
	Undo string `json:"undo,omitempty"`
}

// Intent is committed before a write leaves.
type Intent struct {
	Route string    `json:"route"`
	Keyed bool      `json:"keyed,omitempty"`
	Sent  time.Time `json:"sent"`
	// Deadline is the time after which the write is not sent.
	Deadline time.Time `json:"deadline"`
	// Extended is set on the second intent of one attempt, which moves the deadline because the service reports progress.
	Extended bool `json:"extended,omitempty"`
	// Signature is equal for equal writes, and empty if repeats do not matter.
	Signature string `json:"signature,omitempty"`
	// After is a length of the log. This write counts as later than the writes that had finished
	// by then. In Belay's own loop, [Event.Next] gives the order within an answer.
	After int `json:"after,omitempty"`
	// Claim identifies the request with which a wrapped tool claimed the call. Such a call runs
	// in the program behind the gateway, and so goes on if the run's owner dies. It has an intent
	// even if it is no write, and Repeatable is then set.
	Claim      string `json:"claim,omitempty"`
	Repeatable bool   `json:"repeatable,omitempty"`
	// Key is set on a copy from a run that was rewound, to the key that the call was sent with there.
	Key string `json:"key,omitempty"`
	// Once names the log of the write's once_by value, so that undoing finds it when the tool is gone.
	Once string `json:"once,omitempty"`
}

// Handle is a service's name for work that it has accepted.
type Handle struct {
	Route string `json:"route"`
	Value string `json:"value"`
}

// Attempt is one sending of a step, or one check on it.
type Attempt struct {
	Route   string    `json:"route"`
	Started time.Time `json:"started"`
	// Queued is how long the attempt had waited for its route by then.
	Queued  Nanoseconds `json:"queued,omitempty"`
	Failure *Failure    `json:"failure,omitempty"`
	// Usage is what a model request used although it failed.
	Usage *model.Usage `json:"usage,omitempty"`
	// Cost is set if the attempt had an [Earmark], and takes its place.
	Cost *money.Charge `json:"cost,omitempty"`

	Check bool `json:"check,omitempty"`
	// Absent is set if a check did not find the write, and Settled if it looked
	// late enough for that to prove that the write did not run.
	Absent  bool `json:"absent,omitempty"`
	Settled bool `json:"settled,omitempty"`

	Decision Decision    `json:"decision,omitempty"`
	Wait     Nanoseconds `json:"wait,omitempty"`
}

// Nanoseconds is a [time.Duration] that every JSON library writes as a number.
type Nanoseconds int64

// Duration converts n.
func (n Nanoseconds) Duration() time.Duration { return time.Duration(n) }

// Decision is what followed an attempt.
type Decision string

// The decisions.
const (
	Retry     Decision = "retry"
	NextRoute Decision = "next_route"
	Shrink    Decision = "shrink"
	Mend      Decision = "repair"
	Check     Decision = "check"
	Correct   Decision = "correct"
	Tell      Decision = "tell"
	Skip      Decision = "skip"
	Pause     Decision = "pause"
	Wake      Decision = "wake"
	Fail      Decision = "fail"
)

// Failure is the stored form of a [failure.Error].
type Failure struct {
	Class      failure.Class `json:"class"`
	Rule       string        `json:"rule,omitempty"`
	Code       string        `json:"code,omitempty"`
	Message    string        `json:"message"`
	NotRun     bool          `json:"not_run,omitempty"`
	RetryAfter Nanoseconds   `json:"retry_after,omitempty"`
	BadOutput  bool          `json:"bad_output,omitempty"`
	// Rejected is the part of a model request that its provider blames, if any.
	Rejected failure.Part `json:"rejected,omitempty"`
	// Stop is set if the tool asked for the run to end.
	Stop bool `json:"stop,omitempty"`
	// Reported is set if the failure was read from a result in a client's model request.
	Reported bool `json:"reported,omitempty"`
}

// SaidByTool is the [Failure.Rule] of a failure whose class the tool has chosen itself.
const SaidByTool = "tool"

// NotFound is the [Failure.Rule] of a tool that has not found what it was asked for.
const NotFound = "not-found"

// ErrStop is in the chain of an error by which a tool or a guardrail ends the run.
var ErrStop = errors.New("stop the run")

// Outcome is how a step finished.
type Outcome string

// The outcomes.
const (
	Succeeded  Outcome = "succeeded"
	Degraded   Outcome = "degraded"   // a stand-in answered
	Skipped    Outcome = "skipped"    // an earlier write's result stands in
	Correction Outcome = "correction" // the model's own mistake
	Failed     Outcome = "failed"
	Denied     Outcome = "denied"
)

// OK reports whether the step has a result to use.
func (o Outcome) OK() bool { return o == Succeeded || o == Degraded || o == Skipped }

// These begin the texts of corrections that statistics tell apart, in stored runs too.
const (
	NoSuchTool  = "there is no tool named "
	NotRunAgain = "not run again: an equal call"
)

// TooLarge is the [Result.Code] of a wrapped function's success whose value could not be kept whole.
const TooLarge = "too_large"

// Result is the end of a step.
type Result struct {
	Outcome Outcome `json:"outcome"`
	Route   string  `json:"route,omitempty"`
	// Sealed holds a tool's result, or the error.
	mask.Sealed
	Media []model.Media `json:"media,omitempty"`
	Rich  *Rich         `json:"rich,omitempty"`

	Answer *model.Answer `json:"answer,omitempty"`
	// Origin is the id of the model that answered.
	Origin string `json:"origin,omitempty"`
	// Relayed is the answer as the gateway serves it.
	Relayed *Relayed `json:"relayed,omitempty"`
	// CallSpots restore the arguments of the answer's calls, by index.
	CallSpots map[int][]mask.Spot `json:"call_spots,omitempty"`

	// State is the run's state after this step, if the step changed it.
	State *mask.Sealed `json:"state,omitempty"`
	// Changed is set if the step may have changed something outside the run.
	Changed bool `json:"changed,omitempty"`
	// Found is set if the result is the answer of the write's check.
	Found bool `json:"found,omitempty"`
	// Fatal fails the try once the turn is over.
	Fatal bool `json:"fatal,omitempty"`
	// Required is set on the failure of a tool that the run may not end without.
	Required bool `json:"required,omitempty"`
	// Invented is set on a failure that no real tool is to blame for, as when the model has made
	// up the tool's name. It is not listed among the run's unrecovered calls.
	Invented bool `json:"invented,omitempty"`
	// Handoff names the agent that takes over.
	Handoff string `json:"handoff,omitempty"`
	// Lesson is what fixed this error in an earlier run.
	Lesson string `json:"lesson,omitempty"`
	// Write is set on the failure of a call whose tool is stated to be a write.
	Write bool `json:"write,omitempty"`
	// Code names the cause of a failure that no attempt led to.
	Code string `json:"code,omitempty"`
	// Reported is set if all that Belay knows of the call is what a client's request said of
	// it. The model is then left with the client's own words.
	Reported bool `json:"reported,omitempty"`
	// Repeat is set on a write that was skipped because the run had made an equal one.
	Repeat bool `json:"repeat,omitempty"`
	// Once names the once_by value whose earlier result stands in for this call.
	Once string `json:"once,omitempty"`
	// Warning is what both the model and the run's result are to say about such a stand-in.
	Warning string `json:"warning,omitempty"`
	// Earlier is the write of another exchange that this call equals, and whose result it has got.
	Earlier string `json:"earlier,omitempty"`
	// Verbatim is a client's result as the client sent it, if Text does not hold all of it.
	Verbatim *Verbatim `json:"verbatim,omitempty"`
	// Printed is a hash of a wrapped function's result as its language prints it. A framework that
	// gives the model that text is telling the truth.
	Printed string `json:"printed,omitempty"`
	// Memo is JSON that a client is given back with a replay of the call.
	Memo *mask.Sealed `json:"memo,omitempty"`
}

// HoldKind says what a step waits for.
type HoldKind string

// The kinds of hold.
const (
	Unknown   HoldKind = "unknown"
	Approval  HoldKind = "approval"
	Waiting   HoldKind = "waiting"
	Escalated HoldKind = "escalated"
	ForSignal HoldKind = "signal"
	ForAnswer HoldKind = "question"
)

// Cause tells apart the reasons for one kind of hold.
type Cause string

// The causes.
const (
	ByPolicy      Cause = "policy"  // the tool always asks for approval
	FailedForGood Cause = "failed"  // the service has turned the call down
	NoUndo        Cause = "no_undo" // the write's tool has no undo
)

// Hold is why a step cannot go on.
type Hold struct {
	Kind   HoldKind  `json:"kind"`
	Reason string    `json:"reason"`
	Cause  Cause     `json:"cause,omitempty"`
	Until  time.Time `json:"until"`
	// Diverged is set if approval is needed because the run already has other writes of this tool.
	Diverged bool `json:"diverged,omitempty"`
	// Earlier names the left-over write whose result the call is to get if its approval is denied.
	Earlier string `json:"earlier,omitempty"`
	// Fixed is set if the call could not be made with other arguments than those it has.
	Fixed bool `json:"fixed,omitempty"`
	// Sleep is set if waiting is all that the call is for, and Name is that of the signal it waits for.
	Sleep bool   `json:"sleep,omitempty"`
	Name  string `json:"name,omitempty"`
}

// IsWait reports whether the step has asked for this pause. It ends at Until at the latest, if that is set.
func (h *Hold) IsWait() bool { return h.Sleep || h.Kind == ForSignal || h.Kind == ForAnswer }
