package belay

import (
	"errors"

	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/spans"
	"github.com/belay/belay/internal/engine/step"
)

// Tracing says where spans go. They follow OpenTelemetry's conventions for
// generative AI.
type Tracing struct {
	// Provider makes the spans. Nil makes none: the global provider is never used.
	Provider trace.TracerProvider
	// Content adds prompts, answers, arguments, results and the text of errors,
	// with secrets masked.
	Content bool
}

func (t Tracing) tracer() *spans.Tracer {
	if t.Provider == nil {
		return nil
	}
	return spans.New(t.Provider, t.Content, statusAfter)
}

// statusAfter returns where an error leaves the run, agent or step that it stops.
// Work that was cut short is still running.
func statusAfter(err error) event.Status {
	_, paused := errors.AsType[*PausedError](err)
	_, failed := errors.AsType[*step.Failure](err)
	switch {
	case err == nil:
		return event.StatusSucceeded
	case paused, errors.Is(err, step.ErrPaused), errors.Is(err, step.ErrReady):
		return event.StatusPaused
	case errors.Is(err, ErrCancelled), errors.Is(err, step.ErrCancelled):
		return event.StatusCancelled
	case failed, errors.Is(err, ErrUsage), errors.Is(err, ErrBusy):
		return event.StatusFailed
	}
	return event.StatusRunning
}
