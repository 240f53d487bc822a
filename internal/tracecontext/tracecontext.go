// Package tracecontext passes W3C trace context and baggage from one process to the next.
// It uses none of OpenTelemetry's global state.
package tracecontext

import (
	"context"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Parent is the field that names a span, as MCP and gRPC spell it.
const Parent = "traceparent"

const (
	stateField   = "tracestate"
	baggageField = "baggage"
)

var (
	fields = []string{Parent, stateField, baggageField}
	w3c    = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
)

// Fields returns what tells a service of the span in ctx, or nil if there is none.
// It leaves out the fields that the request has already, which taken reports.
func Fields(ctx context.Context, taken func(field string) bool) map[string]string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return nil
	}
	out := propagation.MapCarrier{}
	w3c.Inject(ctx, out)
	for _, field := range fields {
		// A trace's state means nothing beside the parent of another trace.
		if taken != nil && (taken(field) || field == stateField && taken(Parent)) {
			delete(out, field)
		}
	}
	return out
}

// Header returns header with the [Fields] added. It does not change header.
func Header(ctx context.Context, header http.Header) http.Header {
	added := Fields(ctx, func(field string) bool { return header.Values(field) != nil })
	if len(added) == 0 || header == nil {
		return header
	}
	header = header.Clone()
	for field, value := range added {
		header.Set(field, value)
	}
	return header
}

// Env returns the variables that tell a program of the span in ctx. They are to
// follow those that it inherits, whose trace they replace.
func Env(ctx context.Context) (env []string) {
	values := Fields(ctx, nil)
	for _, field := range fields {
		if value, ok := values[field]; ok || values != nil && field == stateField {
			env = append(env, strings.ToUpper(field)+"="+value)
		}
	}
	return env
}

// From returns ctx under the span that a caller's fields name, if they name one.
func From(ctx context.Context, get func(field string) string) context.Context {
	if get(Parent) == "" {
		return ctx
	}
	in := propagation.MapCarrier{}
	for _, field := range fields {
		in[field] = get(field)
	}
	return w3c.Extract(ctx, in)
}

// FromHeader is [From] for an HTTP request.
func FromHeader(ctx context.Context, header http.Header) context.Context {
	return From(ctx, func(field string) string { return strings.Join(header.Values(field), ",") })
}

// FromEnv is [From] for a program's environment.
func FromEnv(ctx context.Context, getenv func(string) string) context.Context {
	return From(ctx, func(field string) string { return strings.TrimSpace(getenv(strings.ToUpper(field))) })
}

// Over returns work under the span and baggage of cause, if that has a span. When
// cause ends, work does not.
func Over(work, cause context.Context) context.Context {
	span := trace.SpanContextFromContext(cause)
	if !span.IsValid() {
		return work
	}
	return baggage.ContextWithBaggage(trace.ContextWithSpanContext(work, span), baggage.FromContext(cause))
}
