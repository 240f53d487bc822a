package lease

import (
	"context"
	"time"

	"github.com/belay/belay/journal"
)

// Clock tells the time by a store's clock, which is the one that runs fall due by and that
// stamps their changes. It is not safe for concurrent use.
type Clock struct {
	Store   journal.Store
	skew    time.Duration
	checked time.Time
}

// Now returns the store's time. It asks the store at most once a minute.
func (c *Clock) Now(ctx context.Context) time.Time {
	if time.Since(c.checked) > time.Minute {
		// A lease is the one thing that comes with the store's time.
		if lease, err := c.Store.Acquire(ctx, journal.Log{Kind: "clock", Name: "probe"}); err == nil {
			c.skew, c.checked = time.Until(lease.Now), time.Now()
			_ = c.Store.Release(context.WithoutCancel(ctx), lease)
		}
	}
	if c.skew.Abs() < time.Second {
		return time.Now() // That is only the delay of asking.
	}
	return time.Now().Add(c.skew)
}
