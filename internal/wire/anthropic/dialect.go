package anthropic

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Dialect is Anthropic Messages. Each block of a user's message is an item of its
// own, since one message holds all of a turn's results.
var Dialect wire.Dialect = dialect{}

type dialect struct{ wire.Usual }

// ErrThread refuses a request that continues a thread. On [ThreadCode], Anthropic's
// SDKs send the whole history instead.
var ErrThread = errors.New("threads are not kept here; send the whole history")

// ThreadCode is the code of [ErrThread].
const ThreadCode = "thread_not_found"

func (dialect) Name() string           { return "anthropic" }
func (dialect) Format() *wire.Format   { return Format }
func (dialect) Path(string) string     { return "/messages" }
func (dialect) NewStream() wire.Stream { return newDecoder() }

// singleTools are the types of tool that offer nothing but their own name. The provider adds a date to most.
var singleTools = []string{"custom", "bash", "text_editor", "computer", "memory", "web_search", "web_fetch", "code_execution", "advisor"}

func (a dialect) ReadRequest(req *wire.Request, body gjson.Result) error {
	req.Unlisted = wire.Present(body.Get("mcp_servers"))
	for tool := range wire.Elements(body.Get("tools")) {
		name := tool.Get("name").Str
		req.Offer(name, tool.Get("description").Str)
		listed := name != "" && wire.IsKind(cmp.Or(tool.Get("type").Str, "custom"), singleTools)
		req.Unlisted = req.Unlisted || !listed || tool.Get("defer_loading").Bool()
	}
	messages := body.Get("messages")
	if !messages.IsArray() {
		return errors.New("messages must be a list")
	}
	// The provider alone has a thread's history, so Belay could neither replay it nor
	// send it to another model.
	if thread := body.Get("thread"); thread.Get("type").Str == "continue" {
		return ErrThread
	} else if thread.Exists() {
		req.Body = wire.Remove(req.Body, "thread")
	}
	for _, message := range messages.Array() {
		content := message.Get("content")
		switch {
		case message.Get("role").Str != "user":
			item := readMessage(message)
			req.Items = append(req.Items, item)
			// A system message may add tools, in blocks that are not text.
			req.Unlisted = req.Unlisted || item.Role == wire.Other && content.IsArray() && content.Get(`#(type!="text")`).Exists()
		case !content.IsArray():
			req.Items = append(req.Items, wire.Item{Raw: a.NoteItem(content.Str).Raw, Role: wire.User, Text: content.Str})
		default:
			first, hasResults := len(req.Items), false
			for _, block := range content.Array() {
				item := userBlock(block)
				req.Items, hasResults = append(req.Items, item), hasResults || item.Role == wire.Result
			}
			for i := first; i < len(req.Items); i++ {
				req.Items[i].Aside = hasResults && req.Items[i].Role == wire.User
			}
		}
	}
	return nil
}

func readMessage(message gjson.Result) wire.Item {
	item := wire.Item{Raw: message.Raw}
	if message.Get("role").Str == "assistant" {
		item.Role = wire.Assistant
	}
	for _, block := range message.Get("content").Array() {
		if block.Get("type").Str == "tool_use" {
			item.Calls = append(item.Calls, block.Get("id").Str)
		}
		item.Marks = append(item.Marks, wire.Mark(cmp.Or(block.Get("signature").Str, block.Get("data").Str))...)
	}
	return item
}

func userBlock(block gjson.Result) wire.Item {
	if block.Get("type").Str == "tool_result" {
		return wire.Item{Raw: block.Raw, Role: wire.Result, Text: wire.ResultText(block.Get("content")), Calls: []string{block.Get("tool_use_id").Str}, IsError: block.Get("is_error").Bool()}
	}
	return wire.Item{Raw: block.Raw, Role: wire.User, Text: wire.PartText(block)}
}

func (dialect) WithItems(req *wire.Request, items []wire.Item) string {
	var messages []any
	var results, others []json.RawMessage
	flush := func() {
		if len(results)+len(others) > 0 { // Results must come first in their message.
			messages = append(messages, wire.Object{"role": "user", "content": append(results, others...)})
		}
		results, others = nil, nil
	}
	for _, item := range items {
		switch {
		case item.Role == wire.Result:
			results = append(results, wire.Raw(item.Raw))
		case item.Role == wire.User || !gjson.Get(item.Raw, "role").Exists():
			others = append(others, wire.Raw(item.Raw))
		default:
			flush()
			messages = append(messages, wire.Raw(item.Raw))
		}
	}
	flush()
	return wire.Set(req.Body, "messages", messages)
}

func (dialect) Foreign(item wire.Item) []wire.Item {
	item.Raw = wire.DropEach(item.Raw, "content", func(block gjson.Result) bool { return strings.HasSuffix(block.Get("type").Str, "thinking") })
	if gjson.Get(item.Raw, "content").Raw == "[]" {
		return nil
	}
	return []wire.Item{item}
}

