package notify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/journal"
)

// sweepEvery is how often a long-lived process looks for alerts that other processes have left.
const sweepEvery = 10 * time.Second

// sender saves what the observer has seen as alerts in the store, and sends those that are due to
// the webhook. One goroutine uses it.
type sender struct {
	config   Config
	state    *stateLog
	observer *observer
	writer   writer
	webhook  *webhook
	leaving  <-chan struct{}

	// taken holds observations that the store has yet to accept.
	taken *observations
	// raised holds the events for which this process raised an alert that is unsent.
	raised map[Event]bool
	// failures counts this process's failed deliveries in a row; cause is the last.
	failures int
	cause    error
	swept    time.Time
}

func newSender(config Config, store journal.Store, masker *mask.Masker, leaving <-chan struct{}) *sender {
	return &sender{config: config, state: newStateLog(store, digest(config.URL)), observer: newObserver(config.Events), leaving: leaving, raised: map[Event]bool{},
		writer: writer{store, masker, config.InspectorURL, config.CommandFlags}, webhook: newWebhook(config)}
}

// period is the longest time between two rounds.
func (s *sender) period() time.Duration {
	return max(time.Second, min(sweepEvery, s.config.Interval, s.config.FailureRate.Window/slicesOfWindow))
}

// round saves the observations and sends what is due. It returns when to come again for
// what is left, or zero if nothing is.
func (s *sender) round(ctx context.Context, leaving bool) (again time.Duration, err error) {
	if err := s.record(ctx); err != nil {
		return sweepEvery, err
	}
	held, err := s.state.lock(ctx, "send", lease.Try)
	if errors.Is(err, journal.ErrHeld) {
		if len(s.raised) > 0 {
			return minPause / 5, nil
		}
		return sweepEvery, nil
	} else if err != nil {
		return sweepEvery, err
	}
	defer held.Release()
	defer maps.DeleteFunc(s.raised, func(event Event, _ bool) bool { return err == nil && !s.state.unsent(event) })

	if wait := s.state.backingOff(s.state.now(), s.failures == 0); wait > 0 {
		if s.cause == nil && len(s.raised) > 0 {
			return wait, errors.New("the webhook has been failing, and is left alone for now")
		}
		return wait, s.cause
	}
	// After each failed delivery another event goes first, so that a message which the webhook
	// refuses cannot hold up those of other events.
	first := s.state.Failures % len(allEvents)
	for _, event := range slices.Concat(allEvents[first:], allEvents[:first]) {
		if !slices.Contains(s.config.Events, event) {
			continue
		}
		wait, err := s.dispatch(ctx, event, leaving)
		if err != nil {
			return wait, err
		}
		again = soonest(again, wait)
	}
	return again, nil
}

// record moves the observations into the store, from where any process can send their alerts.
func (s *sender) record(ctx context.Context) error {
	if s.taken != nil {
		if err := s.save(ctx, s.taken); err != nil {
			return err
		}
	}
	if s.taken = s.observer.take(); s.taken != nil {
		return s.save(ctx, s.taken)
	}
	return nil
}

// save stores one batch of observations. For a run that has ended it stores an open receipt, so that
// the next sweep of any process reads that run at once.
func (s *sender) save(ctx context.Context, n *observations) (err error) {
	paused := len(n.paused) > 0 && anyUnannounced(ctx, s.state, n.paused)
	ended := endedUnannounced(ctx, s.state, n.ended)
	if paused || len(ended)+n.failed.Count+len(n.opened)+len(n.attempts) > 0 {
		reminders := receipts{}
		err = s.state.update(ctx, reminders, func(plan *schedule) {
			for serial, due := range ended {
				paused = paused || due
				reminders[serial] = s.state.receipts[serial].reopened()
			}
			if paused {
				plan.Unannounced++
				s.raised[RunPaused] = true
			}
			s.gather(plan, n, s.state.now())
		})
	}
	if err == nil {
		s.taken = nil
	}
	return err
}

// gather adds to the schedule the alerts that the observations raise.
func (s *sender) gather(plan *schedule, n *observations, now time.Time) {
	raise := func(event Event, a alert) {
		plan.Topics[event].Gathered.add(s.writer.tidy(a))
		s.raised[event] = true
	}
	for _, a := range n.failed.Alerts {
		raise(RunFailed, a)
	}
	plan.Topics[RunFailed].Gathered.Count += n.failed.Count - len(n.failed.Alerts)
	for route, a := range n.opened {
		if plan.mayAlert(digest(BreakerOpened, route), now, quietFor) {
			a.Reason = fmt.Sprintf("%d attempts in a row failed", a.Failures)
			raise(BreakerOpened, a)
		}
	}
	plan.forgetAttempts(now.Add(-s.config.FailureRate.Window))
	for tool, attempts := range n.attempts {
		if a, failing := plan.count(tool, attempts, now, s.config.FailureRate); failing {
			raise(ToolFailing, a)
		}
	}
}

