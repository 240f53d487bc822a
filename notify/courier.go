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

// sweepEvery is how soon a process that stays finds what others have left.
const sweepEvery = 10 * time.Second

// courier takes news to the book, and messages from there to the webhook. One
// goroutine uses it.
type courier struct {
	config  Config
	book    *book
	inbox   *inbox
	writer  writer
	webhook *webhook
	leaving <-chan struct{}

	// taken is news that the store has yet to accept.
	taken *news
	// owed holds the events for which this process raised an alert that is unsent.
	owed map[Event]bool
	// failures counts this process's failed deliveries in a row; cause is the last.
	failures int
	cause    error
	swept    time.Time
}

func newCourier(config Config, store journal.Store, masker *mask.Masker, in *inbox, leaving <-chan struct{}) *courier {
	return &courier{config: config, book: newBook(store, digest(config.URL)), inbox: in, leaving: leaving, owed: map[Event]bool{},
		writer: writer{store, masker, config.InspectorURL, config.CommandFlags}, webhook: newWebhook(config)}
}

// period is the longest time between two rounds.
func (c *courier) period() time.Duration {
	return max(time.Second, min(sweepEvery, c.config.Interval, c.config.FailureRate.Window/slicesOfWindow))
}

// round records the news and sends what is due. It returns when to come again for
// what is left, or zero if nothing is.
func (c *courier) round(ctx context.Context, leaving bool) (again time.Duration, err error) {
	if err := c.record(ctx); err != nil {
		return sweepEvery, err
	}
	held, err := c.book.lock(ctx, "send", lease.Try)
	if errors.Is(err, journal.ErrHeld) {
		if len(c.owed) > 0 {
			return breath / 5, nil
		}
		return sweepEvery, nil
	} else if err != nil {
		return sweepEvery, err
	}
	defer held.Release()
	defer maps.DeleteFunc(c.owed, func(event Event, _ bool) bool { return err == nil && !c.book.unsent(event) })

	if wait := c.book.backingOff(c.book.now(), c.failures == 0); wait > 0 {
		if c.cause == nil && len(c.owed) > 0 {
			return wait, errors.New("the webhook has been failing, and is left alone for now")
		}
		return wait, c.cause
	}
	// Each failure starts with another event, so one that is refused stops no other.
	first := c.book.Failures % len(allEvents)
	for _, event := range slices.Concat(allEvents[first:], allEvents[:first]) {
		if !slices.Contains(c.config.Events, event) {
			continue
		}
		wait, err := c.dispatch(ctx, event, leaving)
		if err != nil {
			return wait, err
		}
		again = soonest(again, wait)
	}
	return again, nil
}

// record moves the news into the book, where any process can send it.
func (c *courier) record(ctx context.Context) error {
	if c.taken != nil {
		if err := c.enter(ctx, c.taken); err != nil {
			return err
		}
	}
	if c.taken = c.inbox.take(); c.taken != nil {
		return c.enter(ctx, c.taken)
	}
	return nil
}

func (c *courier) enter(ctx context.Context, n *news) (err error) {
	paused := len(n.paused) > 0 && anyUnannounced(ctx, c.book, n.paused)
	if paused || n.failed.Count+len(n.opened)+len(n.attempts) > 0 {
		err = c.book.update(ctx, nil, func(l *ledger) {
			if paused {
				l.Behind++
				c.owed[RunPaused] = true
			}
			c.gather(l, n, c.book.now())
		})
	}
	if err == nil {
		c.taken = nil
	}
	return err
}

// gather adds to the ledger the alerts that the news raises.
func (c *courier) gather(l *ledger, n *news, now time.Time) {
	raise := func(event Event, a alert) {
		l.Topics[event].Gathered.add(c.writer.tidy(a))
		c.owed[event] = true
	}
	for _, a := range n.failed.Alerts {
		raise(RunFailed, a)
	}
	l.Topics[RunFailed].Gathered.Count += n.failed.Count - len(n.failed.Alerts)
	for route, a := range n.opened {
		if l.quieten(digest(BreakerOpened, route), now, quietFor) {
			a.Reason = fmt.Sprintf("%d attempts in a row failed", a.Failures)
			raise(BreakerOpened, a)
		}
	}
	l.forgetAttempts(now.Add(-c.config.FailureRate.Window))
	for tool, attempts := range n.attempts {
		if a, failing := l.count(tool, attempts, now, c.config.FailureRate); failing {
			raise(ToolFailing, a)
		}
	}
}

