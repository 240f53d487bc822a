// Package breaker decides when an attempt may be sent on a route. All runs of a process share one
// [Breaker] for each route. It combines a circuit breaker (breaker.go, flakiness.go), a queue for
// callers that have no other route (enter.go), the waits that a service asks for (wait.go), and
// limits on rate and concurrency (limits.go).
//
// The usual circuit breakers reject every call while they are open. That is of no use to a caller
// with no other route, so this one lets such callers probe, one at a time, during the cooldown.
package breaker

import (
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/decide"
)

// Settings configure a breaker.
type Settings struct {
	// Route is the id of the route.
	Route string
	// Failures is how many transient failures in a row open the breaker.
	Failures int
	// Cooldown is how long after its last failure an open route is skipped by callers that have
	// another. Then one of them is let through as a probe.
	Cooldown time.Duration
	// Rate and Concurrency are unlimited when zero.
	Rate        float64
	Concurrency int
}

// Breaker admits attempts to one route. It is safe for concurrent use.
type Breaker struct {
	*circuit
	// A service's request for a wait holds only for the runs of one scope, and so is not part of the circuit.
	// until is the end of that wait, and stated is its whole length.
	until  time.Time
	stated time.Duration
	// heard is when a caller last looked in the store for such a wait.
	heard  time.Time
	scoped bool
}

// circuit is what all scopes know about a route. Its mutex also guards the fields of their breakers.
type circuit struct {
	settings Settings
	limiter  *rate.Limiter
	slots    chan struct{}

	mu sync.Mutex
	// failures counts the transient failures in a row. While the breaker is open, only failed
	// probes add to it. The last one was at failedAt.
	failures int
	failedAt time.Time
	// probeAt is when a caller that has no other route may send the next probe.
	probeAt time.Time
	// probe is not nil while a probe is in flight. It is closed when that probe ends, which wakes
	// the callers in the queue.
	probe chan struct{}
	// recovered is not nil while the breaker is open. It is closed when the breaker closes.
	recovered chan struct{}
	// changed is when the breaker last opened or closed.
	changed time.Time
	usual   flakiness
	// answers counts the attempts that have shown the service to be up.
	answers int

	// refusedAt is when the service last refused the credential or found it out of credit, unless it has
	// accepted it since.
	refusedAt time.Time

	// scopes holds the breakers of the scopes that have used the route.
	scopes map[string]*Breaker

	// reopened is when the route became usable again after an outage or a stated wait, and
	// admitted counts the callers since then. See [Breaker.ramp].
	reopened time.Time
	admitted int
}

// New returns a breaker that is closed, and so lets attempts through.
func New(settings Settings) *Breaker {
	b := &Breaker{circuit: &circuit{settings: settings}}
	if settings.Rate > 0 {
		b.limiter = rate.NewLimiter(rate.Limit(settings.Rate), 1)
	}
	if settings.Concurrency > 0 {
		b.slots = make(chan struct{}, settings.Concurrency)
	}
	return b
}

// Describe fills in what package decide needs to know about the route's health. A breaker that
// is due for a probe is described as not open, so that a caller chooses it.
func (b *Breaker) Describe(route *decide.Route) {
	b.mu.Lock()
	defer b.mu.Unlock()
	route.Open = b.recovered != nil && (b.probe != nil || time.Since(b.failedAt) < b.settings.Cooldown)
	route.Resting = !b.refusedAt.IsZero() && time.Since(b.refusedAt) < b.settings.Cooldown
	route.Failures = b.failures
	route.Wait, route.Stated = max(0, time.Until(b.until)), b.stated
}

// Health returns the breaker's current state.
func (b *Breaker) Health() belaytype.RouteHealth {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.health()
}

func (b *Breaker) health() belaytype.RouteHealth {
	health := belaytype.RouteHealth{Route: b.settings.Route, Open: b.recovered != nil, Failures: b.failures, Since: b.changed.UTC()}
	if time.Now().Before(b.until) {
		health.WaitUntil = b.until.UTC()
	}
	return health
}

// Pass is the right to make one attempt.
type Pass struct {
	breaker *Breaker
	retry   decide.Retry
	probe   bool
	// answers is the value that [Breaker.answers] had when the pass was given.
	answers int
}

// Leave ends the attempt, and reports whether that has opened or closed the breaker.
//
// A transient failure counts towards opening it. Any other class shows that the service is up, so
// it clears the count and closes the breaker. There are two exceptions. An empty class is that of
// an abandoned attempt, and changes nothing. An invalid request is the model's mistake: it closes
// an open breaker, but leaves the count of a closed one alone.
func (p *Pass) Leave(class failure.Class) (health belaytype.RouteHealth, changed bool) {
	b := p.breaker
	defer b.freeSlot()
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.probe {
		close(b.probe)
		b.probe = nil
	}
	now, wasOpen := time.Now(), b.recovered != nil
	switch class {
	case failure.Quota, failure.Auth:
		b.refusedAt = now
	case failure.OK:
		b.refusedAt = time.Time{}
	}
	switch {
	case class == "", class == failure.InvalidRequest && b.recovered == nil:
	case class != failure.Transient:
		if !wasOpen {
			b.usual.add(b.failures)
		}
		b.failures = 0
		b.answers++
		if b.recovered != nil {
			close(b.recovered)
			b.recovered, b.reopened, b.admitted = nil, now, 0
			if b.until.After(now) {
				b.reopened = b.until
			}
		}
	case !p.probe && p.answers != b.answers:
		// The service has answered another call since this one was sent, so it is not down. This is
		// common for timeouts, which are noticed late.
		b.usual.stale++
	case b.recovered == nil || p.probe:
		b.failures++
		b.failedAt, b.probeAt = now, now.Add(p.retry.Backoff(b.failures, rand.Float64()))
		if b.recovered == nil && b.failures >= max(b.settings.Failures, b.usual.outageThreshold()) {
			b.recovered = make(chan struct{})
		}
	}
	if wasOpen == (b.recovered != nil) {
		return belaytype.RouteHealth{}, false
	}
	b.changed = now
	return b.health(), true
}
