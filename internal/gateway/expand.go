package gateway

import (
	"slices"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/responses"
)

// expand replaces what a Responses request leaves to the provider's memory with what
// the journal holds, so that it can be placed, spliced and sent to another provider.
// What the run does not know is left for the provider.
func (t *turnRequest) expand() (edited bool) {
	if turn := t.marked(t.req.Previous); turn != "" && t.Step(turn).Result.Relayed.Input != "" {
		var chain [][]wire.Item
		for turn != "" {
			relayed := t.Step(turn).Result.Relayed
			chain = append(chain, slices.Concat(responses.Items(relayed.Input), t.dialect.AnswerItems(t.restored(relayed.Body))))
			turn, t.req.Previous = relayed.Base, relayed.Prior
		}
		slices.Reverse(chain)
		t.req.Items, edited = slices.Concat(append(chain, t.req.Items)...), true
	}
	for i, item := range t.req.Items {
		if item.Role != wire.Reference {
			continue
		}
		if turn := t.marked(item.Marks[0]); turn != "" {
			for _, whole := range t.dialect.AnswerItems(t.restored(t.Step(turn).Result.Relayed.Body)) {
				if slices.Equal(whole.Marks, item.Marks) {
					t.req.Items[i], edited = whole, true
				}
			}
		}
	}
	return edited
}

func (t *turnRequest) marked(mark string) string {
	return engine.View(t.HostedRun, func(run *state.Run) string { return run.Gateway.Marks[mark] })
}

// remember keeps what expand needs of the history that an answer was given to: only
// what is new since the last answer in it, so that a step's size does not grow.
func (t *turnRequest) remember(relayed *event.Relayed, items []wire.Item) {
	if !t.req.Stored || t.ID == "" {
		return
	}
	relayed.Prior = t.req.Previous
	for i, item := range slices.Backward(items) {
		if item.Role != wire.Assistant {
			continue
		}
		if base := t.Step(t.turnOf(item)); base.Result != nil && base.Result.Relayed.Input != "" {
			relayed.Base, relayed.Prior, items = base.ID, "", items[i+1:]
			break
		}
	}
	relayed.Input = t.Masker().Known(responses.List(items))
}
