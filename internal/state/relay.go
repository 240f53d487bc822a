package state

import (
	"cmp"
	"strconv"

	"github.com/belay/belay/internal/event"
	"github.com/belay/belay/model"
)

// Relay is the index by which the gateway finds a request's place in a run.
type Relay struct {
	// Turns is the highest number that a turn has.
	Turns int
	// First holds each exchange's first turn by [Opening], and ByPrompts by the
	// prompts alone. Next holds the turn after each.
	First, ByPrompts, Next map[string]string
	// Answered holds the exchanges that have come to a final answer, and Output is
	// the latest of those answers.
	Answered map[string]bool
	Output   string
	// Current holds each exchange's turn whose calls were served last.
	Current map[string]string
	// Calls holds call steps by the ids that the program knows, and Marks holds turns.
	Calls, Marks map[string]string
	// These hold tools by the names that the model calls: those that may have
	// written, that have been claimed, and that have run without a claim.
	Wrote, Claimed, Unclaimed map[string]bool
}

func newRelay() Relay {
	text, set := func() map[string]string { return map[string]string{} }, func() map[string]bool { return map[string]bool{} }
	return Relay{First: text(), ByPrompts: text(), Next: text(), Current: text(), Calls: text(), Marks: text(),
		Answered: set(), Wrote: set(), Claimed: set(), Unclaimed: set()}
}

// Opening is what tells an exchange from the others.
func Opening(place *event.Place) string { return place.Prompts + place.Tools }

// RanUnclaimed reports whether the program made the call on its own.
func (s Step) RanUnclaimed() bool {
	return s.Intent != nil && s.Intent.Route == event.InClient && !s.Claimed()
}

// index notes what an event of a step adds.
func (r *Run) index(step *Step, e *event.Event) {
	relay := &r.Relay
	if place := e.Place; place != nil {
		n, _ := strconv.Atoi(step.ID)
		step.Place, step.Exchange, relay.Turns = place, cmp.Or(r.Step(place.After).Exchange, step.ID), max(relay.Turns, n)
		if place.After != "" {
			relay.Next[place.After] = step.ID
		} else {
			relay.First[Opening(place)], relay.ByPrompts[place.Prompts] = step.ID, step.ID
		}
	}
	if e.Intent != nil && e.Intent.Signature != "" {
		relay.Wrote[step.Tool] = true
	}
	switch {
	case step.RanUnclaimed():
		relay.Unclaimed[step.Tool] = relay.Unclaimed[step.Tool] || step.Result != nil
	case step.Tool != "" && (e.Intent != nil || e.Attempt != nil):
		relay.Claimed[step.Tool] = true
	}

	if e.Result == nil || e.Result.Relayed == nil {
		return
	}
	for _, mark := range e.Result.Relayed.Marks {
		relay.Marks[mark] = step.ID
	}
	calls := model.Calls(e.Result.Answer.Parts)
	for i, call := range calls {
		relay.Calls[call.ID] = CallID(step.ID, i)
	}
	if len(calls) == 0 {
		relay.Answered[step.Exchange], relay.Output = true, model.Text(e.Result.Answer.Parts)
	}
}

func (r *Run) applyToTurn(e *event.Event) {
	turn := r.steps[e.Step]
	if turn == nil {
		return
	}
	if e.Serving == nil {
		turn.Hidden, turn.Withheld = true, turn.Withheld || e.Type == event.Withheld
		return
	}
	turn.Served, r.Relay.Current[turn.Exchange] = r.Length, turn.ID
	for _, i := range e.Serving.Calls {
		if call := r.steps[CallID(turn.ID, i)]; call != nil {
			call.Served = r.Length
		}
	}
	for _, i := range e.Serving.Exposed {
		if call := r.open[CallID(turn.ID, i)]; call != nil {
			call.Exposed, r.Relay.Wrote[call.Tool] = true, true
		}
	}
}
