package cli

import (
	"context"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/telemetry"
	"github.com/belay/belay/internal/mask"
)

// maxWarning bounds one that may quote a collector's reply.
const maxWarning = 500

// instrument adds traces and logs to a runtime's settings.
func (a *app) instrument(ctx context.Context, settings *belay.Config) (stop func()) {
	warn := func(text string) { a.note(mask.Cut(a.secrets.All(text), maxWarning)) }
	tracing := telemetry.Read(a.variable, warn)
	a.secrets.Add(tracing.Secrets...)
	settings.Secrets = slices.Concat(settings.Secrets, tracing.Secrets)
	settings.Logger, settings.Tracing.Content = a.logs.logger, tracing.Content
	settings.Tracing.Provider, stop = tracing.Start(ctx, version(), warn)
	return stop
}

func (a *app) variable(name string) string { return a.getenv(name) }
