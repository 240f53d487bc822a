// Package gate holds what all runs of a process know about a route: its
// breaker, a wait that its service stated, and its limits.
//
// The breaker is written here because the usual ones cannot pace an open route
// that is the last one, nor be closed by a success before their cooldown ends.
package gate

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/decide"
)

// Errors of [Gate.Enter].
var (
	// ErrChanged means that the route has closed since the caller chose it.
	ErrChanged = errors.New("the route's state has changed")
	// ErrProbed means that a probe has failed while the caller queued, so that another
	// route may now be the better one.
	ErrProbed = errors.New("a probe has failed")
	// ErrDown means that the caller's turn to probe did not come in time.
	ErrDown = errors.New("not sent: the service is down, and other calls are probing it")
)

// Settings configure a gate.
type Settings struct {
	// Route is the id of the route.
	Route string
	// Failures in a row open the breaker, for Cooldown.
	Failures int
	Cooldown time.Duration
	// Rate and Concurrency are unlimited when zero.
	Rate        float64
	Concurrency int
}

// Gate admits attempts to one route. It is safe for concurrent use.
type Gate struct {
	settings Settings
	limiter  *rate.Limiter
	slots    chan struct{}

	mu sync.Mutex
	// failures counts transient ones in a row; once open, only probes count.
	failures int
	failedAt time.Time
	probeAt  time.Time
	// probe is not nil while one is out, and is closed when it is back.
	probe chan struct{}
	// recovered is not nil while the breaker is open, and is closed with it.
	recovered chan struct{}
	// changed is when the breaker last opened or closed.
	changed time.Time
	usual   flakiness
	// answers counts the attempts that have shown the service to be up.
	answers int

	until  time.Time
	stated time.Duration
	heard  time.Time

	reopened time.Time
	admitted int // since reopened
}

// New returns a gate that is passable.
func New(settings Settings) *Gate {
	g := &Gate{settings: settings}
	if settings.Rate > 0 {
		g.limiter = rate.NewLimiter(rate.Limit(settings.Rate), 1)
	}
	if settings.Concurrency > 0 {
		g.slots = make(chan struct{}, settings.Concurrency)
	}
	return g
}

// Describe fills in how a route is faring.
func (g *Gate) Describe(route *decide.Route) {
	g.mu.Lock()
	defer g.mu.Unlock()
	route.Open = g.recovered != nil && (g.probe != nil || time.Since(g.failedAt) < g.settings.Cooldown)
	route.Failures = g.failures
	route.Wait, route.Stated = max(0, time.Until(g.until)), g.stated
}

// Health is how a route is faring.
type Health struct {
	Route    string
	Open     bool
	Failures int
	// Changed is when the breaker last opened or closed, and Until is the end of a
	// stated wait that still holds. Either may be zero.
	Changed, Until time.Time
}

// Health returns how the route is faring.
func (g *Gate) Health() Health {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.health()
}

func (g *Gate) health() Health {
	health := Health{Route: g.settings.Route, Open: g.recovered != nil, Failures: g.failures, Changed: g.changed}
	if time.Now().Before(g.until) {
		health.Until = g.until
	}
	return health
}

// Hold closes the gate for what remains of a stated wait. It reports whether
// that is news worth passing to other processes.
func (g *Gate) Hold(remaining, stated time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	until := time.Now().Add(remaining)
	if remaining <= 0 || !until.After(g.until) {
		return false
	}
	news := remaining >= time.Second && until.Sub(g.until) >= time.Second
	g.until, g.stated = until, stated
	if stated >= time.Second { // Shorter waits gather no herd, and may come all the time.
		g.reopened, g.admitted = until, 0
	}
	return news
}

// ShouldListen reports, at most once a second, that it is time to look for a
// wait that another process was told of.
func (g *Gate) ShouldListen() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.heard) < time.Second {
		return false
	}
	g.heard = time.Now()
	return true
}

// Pass is the right to make one attempt.
type Pass struct {
	gate  *Gate
	retry decide.Retry
	probe bool
	// answers is the gate's count when the pass was given.
	answers int
}

