package dialect

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Chat is OpenAI Chat Completions.
var Chat Dialect = chat{}

type chat struct{ openAIErrors }

const chatCalls = "choices.0.message.tool_calls"

func (chat) Name() string         { return "openai" }
func (chat) Format() *wire.Format { return wire.Chat }
func (chat) Path() string         { return "/chat/completions" }

func (chat) read(req *Request, body gjson.Result) error {
	for _, tool := range body.Get("tools").Array() {
		req.Tools = append(req.Tools, cmp.Or(tool.Get("function.name").Str, tool.Get("custom.name").Str))
	}
	messages := body.Get("messages")
	switch {
	case !messages.IsArray():
		return errors.New("messages must be a list")
	case body.Get("functions.#").Int() > 0:
		return errors.New("calls of the legacy functions have no ids, so they cannot be protected; send tools instead")
	case body.Get("n").Int() > 1 && (req.Stream || len(req.Tools) > 0):
		return errors.New("n above 1 cannot be combined with tools or streaming here; send one request for each choice")
	}
	for _, message := range messages.Array() {
		req.Items = append(req.Items, chatItem(message))
	}
	return nil
}

func chatItem(message gjson.Result) Item {
	item := Item{Raw: message.Raw}
	switch message.Get("role").Str {
	case "user":
		item.Role, item.Text = User, contentText(message.Get("content"))
	case "tool":
		item.Role, item.Text, item.Calls = Result, contentText(message.Get("content")), []string{message.Get("tool_call_id").Str}
	case "assistant":
		item.Role, item.Marks = Assistant, mark(cmp.Or(message.Get("reasoning_details.0.signature").Str, message.Get("reasoning_content").Str))
		for _, call := range message.Get("tool_calls").Array() {
			item.Calls = append(item.Calls, call.Get("id").Str)
		}
	}
	return item
}

func (chat) WithItems(req *Request, items []Item) string {
	return set(req.Body, "messages", rawItems(items))
}

func (chat) Foreign(item Item) []Item {
	item.Raw = remove(item.Raw, "reasoning", "reasoning_content", "reasoning_details", "extra_content")
	item.Raw = editEach(item.Raw, "tool_calls", func(call gjson.Result) string { return remove(call.Raw, "extra_content") })
	return []Item{item}
}

// ResultItem leaves media out, since a tool's message can hold only text.
func (chat) ResultItem(_ string, result *model.Result) Item {
	return chatItem(gjson.Parse(encode(object{"role": "tool", "tool_call_id": result.CallID, "content": result.Text})))
}

func (chat) NoteItem(text string) Item {
	return Item{Raw: encode(object{"role": "user", "content": text})}
}

func (chat) Calls(answer string) []Call {
	var calls []Call
	for _, call := range gjson.Get(answer, chatCalls).Array() {
		c := model.Call{ID: call.Get("id").Str, Name: call.Get("function.name").Str, Arguments: argumentText(call.Get("function.arguments"))}
		if custom := call.Get("custom"); custom.IsObject() {
			c.Name, c.Arguments = custom.Get("name").Str, encode(object{"input": custom.Get("input").Str})
		}
		calls = append(calls, Call{Call: c})
	}
	return calls
}

func (chat) AnswerItems(answer string) []Item {
	// Not every server takes back all that it puts into a message.
	message := set(remove(gjson.Get(answer, "choices.0.message").Raw, "annotations", "refusal"), "role", "assistant")
	message = editEach(message, "tool_calls", func(call gjson.Result) string {
		if arguments := call.Get("function.arguments"); arguments.Exists() {
			return set(remove(call.Raw, "index"), "function.arguments", historyArguments(argumentText(arguments)))
		}
		return call.Raw
	})
	return []Item{chatItem(gjson.Parse(message))}
}

// historyArguments stands {} for what a provider would reject in a history.
func historyArguments(text string) string {
	if json.Valid([]byte(text)) && gjson.Parse(text).IsObject() {
		return text
	}
	return "{}"
}

func (chat) Rename(answer string, _ Position, rename func(string) string) string {
	return editEach(answer, chatCalls, func(call gjson.Result) string { return renamed(call, "id", rename) })
}

