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

type dialect struct{}

// ErrThread refuses a request that continues a thread. On [ThreadCode], Anthropic's
// SDKs send the whole history instead.
var ErrThread = errors.New("threads are not kept here; send the whole history")

// ThreadCode is the code of [ErrThread].
const ThreadCode = "thread_not_found"

func (dialect) Name() string         { return "anthropic" }
func (dialect) Format() *wire.Format { return Format }
func (dialect) Path() string         { return "/messages" }

func (a dialect) ReadRequest(req *wire.Request, body gjson.Result) error {
	for _, tool := range body.Get("tools").Array() {
		req.Offer(tool.Get("name").Str, tool.Get("description").Str)
	}
	messages := body.Get("messages")
	if !messages.IsArray() {
		return errors.New("messages must be a list")
	}
	// A history that only the provider has could be neither replayed nor sent to another.
	if thread := body.Get("thread"); thread.Get("type").Str == "continue" {
		return ErrThread
	} else if thread.Exists() {
		req.Body = wire.Remove(req.Body, "thread")
	}
	for _, message := range messages.Array() {
		content := message.Get("content")
		switch {
		case message.Get("role").Str != "user":
			req.Items = append(req.Items, readMessage(message))
		case !content.IsArray():
			req.Items = append(req.Items, wire.Item{Raw: a.NoteItem(content.Str).Raw, Role: wire.User, Text: content.Str})
		default:
			for _, block := range content.Array() {
				req.Items = append(req.Items, userBlock(block))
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
		return wire.Item{Raw: block.Raw, Role: wire.Result, Text: wire.ContentText(block.Get("content")), Calls: []string{block.Get("tool_use_id").Str}, IsError: block.Get("is_error").Bool()}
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
	item.Raw = wire.EditEach(item.Raw, "content", func(block gjson.Result) string {
		if strings.HasSuffix(block.Get("type").Str, "thinking") {
			return ""
		}
		return block.Raw
	})
	if gjson.Get(item.Raw, "content").Raw == "[]" {
		return nil
	}
	return []wire.Item{item}
}

func (dialect) ResultItem(_ string, result *model.Result) wire.Item {
	block := wire.Object{"type": "tool_result", "tool_use_id": result.CallID, "content": result.Text}
	if result.IsError {
		block["is_error"] = true
	}
	content := []wire.Object{{"type": "text", "text": cmp.Or(result.Text, "(no text)")}}
	for _, media := range result.Media {
		if strings.HasPrefix(media.Type, "image/") {
			content = append(content, wire.Object{"type": "image", "source": wire.Object{"type": "base64", "media_type": media.Type, "data": media.Data}})
			block["content"] = content
		}
	}
	return userBlock(gjson.Parse(wire.Encode(block)))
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
	return wire.EditEach(answer, "content", func(block gjson.Result) string {
		if block.Get("type").Str == "tool_use" && !keep(block.Get("id").Str) {
			return ""
		}
		return block.Raw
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

func (dialect) NewStream() wire.Stream {
	return &anthropicStream{message: wire.Merged{}, usage: wire.Merged{}, byIndex: map[int64]wire.Merged{}}
}

type anthropicStream struct {
	message, usage wire.Merged
	blocks         []wire.Merged
	byIndex        map[int64]wire.Merged
	// held is set from the first call on, and sent counts the blocks before it.
	held bool
	sent int
}

func (s *anthropicStream) Take(e wire.Event) (wire.Event, bool) {
	event := gjson.Parse(e.Data)
	switch index := event.Get("index").Int(); event.Get("type").Str {
	case "message_start":
		s.message.Replace(event.Get("message"), "content", "usage")
		s.usage.Replace(event.Get("message.usage"))
		for _, block := range event.Get("message.content").Array() {
			s.begin(int64(len(s.blocks)), block)
		}
	case "content_block_start":
		s.begin(index, event.Get("content_block"))
	case "content_block_delta":
		if citation := event.Get("delta.citation"); citation.Exists() {
			s.byIndex[index].ExtendList("citations", citation)
		} else {
			s.byIndex[index].Extend(event.Get("delta"), "type")
		}
	case "message_delta", "message_stop":
		s.held = true
		s.message.Replace(event, "type", "delta", "usage")
		s.message.Replace(event.Get("delta"))
		s.usage.Replace(event.Get("usage"))
	}
	return e, !s.held
}

func (s *anthropicStream) begin(index int64, start gjson.Result) {
	block := wire.Merged{}
	block.Extend(start)
	s.blocks, s.byIndex[index] = append(s.blocks, block), block
	if s.held = s.held || start.Get("type").Str == "tool_use"; !s.held {
		s.sent++
	}
}

func (s *anthropicStream) Position() wire.Position {
	return wire.Position{Started: true, Parts: s.sent}
}

func (s *anthropicStream) Answer(*model.Answer) string {
	for _, block := range s.blocks {
		// Arguments that are not JSON stay text, for the gateway to reject.
		if input, _ := block["partial_json"].(*wire.Text); input != nil && input.Len() > 0 {
			if block["input"] = input; json.Valid([]byte(input.String())) {
				block["input"] = wire.Raw(input.String())
			}
		}
		delete(block, "partial_json")
	}
	s.message["content"], s.message["usage"] = append([]wire.Merged{}, s.blocks...), s.usage
	return wire.Encode(s.message)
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
