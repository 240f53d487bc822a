package breaker

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/internal/engine/decide"
)

// Errors of [Breaker.Enter].
var (
	// ErrChanged means that the breaker has opened, or that the service has asked for a wait,
	// since the caller chose this route. The caller should choose again.
	ErrChanged = errors.New("the route's state has changed")
	// ErrProbed means that a probe has failed while the caller queued, so that another
	// route may now be the better one.
	ErrProbed = errors.New("a probe has failed")
	// ErrDown means that the caller's turn to probe did not come in time.
	ErrDown = errors.New("not sent: the service is down, and other calls are probing it")
)

// Enter waits until an attempt may be made. The caller must end that attempt with [Pass.Leave].
//
// If the breaker is open and no probe is due, a caller that has another route gets [ErrChanged].
// A caller that has only this route queues for its turn to probe. It gets [ErrDown] once it has
// queued for retry.MaxWait or retry.Cap, whichever is longer, counted from since.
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

// AdmitsAtOnce reports whether [Breaker.Enter] would not wait, as things stand.
func (b *Breaker) AdmitsAtOnce() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.recovered == nil && b.settings.Rate == 0 && b.settings.Concurrency == 0
}

// blockage is what a caller at an open breaker waits for.
type blockage struct {
	probe, recovered <-chan struct{}
	probeAt          time.Time
	failures         int
}

// admit returns one of three things: a pass, what the caller has to wait for, or [ErrChanged].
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

// wait returns when it is worth asking for a pass again. It fails if the caller's patience, the
// time at which it stops queueing, has already come.
func (b blockage) wait(ctx context.Context, patience time.Time) error {
	if !time.Now().Before(patience) {
		return ErrDown
	}
	delay := time.Until(patience)
	if b.probe == nil {
		delay = min(delay, time.Until(b.probeAt))
	}
	select {
	case <-time.After(delay):
	case <-b.probe:
	case <-b.recovered:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}