// dispatch sends what is due of one event, and returns the wait for the rest.
func (s *sender) dispatch(ctx context.Context, event Event, leaving bool) (time.Duration, error) {
	if m := s.state.Topics[event].Outbox; m != nil {
		if event == RunPaused {
			m = withoutSettled(ctx, s.state, *m)
		}
		if wait, err := s.deliver(ctx, event, m); err != nil {
			return wait, err
		}
	}
	gathering := func() time.Duration {
		return s.state.Topics[event].gathering(s.state.now(), s.config.Interval, leaving)
	}
	if sweepDue := event == RunPaused && time.Since(s.swept) >= s.period(); !sweepDue && !s.state.unsent(event) {
		return 0, nil
	}
	if wait := gathering(); wait > 0 {
		return wait, nil
	}
	if err := s.enqueue(ctx, event); err != nil {
		return sweepEvery, err
	}
	if m := s.state.Topics[event].Outbox; m != nil {
		if wait, err := s.deliver(ctx, event, m); err != nil {
			return wait, err
		}
	}
	if s.state.unsent(event) {
		return max(gathering(), minPause), nil
	}
	return 0, nil
}

// enqueue makes a message of what has gathered. The message is stored before it is sent, so
// that any process which repeats it uses the same id.
func (s *sender) enqueue(ctx context.Context, event Event) error {
	if event == RunPaused {
		return s.enqueuePauses(ctx)
	}
	return s.state.update(ctx, nil, func(plan *schedule) {
		if t := plan.Topics[event]; t.Gathered.Count > 0 {
			t.enqueue(&message{ID: digest(t.Gathered.Alerts[0].ID), At: s.state.now(), group: t.Gathered}, s.config.Interval)
		}
	})
}

func (s *sender) enqueuePauses(ctx context.Context) error {
	pages, reports := laterPages, s.state.Unannounced
	if s.swept.IsZero() {
		pages = firstPages
	}
	found, err := sweepPauses(ctx, s.state, pages)
	if err != nil {
		return err
	}
	s.swept = time.Now()
	if found.alerts.Count+len(found.settled)+reports == 0 && !found.cut && found.cursor == s.state.Cursor && !found.scanned {
		return nil
	}
	return s.state.update(ctx, found.settled, func(plan *schedule) {
		plan.Ended = found.scans
		if plan.Cursor = found.cursor; found.cut {
			plan.Unannounced++
		} else if plan.Unannounced == reports {
			plan.Unannounced = 0
		}
		if found.alerts.Count > 0 {
			for i, a := range found.alerts.Alerts {
				found.alerts.Alerts[i] = s.writer.tidy(a)
			}
			plan.Topics[RunPaused].enqueue(&message{ID: digest(found.ids), At: s.state.now(), group: found.alerts, Receipts: found.due}, s.config.Interval)
		}
	})
}

// deliver empties an event's outbox by sending m, or nothing if m is nil. After a
// failure it returns the wait until the next attempt.
func (s *sender) deliver(ctx context.Context, event Event, m *message) (time.Duration, error) {
	if m == nil {
		return sweepEvery, s.state.update(ctx, nil, func(plan *schedule) { plan.Topics[event].Outbox, plan.Unannounced = nil, plan.Unannounced+1 })
	}
	refusal := s.post(ctx, m.ID, s.writer.body(ctx, s.config.Format, event, m))
	// The outcome is worth recording even if the time to leave has come.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sweepEvery)
	defer cancel()
	if refusal == nil {
		s.failures, s.cause = 0, nil
		return sweepEvery, s.state.update(ctx, m.Receipts, func(plan *schedule) {
			plan.Topics[event].Outbox, plan.Topics[event].Last = nil, s.state.now()
			plan.Failures, plan.RetryAt, plan.Stated = 0, time.Time{}, false
		})
	}

	s.failures, s.cause = s.failures+1, errors.New(s.writer.masker.Known(refusal.Message))
	wait := max(backoff.Backoff(s.state.Failures+1, rand.Float64()), time.Millisecond)
	switch {
	case refusal.RetryAfter > 0:
		wait = min(refusal.RetryAfter, maxStatedWait)
	case refusal.Class != failure.Transient && refusal.Class != failure.RateLimited:
		wait = backoff.Cap // The webhook has refused the message, so trying sooner would not help.
	}
	// If this is not recorded, the next attempt only comes sooner.
	_ = s.state.update(ctx, nil, func(plan *schedule) {
		plan.Failures, plan.RetryAt, plan.Stated = plan.Failures+1, s.state.now().Add(wait), refusal.RetryAfter > 0
	})
	return wait, s.cause
}

// post sends a message. If the process is leaving meanwhile, its observations go into the
// store at once, since the webhook may take all the time that is left.
func (s *sender) post(ctx context.Context, id string, body []byte) *failure.Error {
	outcome := make(chan *failure.Error, 1)
	go func() { outcome <- s.webhook.post(ctx, "msg_"+id, body) }()
	select {
	case refusal := <-outcome:
		return refusal
	case <-s.leaving:
		_ = s.record(ctx) // The next round tries again, and reports.
		return <-outcome
	}
}
