// Package metrics exposes what a [belay.Runtime] does as Prometheus metrics named
// belay_*. It registers nothing by itself. docs/reference/metrics.md lists the metrics.
package metrics

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/upkeep/stats"
	"github.com/belay/belay/model"
)

// durationBuckets reach from a local call to the default timeout of a model.
var durationBuckets = []float64{0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600}

// statuses are the marks that end a run, or a stretch of work on it.
var statuses = []belay.MarkKind{belay.MarkSucceeded, belay.MarkFailed, belay.MarkCancelled, belay.MarkPaused}

// Collector is a [prometheus.Collector] for one runtime. Each of the labels agent,
// tool and route takes at most 500 values, and after those the value "(other)".
type Collector struct {
	rt   *belay.Runtime
	stop func()

	agents, tools, routes, classes labelValues

	started, runs, crashes, undos, rewinds *prometheus.CounterVec
	steps, attempts, decisions, waits      *prometheus.CounterVec
	repeats, openings                      *prometheus.CounterVec
	durations                              *prometheus.HistogramVec
	costs
	// fed lists the above, which events feed.
	fed []prometheus.Collector

	paused pausedRuns
}

// New returns a collector that counts what rt does from now on.
func New(rt *belay.Runtime) *Collector {
	store := (*engine.Engine)(rt).Shared().Store
	c := &Collector{rt: rt, paused: pausedRuns{ended: newEndedRuns(store), causes: causes{store: store}}}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
		c.fed = append(c.fed, vec)
		return vec
	}
	c.started = counter("belay_runs_started_total", "Runs that were started.", "agent")
	c.runs = counter("belay_runs_total", "Times that a run succeeded, failed, paused or was cancelled.", "agent", "status")
	c.crashes = counter("belay_crashes_total", "Owners of runs that were replaced, because they died or their lease lapsed.", "agent")
	c.undos = counter("belay_undos_total", "Requests to undo a run, from a person or after a failure.", "agent")
	c.rewinds = counter("belay_rewinds_total", "Runs that were rewound.", "agent")
	c.steps = counter("belay_steps_total", "Model requests and tool calls that ended with a result.", "kind", "tool", "status")
	c.attempts = counter("belay_attempts_total", "Attempts that ended, by class; ok is a success.", "kind", "tool", "route", "class")
	c.decisions = counter("belay_decisions_total", "What was decided after attempts that brought no result.", "kind", "tool", "route", "decision")
	c.waits = counter("belay_wait_seconds_total", "Waits that were decided between attempts.", "kind", "tool", "route")
	c.tokens = counter("belay_tokens_total", "Tokens of answers and of failed attempts, as their provider reported them.", "kind", "route", "type")
	c.tokenParts = counter("belay_token_parts_total", "Those of belay_tokens_total that were read from a cache, written to it, or spent on reasoning.", "kind", "route", "type")
	c.unknown = counter("belay_unknown_cost_attempts_total", "Model attempts whose cost is missing from belay_cost_total, in whole or in part.", "agent", "kind", "route")
	c.spent = newMoneyCounter("belay_cost_total", "What model attempts are known to have cost, in the unit of their prices.", "agent", "kind", "route")
	c.recovery = newMoneyCounter("belay_recovery_cost_total", "The part of belay_cost_total that failures have caused.", "agent", "kind", "route")
	c.saved = newMoneyCounter("belay_saved_cost_total", "The cost of answers that were taken from the journal, and not asked for again.", "agent")
	c.repeats = counter("belay_repeats_prevented_total", "Writes that were skipped as repeats, or that a check confirmed as done.", "tool", "how")
	c.openings = counter("belay_breaker_openings_total", "Times that a route's breaker opened.", "route")
	c.durations = prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "belay_attempt_duration_seconds",
		Help: "How long attempts took, whether or not they succeeded.", Buckets: durationBuckets}, []string{"kind", "tool", "route"})
	c.fed = append(c.fed, c.durations, c.spent, c.recovery, c.saved)
	c.stop = rt.Observe(c.observe)
	return c
}

// Close stops the counting.
func (c *Collector) Close() { c.stop() }

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(descs chan<- *prometheus.Desc) {
	for _, collector := range c.fed {
		collector.Describe(descs)
	}
	for _, desc := range []*prometheus.Desc{breakerOpen, runsPaused, pausedSince, storeUp} {
		descs <- desc
	}
}