// dispatch sends what is due of one event, and returns the wait for the rest.
func (c *courier) dispatch(ctx context.Context, event Event, leaving bool) (time.Duration, error) {
	if m := c.book.Topics[event].Outbox; m != nil {
		if event == RunPaused {
			m = withoutSettled(ctx, c.book.store, *m)
		}
		if wait, err := c.deliver(ctx, event, m); err != nil {
			return wait, err
		}
	}
	gathering := func() time.Duration {
		return c.book.Topics[event].gathering(c.book.now(), c.config.Interval, leaving)
	}
	if sweepDue := event == RunPaused && time.Since(c.swept) >= c.period(); !sweepDue && !c.book.unsent(event) {
		return 0, nil
	}
	if wait := gathering(); wait > 0 {
		return wait, nil
	}
	if err := c.seal(ctx, event); err != nil {
		return sweepEvery, err
	}
	if m := c.book.Topics[event].Outbox; m != nil {
		if wait, err := c.deliver(ctx, event, m); err != nil {
			return wait, err
		}
	}
	if c.book.unsent(event) {
		return max(gathering(), breath), nil
	}
	return 0, nil
}

// seal makes a message of what has gathered. It is in the store before it leaves, so
// whoever repeats it does so under the same id.
func (c *courier) seal(ctx context.Context, event Event) error {
	if event == RunPaused {
		return c.sealPauses(ctx)
	}
	return c.book.update(ctx, nil, func(l *ledger) {
		if t := l.Topics[event]; t.Gathered.Count > 0 {
			t.seal(&message{ID: digest(t.Gathered.Alerts[0].ID), At: c.book.now(), group: t.Gathered}, c.config.Interval)
		}
	})
}

func (c *courier) sealPauses(ctx context.Context) error {
	pages, behind := laterPages, c.book.Behind
	if c.swept.IsZero() {
		pages = firstPages
	}
	s, err := sweepPauses(ctx, c.book, pages)
	if err != nil {
		return err
	}
	c.swept = time.Now()
	if s.found.Count+len(s.settled)+behind == 0 && !s.cut && s.cursor == c.book.Cursor {
		return nil
	}
	return c.book.update(ctx, s.settled, func(l *ledger) {
		if l.Cursor = s.cursor; s.cut {
			l.Behind++
		} else if l.Behind == behind {
			l.Behind = 0
		}
		if s.found.Count > 0 {
			for i, a := range s.found.Alerts {
				s.found.Alerts[i] = c.writer.tidy(a)
			}
			l.Topics[RunPaused].seal(&message{ID: digest(s.ids), At: c.book.now(), group: s.found, Receipts: s.due}, c.config.Interval)
		}
	})
}

// deliver empties an event's outbox by sending m, or nothing if m is nil. After a
// failure it returns the wait until the next attempt.
func (c *courier) deliver(ctx context.Context, event Event, m *message) (time.Duration, error) {
	if m == nil {
		return sweepEvery, c.book.update(ctx, nil, func(l *ledger) { l.Topics[event].Outbox, l.Behind = nil, l.Behind+1 })
	}
	refusal := c.post(ctx, m.ID, c.writer.body(ctx, c.config.Format, event, m))
	// The outcome is worth recording even if the time to leave has come.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sweepEvery)
	defer cancel()
	if refusal == nil {
		c.failures, c.cause = 0, nil
		return sweepEvery, c.book.update(ctx, m.Receipts, func(l *ledger) {
			l.Topics[event].Outbox, l.Topics[event].Last = nil, c.book.now()
			l.Failures, l.RetryAt, l.Stated = 0, time.Time{}, false
		})
	}

	c.failures, c.cause = c.failures+1, errors.New(c.writer.masker.Known(refusal.Message))
	wait := max(backoff.Backoff(c.book.Failures+1, rand.Float64()), time.Millisecond)
	switch {
	case refusal.RetryAfter > 0:
		wait = min(refusal.RetryAfter, maxStatedWait)
	case refusal.Class != failure.Transient && refusal.Class != failure.RateLimited:
		wait = backoff.Cap // Only a person can mend it.
	}
	// If this is not recorded, the next attempt only comes sooner.
	_ = c.book.update(ctx, nil, func(l *ledger) {
		l.Failures, l.RetryAt, l.Stated = l.Failures+1, c.book.now().Add(wait), refusal.RetryAfter > 0
	})
	return wait, c.cause
}

// post sends a message. If the process is leaving meanwhile, the news goes into the
// store at once, since the webhook may take all the time that is left.
func (c *courier) post(ctx context.Context, id string, body []byte) *failure.Error {
	outcome := make(chan *failure.Error, 1)
	go func() { outcome <- c.webhook.post(ctx, "msg_"+id, body) }()
	select {
	case refusal := <-outcome:
		return refusal
	case <-c.leaving:
		_ = c.record(ctx) // The next round tries again, and reports.
		return <-outcome
	}
}
