package cli

import "net/http"

// metricsHandler serves an engine's metrics.
func (a *app) metricsHandler(*engine) http.Handler { return http.NotFoundHandler() }
