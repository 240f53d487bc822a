package cli

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/internal/app/server"
	"github.com/belay/belay/metrics"
)

// metricsHandler serves an engine's metrics, which count from this call on.
func (a *app) metricsHandler(e *engine) http.Handler {
	collector := metrics.New(e.Runtime)
	e.stops = append(e.stops, collector.Close)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// listenForScrapes opens a guarded port for a command that serves nothing else.
func (a *app) listenForScrapes(listen server.Config, file *config.File) (_ *server.Server, err error) {
	// A worker need not be given every token. But if it has none, it must not serve everyone.
	if listen.Tokens, err = file.Tokens(); err != nil && len(listen.Tokens) == 0 && listen.Token == "" {
		return nil, err
	}
	listen.Log, listen.Refuse = serverLog{a}, refuseInText
	return server.Listen(listen)
}

func refuseInText(w http.ResponseWriter, _ *http.Request, status int, message string) {
	http.Error(w, message, status)
}
