package gateway

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine"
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
		t.at.Asides = append(t.at.Asides, t.Masker().Known(aside.Raw))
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
	if engine.View(t.HostedRun, func(run *state.Run) bool { return opening.Follows == "" || run.Gateway.WroteAfter[opening.Follows] }) {
		for _, name := range tools {
			if engine.View(t.HostedRun, func(run *state.Run) bool { return run.Gateway.Wrote[name] }) {
				return "", false, refusef("this request does not continue run %q, and offers the tool %s, which may have written in it; "+
					"send the prompt and tools as before, declare the tool a read if it is one, or use another run id", t.ID, name)
			}
		}
	}
	t.opens = &opening
	return t.ReserveTurn(t.opens), false, nil
}

func (t *turnRequest) withTheseTools(exchanges []string) string {
	for _, first := range exchanges {
		if t.Step(first).Place.Tools == t.at.Tools {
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
		return t.Step(turn).Exchange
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
	if next := t.NextTurn(turn); next != "" {
		return next
	}
	place := t.at
	place.After = turn
	if t.SkippedTurn {
		place.Asides = nil // They belong to an earlier turn.
	}
	t.opens = &place
	return t.ReserveTurn(t.opens)
}

// uniqueID returns an id of the provider's, or a fresh one like it if the run or the
// request's history already has that.
func (t *turnRequest) uniqueID(id string) string {
	if id != "" && t.ReserveID(id) && !slices.ContainsFunc(t.req.Items, func(item wire.Item) bool { return slices.Contains(item.Calls, id) }) {
		return id
	}
	// Providers check an id's prefix, and Mistral wants nine characters without one.
	switch prefix, _, ok := strings.Cut(id, "_"); {
	case len(id) == 9 && !ok:
		return rand.Text()[:9]
	case ok && len(prefix) <= 8:
		return prefix + "_" + rand.Text()
	}
	return "call_" + rand.Text()
}
