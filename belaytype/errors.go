package belaytype

import (
	"fmt"

	"github.com/belay/belay/failure"
)

// PausedError is the error of a run that waits for a person or for a time. The
// run holds no process meanwhile: settle what is pending, then run it again.
type PausedError struct {
	RunID   string
	Reason  string
	Pending []Pending
}

func (e *PausedError) Error() string { return fmt.Sprintf("run %q is paused: %s", e.RunID, e.Reason) }

// FailedError is the error of a run whose try has failed. Running it again
// starts another try, from the step that failed.
type FailedError struct {
	RunID  string
	Reason string
}

func (e *FailedError) Error() string { return fmt.Sprintf("run %q failed: %s", e.RunID, e.Reason) }

// StepError is the error of a belay.Do whose step has failed for good. It is the
// same when the step is replayed, so it has a message and no cause.
type StepError struct {
	Step, Name, Message string
	// Class is that of the last failure. A step that a service has declined is
	// [failure.Permanent] or [failure.Refused], and one whose service is down [failure.Transient].
	Class failure.Class
	// Code is the [failure.Error.Code] of that failure, if it had one. Belay's own codes are
	// "denied", for a step that a person denied, "timeout", for a wait that has timed out,
	// "erased", for a write that a run which has been forgotten has already made, and "once_by_mismatch": see [Task.OnceByStrict].
	Code string
}

func (e *StepError) Error() string { return fmt.Sprintf("step %s (%s): %s", e.Step, e.Name, e.Message) }
