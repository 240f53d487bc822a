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
	stored *event.Event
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
		s.newRound()
	}
	s.dialogue = &d
}

// signals holds those that no wait has taken, by name and in the order in which they were stored, and the ids of all.
type signals struct {
	kept map[string][]*event.Event
	ids  map[string]bool
}

// HasSignal reports whether a signal with this id has been stored.
func (r *Run) HasSignal(id string) bool { return r.signals.ids[id] }

// KeptSignals returns how many signals no wait has taken yet.
func (r *Run) KeptSignals() (n int) {
	for _, kept := range r.signals.kept {
		n += len(kept)
	}
	return n
}

func (r *Run) keepSignal(e *event.Event) {
	if r.signals.ids == nil {
		r.signals = signals{kept: map[string][]*event.Event{}, ids: map[string]bool{}}
	}
	if e.Signal.ID != "" {
		r.signals.ids[e.Signal.ID] = true
	}
	if !r.deliver(e) {
		r.signals.kept[e.Signal.Name] = append(r.signals.kept[e.Signal.Name], e)
	}
}

// returnSignal frees the signal of a wait that has ended without it, as when a tripwire has stopped its turn.
func (r *Run) returnSignal(step *Step) {
	e := step.Heard().stored
	if e == nil || step.Result.Outcome == event.Succeeded {
		return
	}
	if step.dialogue = nil; !r.deliver(e) {
		kept := r.signals.kept[e.Signal.Name]
		at, _ := slices.BinarySearchFunc(kept, e, func(a, b *event.Event) int { return a.At.Compare(b.At) })
		r.signals.kept[e.Signal.Name] = slices.Insert(kept, at, e)
	}
}

// deliver gives a signal to a wait, and reports whether one was waiting for it.
func (r *Run) deliver(e *event.Event) bool {
	waiter := r.waiterFor(e)
	if waiter != nil {
		waiter.dialogue, r.Nudged = &Dialogue{Signal: e.Signal, stored: e}, r.Length
	}
	return waiter != nil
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
	name := step.Hold.Name
	if kept := r.signals.kept[name]; len(kept) > 0 && step.awaits(name, kept[0].At) {
		step.dialogue, r.signals.kept[name] = &Dialogue{Signal: kept[0].Signal, stored: kept[0]}, kept[1:]
	}
}

func (s *Step) awaits(name string, at time.Time) bool {
	hold := s.Hold
	return hold != nil && hold.Kind == event.ForSignal && hold.Name == name && s.dialogue == nil && (hold.Until.IsZero() || !at.After(hold.Until))
}
