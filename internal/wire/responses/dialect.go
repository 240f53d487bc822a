package responses

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Dialect is OpenAI Responses.
var Dialect wire.Dialect = dialect{}

type dialect struct{ wire.OpenAIDialect }

func (dialect) Name() string           { return "openai-responses" }
func (dialect) Format() *wire.Format   { return Format }
func (dialect) Path(string) string     { return "/responses" }
func (dialect) NewStream() wire.Stream { return new(decoder) }

func (r dialect) ReadRequest(req *wire.Request, body gjson.Result) error {
	offer(req, body.Get("tools"))
	req.Previous, req.Stored = body.Get("previous_response_id").Str, body.Get("store").Type != gjson.False
	// A stored prompt has tools of its own, and a stored history may have added some.
	req.Unlisted = req.Unlisted || req.Previous != "" || wire.Present(body.Get("prompt")) || wire.Present(body.Get("preset"))
	switch {
	case body.Get("background").Bool():
		req.Unjournaled = errors.New("a background response is fetched outside the journal, so its calls cannot be protected; leave background out")
	case wire.Present(body.Get("conversation")):
		req.Unjournaled = errors.New("a conversation kept by the provider cannot be replayed, so its calls cannot be protected; use previous_response_id, or send the items")
	}
	switch input := body.Get("input"); {
	case input.IsArray():
		for from := range wire.Elements(input) {
			req.Items = appendItem(req.Items, from)
			offerFromItem(req, from, req.Items[len(req.Items)-1])
		}
	case input.Type == gjson.String:
		req.Items = []wire.Item{{Raw: r.NoteItem(input.Str).Raw, Role: wire.User, Text: input.Str}}
	}
	return nil
}

// Items reads a list of items in the Responses format.
func Items(list string) []wire.Item {
	var items []wire.Item
	for _, item := range gjson.Parse(list).Array() {
		items = appendItem(items, item)
	}
	return items
}

// List writes what [Items] reads.
func List(items []wire.Item) string { return wire.Encode(rawItems(items)) }

// agentMessage is the type of a message from another agent: a sub-agent's task, or its report. The
// model is told it, as it is told a user's words.
const agentMessage = "agent_message"

// appendItem reads an item that follows others. An agent's message that comes with the results of
// calls is no new prompt, since the loop that made those calls goes on.
func appendItem(items []wire.Item, from gjson.Result) []wire.Item {
	item := readItem(from)
	if item.Role == wire.User && from.Get("type").Str == agentMessage {
		for _, before := range slices.Backward(items) {
			if before.Role != wire.Other {
				item.Aside = before.Role == wire.Result || before.Aside
				break
			}
		}
	}
	return append(items, item)
}

func readItem(from gjson.Result) wire.Item {
	item := wire.Item{Raw: from.Raw}
	kind, role, id := from.Get("type").Str, from.Get("role").Str, from.Get("id").Str
	switch {
	case kind == "additional_tools": // Like system text, it is part of the setup, whatever its role.
	case role == "user" || kind == agentMessage:
		item.Role, item.Text = wire.User, wire.ContentText(from.Get("content"))
	case role != "" && role != "assistant":
	case strings.HasSuffix(kind, "_output") && answeredCall(from) != "":
		item.Role, item.Text, item.Calls = wire.Result, resultText(from), []string{answeredCall(from)}
		item.IsError = from.Get("status").Str == "failed"
	case kind == "item_reference" || kind == "" && role == "":
		item.Role, item.Marks = wire.Reference, []string{id}
	default:
		if item.Role = wire.Assistant; id != "" {
			item.Marks = []string{id}
		}
		if isCall(from) {
			item.Calls = []string{from.Get("call_id").Str}
		}
	}
	return item
}

// isCall reports whether an item is a call for the client to make: a function's, or one
// of a kind that the provider defines, such as a shell's. The calls that the provider
// makes itself have no call_id.
func isCall(item gjson.Result) bool {
	kind := item.Get("type").Str
	return kind == "function_call" || strings.HasSuffix(kind, "_call") && item.Get("call_id").Type == gjson.String
}

func (dialect) WithItems(req *wire.Request, items []wire.Item) string {
	body := wire.Set(wire.Remove(req.Body, "previous_response_id"), "input", rawItems(items))
	if req.Previous != "" {
		return wire.Set(body, "previous_response_id", req.Previous)
	}
	return body
}

func (dialect) Foreign(item wire.Item) []wire.Item {
	if gjson.Get(item.Raw, "type").Str == "reasoning" {
		return nil
	}
	item.Raw = wire.Remove(item.Raw, "id")
	return []wire.Item{item}
}

func (dialect) Calls(answer string) []wire.Call {
	output := gjson.Get(answer, "output").Array()
	answered := map[string]bool{}
	for _, item := range output {
		if strings.HasSuffix(item.Get("type").Str, "_output") {
			answered[item.Get("call_id").Str] = true
		}
	}
	var calls []wire.Call
	for _, item := range output {
		call := wire.Call{Call: model.Call{ID: item.Get("call_id").Str, Name: item.Get("name").Str}}
		switch kind := item.Get("type").Str; {
		case !isCall(item) || answered[call.ID]:
			continue
		case kind == "function_call":
			call.Arguments = wire.ArgumentText(item.Get("arguments"))
		case kind == "custom_tool_call":
			call.Arguments = wire.Encode(wire.Object{"input": item.Get("input").Str})
		default:
			call.Name, call.Arguments, call.Builtin = cmp.Or(call.Name, strings.TrimSuffix(kind, "_call")), wire.Remove(item.Raw, "id", "call_id", "type", "status"), true
		}
		calls = append(calls, call)
	}
	return calls
}

