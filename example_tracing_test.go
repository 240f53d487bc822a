package belay_test

import (
	"fmt"
	"log"
	"log/slog"
	"os"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
)

// A step has one span, on which each attempt is an event.
func ExampleTracing() {
	// A program would pass sdktrace.WithBatcher an OTLP exporter.
	spans := tracetest.NewInMemoryExporter()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans))
	rt, err := belay.New(belay.Config{Store: journal.NewMemory(), Tracing: belay.Tracing{Provider: provider}})
	if err != nil {
		log.Fatal(err)
	}

	agent := exampleAgent(belaytest.Script(belaytest.Failure(failure.Quota)).Named("first"))
	agent.Models = append(agent.Models, belaytest.Script(belaytest.Say("Settled.")).Named("second"))
	exampleRun(rt, agent, "invoice-17")

	for _, span := range spans.GetSpans() {
		fmt.Println(span.Name)
		for _, attempt := range span.Events {
			for _, a := range attempt.Attributes {
				if a.Key == "belay.route" || a.Key == "belay.attempt.class" || a.Key == "belay.attempt.decision" {
					fmt.Printf("  %s = %s\n", a.Key, a.Value.AsString())
				}
			}
		}
	}
	// Output:
	// chat second
	//   belay.route = first
	//   belay.attempt.class = quota
	//   belay.attempt.decision = next_route
	//   belay.route = second
	//   belay.attempt.class = ok
	// invoke_agent billing
}

func ExampleConfig_logger() {
	brief := func(_ []string, a slog.Attr) slog.Attr {
		switch a.Key {
		case slog.LevelKey, slog.MessageKey, "run_id", "route", "class", "decision":
			return a
		}
		return slog.Attr{}
	}
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: brief}))
	rt, err := belay.New(belay.Config{Store: journal.NewMemory(), Logger: logger})
	if err != nil {
		log.Fatal(err)
	}

	exampleRun(rt, exampleAgent(belaytest.Script(belaytest.Failure(failure.Transient), belaytest.Say("Settled."))), "invoice-17")
	// Output:
	// level=INFO msg="run started" run_id=invoice-17
	// level=WARN msg="attempt failed" run_id=invoice-17 route=scripted class=transient decision=retry
	// level=INFO msg="run succeeded" run_id=invoice-17
}