func (chat) Only(answer string, keep func(string) bool) string {
	return editEach(answer, chatCalls, func(call gjson.Result) string {
		if keep(call.Get("id").Str) {
			return call.Raw
		}
		return ""
	})
}

func (chat) Rest(req *Request, answer string, from Position) []wire.Event {
	choice := gjson.Get(answer, "choices.0")
	frame := set(remove(answer, "choices", "usage"), "object", "chat.completion.chunk")
	chunk := func(choice string) wire.Event {
		return wire.Event{Data: set(frame, "choices", []json.RawMessage{raw(set(choice, "index", 0))})}
	}
	var events []wire.Event
	if !from.Started {
		delta := set(remove(choice.Get("message").Raw, "tool_calls"), "role", "assistant")
		events = append(events, chunk(encode(object{"delta": raw(delta), "finish_reason": nil, "logprobs": choice.Get("logprobs").Value()})))
	}
	for i, call := range gjson.Get(answer, chatCalls).Array() {
		delta := object{"tool_calls": []json.RawMessage{raw(set(call.Raw, "index", i))}}
		events = append(events, chunk(encode(object{"delta": delta, "finish_reason": nil})))
	}
	last := chunk(set(remove(choice.Raw, "message", "logprobs"), "delta", object{}))
	switch usage := gjson.Get(answer, "usage"); {
	case !usage.IsObject():
	case gjson.Get(req.Body, "stream_options.include_usage").Bool():
		events, last = append(events, last), wire.Event{Data: set(set(frame, "choices", []int{}), "usage", raw(usage.Raw))}
	default:
		last.Data = set(last.Data, "usage", raw(usage.Raw))
	}
	return append(events, last, wire.Event{Data: "[DONE]"})
}

func (chat) NewStream() Stream {
	return &chatStream{top: merged{}, choice: merged{}, message: merged{"content": nil}, logprobs: merged{}}
}

type chatStream struct {
	top, choice, message, logprobs merged
}

// Take passes on all of a chunk but its calls, its finish and its usage.
func (s *chatStream) Take(e wire.Event) (wire.Event, bool) {
	chunk := gjson.Parse(e.Data)
	if !chunk.IsObject() {
		return e, false
	}
	choice := chunk.Get("choices.0")
	s.top.replace(chunk, "choices", "obfuscation")
	s.choice.replace(choice, "delta", "message", "logprobs")
	s.message.extend(choice.Get("delta"), "role", "tool_calls")
	s.logprobs.extend(choice.Get("logprobs"))

	if choice.Get("delta.tool_calls").Exists() || choice.Get("finish_reason").Str != "" || chunk.Get("usage").IsObject() {
		e.Data = remove(e.Data, "choices.0.delta.tool_calls", "usage")
		if len(gjson.Get(e.Data, "choices.0.delta").Map()) == 0 {
			return e, false
		}
		e.Data = set(e.Data, "choices.0.finish_reason", nil)
	}
	return e, true
}

func (*chatStream) Position() Position { return Position{Started: true} }

func (s *chatStream) Answer(decoded *model.Answer) string {
	var calls []merged
	for _, part := range decoded.Parts {
		switch {
		case part.Call != nil:
			call := merged{"id": part.Call.ID, "type": "function", "function": object{"name": part.Call.Name, "arguments": part.Call.Arguments}}
			call.replace(gjson.ParseBytes(part.Opaque))
			calls = append(calls, call)
		case part.Opaque != nil:
			s.message.replace(gjson.ParseBytes(part.Opaque)) // Here the reasoning's fragments are joined.
		case s.message["content"] == nil:
			s.message["content"] = part.Text
		}
	}
	if s.message["role"] = "assistant"; calls != nil {
		s.message["tool_calls"] = calls
	}
	if s.choice["message"] = s.message; len(s.logprobs) > 0 {
		s.choice["logprobs"] = s.logprobs
	}
	s.top["object"], s.top["choices"] = "chat.completion", []merged{s.choice}
	return encode(s.top)
}

type openAIErrors struct{}

func (openAIErrors) Error(status int, code, message string) string {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return encode(object{"error": object{"message": message, "type": kind, "param": nil, "code": code}})
}
