package belaytype

import "time"

// Event is something that happens in a run. Steps that a continued run finds
// in its journal make no events.
type Event struct {
	Kind  EventKind
	RunID string
	Agent string
	// Step is set for the kinds that concern one. It lists no attempts, and
	// leaves out the text of an answer, which [EventText] carries.
	Step *Step
	// Attempt is set for [EventAttempt], and for [EventStepEnded] if an attempt
	// ended the step.
	Attempt *Attempt
	// Text is set for [EventText] and [EventNotice].
	Text string
	// Result is set for [EventResult].
	Result *Result
	// Mark is set for [EventMark].
	Mark *Mark
	// Route is set for [EventBreaker], which belongs to no run.
	Route *RouteHealth
	// Saved is set for [EventReplayed], and adds to the run's [Cost.Saved].
	Saved float64
}

// EventKind says what an [Event] reports. Later versions may add kinds.
type EventKind string

// The kinds of event.
const (
	// EventStepStarted comes before a step's first attempt in this process.
	EventStepStarted EventKind = "step_started"
	// EventText continues the text of the answer that the model is writing.
	EventText EventKind = "text"
	// EventReset withdraws all text of the current step: its answer broke off, or was rejected.
	EventReset EventKind = "reset"
	// EventAttempt reports an attempt that brought no result, and what
	// was decided.
	EventAttempt EventKind = "attempt"
	// EventStepEnded reports a step's committed outcome.
	EventStepEnded EventKind = "step_ended"
	// EventNotice is a remark for a person, such as that the run is being
	// continued after a crash.
	EventNotice EventKind = "notice"
	// EventResult is the last event. It comes with the error that belay.Runtime.Run
	// would return, and its Result is nil where Run's would be.
	EventResult EventKind = "result"

	// EventMark reports the start of a run, or a [Mark] that was committed. Only
	// belay.Runtime.Observe gives it.
	EventMark EventKind = "mark"
	// EventBreaker reports that a breaker has opened or closed. Only
	// belay.Runtime.Observe gives it.
	EventBreaker EventKind = "breaker"
	// EventReplayed reports that answers with a known cost were taken from the journal. Only
	// belay.Runtime.Observe gives it.
	EventReplayed EventKind = "replayed"
)

// RouteHealth is what one process knows of a model or of a tool's route.
type RouteHealth struct {
	// Route is as in [Attempt.Route].
	Route string `json:"route"`
	// Open is set from when the route's belay.Breaker opens until a probe succeeds.
	Open bool `json:"open"`
	// Since is when the breaker last opened or closed, if it has.
	Since time.Time `json:"since,omitzero"`
	// Failures counts the transient ones in a row.
	Failures int `json:"failures"`
	// WaitUntil is set while a wait that the service asked for holds.
	WaitUntil time.Time `json:"wait_until,omitzero"`
}
