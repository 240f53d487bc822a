package cli

import (
	"context"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/telemetry"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/tracecontext"
)

// maxWarning bounds one that may quote a collector's reply.
const maxWarning = 500

// instrument adds traces and logs to a runtime's settings.
func (a *app) instrument(ctx context.Context, settings *belay.Config) (stop func(), err error) { //nolint:unparam // It has the form of alert.
	warn := func(text string) { a.note(mask.Cut(a.secrets.All(text), maxWarning)) }
	tracing := telemetry.Read(a.variable, warn)
	a.secrets.Add(tracing.Secrets...)
	settings.Secrets = slices.Concat(settings.Secrets, tracing.Secrets)
	settings.Logger, settings.Tracing.Content = a.logs.logger, tracing.Content
	settings.Tracing.Provider, stop = tracing.Start(ctx, version(), warn)
	return stop, nil
}

// underCaller returns ctx under the span that TRACEPARENT names, if it names one.
func (a *app) underCaller(ctx context.Context) context.Context {
	return tracecontext.FromEnv(ctx, a.variable)
}

func (a *app) variable(name string) string { return a.getenv(name) }
