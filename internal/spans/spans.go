// Package spans describes runs and steps to OpenTelemetry. A nil [*Tracer] or
// [*Span] does nothing.
package spans

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay/internal/event"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/state"
	"github.com/belay/belay/model"
)

// Tracer starts spans.
type Tracer struct {
	tracer  trace.Tracer
	content bool
}

// New returns a tracer. With content, spans hold what was said.
func New(provider trace.TracerProvider, content bool) *Tracer {
	return &Tracer{provider.Tracer("github.com/belay/belay"), content}
}

// Span covers one owner's work on a run, an inner agent, or a step with its retries.
type Span struct {
	span trace.Span
	// reference is set if later parts of the run are to link to this span.
	reference string
}

type spanKey struct{}

// From returns the span that ctx belongs to, or nil.
func From(ctx context.Context) *Span {
	span, _ := ctx.Value(spanKey{}).(*Span)
	return span
}

func (t *Tracer) start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, *Span) {
	ctx, started := t.tracer.Start(ctx, name, options...)
	span := &Span{span: started}
	return context.WithValue(ctx, spanKey{}, span), span
}

// Run starts the span of an owner's work, linked to the run's earlier part. The run
// has no events if it is new; the first then comes to [Span.Record].
func (t *Tracer) Run(ctx context.Context, run *state.Run, agent, session string) (context.Context, *Span) {
	if t == nil {
		return ctx, nil
	}
	attrs := []attribute.KeyValue{operation.String("invoke_agent"), agentName.String(agent), runID.String(run.ID)}
	if session != "" {
		attrs = append(attrs, conversationID.String(session))
	}
	return t.start(ctx, "invoke_agent "+agent, trace.WithAttributes(attrs...), linkTo(run.Trace))
}

// Inner starts the span of an agent that a call runs. [Span.Leave] ends it.
func (t *Tracer) Inner(ctx context.Context, agent string, _ []model.Part) (context.Context, *Span) {
	if t == nil {
		return ctx, nil
	}
	return t.start(ctx, "invoke_agent "+agent, trace.WithAttributes(operation.String("invoke_agent"), agentName.String(agent)))
}

// Step starts the span of a step. It must not keep the run, which is locked meanwhile.
func (t *Tracer) Step(ctx context.Context, run *state.Run, step state.Step, _ *mask.Masker) (context.Context, *Span) {
	name, kind := "chat", trace.SpanKindClient
	attrs := []attribute.KeyValue{operation.String("chat"), runID.String(run.ID), stepID.String(step.ID)}
	if step.Tool != "" {
		name, kind, attrs[0] = "execute_tool "+step.Tool, trace.SpanKindInternal, operation.String("execute_tool")
		attrs = append(attrs, toolName.String(step.Tool))
	}
	options := []trace.SpanStartOption{trace.WithSpanKind(kind), trace.WithAttributes(attrs...)}
	if run.Start.Door != event.Gateway {
		return t.start(ctx, name, options...)
	}
	// Behind the gateway a run has no span of its own to hold its steps together.
	ctx, span := t.start(ctx, name, append(options, linkTo(run.Trace))...)
	span.reference = t.Reference(ctx)
	return ctx, span
}

// Reference returns the traceparent of ctx's span, for the journal, or "".
func (t *Tracer) Reference(ctx context.Context) string {
	if t == nil {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}

func linkTo(reference string) trace.SpanStartOption {
	link := trace.LinkFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": reference}))
	if !link.SpanContext.IsValid() {
		return trace.WithLinks()
	}
	return trace.WithLinks(link)
}

// Reference returns the traceparent to journal with the step's events, or "".
func (s *Span) Reference() string {
	if s == nil {
		return ""
	}
	return s.reference
}

// Asking notes the model that an attempt is about to ask, and the request.
func (s *Span) Asking(model.Info, *model.Request) {}

// Record notes an event that has been committed.
func (s *Span) Record(e *event.Event) {
	if s == nil || e.Attempt == nil {
		return
	}
	attrs := []attribute.KeyValue{route.String(e.Attempt.Route)}
	if f := e.Attempt.Failure; f != nil {
		attrs = append(attrs, class.String(string(f.Class)), rule.String(f.Rule), decision.String(string(e.Attempt.Decision)))
	}
	s.span.AddEvent("belay.attempt", trace.WithAttributes(attrs...))
}

// Leave ends the span of an inner agent.
func (s *Span) Leave(_ string, err error) { s.End(err) }

// End ends the span. The error is what stopped the work, such as a pause.
func (s *Span) End(err error) {
	if s == nil {
		return
	}
	if err != nil {
		s.span.SetStatus(codes.Error, "")
	}
	s.span.End()
}
