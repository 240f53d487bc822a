package breaker

import (
	"context"
	"math"
	"time"
)

// takeTurn waits for the ramp, for a free slot under the limit on concurrency, and for the rate
// limit. Unless it fails, the caller must free the slot.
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

// ramp returns how long the caller must wait so that, after an outage or a stated wait, the
// service is not hit by all waiting callers at once. It lets 50 through in a second at first, and
// doubles that rate every 1.4 seconds.
func (b *Breaker) ramp() time.Duration {
	const scale, firstCallers = 2 * time.Second, 100
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reopened.IsZero() || b.recovered != nil || time.Now().Before(b.until) || b.scoped && time.Now().Before(b.reopened) {
		return 0
	}
	offset := float64(scale) * math.Log1p(float64(b.admitted)/firstCallers)
	b.admitted++
	return time.Until(b.reopened.Add(time.Duration(offset)))
}

// Sleep waits for d, or returns the cause of ctx's end.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return context.Cause(ctx)
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
