package lease

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/belay/belay/journal"
)

// Clock tells the time by a store's clock, which is the one that runs fall due by and that
// stamps their changes. It is safe for concurrent use.
type Clock struct {
	Store   journal.Store
	reading atomic.Pointer[reading]
}

type reading struct {
	skew time.Duration
	at   time.Time
}

// Now returns the store's time.
func (c *Clock) Now(ctx context.Context) time.Time { return time.Now().Add(c.Skew(ctx)) }

// Skew returns how far the store's clock is ahead of this machine's. It asks the store at most once a minute.
func (c *Clock) Skew(ctx context.Context) time.Duration {
	last := cmp.Or(c.reading.Load(), new(reading))
	if time.Since(last.at) > time.Minute {
		// A lease is the one thing that comes with the store's time.
		if lease, err := c.Store.Acquire(ctx, journal.Log{Kind: "clock", Name: "probe"}); err == nil {
			last = &reading{time.Until(lease.Now), time.Now()}
			c.reading.Store(last)
			_ = c.Store.Release(context.WithoutCancel(ctx), lease)
		}
	}
	if last.skew.Abs() < time.Second {
		return 0 // That is only the delay of asking.
	}
	return last.skew
}
