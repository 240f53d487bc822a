package telemetry

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay/internal/httpx"
)

const (
	// flushLimit is the longest that the last spans may delay the exit.
	flushLimit = 2 * time.Second
	// sendEvery is shorter than the SDK's default, since a crash loses what is unsent.
	sendEvery = time.Second
	// contentBatch keeps spans with content under the 4 MiB that collectors take at once.
	contentBatch = 16
	// maxComplaints bounds the different ones of the SDK that are shown.
	maxComplaints = 20
)

// Start returns a provider that sends spans in the background, or nil if there can be
// none. The SDK has one place for its complaints in a process, so Start takes that over.
func (s Settings) Start(ctx context.Context, version string, warn func(string)) (_ trace.TracerProvider, stop func()) {
	if !s.On() {
		return nil, func() {}
	}
	hearComplaints(warn)
	exporter, err := s.exporter(ctx)
	if err != nil {
		warn(fmt.Sprintf("nothing is traced: %v; check the OTEL_EXPORTER_OTLP_* variables", err))
		return nil, func() {}
	}
	// An error is of an attribute that is left out, and the provider complains of it.
	self, _ := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "belay"), attribute.String("service.version", version)), resource.WithFromEnv())

	var batching []sdk.BatchSpanProcessorOption
	if !s.ownDelay {
		batching = append(batching, sdk.WithBatchTimeout(sendEvery))
	}
	if s.hugeQueue {
		batching = append(batching, sdk.WithMaxQueueSize(sdk.DefaultMaxQueueSize), sdk.WithMaxExportBatchSize(sdk.DefaultMaxExportBatchSize))
	}
	if s.Content && !s.ownBatch {
		batching = append(batching, sdk.WithMaxExportBatchSize(contentBatch))
	}
	c := &collector{SpanExporter: exporter, address: s.address(), warn: warn}
	provider := sdk.NewTracerProvider(sdk.WithResource(self), sdk.WithBatcher(c, batching...))
	return provider, func() {
		ctx, cancel := context.WithTimeout(context.Background(), flushLimit)
		defer cancel()
		if provider.Shutdown(ctx) != nil {
			c.note(fmt.Errorf("it did not take the last spans within %v", flushLimit))
		}
	}
}

// exporter does not connect yet.
func (s Settings) exporter(ctx context.Context) (sdk.SpanExporter, error) {
	switch {
	case !s.grpc:
		return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(s.endpoint))
	case httpx.IsHostPort(s.endpoint):
		return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpoint(s.endpoint))
	}
	return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(s.endpoint))
}

// address is the endpoint as it may be shown.
func (s Settings) address() string {
	if u, err := url.Parse(s.endpoint); err == nil && u.Host != "" {
		return u.Host
	}
	return s.endpoint
}

// collector is an exporter that warns once for each outage, and not for each batch.
type collector struct {
	sdk.SpanExporter
	address string
	warn    func(string)
	failing atomic.Bool
}

func (c *collector) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	c.note(c.SpanExporter.ExportSpans(ctx, spans))
	return nil
}

func (c *collector) note(err error) {
	if wasFailing := c.failing.Swap(err != nil); err != nil && !wasFailing {
		c.warn(fmt.Sprintf("traces for the collector at %s were lost, which harms no run: %v", c.address, err))
	}
}

// hearComplaints passes on each of the SDK's errors and warnings once.
func hearComplaints(warn func(string)) {
	var mu sync.Mutex
	heard := map[string]bool{}
	complain := func(text string) {
		mu.Lock()
		defer mu.Unlock()
		if !heard[text] && len(heard) < maxComplaints {
			heard[text] = true
			warn("OpenTelemetry: " + text)
		}
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		text := err.Error()
		switch { // These errors do not name their variables.
		case strings.Contains(text, "sampler"), strings.Contains(text, "trace ID ratio"):
			text += "; check OTEL_TRACES_SAMPLER and OTEL_TRACES_SAMPLER_ARG"
		case strings.Contains(text, "resource"):
			text += "; check OTEL_RESOURCE_ATTRIBUTES"
		}
		complain(text)
	}))
	const warnings = 1 // the SDK's verbosity for them
	otel.SetLogger(funcr.New(func(_, line string) { complain(line) }, funcr.Options{Verbosity: warnings, LogInfoLevel: new("")}))
}
