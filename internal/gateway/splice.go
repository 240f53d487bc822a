package gateway

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/transcript"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// splice returns the history that the model is to see before a turn: the client's,
// with the turns that it was taken past, and with the journal's results for the
// calls that were claimed. Whatever needs no change keeps its bytes.
func (t *turnRequest) splice(upTo string) (items []wire.Item, edited bool) {
	edited = t.history.edited
	for i, s := range t.history.segments {
		first := t.exchangeOf(s)
		if i == len(t.history.segments)-1 {
			first = t.exchange
		}
		rest, changed := t.spliceSegment(s.rest, first, upTo)
		items, edited = slices.Concat(items, s.prompt, rest), edited || changed
	}
	return items, edited
}

func (t *turnRequest) spliceSegment(items []wire.Item, first, upTo string) (spliced []wire.Item, edited bool) {
	// echoes holds, for each turn with calls, the indexes of its items.
	echoes, owners := map[string][]int{}, make([]string, len(items))
	for i, item := range items {
		if owners[i] = t.turnOf(item); owners[i] != "" {
			echoes[owners[i]] = append(echoes[owners[i]], i)
		}
	}
	// Turns are put in behind the item of this index; -1 is the start.
	inserts, replaced, behind := map[int][]wire.Item{}, map[string]bool{}, -1
	for id := first; id != "" && id != upTo; id = t.NextTurn(id) {
		turn, echo := t.Turn(id), echoes[id]
		if len(echo) > 0 {
			behind = max(behind, echo[len(echo)-1])
		}
		hidden := turn.Answer.Hidden || turn.Answer.Result != nil && turn.Answer.Result.Relayed == nil
		if len(echo) == 0 && !hidden || len(echo) > 0 && isIntact(turn, items, echo) {
			continue
		}
		if whole := t.turnItems(turn); whole != nil {
			if next := t.Step(t.NextTurn(id)).Place; next != nil && len(echo) == 0 {
				for _, aside := range next.Asides {
					whole = append(whole, wire.Item{Raw: aside, Role: wire.User})
				}
			}
			inserts[behind], replaced[id], edited = append(inserts[behind], whole...), true, true
		}
	}

	spliced = inserts[-1]
	for i, item := range items {
		if !replaced[owners[i]] {
			truth := t.trueResult(item)
			spliced, edited = append(spliced, truth), edited || truth.Raw != item.Raw
		}
		spliced = append(spliced, inserts[i]...)
	}
	return spliced, edited
}

// turnOf returns the turn that an item holds a call, a result or another part of.
func (t *turnRequest) turnOf(item wire.Item) string {
	return engine.View(t.HostedRun, func(run *state.Run) string {
		for _, id := range item.Calls {
			if call := run.Gateway.Calls[id]; call != "" {
				return state.TurnOf(call)
			}
		}
		for _, mark := range item.Marks {
			if turn := run.Gateway.Marks[mark]; turn != "" && len(item.Calls) == 0 {
				return turn
			}
		}
		return ""
	})
}

// isIntact reports whether the client echoes each of a turn's calls once, and one
// result for each.
func isIntact(turn state.Turn, items []wire.Item, echo []int) bool {
	calls, results := 0, 0
	for _, i := range echo {
		if items[i].Role == wire.Result {
			results++
		} else {
			calls += len(items[i].Calls)
		}
	}
	return calls == len(turn.Calls) && results == len(turn.Calls)
}

// turnItems returns a turn as the journal has it, or nil if it is not finished or is
// in another format.
func (t *turnRequest) turnItems(turn state.Turn) []wire.Item {
	answer := turn.Answer.Result
	switch {
	case turn.Answer.Failed():
		return []wire.Item{t.dialect.NoteItem("Your last answer could not be used. " + t.g.word(turn.Answer).Text)}
	case answer != nil && answer.Relayed == nil:
		return []wire.Item{t.dialect.NoteItem(transcript.Resolved(*answer))}
	case answer == nil || answer.Relayed.Format != t.dialect.Name(),
		slices.ContainsFunc(turn.Calls, func(call state.Step) bool { return call.Result == nil }):
		return nil
	}
	items := t.dialect.AnswerItems(t.bodyOf(answer.Relayed))
	for _, call := range turn.Calls {
		items = append(items, t.resultItem(call))
	}
	return items
}

// bodyOf restores an answer. A secret that has been retired stays masked.
func (t *turnRequest) bodyOf(relayed *event.Relayed) string {
	body, err := t.Unseal(relayed.Body)
	if err != nil {
		return relayed.Body.Text
	}
	return body
}

func (t *turnRequest) resultItem(call state.Step) wire.Item {
	turn := t.Turn(state.TurnOf(call.ID))
	index := slices.IndexFunc(turn.Calls, func(s state.Step) bool { return s.ID == call.ID })
	result := t.g.word(call)
	result.CallID = model.Calls(turn.Answer.Result.Answer.Parts)[index].ID
	return t.dialect.ResultItem(turn.Answer.Result.Relayed.Body.Text, result)
}

// trueResult replaces what the client reports of a call that it did not make on its
// own, such as "timed out" for one that went through.
func (t *turnRequest) trueResult(item wire.Item) wire.Item {
	if item.Role != wire.Result {
		return item
	}
	call := t.CallByID(item.Calls[0])
	if call.Result == nil || call.Result.Reported || call.RanUnclaimed() && !call.Reported {
		return item
	}
	truth := t.g.word(call)
	if item.Text == truth.Text || len(truth.Media) > 0 && strings.Contains(item.Text, truth.Text) {
		return item
	}
	return t.resultItem(call)
}

// forTarget keeps one model's reasoning and signatures from another.
func (t *turnRequest) forTarget(items []wire.Item, target string) (kept []wire.Item, edited bool) {
	for _, item := range items {
		if item.Role == wire.Assistant {
			if answer := t.Step(t.turnOf(item)).Result; answer != nil && answer.Origin != target {
				foreign := t.dialect.Foreign(item)
				kept, edited = append(kept, foreign...), edited || len(foreign) != 1 || foreign[0].Raw != item.Raw
				continue
			}
		}
		kept = append(kept, item)
	}
	return kept, edited
}

// word returns a finished step's result as a model or an MCP client is given it.
func (g *Gateway) word(call state.Step) *model.Result {
	result := *call.Result
	if call.Claimed() && result.Outcome == event.Succeeded { // A wrapped tool's result is JSON, and is not cut.
		if value := gjson.Parse(result.Text); value.Type == gjson.String && gjson.Valid(result.Text) {
			result.Text = value.Str
		}
		result.Text = mask.Cut(result.Text, event.MaxResult)
	}
	return transcript.Word(result, g.Agent.Reflect != belay.ReflectOff)
}