// Collect implements [prometheus.Collector]. It lists the store's runs at most
// every 5 seconds, and waits for that no longer than 3.
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	c.collectPaused(metrics)
	c.collectBreakers(metrics)
	for _, collector := range c.fed {
		collector.Collect(metrics)
	}
}

func (c *Collector) observe(e belay.Event) {
	switch e.Kind {
	case belay.EventMark:
		c.countMark(c.agent(e.Agent), e.Mark)
	case belay.EventAttempt:
		c.countAttempt(e.Agent, e.Step, e.Attempt)
	case belay.EventStepEnded:
		// An attempt with a decision has had an event of its own.
		if e.Attempt != nil && e.Attempt.Decision == "" {
			c.countAttempt(e.Agent, e.Step, e.Attempt)
		}
		c.countStep(e.Step, e.Attempt)
	case belay.EventReplayed:
		c.saved.add([3]string{c.agents.of(e.Agent)}, new(e.Saved))
	case belay.EventBreaker:
		if e.Route.Open {
			c.openings.WithLabelValues(c.routes.of(e.Route.Route)).Inc()
		}
	}
}

// agent returns an agent's label, and starts its counters at zero: Prometheus sees no
// increase in a series that begins at one.
func (c *Collector) agent(name string) string {
	label := c.agents.of(name)
	c.started.WithLabelValues(label)
	c.crashes.WithLabelValues(label)
	c.undos.WithLabelValues(label)
	c.rewinds.WithLabelValues(label)
	for _, status := range statuses {
		c.runs.WithLabelValues(label, string(status))
	}
	return label
}

func (c *Collector) countMark(agent string, mark *belay.Mark) {
	switch mark.Kind {
	case belay.MarkStarted:
		c.started.WithLabelValues(agent).Inc()
	case belay.MarkCrashed:
		c.crashes.WithLabelValues(agent).Inc()
	case belay.MarkSucceeded, belay.MarkFailed, belay.MarkCancelled, belay.MarkPaused:
		c.runs.WithLabelValues(agent, string(mark.Kind)).Inc()
	case belay.MarkUndoing:
		if c.undos.WithLabelValues(agent).Inc(); engine.MarksFailure(mark) {
			c.runs.WithLabelValues(agent, string(belay.MarkFailed)).Inc()
		}
	case belay.MarkRewound:
		c.rewinds.WithLabelValues(agent).Inc()
	}
}

func (c *Collector) countAttempt(agent string, step *belay.Step, a *belay.Attempt) {
	kind, tool, route := string(step.Kind), c.tools.of(step.Tool), c.routes.of(a.Route)
	if a.Check {
		kind = "check"
	}
	c.attempts.WithLabelValues(kind, tool, route, c.classes.of(string(a.Class))).Inc()
	c.durations.WithLabelValues(kind, tool, route).Observe(max(0, a.Ended.Sub(a.Started)).Seconds())
	if a.Decision != "" {
		c.decisions.WithLabelValues(kind, tool, route, string(a.Decision)).Inc()
	}
	if a.Usage != (model.Usage{}) {
		c.countTokens(kind, route, a.Usage)
	}
	if step.Tool == "" {
		c.countCost([3]string{c.agents.of(agent), kind, route}, a)
	}
	if a.WaitMS > 0 {
		c.waits.WithLabelValues(kind, tool, route).Add((time.Duration(a.WaitMS) * time.Millisecond).Seconds())
	}
}

func (c *Collector) countStep(step *belay.Step, last *belay.Attempt) {
	kind, tool := string(step.Kind), unknownTool
	if last != nil || !strings.HasPrefix(step.Text, event.NoSuchTool) {
		tool = c.tools.of(step.Tool)
	}
	if step.Kind == belay.KindModel && step.Status == belay.StepSucceeded && last == nil {
		return // The gateway has made it up, to hold a call that no model asked for.
	}
	c.steps.WithLabelValues(kind, tool, string(step.Status)).Inc()

	switch {
	case step.Kind != belay.KindUndo && stats.IsRepeat(event.Outcome(step.Status), step.Text): // A skipped undo had nothing to send.
		c.repeats.WithLabelValues(tool, stats.Skipped).Inc()
	case last == nil || step.Status != belay.StepSucceeded:
	case last.Check:
		c.repeats.WithLabelValues(tool, stats.Confirmed).Inc()
	case step.Tool == "":
		c.countTokens(kind, c.routes.of(last.Route), step.Usage)
	}
}
