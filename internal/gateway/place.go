package gateway

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/wire"
)

// place finds the turn at which a request stands. It reports whether the request echoes that turn,
// and so continues its exchange.
func (t *turnRequest) place() (turn string, echoed bool, err error) {
	t.Shown, t.Recent, t.Retry = t.history.shown, t.history.recent, t.history.retry
	t.Prompt = strings.Join(t.history.said, "\n")
	if echoed, err = t.Admit(t.history.echo, t.results()); echoed || err != nil {
		return t.history.echo, echoed, err
	}
	opening := t.at
	opening.Prompt = t.history.prompt
	turn, err = t.Place(opening, t.formerDigest(t.history.items))
	return turn, false, err
}

// describeSetup and describe set what the journal is to know of the request, by which a later one can be found equal.
func (t *turnRequest) describeSetup() {
	tools := schema.Digest(t.dialect.Name(), strings.Join(slices.Compact(slices.Sorted(slices.Values(t.req.Tools))), "\n"))
	t.at = event.Place{Setup: setupDigest(t.req, tools), Tools: tools}
}

func (t *turnRequest) describe() {
	t.at.History = t.history.digest
	// Coding agents add system messages after results, with news that a restarted one will not have.
	afterResults := t.history.echo != ""
	for _, item := range slices.Backward(t.history.items) {
		if item.Role == wire.Assistant {
			break
		}
		afterResults = afterResults && item.Role != wire.Result
		if item.Aside || item.Role == wire.Other && afterResults {
			t.at.Asides = slices.Insert(t.at.Asides, 0, strings.Clone(t.Masker().Known(item.Raw)))
		}
	}
}

// results returns the results that the request reports, wherever they stand in it.
func (t *turnRequest) results() (results []engine.ClientResult) {
	for _, item := range t.req.Items {
		if item.Role == wire.Result {
			results = append(results, engine.ClientResult{CallID: item.Calls[0], Text: item.Text, IsError: item.IsError,
				Verbatim: func() *event.Verbatim { return t.verbatim(item) }})
		}
	}
	return results
}

// after returns the turn that follows one, which may be new.
func (t *turnRequest) after(turn string, echoed bool) (string, error) {
	if !echoed {
		t.Pass(turn)
		t.passed = append(t.passed, turn)
		t.at.History, t.at.Asides = schema.Digest(t.Step(turn).Place.History, turn), nil
	}
	place := t.at
	place.After = turn
	next, err := t.TurnAfter(&place)
	if err == nil && !echoed {
		t.at.History = cmp.Or(t.Step(next).Place.History, t.at.History)
	}
	return next, err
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
