package notify

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belay/belay/internal/engine/decide"
)

const (
	// maxEarly is how many messages of one event may go before their interval is
	// over, until two intervals pass without any. They are for processes that are
	// leaving, since no other may follow.
	maxEarly = 3
	// quietFor is how long an alert on a route or a tool is not repeated.
	quietFor = 15 * time.Minute
	// slicesOfWindow is how many tallies a tool's window is kept as.
	slicesOfWindow = 10
	// maxStatedWait bounds what a webhook's Retry-After can ask for.
	maxStatedWait = time.Hour
	// freshTries is up to how many failures in a row a new process tries at once.
	freshTries = 10
)

var backoff = decide.Retry{Base: 250 * time.Millisecond, Cap: time.Minute}

// ledger is what the processes that send to one webhook have in common. Its methods
// do no I/O, and its times are by the store's clock.
type ledger struct {
	Topics map[Event]*topic `json:"topics,omitempty"`
	// Attempts holds each tool's tallies, oldest first.
	Attempts map[string][]tally `json:"attempts,omitempty"`
	// Quiet says until when a route or a tool raises no further alert.
	Quiet map[string]time.Time `json:"quiet,omitempty"`

	// Behind is above zero if a pause is known to be unannounced. It grows with
	// each report, so that a sweep can tell if one came while it ran.
	Behind int `json:"behind,omitempty"`
	// Cursor is the serial at which the next sweep goes on among older runs.
	Cursor int64 `json:"cursor,omitempty"`

	// Failures counts the deliveries that failed in a row.
	Failures int       `json:"failures,omitempty"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
	// Stated is set if the webhook asked for RetryAt.
	Stated bool `json:"stated,omitempty"`
}

// topic is the state of one event's messages.
type topic struct {
	// Gathered is for the next message. Pauses gather in the journal instead.
	Gathered group `json:"gathered,omitzero"`
	// Outbox is the message that is being delivered.
	Outbox *message  `json:"outbox,omitempty"`
	Last   time.Time `json:"last,omitzero"`
	Early  int       `json:"early,omitempty"`
}

func newLedger() *ledger {
	l := &ledger{Topics: map[Event]*topic{}, Attempts: map[string][]tally{}, Quiet: map[string]time.Time{}}
	for _, event := range allEvents {
		l.Topics[event] = new(topic)
	}
	return l
}

// unsent reports whether an alert of the event is known to wait.
func (l *ledger) unsent(event Event) bool {
	t := l.Topics[event]
	return t.Outbox != nil || t.Gathered.Count > 0 || event == RunPaused && l.Behind > 0
}

// gathering returns how much longer the topic's alerts gather.
func (t *topic) gathering(now time.Time, interval time.Duration, leaving bool) time.Duration {
	if leaving && t.Early < maxEarly {
		return 0
	}
	// A clock that was set back must not silence alerts.
	return max(0, interval-now.Sub(t.Last).Abs())
}

// seal puts a message into the outbox.
func (t *topic) seal(m *message, interval time.Duration) {
	switch since := m.At.Sub(t.Last).Abs(); {
	case since < interval:
		t.Early++
	case since >= 2*interval:
		t.Early = 0
	}
	t.Outbox, t.Gathered = m, group{}
}

// backingOff returns how much longer the webhook is left alone. A process that has
// not tried yet may be the first since it was mended.
func (l *ledger) backingOff(now time.Time, fresh bool) time.Duration {
	wait := l.RetryAt.Sub(now)
	if wait <= 0 || wait > maxStatedWait || fresh && !l.Stated && l.Failures < freshTries {
		return 0
	}
	return wait
}

// quieten reports whether a subject may raise an alert, and if so notes that it has.
func (l *ledger) quieten(subject string, now time.Time, period time.Duration) bool {
	maps.DeleteFunc(l.Quiet, func(_ string, until time.Time) bool { return !until.After(now) })
	if _, quiet := l.Quiet[subject]; quiet {
		return false
	}
	if len(l.Quiet) < maxSubjects {
		l.Quiet[subject] = now.Add(period)
	}
	return true
}

// forgetAttempts drops the tallies that began before a time.
func (l *ledger) forgetAttempts(before time.Time) {
	for tool, tallies := range l.Attempts {
		if l.Attempts[tool] = slices.DeleteFunc(tallies, func(t tally) bool { return t.Since.Before(before) }); len(l.Attempts[tool]) == 0 {
			delete(l.Attempts, tool)
		}
	}
}

// count adds attempts to a tool's window, and returns an alert if it is failing.
func (l *ledger) count(tool string, attempts tally, now time.Time, rate FailureRate) (alert, bool) {
	tallies := l.Attempts[tool]
	if len(tallies) == 0 || now.Sub(tallies[len(tallies)-1].Since) >= rate.Window/slicesOfWindow {
		tallies = append(tallies, tally{Since: now})
	}
	latest := &tallies[len(tallies)-1]
	latest.Attempts, latest.Failures = latest.Attempts+attempts.Attempts, latest.Failures+attempts.Failures
	if l.Attempts[tool] != nil || len(l.Attempts) < maxSubjects {
		l.Attempts[tool] = tallies
	}

	a := alert{ID: digest(ToolFailing, tool, now), At: now, Tool: tool}
	for _, t := range tallies {
		a.Attempts, a.Failures = a.Attempts+t.Attempts, a.Failures+t.Failures
	}
	if a.Attempts < rate.MinAttempts || float64(a.Failures)/float64(a.Attempts) < rate.Threshold {
		return a, false
	}
	a.Reason = fmt.Sprintf("%d of %d attempts failed within %v", a.Failures, a.Attempts, rate.Window)
	if attempts.cause != "" {
		a.Reason += "; the latest: " + attempts.cause
	}
	return a, l.quieten(digest(ToolFailing, tool), now, max(quietFor, rate.Window))
}
