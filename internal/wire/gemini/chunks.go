package gemini

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// This file edits an answer for the gateway. An answer is one response, or the list of a stream's
// chunks. The chunks are kept as they came, because Google's clients put each into their history,
// and so send the provider something else if the stream is divided otherwise.

const (
	// journalID is the field in which the journal keeps its own id for a call that has none. Neither
	// the client nor the provider is ever sent it.
	journalID = "belayId"
	// partsPath leads to a chunk's parts. A request that could have calls in another candidate is not journaled.
	partsPath = "candidates.0.content.parts"
)

// stream is the decoder, with a copy of each chunk.
type stream struct {
	decoder
	chunks []string
	// held is set from the first call or finish reason on. sent counts the chunks before that.
	held bool
	sent int
}

func (s *stream) Event(chunk gjson.Result) (*model.Answer, error) {
	s.chunks = append(s.chunks, strings.Clone(chunk.Get("@ugly").Raw))
	s.Reserve(len(chunk.Raw))
	answer, err := s.decoder.Event(chunk)
	if s.held = s.held || s.finished || chunk.Get(partsPath+".#(functionCall)").Exists(); !s.held {
		s.sent++
	}
	return answer, err
}

func (s *stream) Forward(e wire.Event) (wire.Event, bool) {
	if s.held || !strings.HasPrefix(strings.TrimSpace(e.Data), "{") || e.Name == "ping" || e.Name == "keepalive" {
		return e, false
	}
	return wire.Event{Data: s.chunks[len(s.chunks)-1]}, true
}

func (s *stream) Position() wire.Position { return wire.Position{Started: true, Events: s.sent} }

func (s *stream) Body() string { return "[" + strings.Join(s.chunks, ",") + "]" }

func chunksOf(answer string) []gjson.Result { return gjson.Parse(answer).Array() }

// editChunks replaces each chunk of an answer, and drops those that become "".
func editChunks(answer string, edit func(chunk gjson.Result) string) string {
	if parsed := gjson.Parse(answer); !parsed.IsArray() {
		return edit(parsed)
	}
	var kept []string
	for _, chunk := range chunksOf(answer) {
		if edited := edit(chunk); edited != "" {
			kept = append(kept, edited)
		}
	}
	return "[" + strings.Join(kept, ",") + "]"
}

// editCalls replaces each part of a chunk that is a call, and drops those that become "".
func editCalls(chunk string, edit func(part, call gjson.Result) string) string {
	if !gjson.Get(chunk, partsPath+".#(functionCall)").Exists() {
		return chunk
	}
	return wire.EditEach(chunk, partsPath, func(part gjson.Result) string {
		if call := part.Get("functionCall"); call.IsObject() {
			return edit(part, call)
		}
		return part.Raw
	})
}

func (dialect) Calls(answer string) (calls []wire.Call) {
	for _, chunk := range chunksOf(answer) {
		for part := range wire.Elements(chunk.Get(partsPath)) {
			if call := part.Get("functionCall"); call.IsObject() {
				calls = append(calls, wire.Call{Call: readCall(call)})
			}
		}
	}
	return calls
}

func (dialect) Rename(answer string, _ wire.Position, rename func(string) string) string {
	return editChunks(answer, func(chunk gjson.Result) string {
		return editCalls(chunk.Raw, func(part, call gjson.Result) string {
			if id := call.Get("id").Str; id != "" {
				return wire.Set(part.Raw, "functionCall.id", rename(id))
			}
			return wire.Set(part.Raw, "functionCall."+journalID, rename(""))
		})
	})
}

func (dialect) Only(answer string, keep func(string) bool) string {
	// Only the first call of an answer is signed, and a client may refuse calls without a signature.
	signature := ""
	return editChunks(answer, func(chunk gjson.Result) string {
		edited := editCalls(chunk.Raw, func(part, call gjson.Result) string {
			own, inherited := part.Get("thoughtSignature").Str, signature
			if !keep(readCall(call).ID) {
				if signature == "" {
					signature = own
				}
				return ""
			}
			if signature = ""; own == "" && inherited != "" {
				return wire.Set(part.Raw, "thoughtSignature", inherited)
			}
			return part.Raw
		})
		switch {
		case edited == chunk.Raw || gjson.Get(edited, partsPath+".#").Int() > 0:
			return edited
		case wire.Present(chunk.Get("candidates.0.finishReason")): // A chat forgets an answer if one of its chunks has no part.
			return wire.Set(edited, partsPath, []wire.Object{{"text": ""}})
		}
		return ""
	})
}

func withoutJournalIDs(chunk gjson.Result) string {
	return editCalls(chunk.Raw, func(part, _ gjson.Result) string { return wire.Remove(part.Raw, "functionCall."+journalID) })
}

func (d dialect) AnswerItems(answer string) []wire.Item {
	parts := joinedParts(editChunks(answer, func(chunk gjson.Result) string {
		return editCalls(withoutJournalIDs(chunk), func(part, call gjson.Result) string {
			if args := call.Get("args"); args.Exists() && !args.IsObject() {
				return wire.Set(part.Raw, "functionCall.args", wire.Object{})
			}
			return part.Raw
		})
	}))
	if len(parts) == 0 {
		return nil
	}
	item := readAnswer([]gjson.Result{gjson.Parse(wire.Encode(wire.Object{"role": "model", "parts": parts}))}, 0)
	for i, call := range d.Calls(answer) {
		if i < len(item.Calls) {
			item.Calls[i], item.Made[i].ID = call.ID, call.ID
		}
	}
	return []wire.Item{item}
}

// joinedParts returns the parts of all chunks, with each row of unsigned text as one part.
func joinedParts(answer string) (parts []json.RawMessage) {
	var text strings.Builder
	endText := func() {
		if text.Len() > 0 {
			parts = append(parts, wire.Raw(wire.Encode(wire.Object{"text": text.String()})))
			text.Reset()
		}
	}
	for _, chunk := range chunksOf(answer) {
		for part := range wire.Elements(chunk.Get(partsPath)) {
			if isEmpty(gjson.Parse(wire.Remove(part.Raw, "text"))) && (part.Get("text").Exists() || part.Raw == "{}") {
				text.WriteString(part.Get("text").Str)
				continue
			}
			endText()
			parts = append(parts, wire.Raw(part.Raw))
		}
	}
	endText()
	return parts
}

func (d dialect) Reply(answer string) string {
	answer = editChunks(answer, withoutJournalIDs)
	switch isList := gjson.Parse(answer).IsArray(); {
	case d.method == streamMethod && !isList:
		return "[" + answer + "]"
	case d.method == streamMethod || !isList:
		return answer
	}
	// The answer was streamed to another request. Later chunks have the final usage and finish reason.
	response, candidate := wire.Object{}, wire.Object{}
	for _, chunk := range chunksOf(answer) {
		response.Merge(wire.Raw(chunk.Raw))
		candidate.Merge(wire.Raw(chunk.Get("candidates.0").Raw))
	}
	candidate["content"] = wire.Object{"role": "model", "parts": slices.Concat([]json.RawMessage{}, joinedParts(answer))}
	response["candidates"] = []wire.Object{candidate}
	return wire.Encode(response)
}

func (dialect) Rest(_ *wire.Request, answer string, from wire.Position) (events []wire.Event) {
	for _, chunk := range chunksOf(answer)[from.Events:] {
		// Google's JavaScript client reads only an event of one line.
		events = append(events, wire.Event{Data: gjson.Get(withoutJournalIDs(chunk), "@ugly").Raw})
	}
	return events
}
