// Package breaker holds what all runs of a process know about a route: its
// breaker, a wait that its service stated, and its limits.
//
// The breaker is written here because the usual ones cannot pace an open route
// that is the last one, nor be closed by a success before their cooldown ends.
package breaker

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/decide"
)

// Errors of [Breaker.Enter].
var (
	// ErrChanged means that the route has closed since the caller chose it.
	ErrChanged = errors.New("the route's state has changed")
	// ErrProbed means that a probe has failed while the caller queued, so that another
	// route may now be the better one.
	ErrProbed = errors.New("a probe has failed")
	// ErrDown means that the caller's turn to probe did not come in time.
	ErrDown = errors.New("not sent: the service is down, and other calls are probing it")
)

// Settings configure a breaker.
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

// Breaker admits attempts to one route. It is safe for concurrent use.
type Breaker struct {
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

// New returns a breaker that is passable.
func New(settings Settings) *Breaker {
	b := &Breaker{settings: settings}
	if settings.Rate > 0 {
		b.limiter = rate.NewLimiter(rate.Limit(settings.Rate), 1)
	}
	if settings.Concurrency > 0 {
		b.slots = make(chan struct{}, settings.Concurrency)
	}
	return b
}

// Describe fills in how a route is faring.
func (b *Breaker) Describe(route *decide.Route) {
	b.mu.Lock()
	defer b.mu.Unlock()
	route.Open = b.recovered != nil && (b.probe != nil || time.Since(b.failedAt) < b.settings.Cooldown)
	route.Failures = b.failures
	route.Wait, route.Stated = max(0, time.Until(b.until)), b.stated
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
func (b *Breaker) Health() Health {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.health()
}

func (b *Breaker) health() Health {
	health := Health{Route: b.settings.Route, Open: b.recovered != nil, Failures: b.failures, Changed: b.changed}
	if time.Now().Before(b.until) {
		health.Until = b.until
	}
	return health
}

// Hold closes the breaker for what remains of a stated wait. It reports whether
// that is news worth passing to other processes.
func (b *Breaker) Hold(remaining, stated time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	until := time.Now().Add(remaining)
	if remaining <= 0 || !until.After(b.until) {
		return false
	}
	news := remaining >= time.Second && until.Sub(b.until) >= time.Second
	b.until, b.stated = until, stated
	if stated >= time.Second { // Shorter waits gather no herd, and may come all the time.
		b.reopened, b.admitted = until, 0
	}
	return news
}

// ShouldListen reports, at most once a second, that it is time to look for a
// wait that another process was told of.
func (b *Breaker) ShouldListen() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.heard) < time.Second {
		return false
	}
	b.heard = time.Now()
	return true
}

// Pass is the right to make one attempt.
type Pass struct {
	breaker *Breaker
	retry   decide.Retry
	probe   bool
	// answers is the breaker's count when the pass was given.
	answers int
}

// Enter waits until an attempt may be made. A caller that has only this route
// queues to probe it when the breaker is open; any other gets ErrChanged. Its
// patience counts from since.
func (b *Breaker) Enter(ctx context.Context, only bool, retry decide.Retry, since time.Time) (*Pass, error) {
	patience := since.Add(max(retry.MaxWait, retry.Cap))
	for failures := 0; ; {
		if err := b.takeTurn(ctx); err != nil {
			return nil, err
		}
		pass, blocked, err := b.admit(only, retry)
		if pass != nil {
			return pass, nil
		}
		b.freeSlot()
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
func (b *Breaker) takeTurn(ctx context.Context) error {
	if err := Sleep(ctx, b.ramp()); err != nil {
		return err
	}
	if b.slots != nil {
		select {
		case b.slots <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if b.limiter != nil {
		reservation := b.limiter.Reserve()
		if err := Sleep(ctx, reservation.Delay()); err != nil {
			reservation.Cancel()
			b.freeSlot()
			return err
		}
	}
	return nil
}

func (b *Breaker) freeSlot() {
	if b.slots != nil {
		<-b.slots
	}
}

// ramp spaces out the callers after an outage or a stated wait, so that they do
// not come back as a herd: 50 a second at first, doubling every 1.4 seconds.
func (b *Breaker) ramp() time.Duration {
	const scale, firstCallers = 2 * time.Second, 100
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reopened.IsZero() || b.recovered != nil || time.Now().Before(b.until) {
		return 0
	}
	offset := float64(scale) * math.Log1p(float64(b.admitted)/firstCallers)
	b.admitted++
	return time.Until(b.reopened.Add(time.Duration(offset)))
}

// blockage is what a caller at an open breaker waits for.
type blockage struct {
	probe, recovered <-chan struct{}
	probeAt          time.Time
	failures         int
}

func (b *Breaker) admit(only bool, retry decide.Retry) (*Pass, blockage, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	switch {
	case now.Before(b.until):
		return nil, blockage{}, ErrChanged
	case b.recovered == nil:
		return &Pass{breaker: b, retry: retry, answers: b.answers}, blockage{}, nil
	case b.probe == nil && (now.Sub(b.failedAt) >= b.settings.Cooldown || only && !now.Before(b.probeAt)):
		b.probe = make(chan struct{})
		return &Pass{breaker: b, retry: retry, probe: true}, blockage{}, nil
	case !only:
		return nil, blockage{}, ErrChanged
	}
	return nil, blockage{b.probe, b.recovered, b.probeAt, b.failures}, nil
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
	b := p.breaker
	defer b.freeSlot()
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.probe {
		close(b.probe)
		b.probe = nil
	}
	now, wasOpen := time.Now(), b.recovered != nil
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
		b.usual.stale++ // The service has answered since this was sent, as it often has before a timeout.
	case b.recovered == nil || p.probe:
		b.failures++
		b.failedAt, b.probeAt = now, now.Add(p.retry.Backoff(b.failures, rand.Float64()))
		if b.recovered == nil && b.failures >= max(b.settings.Failures, b.usual.tellingRow()) {
			b.recovered = make(chan struct{})
		}
	}
	if wasOpen == (b.recovered != nil) {
		return Health{}, false
	}
	b.changed = now
	return b.health(), true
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
