package belay

import (
	"errors"
	"fmt"
)

// Errors of the runtime, to be matched with [errors.Is].
var (
	// ErrUsage marks a request that can never work as it stands: an invalid
	// agent, an id that belongs to another prompt, a step that is not pending.
	ErrUsage = errors.New("bad usage")
	// ErrNotFound marks an id that names no run, session or lesson. Such an
	// error matches ErrUsage too.
	ErrNotFound = errors.New("not found")
	// ErrNotDue is the error of an [Input.IfDue] whose run has a live owner.
	ErrNotDue = errors.New("the run has a live owner")
	// ErrCancelled is the error of a run that was cancelled.
	ErrCancelled = errors.New("cancelled")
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

// StepError is the error of a [Do] whose step has failed for good. It is the
// same when the step is replayed, so it has a message and no cause.
type StepError struct {
	Step, Name, Message string
}

func (e *StepError) Error() string { return fmt.Sprintf("step %s (%s): %s", e.Step, e.Name, e.Message) }

// err returns the error that goes with a run's status.
func (r *Result) err() error {
	switch r.Status {
	case Paused:
		return &PausedError{RunID: r.RunID, Reason: r.Reason, Pending: r.Pending}
	case Failed:
		return &FailedError{RunID: r.RunID, Reason: r.Reason}
	case Cancelled:
		return fmt.Errorf("run %q was %w", r.RunID, ErrCancelled)
	}
	return nil
}

// usageError matches sentinels without repeating them in its text.
type usageError struct {
	error
	notFound bool
}

func (e usageError) Is(target error) bool {
	return target == ErrUsage || e.notFound && target == ErrNotFound
}

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error {
	return usageError{error: fmt.Errorf(format, args...)}
}

func notFoundf(format string, args ...any) error {
	return usageError{error: fmt.Errorf(format, args...), notFound: true}
}
