// Package spans describes runs and steps to OpenTelemetry. A nil [*Tracer] or
// [*Span] does nothing.
package spans

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/model"
)

// Tracer starts spans.
type Tracer struct {
	tracer   trace.Tracer
	content  bool
	statusOf func(error) event.Status

	mu   sync.Mutex
	open map[place][]*Span
}

// place is a step of a run, or with no step the run itself.
type place struct{ run, step string }

// New returns a tracer. With content, spans hold what was said. statusOf tells where
// an error leaves the work that it stops.
func New(provider trace.TracerProvider, content bool, statusOf func(error) event.Status) *Tracer {
	return &Tracer{tracer: provider.Tracer(scope), content: content, statusOf: statusOf, open: map[place][]*Span{}}
}

type (
	spanKey      struct{}
	elsewhereKey struct{}
)

// From returns the span that ctx belongs to, or nil.
func From(ctx context.Context) *Span {
	span, _ := ctx.Value(spanKey{}).(*Span)
	return span
}

// Elsewhere marks the context of a call that the program behind the gateway makes.
// The executor looks at such a call several times, so it gets a span only when
// something has come of it.
func Elsewhere(ctx context.Context) context.Context {
	return context.WithValue(ctx, elsewhereKey{}, true)
}

// Run starts the span of an owner's work, linked to the run's earlier part. The run
// has no events if it is new; the first then comes to [Span.Record].
func (t *Tracer) Run(ctx context.Context, run *state.Run, agent, session string) (context.Context, *Span) {
	if t == nil {
		return ctx, nil
	}
	s := &Span{tracer: t, operation: invokeAgent, place: place{run: run.ID}, agent: agent, session: cmp.Or(run.Start.Session, session), try: max(run.Try, 1)}
	attrs := withText([]attribute.KeyValue{runTry.Int(s.try)}, runScope, run.Start.Scope)
	if run.Undoing() {
		attrs = append(attrs, runUndoing.Bool(true))
	}
	if from := run.Start.Rewind; from != nil {
		attrs = append(attrs, runRewoundFrom.String(from.From))
	}
	if run.Crashes > 0 {
		attrs = append(attrs, runCrashes.Int(run.Crashes))
	}
	earlier := referenced(run.Trace)
	if earlier.SpanID() == trace.SpanContextFromContext(ctx).SpanID() { // The caller has only just submitted it.
		earlier = trace.SpanContext{}
	}
	ctx = s.start(ctx, agent, attrs, linkTo(earlier))
	s.prompted(run.Start.Prompt)
	return ctx, s
}

// Inner starts the span of an agent that a call runs. [Span.Leave] ends it.
func (t *Tracer) Inner(ctx context.Context, agent string, prompt []model.Part) (context.Context, *Span) {
	call := From(ctx)
	if t == nil || call == nil {
		return ctx, nil
	}
	s := &Span{tracer: t, operation: invokeAgent, place: place{call.run, call.step + "/"}, agent: agent, session: call.session, masker: call.masker}
	ctx = s.start(ctx, agent, nil)
	s.prompted(prompt)
	return ctx, s
}

// Step starts the span of a step. It must not keep the run, which is locked meanwhile.
func (t *Tracer) Step(ctx context.Context, run *state.Run, step state.Step, masker *mask.Masker) (context.Context, *Span) {
	s := &Span{tracer: t, operation: chat, place: place{run.ID, step.ID}, agent: run.Start.Agent, session: run.Start.Session,
		masker: masker, relayed: run.Start.Door == event.Gateway, attempts: step.Attempts, cause: string(step.Last().Class)}
	if outer := From(ctx); outer != nil && outer.run == run.ID {
		s.agent = outer.agent
	}
	if step.Hold != nil {
		s.hold = step.Hold.Kind
	}
	attrs, kind := []attribute.KeyValue{stepID.String(step.ID), stepKind.String(step.Kind())}, trace.SpanKindInternal
	if step.IsUndo() { // Under the tool's own name, a refund would read as a second charge.
		step.Tool = state.UndoID(step.Tool)
	}
	switch {
	case step.Tool != "":
		s.operation, s.arguments = executeTool, step.Arguments.Text
		attrs = append(attrs, toolName.String(step.Tool), toolType.String("function"))
		if id := callID(run, step.ID); id != "" {
			attrs = append(attrs, toolCallID.String(mask.Cut(masker.Known(id), maxName)))
		}
	case step.ID == state.VettingID(state.TurnOf(step.ID)):
		s.operation = vetAnswer
	default:
		kind = trace.SpanKindClient
	}
	options := []trace.SpanStartOption{trace.WithSpanKind(kind)}
	// Behind the gateway a run may have no span of its own to hold its steps together.
	if earlier := referenced(run.Trace); s.relayed && earlier.TraceID() != trace.SpanContextFromContext(ctx).TraceID() {
		options = append(options, linkTo(earlier))
	}

	if step.Tool != "" && ctx.Value(elsewhereKey{}) != nil {
		s.startAt = func(at time.Time) { s.start(ctx, step.Tool, attrs, append(options, trace.WithTimestamp(at))...) }
		return ctx, s
	}
	within := s.start(ctx, step.Tool, attrs, options...)
	if s.relayed {
		s.reference = t.Reference(within)
	}
	return within, s
}

// ownCallID matches the id that the executor gives a call that has none.
var ownCallID = regexp.MustCompile(`^call_\d+_\d+$`)

// callID returns the id that the model gave a call, if it gave one.
func callID(run *state.Run, id string) string {
	result := run.Step(state.TurnOf(id)).Result
	index, err := strconv.Atoi(id[strings.LastIndexByte(id, '.')+1:])
	if err != nil || result == nil || result.Answer == nil {
		return ""
	}
	if calls := model.Calls(result.Answer.Parts); index < len(calls) && !ownCallID.MatchString(calls[index].ID) {
		return calls[index].ID
	}
	return ""
}

// Reference returns the traceparent of ctx's span, for the journal, or "".
func (t *Tracer) Reference(ctx context.Context) string {
	if t == nil {
		return ""
	}
	return tracecontext.Fields(ctx, nil)[tracecontext.Parent]
}

func referenced(reference string) trace.SpanContext {
	fields := propagation.MapCarrier{tracecontext.Parent: reference}
	return trace.SpanContextFromContext(tracecontext.From(context.Background(), fields.Get))
}

func linkTo(earlier trace.SpanContext) trace.SpanStartOption {
	if !earlier.IsValid() {
		return trace.WithLinks()
	}
	return trace.WithLinks(trace.Link{SpanContext: earlier})
}

// Current returns the open span of a step, or else that of its run. It is not valid
// if there is none.
func (t *Tracer) Current(run, step string) trace.SpanContext {
	if t == nil {
		return trace.SpanContext{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, at := range []place{{run, step}, {run: run}} {
		// Gateway requests that name no run all have the same place.
		if open := t.open[at]; len(open) == 1 {
			return open[0].span.SpanContext()
		}
	}
	return trace.SpanContext{}
}

func (t *Tracer) opened(s *Span) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[s.place] = append(t.open[s.place], s)
}

func (t *Tracer) closed(s *Span) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open[s.place] = slices.DeleteFunc(t.open[s.place], func(other *Span) bool { return other == s }); len(t.open[s.place]) == 0 {
		delete(t.open, s.place)
	}
}
