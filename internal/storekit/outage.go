package storekit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/belay/belay/journal"
)

const (
	// ConnectTimeout bounds the making of one connection.
	ConnectTimeout = 5 * time.Second
	// AttemptTimeout is how long a server may stay silent before its connection is replaced.
	AttemptTimeout = 10 * time.Second
)

const (
	// patience is how long a call waits for the server to come back.
	patience      = 2 * time.Minute
	shortPatience = 4 * time.Second
	firstPause    = 5 * time.Millisecond
	longestPause  = time.Second

	renewalTimeout = 3 * time.Second
	timePerMiB     = 250 * time.Millisecond
	// openTimeout leaves room for another process's migration.
	openTimeout = time.Minute

	// linger is how long a cancelled call still waits to learn its outcome.
	linger = time.Second
)

// persist repeats an attempt for as long as the server is unavailable, and tells
// it how long that has been.
func persist[T any](ctx context.Context, r *Remote, attempt func(waited time.Duration) (T, error)) (T, error) {
	var none T
	var unavailable error // the last such failure, after which a write's fate is unknown
	start := time.Now()
	for pause := firstPause; ctx.Err() == nil && r.life.Err() == nil; pause = min(2*pause, longestPause) {
		began := time.Now()
		result, err := abandonable(ctx, func() (T, error) { return attempt(began.Sub(start)) })
		switch {
		case err == nil:
			return result, nil
		case errors.Is(err, journal.ErrUnavailable):
			unavailable = err
		case ctx.Err() == nil && r.life.Err() == nil:
			return none, r.address.Blame(err)
		}
		if ctx.Err() != nil || r.life.Err() != nil {
			break
		}
		if time.Since(start) >= patience {
			return none, r.address.Blame(fmt.Errorf("gave up after %v: %w", patience, err))
		}
		if announce := r.outage.note(began); announce != nil {
			announce(r.address.Blame(fmt.Errorf("waiting up to %v, since %w", patience, err)))
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
		case <-r.life.Done():
		}
	}

	cause := cmp.Or(ctx.Err(), ErrClosed)
	if unavailable != nil {
		cause = fmt.Errorf("%w while %w", cause, unavailable)
	}
	return none, r.address.Blame(cause)
}

// fetch reads from the server. Each attempt gets longer than the last, in case
// the answer is only large.
func fetch[T any](ctx context.Context, r *Remote, read func(context.Context) (T, error)) (T, error) {
	return persist(ctx, r, func(waited time.Duration) (result T, err error) {
		err = r.try(ctx, AttemptTimeout+waited/2, func(ctx context.Context) (err error) {
			result, err = read(ctx)
			return err
		})
		return result, err
	})
}

// try makes one call of the server.
func (r *Remote) try(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()
	switch err := call(limited); {
	case err == nil:
		return nil
	case ctx.Err() != nil && r.life.Err() == nil:
		return ctx.Err()
	default:
		return r.diagnose(err)
	}
}

func (r *Remote) diagnose(err error) error {
	if errors.As(err, new(unusable)) {
		return err
	}
	passing, err := r.server.Diagnose(err)
	if passing {
		// Only the text is kept, so that nobody mistakes an attempt's deadline for the caller's.
		return fmt.Errorf("%w: %s", journal.ErrUnavailable, err.Error())
	}
	return err
}

// abandonable runs a call that may ignore its context, as a commit that is shared with
// others does. Soon after the context ends, it returns without waiting for the call.
func abandonable[T any](ctx context.Context, call func() (T, error)) (T, error) {
	if ctx.Done() == nil {
		return call()
	}
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return result, err
	case <-time.After(linger):
		return none, fmt.Errorf("%w: it has not answered", journal.ErrUnavailable)
	}
}

// outage is the latest stretch of time in which attempts kept failing.
type outage struct {
	mu          sync.Mutex
	first, last time.Time
	announced   bool
	announce    func(error)
}

// OnOutage has announce called once in each outage that lasts over a second.
func (r *Remote) OnOutage(announce func(error)) {
	r.outage.mu.Lock()
	defer r.outage.mu.Unlock()
	r.outage.announce = announce
}

// note records the failure of an attempt, and returns whom to tell, if anyone.
func (o *outage) note(began time.Time) (announce func(error)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if began.Sub(o.last) > Term/2 {
		o.first, o.announced = began, false
	}
	o.last = time.Now()
	if o.announced || o.last.Sub(o.first) < time.Second {
		return nil
	}
	o.announced = true
	return o.announce
}

// justEnded reports whether leases may have lapsed only because their owners
// could not reach the server, and have yet to renew them.
func (o *outage) justEnded() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.last.Sub(o.first) > Term/2 && time.Since(o.last) < Term/2
}