// Enter waits until an attempt may be made. A caller that has only this route
// queues to probe it when the breaker is open; any other gets ErrChanged. Its
// patience counts from since.
func (g *Gate) Enter(ctx context.Context, only bool, retry decide.Retry, since time.Time) (*Pass, error) {
	patience := since.Add(max(retry.MaxWait, retry.Cap))
	for failures := 0; ; {
		if err := g.takeTurn(ctx); err != nil {
			return nil, err
		}
		pass, blocked, err := g.admit(only, retry)
		if pass != nil {
			return pass, nil
		}
		g.freeSlot()
		if err == nil && 0 < failures && failures < blocked.failures {
			err = ErrProbed
		}
		if failures = blocked.failures; err == nil {
			err = blocked.wait(ctx, patience)
		}
		if err != nil {
			return nil, err
		}
	}
}

// takeTurn waits for the ramp, a slot and the rate limit.
func (g *Gate) takeTurn(ctx context.Context) error {
	if err := Sleep(ctx, g.ramp()); err != nil {
		return err
	}
	if g.slots != nil {
		select {
		case g.slots <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if g.limiter != nil {
		reservation := g.limiter.Reserve()
		if err := Sleep(ctx, reservation.Delay()); err != nil {
			reservation.Cancel()
			g.freeSlot()
			return err
		}
	}
	return nil
}

func (g *Gate) freeSlot() {
	if g.slots != nil {
		<-g.slots
	}
}

// ramp spaces out the callers after an outage or a stated wait, so that they do
// not come back as a herd: 50 a second at first, doubling every 1.4 seconds.
func (g *Gate) ramp() time.Duration {
	const scale, firstCallers = 2 * time.Second, 100
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reopened.IsZero() || g.recovered != nil || time.Now().Before(g.until) {
		return 0
	}
	offset := float64(scale) * math.Log1p(float64(g.admitted)/firstCallers)
	g.admitted++
	return time.Until(g.reopened.Add(time.Duration(offset)))
}

// blockage is what a caller at an open breaker waits for.
type blockage struct {
	probe, recovered <-chan struct{}
	probeAt          time.Time
	failures         int
}

func (g *Gate) admit(only bool, retry decide.Retry) (*Pass, blockage, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	switch {
	case now.Before(g.until):
		return nil, blockage{}, ErrChanged
	case g.recovered == nil:
		return &Pass{gate: g, retry: retry, answers: g.answers}, blockage{}, nil
	case g.probe == nil && (now.Sub(g.failedAt) >= g.settings.Cooldown || only && !now.Before(g.probeAt)):
		g.probe = make(chan struct{})
		return &Pass{gate: g, retry: retry, probe: true}, blockage{}, nil
	case !only:
		return nil, blockage{}, ErrChanged
	}
	return nil, blockage{g.probe, g.recovered, g.probeAt, g.failures}, nil
}

func (b blockage) wait(ctx context.Context, patience time.Time) error {
	if !time.Now().Before(patience) {
		return ErrDown
	}
	delay := time.Until(patience)
	if b.probe == nil {
		delay = min(delay, time.Until(b.probeAt))
	}
	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-b.probe:
	case <-b.recovered:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

// Leave ends the attempt. Its class is empty if it says nothing about the
// service; any other than transient shows that the service is up, but the model's
// mistakes neither add to a row of failures nor end one. It reports whether the
// breaker has opened or closed.
func (p *Pass) Leave(class failure.Class) (health Health, changed bool) {
	g := p.gate
	defer g.freeSlot()
	g.mu.Lock()
	defer g.mu.Unlock()
	if p.probe {
		close(g.probe)
		g.probe = nil
	}
	now, wasOpen := time.Now(), g.recovered != nil
	switch {
	case class == "", class == failure.InvalidRequest && g.recovered == nil:
	case class != failure.Transient:
		if !wasOpen {
			g.usual.add(g.failures)
		}
		g.failures = 0
		g.answers++
		if g.recovered != nil {
			close(g.recovered)
			g.recovered, g.reopened, g.admitted = nil, now, 0
			if g.until.After(now) {
				g.reopened = g.until
			}
		}
	case !p.probe && p.answers != g.answers:
		g.usual.stale++ // The service has answered since this was sent, as it often has before a timeout.
	case g.recovered == nil || p.probe:
		g.failures++
		g.failedAt, g.probeAt = now, now.Add(p.retry.Backoff(g.failures, rand.Float64()))
		if g.recovered == nil && g.failures >= max(g.settings.Failures, g.usual.tellingRow()) {
			g.recovered = make(chan struct{})
		}
	}
	if wasOpen == (g.recovered != nil) {
		return Health{}, false
	}
	g.changed = now
	return g.health(), true
}

// Sleep waits for d, or returns the cause of ctx's end.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return context.Cause(ctx)
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
