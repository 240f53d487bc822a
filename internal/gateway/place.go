package gateway

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/wire"
)

// place finds the turn at which a request stands: that of the last call which it
// echoes, or else the first of the exchange with its prompts and tools.
func (t *turnRequest) place() (turn string, echoed bool, err error) {
	last := t.history.last()
	tools := slices.Compact(slices.Sorted(slices.Values(t.req.Tools)))
	t.at = event.Place{Tools: schema.Digest(t.dialect.Name(), strings.Join(tools, "\n")), Tail: digestOf(last.tail())}
	for _, aside := range only(last.tail(), wire.User) {
		t.at.Asides = append(t.at.Asides, t.host.Executor().Masker.Known(aside.Raw))
	}
	if turn := t.lastEcho(last.rest); turn != "" {
		return turn, true, nil
	}
	if turn := t.withTheseTools(t.exchanges(last.digest)); turn != "" {
		return turn, false, nil
	}

	opening := t.at
	opening.Prompts, opening.Prompt, opening.Follows = last.digest, last.own, t.follows()
	// An exchange is continued once. A second continuation may be a retry that has drifted.
	if view(t.run, func(run *state.Run) bool { return opening.Follows == "" || run.Relay.WroteAfter[opening.Follows] }) {
		for _, name := range tools {
			if view(t.run, func(run *state.Run) bool { return run.Relay.Wrote[name] }) {
				return "", false, refusef("this request does not continue run %q, and offers the tool %s, which may have written in it; "+
					"send the prompt and tools as before, declare the tool a read if it is one, or use another run id", t.id, name)
			}
		}
	}
	return t.reserve(opening), false, nil
}

func (t *turnRequest) withTheseTools(exchanges []string) string {
	for _, first := range exchanges {
		if t.log.Step(first).Place.Tools == t.at.Tools {
			return first
		}
	}
	return ""
}

// follows returns the latest exchange in the history that the run has answered, or "".
func (t *turnRequest) follows() string {
	for _, s := range slices.Backward(t.history.segments[:len(t.history.segments)-1]) {
		// A client that trims its history keeps a prompt, but not those before it.
		for _, first := range slices.Backward(append(t.exchanges(s.own), t.exchangeOf(s))) {
			if t.isAnswered(first) {
				return first
			}
		}
	}
	return ""
}

// exchangeOf returns the first turn of a segment's exchange, or "" if there is no
// telling. Agents that share a prompt differ in their tools.
func (t *turnRequest) exchangeOf(s segment) string {
	if turn := t.lastEcho(s.rest); turn != "" {
		return t.log.Step(turn).Exchange
	}
	candidates := t.exchanges(s.digest)
	if trimmed := t.exchanges(s.own); len(candidates) == 0 && len(trimmed) == 1 {
		candidates = trimmed
	}
	if len(candidates) == 0 {
		return ""
	}
	return cmp.Or(t.withTheseTools(candidates), candidates[0])
}

// after returns the turn that follows one, which may be new.
func (t *turnRequest) after(turn string) string {
	if next := t.next(turn); next != "" {
		return next
	}
	place := t.at
	place.After = turn
	if t.unsure {
		place.Asides = nil // They belong to an earlier turn.
	}
	return t.reserve(place)
}

// reserve numbers a new turn. Requests for the same place get the same number.
func (t *turnRequest) reserve(place event.Place) string {
	key := cmp.Or(place.After, place.Prompts+place.Tools)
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
		slices.ContainsFunc(t.req.Items, func(item wire.Item) bool { return slices.Contains(item.Calls, id) })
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
