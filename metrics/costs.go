package metrics

import (
	"maps"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/model"
)

// costs holds the counters of what model requests use.
type costs struct {
	tokens, tokenParts, unknown *prometheus.CounterVec
	spent, recovery, saved      *moneyCounter
}

func (c *Collector) countTokens(kind, route string, usage model.Usage) {
	// A counter panics on less than zero, and a provider can report anything.
	c.tokens.WithLabelValues(kind, route, "input").Add(float64(max(0, usage.InputTokens)))
	c.tokens.WithLabelValues(kind, route, "output").Add(float64(max(0, usage.OutputTokens)))
	c.tokenParts.WithLabelValues(kind, route, "cached").Add(float64(max(0, usage.CachedTokens)))
	c.tokenParts.WithLabelValues(kind, route, "cache_write").Add(float64(max(0, usage.CacheWriteTokens)))
	c.tokenParts.WithLabelValues(kind, route, "reasoning").Add(float64(max(0, usage.ReasoningTokens)))
}

// countCost counts an attempt of a model request. A model without a price gets no series of money, not even at zero.
func (c *Collector) countCost(labels [3]string, a *belay.Attempt) {
	unknown := a.Delivery != belay.DeliveryNotRun || a.Usage != (model.Usage{})
	if a.Cost != nil {
		unknown = a.Cost.Partial
		c.spent.add(labels, a.Cost.Spent)
		c.recovery.add(labels, a.Cost.Recovery)
	}
	if counter := c.unknown.WithLabelValues(labels[:]...); unknown {
		counter.Inc()
	}
}

// moneyCounter is a counter with up to three labels. A [prometheus.CounterVec] would add in floating point, and drift.
type moneyCounter struct {
	desc   *prometheus.Desc
	labels int

	mu     sync.Mutex
	totals map[[3]string]money.Amount
}

func newMoneyCounter(name, help string, labels ...string) *moneyCounter {
	return &moneyCounter{desc: prometheus.NewDesc(name, help, labels, nil), labels: len(labels), totals: map[[3]string]money.Amount{}}
}

// add ignores an amount that is unknown.
func (m *moneyCounter) add(labels [3]string, amount *float64) {
	if amount == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totals[labels] = m.totals[labels].Plus(money.From(*amount))
}

func (m *moneyCounter) Describe(descs chan<- *prometheus.Desc) { descs <- m.desc }

func (m *moneyCounter) Collect(metrics chan<- prometheus.Metric) {
	m.mu.Lock()
	totals := maps.Clone(m.totals)
	m.mu.Unlock()
	for labels, total := range totals {
		metrics <- prometheus.MustNewConstMetric(m.desc, prometheus.CounterValue, total.Float(), labels[:m.labels]...)
	}
}
