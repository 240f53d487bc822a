package gateway

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// A client is never given the reasoning, signatures and call ids of a model of another format, since it would
// lose them or take them to its own provider. They wait in the journal, as the answer's one opaque part.

// nativePart returns that part, for an answer of which this many calls are served. Only an answer
// with calls has one: a later request names no other, and no provider needs another's back.
func nativePart(parts []model.Part, calls int) []model.Part {
	if calls == 0 {
		return nil
	}
	var kept []model.Part
	for _, part := range parts {
		if part.Call != nil {
			if calls--; calls < 0 {
				continue
			}
			part.Call = &model.Call{ID: part.Call.ID} // The client's history has the rest.
		}
		kept = append(kept, part)
	}
	return []model.Part{{Opaque: wire.Raw(wire.Encode(kept))}}
}

// restoreNative gives this model's own answers in a history what the client was not given.
func (m *relay) restoreNative(messages []model.Message) {
	var ids map[string]string
	for i, message := range messages {
		if message.Role == model.Assistant {
			messages[i], ids = m.nativeMessage(message)
		}
		for _, part := range message.Parts {
			if part.Result != nil && ids[part.Result.CallID] != "" {
				part.Result.CallID = ids[part.Result.CallID]
			}
		}
	}
}

// nativeMessage returns an answer as this model gave it, if it did, with the model's id for each of the client's.
// Text and arguments are those of the client, which may have changed them.
func (m *relay) nativeMessage(echo model.Message) (model.Message, map[string]string) {
	made := model.Calls(echo.Parts)
	if len(made) == 0 {
		return echo, nil
	}
	turn := m.Turn(m.turnOf(wire.Item{Calls: []string{made[0].ID}}))
	var native []model.Part
	if result := turn.Answer.Result; result != nil && result.Answer != nil && result.Origin == m.Masker().Known(m.Target.ID) {
		if i := slices.IndexFunc(result.Answer.Parts, wire.StandsAlone); i >= 0 {
			_ = json.Unmarshal(result.Answer.Parts[i].Opaque, &native) // If that fails, the answer counts as another model's.
		}
	}
	echoed := map[int]model.Call{}
	for _, call := range made {
		id := m.CallByID(call.ID).ID
		echoed[slices.IndexFunc(turn.Calls, func(s state.Step) bool { return s.ID == id })] = call
	}
	if _, stray := echoed[-1]; stray || len(echoed) < len(made) || len(native) == 0 || len(model.Calls(native)) != len(turn.Calls) {
		return echo, nil
	}

	restored := model.Message{Role: model.Assistant, Origin: m.Target.ID}
	text, ids, taken, n := model.Text(echo.Parts), map[string]string{}, map[string]bool{"": true}, 0
	sameText := strings.TrimSpace(text) == strings.TrimSpace(model.Text(native))
	for _, part := range native {
		if !sameText && !wire.StandsAlone(part) {
			restored.Parts, text = append(restored.Parts, wire.TextPart(text)...), ""
		}
		switch {
		case part.Call != nil:
			call, kept := echoed[n]
			if n++; !kept {
				continue
			}
			if own := part.Call.ID; !taken[own] {
				ids[call.ID], taken[own] = own, true
				call.ID = own
			}
			part.Call = &call
		case part.Text != "" && !sameText:
			continue
		}
		restored.Parts = append(restored.Parts, part)
	}
	return restored, ids
}
