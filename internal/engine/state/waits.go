package state

import (
	"slices"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/mask"
)

// Dialogue is what has come to a step from outside while it waited.
type Dialogue struct {
	// Signal is the one that has ended its wait.
	Signal *event.Signal
	// Questions are those that its route has asked, and Answers the answers so far.
	Questions []*event.Question
	Answers   []mask.Sealed
}

// Heard returns what has come to the step from outside.
func (s *Step) Heard() Dialogue {
	if s.dialogue == nil {
		return Dialogue{}
	}
	return *s.dialogue
}

func (s *Step) hear(e *event.Event) {
	d := s.Heard()
	if e.Question != nil {
		d.Questions, s.InFlight = append(slices.Clip(d.Questions), e.Question), false
	} else {
		d.Answers = append(slices.Clip(d.Answers), *e.Value)
	}
	s.dialogue = &d
}

// signals holds those that no wait has taken, in the order in which they were stored, and the ids of all.
type signals struct {
	kept []*event.Event
	ids  map[string]bool
}

// HasSignal reports whether a signal with this id has been stored.
func (r *Run) HasSignal(id string) bool { return r.signals.ids[id] }

// KeptSignals returns how many signals no wait has taken yet.
func (r *Run) KeptSignals() int { return len(r.signals.kept) }

func (r *Run) keepSignal(e *event.Event) {
	if e.Signal.ID != "" {
		if r.signals.ids == nil {
			r.signals.ids = map[string]bool{}
		}
		r.signals.ids[e.Signal.ID] = true
	}
	if waiter := r.waiterFor(e); waiter != nil {
		waiter.dialogue, r.Nudged = &Dialogue{Signal: e.Signal}, r.Length
		return
	}
	r.signals.kept = append(r.signals.kept, e)
}

// waiterFor returns the wait that a signal goes to, or nil. The fold decides this, and not the
// executor, so that it depends only on what was stored when.
func (r *Run) waiterFor(signal *event.Event) *Step {
	if waiters := pick(r.open, func(s *Step) bool { return s.awaits(signal.Signal.Name, signal.At) }); len(waiters) > 0 {
		return r.open[slices.MinFunc(waiters, func(a, b Step) int { return a.Asked - b.Asked }).ID]
	}
	return nil
}

// takeSignal gives a step that has just begun to wait the oldest signal that came before it.
func (r *Run) takeSignal(step *Step) {
	if i := slices.IndexFunc(r.signals.kept, func(e *event.Event) bool { return step.awaits(e.Signal.Name, e.At) }); i >= 0 {
		step.dialogue = &Dialogue{Signal: r.signals.kept[i].Signal}
		r.signals.kept = slices.Delete(slices.Clone(r.signals.kept), i, i+1)
	}
}

func (s *Step) awaits(name string, at time.Time) bool {
	hold := s.Hold
	return hold != nil && hold.Kind == event.ForSignal && hold.Name == name && s.dialogue == nil && (hold.Until.IsZero() || !at.After(hold.Until))
}
