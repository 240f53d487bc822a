package state

import (
	"time"

	"github.com/belay/belay/internal/engine/event"
)

// Decision is the latest thing that a person has decided about a step, or about the whole run.
type Decision struct {
	Type           event.Type
	At             time.Time
	Source, Reason string
	// Count says how many decisions there have been, with this one.
	Count int
}

// Decided returns the latest decision on a step, or on the whole run if the id is empty. Its
// count is zero if there has been none.
func (r *Run) Decided(id string) Decision { return r.decisions[id] }

func (r *Run) noteDecision(e *event.Event) {
	switch e.Type {
	case event.Resolved, event.Approved, event.Declined, event.Answered, event.Cancelled, event.UndoAsked, event.Rewound:
		if r.decisions == nil {
			r.decisions = map[string]Decision{}
		}
		r.decisions[e.Step] = Decision{Type: e.Type, At: e.At, Source: e.Source, Reason: e.Reason, Count: r.decisions[e.Step].Count + 1}
	default:
	}
}
