package belay

import (
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/step"
)

// Correct is a tool's error for a call that the model can put right. The model
// is shown err and asked to try again, which uses up one correction. It states
// that the call had no effect, apart from any change to the [State].
//
// Like the other steering errors, it returns nil if err is nil.
func Correct(err error) error { return steer(err, failure.InvalidRequest) }

// Fail is a tool's error for a call that no retry and no other arguments would
// help, such as a declined card. The model is told, and the run goes on. It
// states that the call had no effect.
func Fail(err error) error { return steer(err, failure.Permanent) }

// Stop is a tool's or a guardrail's error that fails the run, with err as the
// reason. It states that the call had no effect. In a new try a read is called
// again; a write is not, and the model is told of the error.
func Stop(err error) error {
	if step.OrNil(err) == nil {
		return nil
	}
	return steer(stopError{err}, failure.Permanent)
}

// NotRun is a tool's error for a call that provably had no effect, such as one
// that failed before anything was sent. Even a write is then retried.
func NotRun(err error) error {
	if step.OrNil(err) == nil {
		return nil
	}
	proven := *failure.FromError(err)
	proven.NotRun, proven.Message, proven.Err = true, err.Error(), err
	return &proven
}

func steer(err error, class failure.Class) error {
	if step.OrNil(err) == nil {
		return nil
	}
	return &failure.Error{Class: class, Rule: event.SaidByTool, Code: failure.FromError(err).Code, NotRun: true, Err: err}
}

type stopError struct{ error }

func (e stopError) Unwrap() []error { return []error{e.error, event.ErrStop} }
