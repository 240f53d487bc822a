package gateway

import (
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/event"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/state"
	"github.com/belay/belay/internal/wire/dialect"
)

// segment is the part of a history from one prompt up to the next.
type segment struct {
	// prompt is the user's messages that open it, with any system text, and rest is
	// what follows them.
	prompt, rest []dialect.Item
	// digest covers the prompts of this segment and of all before it.
	digest string
}

// history is a request's items, cut at its prompts.
type history struct {
	segments []segment
	// edited is set if the items are no longer those that the client sent.
	edited bool
}

// readHistory finds the prompts among the items. A user's message that follows tool
// results is an aside and no prompt. One that repeats the prompt before that has
// been answered is a retry by a client that kept its failed attempt, and is dropped.
func (r *run) readHistory(items []dialect.Item, prior string) history {
	h := history{segments: []segment{{digest: schema.Digest(prior)}}}
	prompted := []string{}
	for _, item := range items {
		s := &h.segments[len(h.segments)-1]
		if item.Role != dialect.User {
			if item.Role == dialect.Other && len(s.rest) == 0 {
				s.prompt = append(s.prompt, item)
			} else {
				s.rest = append(s.rest, item)
			}
			continue
		}

		answered, repeated := endsInAnswer(s.rest), slices.Contains(prompted, item.Text)
		switch {
		case repeated && !answered:
			h.edited = true
			continue
		case repeated && r.isUnanswered(s.digest): // What passes for an answer is the client's note of its failure.
			s.rest, h.edited = s.rest[:len(s.rest)-1], true
			continue
		case answered:
			h.segments, prompted = append(h.segments, segment{digest: s.digest}), nil
			s = &h.segments[len(h.segments)-1]
		case len(s.rest) > 0:
			s.rest = append(s.rest, item)
			continue
		}
		s.prompt, s.digest, prompted = append(s.prompt, item), schema.Digest(s.digest, item.Text), append(prompted, item.Text)
	}
	return h
}

func endsInAnswer(items []dialect.Item) bool {
	for _, item := range slices.Backward(items) {
		if item.Role != dialect.Other {
			return item.Role != dialect.Result && item.Role != dialect.User && len(item.Calls) == 0
		}
	}
	return false
}

func (r *run) isUnanswered(prompts string) bool {
	return view(r, func(run *state.Run) bool {
		first := run.Relay.ByPrompts[prompts]
		return first != "" && !run.Relay.Answered[first]
	})
}

// lastEcho returns the turn of the last call that the items echo, or "".
func (r *run) lastEcho(items []dialect.Item) string {
	for _, item := range slices.Backward(items) {
		for _, id := range item.Calls {
			if call := r.callOf(id); call.Begun() {
				return state.TurnOf(call.ID)
			}
		}
	}
	return ""
}

// place finds the turn at which a request stands: that of the last call which it
// echoes, or else the first of the exchange with its prompts and tools.
func (t *turnRequest) place() (turn string, echoed bool, err error) {
	last := t.history.segments[len(t.history.segments)-1]
	tools := slices.Compact(slices.Sorted(slices.Values(t.req.Tools)))
	t.at = event.Place{Tools: schema.Digest(t.dialect.Name(), strings.Join(tools, "\n"))}
	if endsInAnswer(last.rest) {
		t.at.Tail = schema.DigestText("", last.rest[len(last.rest)-1].Raw)
	}
	if turn := t.lastEcho(last.rest); turn != "" {
		return turn, true, nil
	}

	opening := t.at
	opening.Prompts = last.digest
	if turn := view(t.run, func(run *state.Run) string { return run.Relay.First[state.Opening(&opening)] }); turn != "" {
		return turn, false, nil
	}
	if !t.continuesAnExchange() {
		for _, name := range tools {
			if view(t.run, func(run *state.Run) bool { return run.Relay.Wrote[name] }) {
				return "", false, refusef("this request does not continue run %q, and offers the tool %s, which may have written in it; "+
					"send the prompt and tools that the run began with, or use another run id", t.id, name)
			}
		}
	}
	return t.reserve(opening), false, nil
}

// continuesAnExchange reports whether the history holds one that the run has answered.
func (t *turnRequest) continuesAnExchange() bool {
	return slices.ContainsFunc(t.history.segments[:len(t.history.segments)-1], func(s segment) bool {
		first := t.exchangeOf(s)
		return view(t.run, func(run *state.Run) bool { return run.Relay.Answered[first] })
	})
}

// exchangeOf returns the first turn of a segment's exchange, or "".
func (r *run) exchangeOf(s segment) string {
	if turn := r.lastEcho(s.rest); turn != "" {
		return r.log.Step(turn).Exchange
	}
	return view(r, func(run *state.Run) string { return run.Relay.ByPrompts[s.digest] })
}

// after returns the turn that follows one, which may be new.
func (t *turnRequest) after(turn string) string {
	if next := t.next(turn); next != "" {
		return next
	}
	place := t.at
	place.After = turn
	return t.reserve(place)
}

// reserve numbers a new turn. Requests for the same place get the same number.
func (t *turnRequest) reserve(place event.Place) string {
	key := event.Place{After: place.After}
	if place.After == "" {
		key = event.Place{Prompts: place.Prompts, Tools: place.Tools}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.placed[key] == "" {
		t.turns = max(t.turns, view(t.run, func(run *state.Run) int { return run.Relay.Turns })) + 1
		t.placed[key] = strconv.Itoa(t.turns)
	}
	t.opens = &place
	return t.placed[key]
}

// uniqueID returns an id of the provider's, or a fresh one like it if the run or the
// request's history already has that.
func (t *turnRequest) uniqueID(id string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	taken := id == "" || t.ids[id] ||
		view(t.run, func(run *state.Run) bool { return run.Relay.Calls[id] != "" || run.Relay.Marks[id] != "" }) ||
		slices.ContainsFunc(t.req.Items, func(item dialect.Item) bool { return slices.Contains(item.Calls, id) })
	if taken {
		// Providers check an id's prefix, and Mistral wants nine characters without one.
		switch prefix, _, ok := strings.Cut(id, "_"); {
		case len(id) == 9 && !ok:
			id = rand.Text()[:9]
		case ok && len(prefix) <= 8:
			id = prefix + "_" + rand.Text()
		default:
			id = "call_" + rand.Text()
		}
	}
	t.ids[id] = true
	return id
}
