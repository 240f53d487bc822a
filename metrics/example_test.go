package metrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/metrics"
	"github.com/belay/belay/model"
)

func Example() {
	rt, err := belay.New(belay.Config{Store: journal.NewMemory()})
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.New(rt))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{}) // Serve this at /metrics.

	flaky := belaytest.Script(belaytest.Failure(failure.Transient), belaytest.Say("Hello."))
	if _, err := rt.Run(context.Background(), &belay.Agent{Name: "greeter", Models: []model.Model{flaky}}, belay.Input{Prompt: "Hi."}); err != nil {
		log.Fatal(err)
	}

	scrape := httptest.NewRecorder()
	handler.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, "belay_attempts_total") {
			fmt.Print(line)
		}
	}
	// Output:
	// belay_attempts_total{class="ok",kind="model",route="scripted",tool=""} 1
	// belay_attempts_total{class="transient",kind="model",route="scripted",tool=""} 1
}
