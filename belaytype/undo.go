package belaytype

import (
	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
)

// Undo says how to take back a call that has succeeded, as a refund takes back a charge. This is also
// known as compensation. See belay.Runtime.Undo.
type Undo struct {
	// Route gets the call's arguments, and its result as [route.Call.Undone]. If it is nil, there is
	// nothing to take back.
	Route route.Route
	// Effect is that of the undo itself: [Write], which is the default, [Keyed] or [Idempotent].
	Effect Effect
	// Check and FoundWhen are to the undo what [Tool.Check] and [Tool.FoundWhen] are to the call.
	Check     route.Route
	FoundWhen func(result string) bool
	// ErrorWhen finds the failures that the undo's service hides in a success. If it is nil, those
	// rules of [Tool.ErrorWhen] apply that find a failure.
	ErrorWhen []failure.Rule
}

// OnFailure says what becomes of a run's writes when it has failed for good.
type OnFailure string

// The choices for [Agent.OnFailure].
const (
	// FailureKeep leaves them standing. It is the default.
	FailureKeep OnFailure = "keep"
	// FailureUndo undoes the run after the failure of a required tool, a belay.Stop, a tripwire,
	// or any failure of its last try.
	FailureUndo OnFailure = "undo"
)

// PlannedUndo is what undoing a run would do about one of its calls.
type PlannedUndo struct {
	Step      string     `json:"step"`
	Tool      string     `json:"tool"`
	Arguments string     `json:"arguments"`
	Action    UndoAction `json:"action"`
	// Reason names the route that would take the call back, or says why none would.
	Reason string `json:"reason"`
}

// UndoAction says what becomes of a call when its run is undone.
type UndoAction string

// The actions.
const (
	// UndoSend takes the call back through its [Undo].
	UndoSend UndoAction = "undo"
	// UndoNothing passes a call that has nothing to take back.
	UndoNothing UndoAction = "nothing"
	// UndoLeave passes an idempotent call that has no undo, and lists it as standing.
	UndoLeave UndoAction = "leave"
	// UndoEscalate pauses for a person, before anything earlier is taken back.
	UndoEscalate UndoAction = "escalate"
	// UndoSettle is for a write that may or may not have run. Nothing is undone until that is known.
	UndoSettle UndoAction = "settle"
)
