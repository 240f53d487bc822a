package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Dialect is OpenAI Chat Completions.
var Dialect wire.Dialect = dialect{}

type dialect struct{ wire.OpenAIDialect }

const callsPath = "choices.0.message.tool_calls"

func (dialect) Name() string           { return "openai" }
func (dialect) Format() *wire.Format   { return Format }
func (dialect) Path(string) string     { return "/chat/completions" }
func (dialect) NewStream() wire.Stream { return newDecoder() }

func (dialect) ReadRequest(req *wire.Request, body gjson.Result) error {
	offer(req, body.Get("tools"))
	// OpenRouter's presets are stored settings, which may hold tools.
	req.Unlisted = req.Unlisted || wire.Present(body.Get("preset")) || strings.Contains(req.Model, "@preset/")
	messages := body.Get("messages")
	switch {
	case !messages.IsArray():
		return errors.New("messages must be a list")
	case body.Get("functions.#").Int() > 0:
		offer(req, body.Get(`functions.#.{"function":@this}`))
		req.Unjournaled = errors.New("calls of the legacy functions have no ids, so they cannot be protected; send tools instead")
	case body.Get("n").Int() > 1 && (req.Stream || len(req.Tools) > 0):
		req.Unjournaled = errors.New("with n above 1, the calls of the other choices cannot be protected; send one request for each choice")
	}
	for _, message := range messages.Array() {
		item := readItem(message)
		if req.Items = append(req.Items, item); item.Role == wire.Other {
			offer(req, message.Get("tools")) // Some servers let a system message add tools.
		}
	}
	return nil
}

func offer(req *wire.Request, tools gjson.Result) {
	for tool := range wire.Elements(tools) {
		name := cmp.Or(tool.Get("function.name").Str, tool.Get("custom.name").Str)
		req.Offer(name, cmp.Or(tool.Get("function.description").Str, tool.Get("custom.description").Str))
		// A tool without a name is of a type that the server defines, and may stand for any number.
		req.Unlisted = req.Unlisted || name == "" || tool.Get("defer_loading").Bool() || tool.Get("function.defer_loading").Bool()
	}
}

func readItem(message gjson.Result) wire.Item {
	item := wire.Item{Raw: message.Raw}
	switch message.Get("role").Str {
	case "user":
		item.Role, item.Text = wire.User, wire.ContentText(message.Get("content"))
	case "tool":
		item.Role, item.Text, item.Calls = wire.Result, wire.ResultText(message.Get("content")), []string{message.Get("tool_call_id").Str}
	case "assistant":
		item.Role, item.Marks = wire.Assistant, wire.Mark(cmp.Or(message.Get("reasoning_details.0.signature").Str, message.Get("reasoning_content").Str))
		for _, call := range message.Get("tool_calls").Array() {
			item.Calls = append(item.Calls, call.Get("id").Str)
		}
	}
	return item
}

func (dialect) WithItems(req *wire.Request, items []wire.Item) string {
	return wire.Set(req.Body, "messages", wire.RawItems(items))
}

func (dialect) Foreign(item wire.Item) []wire.Item {
	item.Raw = wire.Remove(item.Raw, "reasoning", "reasoning_content", "reasoning_details", "extra_content")
	item.Raw = wire.EditEach(item.Raw, "tool_calls", func(call gjson.Result) string { return wire.Remove(call.Raw, "extra_content") })
	return []wire.Item{item}
}

// ResultItem leaves media out, since a tool's message can hold only text.
func (dialect) ResultItem(_ string, result *model.Result) wire.Item {
	return readItem(gjson.Parse(wire.Encode(wire.Object{"role": "tool", "tool_call_id": result.CallID, "content": result.Text})))
}

func (dialect) Calls(answer string) []wire.Call {
	var calls []wire.Call
	for _, call := range gjson.Get(answer, callsPath).Array() {
		c := model.Call{ID: call.Get("id").Str, Name: call.Get("function.name").Str, Arguments: wire.ArgumentText(call.Get("function.arguments"))}
		if custom := call.Get("custom"); kindOf(call) == "custom" {
			c.Name, c.Arguments = custom.Get("name").Str, wire.Encode(wire.Object{"input": custom.Get("input").Str})
		}
		calls = append(calls, wire.Call{Call: c})
	}
	return calls
}

func (dialect) AnswerItems(answer string) []wire.Item {
	// Not every server takes back all that it puts into a message.
	message := wire.Set(wire.Remove(gjson.Get(answer, "choices.0.message").Raw, "annotations", "refusal"), "role", "assistant")
	message = wire.EditEach(message, "tool_calls", func(call gjson.Result) string {
		if arguments := call.Get("function.arguments"); arguments.Exists() && kindOf(call) == "function" {
			return wire.Set(wire.Remove(call.Raw, "index"), "function.arguments", wire.HistoryArguments(wire.ArgumentText(arguments)))
		}
		return call.Raw
	})
	return []wire.Item{readItem(gjson.Parse(message))}
}

func (dialect) Rename(answer string, _ wire.Position, rename func(string) string) string {
	return wire.EditEach(answer, callsPath, func(call gjson.Result) string { return wire.Renamed(call, "id", rename) })
}

func (dialect) Only(answer string, keep func(string) bool) string {
	return wire.DropEach(answer, callsPath, func(call gjson.Result) bool { return !keep(call.Get("id").Str) })
}

func (dialect) Rest(req *wire.Request, answer string, from wire.Position) []wire.Event {
	choice := gjson.Get(answer, "choices.0")
	frame := wire.Set(wire.Remove(answer, "choices", "usage"), "object", "chat.completion.chunk")
	chunk := func(choice string) wire.Event {
		return wire.Event{Data: wire.Set(frame, "choices", []json.RawMessage{wire.Raw(wire.Set(choice, "index", 0))})}
	}
	var events []wire.Event
	if !from.Started {
		delta := wire.Set(wire.Remove(choice.Get("message").Raw, "tool_calls"), "role", "assistant")
		events = append(events, chunk(wire.Encode(wire.Object{"delta": wire.Raw(delta), "finish_reason": nil, "logprobs": choice.Get("logprobs").Value()})))
	}
	for i, call := range gjson.Get(answer, callsPath).Array() {
		delta := wire.Object{"tool_calls": []json.RawMessage{wire.Raw(wire.Set(call.Raw, "index", i))}}
		events = append(events, chunk(wire.Encode(wire.Object{"delta": delta, "finish_reason": nil})))
	}
	last := chunk(wire.Set(wire.Remove(choice.Raw, "message", "logprobs"), "delta", wire.Object{}))
	switch usage := gjson.Get(answer, "usage"); {
	case !usage.IsObject():
	case gjson.Get(req.Body, "stream_options.include_usage").Bool():
		events, last = append(events, last), wire.Event{Data: wire.Set(wire.Set(frame, "choices", []int{}), "usage", wire.Raw(usage.Raw))}
	default:
		last.Data = wire.Set(last.Data, "usage", wire.Raw(usage.Raw))
	}
	return append(events, last, wire.Event{Data: "[DONE]"})
}
