// Package notify tells a webhook when a run needs a person or fails, a breaker
// opens, or a tool fails too often. Messages are signed as Standard Webhooks
// describes, or shaped for Slack.
//
// The first alert of an event is sent at once, and later ones in groups. Processes
// that share a store and a webhook share the grouping too, and each sends what
// another has left. A pause is announced at least once, whatever crashes.
package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/breaker"
)

const (
	// minPause is the least time between two rounds, so that a storm of events costs
	// the store a few commits a second.
	minPause = 250 * time.Millisecond
	// lastWait and lastAttempts bound the retries of a process that is leaving.
	lastWait     = time.Second
	lastAttempts = 3
	// recordingTime is how long Close waits for a delivery that was cut off to record its outcome.
	recordingTime = 200 * time.Millisecond
)

// Notifier sends a runtime's alerts in the background. It never holds up a run.
type Notifier struct {
	sender *sender

	// leave asks the worker for a last round, and abandon cuts that round off.
	leave, abandon func()
	done           chan struct{}
	// outcome is that of the last round. It is set before done is closed.
	outcome error
}

// Start begins to send alerts for the runtime's runs, and those that earlier
// processes have left in its store. The runtime masks the webhook's URL and secret
// from now on. Close the result before the store.
func Start(rt *belay.Runtime, config Config) (*Notifier, error) {
	if rt == nil {
		return nil, errors.New("notify: the runtime is nil; make one with belay.New")
	}
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("notify: %w", err)
	}
	config, shared := config.withDefaults(), (*engine.Engine)(rt).Shared()
	shared.Masker.AddInferred(config.URL, config.Secret)

	ctx, abandon := context.WithCancel(context.Background())
	staying, leave := context.WithCancel(ctx)
	n := &Notifier{sender: newSender(config, shared.Store, shared.Masker, staying.Done()), abandon: abandon, done: make(chan struct{})}
	stopObserving := rt.Observe(n.sender.observer.observe)
	n.leave = func() { stopObserving(); leave() }
	go func() {
		defer close(n.done)
		n.outcome = n.work(ctx, staying)
	}()
	return n, nil
}

// Close stops following the runtime, and sends what is due for as long as ctx lasts.
// Its error says why an alert is unsent. That one waits in the store for the next
// notifier, unless it is the store that failed.
func (n *Notifier) Close(ctx context.Context) error {
	n.leave()
	defer context.AfterFunc(ctx, n.abandon)()
	select {
	case <-n.done:
	case <-ctx.Done():
	}
	select {
	case <-n.done:
		return n.outcome
	case <-time.After(recordingTime):
		return errors.New("cannot send alerts: the store did not answer in time")
	}
}

var (
	errGathering = errors.New("an alert is held back to go with others; the next process with alerts on this store sends it")
	errOutOfTime = errors.New("there was no time to send every alert; those that are in the store wait for the next process with alerts")
)

// work makes rounds until the notifier is closed.
func (n *Notifier) work(ctx, staying context.Context) error {
	s := n.sender
	for failing := false; ; {
		leaving := staying.Err() != nil
		again, err := s.round(ctx, leaving)
		if errors.Is(err, context.Canceled) {
			return errOutOfTime
		} else if err != nil {
			err = fmt.Errorf("cannot send alerts: %w", err)
			if !failing && s.config.OnError != nil && ctx.Err() == nil {
				s.config.OnError(err)
			}
		}
		failing = err != nil || failing && again > 0

		if !leaving {
			n.rest(staying, cmp.Or(again, day))
			if staying.Err() != nil && again == 0 && s.observer.empty() {
				return nil
			}
			continue
		}
		// Alerts that other processes raised have had their one attempt. Only our own are worth waiting for.
		if len(s.raised) == 0 {
			return err
		}
		if again > lastWait || s.failures >= lastAttempts || breaker.Sleep(ctx, again) != nil {
			return cmp.Or(err, errGathering)
		}
	}
}

// rest waits for an urgent event, for the next sweep, or for at most the given time.
func (n *Notifier) rest(staying context.Context, most time.Duration) {
	due := time.After(min(most, n.sender.period()))
	_ = breaker.Sleep(staying, minPause)
	select {
	case <-staying.Done():
	case <-n.sender.observer.urgent:
	case <-due:
	}
}

// soonest returns the least of the waits that are not zero.
func soonest(waits ...time.Duration) time.Duration {
	if waits = slices.DeleteFunc(waits, func(wait time.Duration) bool { return wait <= 0 }); len(waits) == 0 {
		return 0
	}
	return slices.Min(waits)
}
