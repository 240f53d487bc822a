package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

const (
	maxPaused    = 10_000
	listEvery    = 5 * time.Second
	listPatience = 3 * time.Second

	forPerson = "person"
	forSignal = "signal"
	forTime   = "time"
)

var (
	breakerOpen = prometheus.NewDesc("belay_breaker_open", "Whether a route's breaker is open in this process.", []string{"route"}, nil)
	runsPaused  = prometheus.NewDesc("belay_runs_paused", "Runs in the store that are paused, or have ended with a write that may have run, counted up to 10,000 each.", []string{"agent", "waiting_for"}, nil)
	pausedSince = prometheus.NewDesc("belay_oldest_pause_timestamp_seconds", "When the longest idle of those runs last changed.", []string{"agent", "waiting_for"}, nil)
	storeUp     = prometheus.NewDesc("belay_store_up", "Whether the store's paused runs could be listed.", nil, nil)
)

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (c *Collector) collectBreakers(metrics chan<- prometheus.Metric) {
	open := map[string]float64{} // Several routes may share a label.
	for _, health := range c.rt.Health() {
		route, value := c.routes.of(health.Route), 0.0
		if health.Open {
			value = 1
		}
		open[route] = max(open[route], value)
	}
	for route, value := range open {
		c.openings.WithLabelValues(route)
		metrics <- gauge(breakerOpen, value, route)
	}
}

// pausedRuns keeps the last listing, so that scrapes cannot load the store.
type pausedRuns struct {
	mu     sync.Mutex
	listed time.Time
	// groups is nil if the listing failed.
	groups map[pauseKey]pauseGroup
	ended  *endedRuns
	causes causes
}

type pauseKey struct{ agent, waitingFor string }

type pauseGroup struct {
	runs   int
	oldest time.Time
}

func (c *Collector) collectPaused(metrics chan<- prometheus.Metric) {
	c.paused.mu.Lock()
	if time.Since(c.paused.listed) >= listEvery {
		c.paused.groups = c.listPaused()
		c.paused.listed = time.Now()
	}
	groups := c.paused.groups
	c.paused.mu.Unlock()

	if groups == nil {
		metrics <- gauge(storeUp, 0)
		return
	}
	metrics <- gauge(storeUp, 1)
	for key, group := range groups {
		metrics <- gauge(runsPaused, float64(group.runs), key.agent, key.waitingFor)
		if group.runs > 0 {
			metrics <- gauge(pausedSince, float64(group.oldest.Unix()), key.agent, key.waitingFor)
		}
	}
}

func (c *Collector) listPaused() map[pauseKey]pauseGroup {
	ctx, cancel := context.WithTimeout(context.Background(), listPatience)
	defer cancel()
	groups := map[pauseKey]pauseGroup{}
	count := func(key pauseKey, updated time.Time) {
		group := groups[key]
		if group.runs++; group.runs == 1 || updated.Before(group.oldest) {
			group.oldest = updated
		}
		groups[key] = group
	}
	var heads []journal.Head
	for head, err := range (*engine.Engine)(c.rt).Heads(ctx, journal.Query{Kind: step.RunKind, Status: string(event.StatusPaused)}) {
		if err != nil {
			return nil
		}
		if heads = append(heads, head); len(heads) == maxPaused {
			break
		}
	}
	if c.paused.causes.refresh(ctx, heads) != nil || c.paused.ended.refresh(ctx) != nil {
		return nil
	}
	for _, head := range heads {
		count(pauseKey{c.agents.of(head.Label), c.paused.causes.of(head)}, head.Updated)
	}
	for _, head := range c.paused.ended.unsettled {
		count(pauseKey{c.agents.of(head.Label), forPerson}, head.Updated)
	}
	// An agent with no paused run has a zero, and not a gap.
	for _, agent := range c.agents.all() {
		for _, key := range []pauseKey{{agent, forPerson}, {agent, forSignal}, {agent, forTime}} {
			if _, ok := groups[key]; !ok {
				groups[key] = pauseGroup{}
			}
		}
	}
	return groups
}
