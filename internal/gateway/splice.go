package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/transcript"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

// splice returns the history that the model is to see before a turn: the client's, with all that Belay has added to
// it, and with the journal's results for the calls that were claimed. Whatever needs no change keeps
// its bytes.
func (t *turnRequest) splice(turn string) (items []wire.Item, edited bool) {
	h, replaced := t.history, t.toReplace()
	edited = h.edited || len(h.skipped)+len(h.notes)+len(h.answers)+len(replaced)+len(t.passed) > 0
	advise := func(id string) {
		if place := t.Step(id).Place; place != nil && place.After != "" && place.Note != "" {
			items, edited = append(items, t.dialect.NoteItem(place.Note)), true
		}
	}
	putBack := func(turns []string) {
		for _, id := range turns {
			advise(id)
			items = append(items, t.turnItems(t.Turn(id))...)
			if next := t.Step(t.NextTurn(id)).Place; next != nil {
				for _, aside := range next.Asides {
					items = append(items, asideItem(aside))
				}
			}
		}
	}
	items = make([]wire.Item, 0, len(h.items))
	for i, item := range h.items {
		putBack(h.skipped[i])
		if id := h.answers[i]; id != "" {
			advise(id)
		}
		switch whole, replace := replaced[h.owners[i]]; {
		case replace:
			items, replaced[h.owners[i]] = append(items, whole...), nil
		case h.notes[i] != "":
			items = append(items, t.withNote(item, h.notes[i])...)
		default:
			truth := t.trueResult(item)
			items, edited = append(items, truth), edited || truth.Raw != item.Raw
		}
	}
	putBack(t.passed)
	advise(turn)
	return items, edited
}

// asideItem reads one of [event.Place.Asides]. Of those, only system messages have a role.
func asideItem(raw string) wire.Item {
	if gjson.Get(raw, "role").Exists() {
		return wire.Item{Raw: raw, Role: wire.Other}
	}
	return wire.Item{Raw: raw, Role: wire.User, Aside: true}
}

// toReplace returns the journal's items for each turn that the client's history has wrong because of
// how Belay served it. The history lacks calls if only the unfinished ones were served, and has a call
// twice if it was handed out again. A turn that the client has trimmed itself is left alone.
func (t *turnRequest) toReplace() map[string][]wire.Item {
	calls, results := map[string]int{}, map[string]int{}
	for i, item := range t.history.items {
		if owner := t.history.owners[i]; item.Role == wire.Result {
			results[owner]++
		} else if len(item.Calls) > 0 {
			calls[owner] += len(item.Calls)
		}
	}
	delete(calls, "")
	replaced := map[string][]wire.Item{}
	for id, echoed := range calls {
		turn := t.Turn(id)
		if echoed < len(turn.Calls) && turn.Answer.Partial || echoed > len(turn.Calls) || results[id] < echoed {
			if whole := t.turnItems(turn); whole != nil {
				replaced[id] = whole
			}
		}
	}
	return replaced
}

// withNote appends a note to a user's message.
func (t *turnRequest) withNote(item wire.Item, note string) []wire.Item {
	switch content := gjson.Get(item.Raw, "content"); {
	case !gjson.Get(item.Raw, "role").Exists(): // The item is one block of the message.
		return []wire.Item{item, t.dialect.NoteItem(note)}
	case !content.IsArray():
		item.Raw, _ = sjson.Set(item.Raw, "content", content.Str+"\n\n"+note)
	case t.dialect == responses.Dialect:
		item.Raw, _ = sjson.Set(item.Raw, "content.-1", map[string]string{"type": "input_text", "text": note})
	default:
		item.Raw, _ = sjson.Set(item.Raw, "content.-1", map[string]string{"type": "text", "text": note})
	}
	return []wire.Item{item}
}

