package belay

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay/internal/spans"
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
	return spans.New(t.Provider, t.Content)
}
