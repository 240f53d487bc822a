package notify

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/upkeep"
)

const (
	// A process that is leaving may send a message before the interval is over, since there may be
	// no other process to send it later. maxEarly is how often that may happen for one event. The
	// count starts again once two intervals have passed without a message.
	maxEarly = 3
	// quietFor is how long an alert on a route or a tool is not repeated.
	quietFor = 15 * time.Minute
	// slicesOfWindow is how many tallies make up a tool's window.
	slicesOfWindow = 10
	// maxStatedWait bounds what a webhook's Retry-After can ask for.
	maxStatedWait = time.Hour
	// A new process ignores the backoff, unless freshTries deliveries in a row have failed.
	freshTries = 10
)

var backoff = decide.Retry{Base: 250 * time.Millisecond, Cap: time.Minute}

// schedule holds the unsent alerts of one webhook, and decides when they may leave. All processes
// that send to the webhook share it. Its methods do no I/O, and its times are by the store's clock.
type schedule struct {
	Topics map[Event]*topic `json:"topics,omitempty"`
	// Attempts holds each tool's tallies, oldest first.
	Attempts map[string][]tally `json:"attempts,omitempty"`
	// Quiet says until when a route or a tool raises no further alert.
	Quiet map[string]time.Time `json:"quiet,omitempty"`

	// Unannounced is above zero if a pause is known to be unannounced. It grows with
	// each report, so that a sweep can tell if one came while it ran.
	Unannounced int `json:"behind,omitempty"`
	// Cursor is the serial at which the next sweep goes on among older runs.
	Cursor int64 `json:"cursor,omitempty"`
	// Ended says how far the sweeps have got among the runs that are not paused, by status.
	Ended map[event.Status]upkeep.Scan `json:"ended,omitempty"`

	// Failures counts the deliveries that failed in a row.
	Failures int       `json:"failures,omitempty"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
	// Stated is set if the webhook asked for RetryAt.
	Stated bool `json:"stated,omitempty"`
}

// topic is the state of one event's messages.
type topic struct {
	// Gathered holds the alerts for the next message. Pauses are not kept here, since a sweep finds them.
	Gathered group `json:"gathered,omitzero"`
	// Outbox is the message that is being delivered.
	Outbox *message  `json:"outbox,omitempty"`
	Last   time.Time `json:"last,omitzero"`
	Early  int       `json:"early,omitempty"`
}

func newSchedule() *schedule {
	s := &schedule{Topics: map[Event]*topic{}, Attempts: map[string][]tally{}, Quiet: map[string]time.Time{}}
	for _, event := range allEvents {
		s.Topics[event] = new(topic)
	}
	return s
}

// unsent reports whether an alert of the event is known to wait.
func (s *schedule) unsent(event Event) bool {
	t := s.Topics[event]
	return t.Outbox != nil || t.Gathered.Count > 0 || event == RunPaused && s.Unannounced > 0
}

// gathering returns how much longer the topic's alerts gather.
func (t *topic) gathering(now time.Time, interval time.Duration, leaving bool) time.Duration {
	if leaving && t.Early < maxEarly {
		return 0
	}
	// A clock that was set back must not silence alerts.
	return max(0, interval-now.Sub(t.Last).Abs())
}

// enqueue puts a message into the outbox.
func (t *topic) enqueue(m *message, interval time.Duration) {
	switch since := m.At.Sub(t.Last).Abs(); {
	case since < interval:
		t.Early++
	case since >= 2*interval:
		t.Early = 0
	}
	t.Outbox, t.Gathered = m, group{}
}

// backingOff returns how much longer to wait before the next delivery. A fresh process, which has
// not tried yet, need not wait: someone may have mended the webhook before starting it.
func (s *schedule) backingOff(now time.Time, fresh bool) time.Duration {
	wait := s.RetryAt.Sub(now)
	if wait <= 0 || wait > maxStatedWait || fresh && !s.Stated && s.Failures < freshTries {
		return 0
	}
	return wait
}

// mayAlert reports whether a subject may raise an alert. If so, it silences the subject for the period.
func (s *schedule) mayAlert(subject string, now time.Time, period time.Duration) bool {
	maps.DeleteFunc(s.Quiet, func(_ string, until time.Time) bool { return !until.After(now) })
	if _, quiet := s.Quiet[subject]; quiet {
		return false
	}
	if len(s.Quiet) < maxSubjects {
		s.Quiet[subject] = now.Add(period)
	}
	return true
}

// forgetAttempts drops the tallies that began before a time.
func (s *schedule) forgetAttempts(before time.Time) {
	for tool, tallies := range s.Attempts {
		if s.Attempts[tool] = slices.DeleteFunc(tallies, func(t tally) bool { return t.Since.Before(before) }); len(s.Attempts[tool]) == 0 {
			delete(s.Attempts, tool)
		}
	}
}

// count adds attempts to a tool's window, and returns an alert if it is failing.
func (s *schedule) count(tool string, attempts tally, now time.Time, rate FailureRate) (alert, bool) {
	tallies := s.Attempts[tool]
	if len(tallies) == 0 || now.Sub(tallies[len(tallies)-1].Since) >= rate.Window/slicesOfWindow {
		tallies = append(tallies, tally{Since: now})
	}
	latest := &tallies[len(tallies)-1]
	latest.Attempts, latest.Failures = latest.Attempts+attempts.Attempts, latest.Failures+attempts.Failures
	if s.Attempts[tool] != nil || len(s.Attempts) < maxSubjects {
		s.Attempts[tool] = tallies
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
	return a, s.mayAlert(digest(ToolFailing, tool), now, max(quietFor, rate.Window))
}
