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
	// ErrBusy marks a request that may work later: another process is working on
	// the run, or its session is blocked by another run.
	ErrBusy = errors.New("busy")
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
	case StatusPaused:
		return &PausedError{RunID: r.RunID, Reason: r.Reason, Pending: r.Pending}
	case StatusFailed:
		return &FailedError{RunID: r.RunID, Reason: r.Reason}
	case StatusCancelled:
		return fmt.Errorf("run %q was %w", r.RunID, ErrCancelled)
	}
	return nil
}

// refusal matches sentinels without repeating them in its text.
type refusal struct {
	error
	sentinels []error
}

func (e *refusal) Unwrap() []error { return append([]error{e.error}, e.sentinels...) }

func usagef(format string, args ...any) error {
	return &refusal{fmt.Errorf(format, args...), []error{ErrUsage}}
}

func notFoundf(format string, args ...any) error {
	return &refusal{fmt.Errorf(format, args...), []error{ErrNotFound, ErrUsage}}
}

func busyf(format string, args ...any) error {
	return &refusal{fmt.Errorf(format, args...), []error{ErrBusy}}
}
