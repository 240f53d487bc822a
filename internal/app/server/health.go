package server

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/app/elapsed"
)

// The figures of statsKept windows are remembered, for at most stalestStats.
const statsKept, stalestStats = 16, time.Minute

// server says whose runs this server starts and continues.
func (a *API) server(w http.ResponseWriter, _ *http.Request) error {
	writeJSON(w, http.StatusOK, map[string]string{"agent": a.ownAgent()})
	return nil
}

func (a *API) health(w http.ResponseWriter, r *http.Request) error {
	routes := []belay.RouteHealth{}
	if access.From(r.Context()).Scope == "" { // The calls of every scope count towards a route's health.
		routes = a.Runtime.Health()
	}
	writeJSON(w, http.StatusOK, map[string][]belay.RouteHealth{"routes": routes})
	return nil
}

// window selects the figures of a time that ends now.
type window struct {
	agent, scope string
	length       time.Duration
}

type keptStats struct {
	*belay.Stats
	until time.Time
}

func (a *API) stats(w http.ResponseWriter, r *http.Request) error {
	var agent, since string
	if err := cmp.Or(parameters{"agent": &agent, "since": &since}.read(r), checkFilter("agent", agent)); err != nil {
		return err
	}
	length, err := elapsed.Parse(cmp.Or(since, "24h"))
	if err != nil || length <= 0 {
		return badRequestf("since must be how far to look back, such as 15m, 24h or 7d")
	}
	stats, err := a.statsOf(r.Context(), window{agent, access.From(r.Context()).Scope, length})
	return reply(w, stats, err)
}

// statsOf sums up one window at a time, and gives the same answer again while
// resting from it.
func (a *API) statsOf(ctx context.Context, of window) (*belay.Stats, error) {
	select {
	case a.summing <- struct{}{}:
		defer func() { <-a.summing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	began := time.Now()
	if kept, ok := a.summed.Get(of); ok && began.Before(kept.until) {
		return kept.Stats, nil
	}
	stats, err := a.Runtime.Stats(ctx, belay.StatsFilter{Agent: of.agent, Scope: of.scope, Since: began.Add(-of.length)})
	if err == nil {
		a.summed.Add(of, keptStats{stats, restFrom(began, stalestStats)})
	}
	return stats, err
}