func (dialect) AnswerItems(answer string) []wire.Item {
	return Items(gjson.Get(wire.EditEach(answer, "output", func(item gjson.Result) string {
		if item.Get("type").Str == "function_call" {
			return wire.Set(item.Raw, "arguments", wire.HistoryArguments(wire.ArgumentText(item.Get("arguments"))))
		}
		return item.Raw
	}), "output").Raw)
}

func (r dialect) Rename(answer string, sent wire.Position, rename func(string) string) string {
	own := map[string]bool{}
	for _, call := range r.Calls(answer) {
		own[call.ID] = true
	}
	if !sent.Started {
		answer = wire.Renamed(gjson.Parse(answer), "id", rename)
	}
	return wire.EditEach(answer, "output", func(item gjson.Result) string {
		switch sent.Parts--; {
		case isCall(item) && own[item.Get("call_id").Str]:
		case sent.Parts < 0 && item.Get("id").Str != "":
			return wire.Renamed(item, "id", rename)
		default:
			return item.Raw
		}
		// Some servers give a call one id for both.
		sameIDs := item.Get("id").Str == item.Get("call_id").Str
		edited := gjson.Parse(wire.Renamed(item, "call_id", rename))
		switch {
		case item.Get("id").Str == "":
			return edited.Raw
		case sameIDs:
			return wire.Set(edited.Raw, "id", edited.Get("call_id").Str)
		}
		return wire.Renamed(edited, "id", rename)
	})
}

func (dialect) Only(answer string, keep func(string) bool) string {
	return wire.DropEach(answer, "output", func(item gjson.Result) bool { return isCall(item) && !keep(item.Get("call_id").Str) })
}

// responseEvents numbers the events that it collects.
type responseEvents struct {
	events []wire.Event
	next   int
}

func (r *responseEvents) add(kind string, fields ...wire.Object) {
	all := wire.Object{"sequence_number": r.next}
	for _, more := range fields {
		maps.Copy(all, more)
	}
	r.events, r.next = append(r.events, wire.TypedEvent("response."+kind, all)), r.next+1
}

func (dialect) Rest(_ *wire.Request, answer string, from wire.Position) []wire.Event {
	out := responseEvents{next: from.Events}
	if !from.Started {
		begun := wire.Object{"response": wire.Raw(wire.Set(wire.Set(wire.Set(answer, "output", []int{}), "status", "in_progress"), "usage", nil))}
		out.add("created", begun)
		out.add("in_progress", begun)
	}
	items := gjson.Get(answer, "output").Array()
	for i := from.Parts; i < len(items); i++ {
		out.addItem(i, items[i])
	}
	out.add(cmp.Or(gjson.Get(answer, "status").Str, "completed"), wire.Object{"response": wire.Raw(answer)})
	return out.events
}

func (r *responseEvents) addItem(index int, item gjson.Result) {
	at := wire.Object{"output_index": index, "item_id": item.Get("id").Str}
	begun := item.Raw
	for field, empty := range map[string]any{"status": "in_progress", "arguments": "", "input": "", "content": []int{}, "summary": []int{}} {
		if value := item.Get(field); value.Exists() && !value.IsObject() { // No deltas follow for an object.
			begun = wire.Set(begun, field, empty)
		}
	}
	r.add("output_item.added", wire.Object{"output_index": index, "item": wire.Raw(begun)})
	switch item.Get("type").Str {
	case "function_call":
		r.addText("function_call_arguments", "arguments", wire.ArgumentText(item.Get("arguments")), at)
	case "custom_tool_call":
		r.addText("custom_tool_call_input", "input", item.Get("input").Str, at)
	case "message":
		r.addParts("content_part", "output_text", "content", item, at)
	case "reasoning":
		r.addParts("reasoning_summary_part", "reasoning_summary_text", "summary", item, at)
	}
	r.add("output_item.done", wire.Object{"output_index": index, "item": wire.Raw(item.Raw)})
}

func (r *responseEvents) addParts(partKind, textKind, list string, item gjson.Result, at wire.Object) {
	for i, part := range item.Get(list).Array() {
		at[list+"_index"] = i
		r.add(partKind+".added", at, wire.Object{"part": wire.Raw(wire.Set(part.Raw, "text", ""))})
		r.addText(textKind, "text", part.Get("text").Str, at)
		r.add(partKind+".done", at, wire.Object{"part": wire.Raw(part.Raw)})
	}
}

func (r *responseEvents) addText(kind, field, text string, at wire.Object) {
	var more wire.Object
	if kind == "output_text" {
		more = wire.Object{"logprobs": []int{}}
	}
	r.add(kind+".delta", at, more, wire.Object{"delta": text})
	r.add(kind+".done", at, more, wire.Object{field: text})
}
