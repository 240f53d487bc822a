package state

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/model"
)

// GatewayIndex is the index by which the gateway finds a request's place in a run.
type GatewayIndex struct {
	// Turns is the highest number that a turn has.
	Turns int
	// ByPrompts holds the first turns of exchanges, by their Prompts and by their Prompt.
	ByPrompts map[string][]string
	// Next holds the turn after each.
	Next map[string]string
	// WroteAfter holds the exchanges that one which may have written has followed.
	WroteAfter map[string]bool
	// Progressed is the try in which the program last got a new answer.
	Progressed int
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
	// Keys holds the prints of the latest API keys that the program has sent.
	Keys []mask.Print
}

// maxKeyPrints bounds the cost of masking for a program whose key changes all the time.
const maxKeyPrints = 32

func newGatewayIndex() GatewayIndex {
	text, set := func() map[string]string { return map[string]string{} }, func() map[string]bool { return map[string]bool{} }
	return GatewayIndex{ByPrompts: map[string][]string{}, WroteAfter: set(), Progressed: 1, Next: text(), Current: text(), Calls: text(), Marks: text(),
		Answered: set(), Wrote: set(), Claimed: set(), Unclaimed: set()}
}

// RanUnclaimed reports whether the program made the call on its own.
func (s Step) RanUnclaimed() bool {
	return s.Intent != nil && s.Intent.Route == event.InClient && !s.Claimed()
}

// addToIndex notes what an event of a step adds.
func (r *Run) addToIndex(step *Step, e *event.Event) {
	index := &r.Gateway
	if place := e.Place; place != nil {
		n, _ := strconv.Atoi(step.ID)
		step.Place, step.Exchange, index.Turns = place, cmp.Or(r.Step(place.After).Exchange, step.ID), max(index.Turns, n)
		index.Keys = slices.Concat(index.Keys, place.Keys)
		index.Keys = index.Keys[max(0, len(index.Keys)-maxKeyPrints):]
		if place.After != "" {
			index.Next[place.After] = step.ID
		} else {
			for _, digest := range []string{place.Prompts, place.Prompt} {
				index.ByPrompts[digest] = append(index.ByPrompts[digest], step.ID)
			}
		}
	}
	if e.Intent != nil && e.Intent.Signature != "" {
		r.noteWrite(step)
	}
	switch {
	case step.RanUnclaimed():
		index.Unclaimed[step.Tool] = index.Unclaimed[step.Tool] || step.Result != nil
	case step.Tool != "" && (e.Intent != nil || e.Attempt != nil):
		index.Claimed[step.Tool] = true
	}

	if e.Result == nil || e.Result.Relayed == nil {
		return
	}
	for _, mark := range e.Result.Relayed.Marks {
		index.Marks[mark] = step.ID
	}
	calls := model.Calls(e.Result.Answer.Parts)
	for i, call := range calls {
		index.Calls[call.ID] = CallID(step.ID, i)
	}
	if len(calls) == 0 {
		index.Answered[step.Exchange], index.Output = true, model.Text(e.Result.Answer.Parts)
		index.Progressed = r.Try
	}
}

func (r *Run) noteWrite(call *Step) {
	r.Gateway.Wrote[call.Tool] = true
	if first := r.Step(r.Step(TurnOf(call.ID)).Exchange); first.Place != nil {
		r.Gateway.WroteAfter[first.Place.Follows] = true
	}
}

func (r *Run) applyToTurn(e *event.Event) {
	turn := r.steps[e.Step]
	if turn == nil || r.Start.Door != event.Gateway {
		return
	}
	if e.Serving == nil {
		turn.Hidden, turn.Withheld = true, turn.Withheld || e.Type == event.Withheld
		return
	}
	if turn.Served == 0 {
		r.Gateway.Progressed = r.Try
	}
	turn.Served, r.Gateway.Current[turn.Exchange] = r.Length, turn.ID
	for _, i := range e.Serving.Calls {
		if call := r.steps[CallID(turn.ID, i)]; call != nil {
			call.Served, call.Reported = r.Length, false
			call.Expected, call.Forced = slices.Contains(e.Serving.Expected, i), slices.Contains(e.Serving.Forced, i)
		}
	}
	for _, i := range e.Serving.Exposed {
		if call := r.open[CallID(turn.ID, i)]; call != nil {
			call.Exposed = true
			r.noteWrite(call)
		}
	}
}
