package step

import (
	"context"
	"sync"
	"time"

	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/route"
)

// maxExtended is the longest that an attempt can last whose timeout is extended by progress.
const maxExtended = 10 * time.Minute

// withTimeout bounds the attempt. If its timeout can be extended, it also returns the function by which
// the route reports progress, and the timeout then counts from the latest report.
func (a *attempt) withTimeout(ctx context.Context, intent *event.Intent) (_ context.Context, progress func(route.Progress), stop func()) {
	if !a.target.extends {
		ctx, stop = context.WithTimeout(ctx, a.target.timeout)
		return ctx, nil, stop
	}
	ctx, cancel := context.WithCancelCause(ctx)
	began, timeout := time.Now(), a.target.timeout
	timer := time.AfterFunc(timeout, func() { cancel(context.DeadlineExceeded) })
	reports := make(chan struct{}, 1)
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			select {
			case <-reports:
			case <-ctx.Done():
				return
			}
			until := min(time.Since(began)+timeout, maxExtended)
			// A write may outlast its intent's deadline only once the journal says so. Most are over
			// well before it, and are spared that commit.
			if intent != nil {
				if breaker.Sleep(ctx, timeout/2-time.Since(began)) != nil || a.extend(*intent) != nil {
					return
				}
				intent = nil
			}
			timer.Reset(until - time.Since(began))
		}
	})
	progress = func(route.Progress) {
		select {
		case reports <- struct{}{}:
		default:
		}
	}
	return ctx, progress, func() {
		cancel(nil)
		watching.Wait()
		timer.Stop()
	}
}

// extend moves the deadline of a write in flight to the latest that it can have.
func (a *attempt) extend(intent event.Intent) error {
	intent.Deadline, intent.Extended = intent.Sent.Add(maxExtended), true
	return a.Log.CommitIf(func(run *state.Run) error {
		if !run.Step(a.step.ID).InFlight {
			return errOvertaken
		}
		return nil
	}, &event.Event{Type: event.Intended, Step: a.spec.ID, Next: a.spec.Next, Agent: a.spec.Agent, Intent: &intent})
}