func (dialect) ResultItem(_ string, result *model.Result) wire.Item {
	var content any = result.Text
	if images := wire.Images(result); len(images) > 0 {
		content = writeContent(append([]model.Part{{Text: cmp.Or(result.Text, "(no text)")}}, images...))
	}
	return userBlock(gjson.Parse(wire.Encode(writeResult(result, content))))
}

func (dialect) NoteItem(text string) wire.Item {
	return wire.Item{Raw: wire.Encode(wire.Object{"type": "text", "text": text})}
}

func (dialect) Calls(answer string) []wire.Call {
	var calls []wire.Call
	for _, block := range gjson.Get(answer, `content.#(type=="tool_use")#`).Array() {
		calls = append(calls, wire.Call{Call: model.Call{ID: block.Get("id").Str, Name: block.Get("name").Str, Arguments: wire.ArgumentText(block.Get("input"))}})
	}
	return calls
}

func (dialect) AnswerItems(answer string) []wire.Item {
	message := wire.EditEach(wire.Encode(wire.Object{"role": "assistant", "content": wire.Raw(gjson.Get(answer, "content").Raw)}), "content",
		func(block gjson.Result) string {
			switch kind := block.Get("type").Str; {
			case kind == "text" && block.Get("text").Str == "":
				return ""
			case kind == "tool_use" && !block.Get("input").IsObject():
				return wire.Set(block.Raw, "input", wire.Object{})
			}
			return block.Raw
		})
	return []wire.Item{readMessage(gjson.Parse(message))}
}

func (dialect) Rename(answer string, _ wire.Position, rename func(string) string) string {
	return wire.EditEach(answer, "content", func(block gjson.Result) string {
		if block.Get("type").Str == "tool_use" {
			return wire.Renamed(block, "id", rename)
		}
		return block.Raw
	})
}

func (dialect) Only(answer string, keep func(string) bool) string {
	return wire.DropEach(answer, "content", func(block gjson.Result) bool {
		return block.Get("type").Str == "tool_use" && !keep(block.Get("id").Str)
	})
}

func (dialect) Rest(_ *wire.Request, answer string, from wire.Position) []wire.Event {
	var events []wire.Event
	stop := wire.Object{"stop_reason": nil, "stop_sequence": nil}
	for _, field := range []string{"stop_reason", "stop_sequence", "stop_details", "container"} {
		if value := gjson.Get(answer, field); value.Exists() {
			stop[field] = wire.Raw(value.Raw)
		}
	}
	if !from.Started {
		start := wire.Set(wire.Set(wire.Set(answer, "content", []int{}), "stop_reason", nil), "stop_sequence", nil)
		events = append(events, wire.TypedEvent("message_start", wire.Object{"message": wire.Raw(wire.Set(start, "usage.output_tokens", 0))}))
	}
	blocks := gjson.Get(answer, "content").Array()
	for i := from.Parts; i < len(blocks); i++ {
		start, deltas := splitBlock(blocks[i])
		events = append(events, wire.TypedEvent("content_block_start", wire.Object{"index": i, "content_block": wire.Raw(start)}))
		for _, delta := range deltas {
			events = append(events, wire.TypedEvent("content_block_delta", wire.Object{"index": i, "delta": delta}))
		}
		events = append(events, wire.TypedEvent("content_block_stop", wire.Object{"index": i}))
	}
	usage := wire.Raw(cmp.Or(gjson.Get(answer, "usage").Raw, `{"output_tokens":0}`))
	return append(events, wire.TypedEvent("message_delta", wire.Object{"delta": stop, "usage": usage}), wire.TypedEvent("message_stop", wire.Object{}))
}

// splitBlock returns a block as a stream begins it, and the deltas that fill it.
func splitBlock(block gjson.Result) (start string, deltas []wire.Object) {
	start = block.Raw
	for _, citation := range block.Get("citations").Array() {
		start, deltas = wire.Set(start, "citations", []int{}), append(deltas, wire.Object{"type": "citations_delta", "citation": wire.Raw(citation.Raw)})
	}
	for _, field := range []string{"text", "thinking", "signature"} {
		if value := block.Get(field); value.Str != "" {
			start, deltas = wire.Set(start, field, ""), append(deltas, wire.Object{"type": field + "_delta", field: value.Str})
		}
	}
	if input := block.Get("input"); input.Exists() {
		start, deltas = wire.Set(start, "input", wire.Object{}), append(deltas, wire.Object{"type": "input_json_delta", "partial_json": wire.ArgumentText(input)})
	}
	return start, deltas
}

func (dialect) Error(status int, code, message string) string {
	kind := map[int]string{
		http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error", http.StatusNotFound: "not_found_error",
		http.StatusRequestEntityTooLarge: "request_too_large", http.StatusTooManyRequests: "rate_limit_error",
	}[status]
	if status >= http.StatusInternalServerError {
		kind = "api_error"
	}
	return wire.Encode(wire.Object{"type": "error", "error": wire.Object{"type": cmp.Or(kind, "invalid_request_error"), "message": message,
		"details": wire.Object{"error_code": code}}})
}
