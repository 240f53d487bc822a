// Package stats reads from one run's journal what became of each of its calls.
// docs/reference/metrics.md defines the figures that are summed from them.
package stats

import (
	"slices"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/model"
)

// Attempt is one sending of a call that has ended. Checks are not among them.
type Attempt struct {
	Route string
	Ended time.Time
	// Class is [failure.OK] for a success.
	Class failure.Class
	// Usage is what a model request used although it failed.
	Usage model.Usage
}

// Reader follows one run's events, and keeps the attempts and times that the fold does not.
type Reader struct {
	// Crashes holds the times at which an owner was found to have died or lost its lease.
	Crashes []time.Time

	trails map[string]*trail
	// fresh holds the steps that have succeeded since the run was last continued.
	fresh []*trail
	// earmarks holds the index in expenses of each step's latest earmark, until its attempt ends.
	expenses []Expense
	earmarks map[string]int
}

// trail is what has happened to one step.
type trail struct {
	attempts []Attempt
	// last is the time of its latest event, and replayed when its result was first
	// used in place of making it again.
	last, replayed time.Time
	// confirmed is set if it was in doubt, and a check or a person found it done.
	confirmed bool
}

// NewReader returns a reader for one run.
func NewReader() *Reader { return &Reader{trails: map[string]*trail{}, earmarks: map[string]int{}} }

// Visit takes the next event, before it is applied to run.
func (r *Reader) Visit(run *state.Run, e *event.Event) {
	if run.IsCopied(run.Length) {
		return // It counts for the run that was rewound.
	}
	r.visitExpense(run, e)
	switch e.Type {
	case event.Crashed:
		r.Crashes = append(r.Crashes, e.At)
		for _, step := range run.Orphans() {
			r.trail(step.ID).add(state.CrashAttempt(step.Intent, e.Lapsed), e.At)
		}
	case event.Resumed, event.Retried:
		if run.ReplaysAll(e) {
			for _, t := range r.fresh {
				t.replay(e.At)
			}
			r.fresh = nil
		}
	case event.Served, event.Forwarded:
		if run.ReplaysTurn(e) {
			r.serveAgain(run.Turn(e.Step), e)
		}
	case event.Claimed:
		if run.Step(e.Step).Result != nil {
			r.trail(e.Step).replay(e.At)
		}
	case event.Begun, event.Intended, event.Accepted, event.Attempted, event.Repaired, event.Finished, event.Held,
		event.Resolved, event.Approved, event.Declined, event.Answered:
		r.visitStep(run.Step(e.Step), e)
	}
}

func (r *Reader) visitStep(step state.Step, e *event.Event) {
	if step.Result != nil {
		return // The first report stands.
	}
	t := r.trail(step.ID)
	t.last = e.At
	checked := e.Attempt != nil && e.Attempt.Check
	if e.Attempt != nil && !checked {
		t.add(e.Attempt, e.At)
	}
	if e.Result != nil && e.Result.Outcome == event.Succeeded {
		t.confirmed = step.Doubt != nil && (checked || e.Type == event.Resolved)
		r.fresh = append(r.fresh, t)
	}
}

// serveAgain notes that a program has come back to a turn that it was served before.
func (r *Reader) serveAgain(turn state.Turn, e *event.Event) {
	r.trail(turn.Answer.ID).replay(e.At)
	for i, call := range turn.Calls {
		runsAgain := call.RanUnclaimed() && e.Serving != nil && slices.Contains(e.Serving.Calls, i)
		if call.Result != nil && !runsAgain {
			r.trail(call.ID).replay(e.At)
		}
	}
}

func (r *Reader) trail(id string) *trail {
	if r.trails[id] == nil {
		r.trails[id] = new(trail)
	}
	return r.trails[id]
}

func (t *trail) add(a *event.Attempt, ended time.Time) {
	attempt := Attempt{Route: a.Route, Ended: ended, Class: failure.OK}
	if a.Failure != nil {
		attempt.Class = a.Failure.Class
	}
	if a.Usage != nil {
		attempt.Usage = *a.Usage
	}
	t.attempts, t.last = append(t.attempts, attempt), ended
}

func (t *trail) replay(at time.Time) {
	if t.replayed.IsZero() {
		t.replayed = at
	}
}