// turnOf returns the turn that an item holds a call, a result or another part of.
func (t *turnRequest) turnOf(item wire.Item) string {
	return engine.View(t.HostedRun, func(run *state.Run) string {
		for _, id := range item.Calls {
			if call := run.Gateway.Call(id); call != "" {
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
	items := t.dialect.AnswerItems(t.restored(answer.Relayed.Body))
	for _, call := range turn.Calls {
		items = append(items, t.resultItem(call))
	}
	return items
}

func (t *turnRequest) resultItem(call state.Step) wire.Item {
	result := t.g.word(call)
	result.CallID = t.servedID(call)
	if v := call.Result.Verbatim; v != nil && v.Format == t.dialect.Name() {
		return wire.Item{Raw: t.restored(v.JSON), Role: wire.Result, Text: result.Text, Calls: []string{result.CallID}}
	}
	return t.dialect.ResultItem(t.Step(state.TurnOf(call.ID)).Result.Relayed.Body.Text, result)
}

// servedID returns the id under which a call was served.
func (t *turnRequest) servedID(call state.Step) string {
	turn := t.Turn(state.TurnOf(call.ID))
	return model.Calls(turn.Answer.Result.Answer.Parts)[slices.IndexFunc(turn.Calls, func(s state.Step) bool { return s.ID == call.ID })].ID
}

// idFields are where the formats put the id of the call that a result is for.
var idFields = []string{"tool_call_id", "tool_use_id", "call_id"}

// ownID returns the id that a result was sent with, which may be one of the client's making.
func ownID(result wire.Item) (id string) {
	for _, field := range idFields {
		id = cmp.Or(id, gjson.Get(result.Raw, field).Str)
	}
	return id
}

// withID returns a result for a call that has another id.
func withID(result wire.Item, id string) wire.Item {
	for _, field := range idFields {
		if old := gjson.Get(result.Raw, field); old.Exists() && old.Str != id {
			result.Raw, _ = sjson.Set(result.Raw, field, id)
		}
	}
	return result
}

// verbatim returns a result as it is to be journaled, or nil if it is plain text, which the journal
// has anyway. A cache marker belongs to the request that it came in, and is left out.
func (t *turnRequest) verbatim(result wire.Item) *event.Verbatim {
	raw, _ := sjson.Delete(withID(result, t.servedID(t.CallByID(result.Calls[0]))).Raw, "cache_control")
	fields := gjson.Parse(raw).Map()
	if len(fields) <= 3 && len(result.Text) <= event.MaxResult && (fields["content"].Type == gjson.String || fields["output"].Type == gjson.String) {
		return nil
	}
	for i := range fields["content"].Get("#").Int() {
		raw, _ = sjson.Delete(raw, fmt.Sprint("content.", i, ".cache_control"))
	}
	return &event.Verbatim{Format: t.dialect.Name(), JSON: mask.Sealed{Text: strings.Clone(raw)}}
}

// restored puts the secrets back into journaled JSON. One that has been retired stays masked.
func (t *turnRequest) restored(sealed mask.Sealed) string {
	text, err := t.Unseal(sealed)
	if err != nil {
		return sealed.Text
	}
	return text
}

// trueResult replaces what the client reports of a call that it did not make on its
// own, such as "timed out" for one that went through.
func (t *turnRequest) trueResult(item wire.Item) wire.Item {
	if item.Role != wire.Result {
		return item
	}
	call := t.CallByID(item.Calls[0])
	if call.Result == nil || call.Result.Reported && !call.Edited || call.RanUnclaimed() && !call.Reported {
		return item
	}
	if t.saysTheSame(call, item) {
		return item
	}
	return withID(t.resultItem(call), cmp.Or(ownID(item), item.Calls[0]))
}

// saysTheSame reports whether a client's result tells the model what the journal would. A framework
// may write a value in its own way, but only Belay can say that the call was not run again.
func (t *turnRequest) saysTheSame(call state.Step, item wire.Item) bool {
	truth, result := t.g.word(call), call.Result
	if item.Text == truth.Text || len(truth.Media) > 0 && strings.Contains(item.Text, truth.Text) {
		return true
	}
	if result.Outcome != event.Succeeded || result.Earlier != "" || call.Edited || len(truth.Media) > 0 || item.IsError {
		return false
	}
	if item.Envelope != "" && schema.DigestText("", item.Envelope) == schema.DigestText("", truth.Text) {
		return true
	}
	said := schema.DigestText("", item.Text)
	return said == schema.DigestText("", result.Text) || said == schema.DigestText("", truth.Text) || schema.Digest(item.Text) == result.Printed
}

// standInMark is among the marks of an answer that a [target.standIn] gave.
const standInMark = "belay:stand-in"

// forTarget keeps one model's reasoning and signatures from another, and reports whether any turn is another's.
// For the client's own model that is only a stand-in's turn: what else the client sends there is its own business.
func (m *relay) forTarget(items []wire.Item) (kept []wire.Item, edited, mixed bool) {
	if m.clients && m.marked(standInMark) == "" {
		return items, false, false
	}
	id := m.Masker().Known(m.Info().ID)
	for _, item := range items {
		if item.Role == wire.Assistant {
			turn := m.Step(m.turnOf(item))
			if turn.Result != nil && turn.Result.Origin != id && (!m.clients || slices.Contains(marksOf(turn), standInMark)) {
				foreign := m.dialect.Foreign(item)
				kept, edited, mixed = append(kept, foreign...), edited || len(foreign) != 1 || foreign[0].Raw != item.Raw, true
				continue
			}
		}
		kept = append(kept, item)
	}
	return kept, edited, mixed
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
	worded := transcript.Word(result, g.Agent.Reflect != belay.ReflectOff)
	worded.Text = transcript.EditNotice(call) + worded.Text
	return worded
}
