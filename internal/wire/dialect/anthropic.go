package dialect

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

// Anthropic is Anthropic Messages. Each block of a user's message is an item of its
// own, since one message holds all of a turn's results.
var Anthropic Dialect = anthropic{}

type anthropic struct{}

// ErrThread refuses a request that continues a thread. On [ThreadCode], Anthropic's
// SDKs send the whole history instead.
var ErrThread = errors.New("threads are not kept here; send the whole history")

// ThreadCode is the code of [ErrThread].
const ThreadCode = "thread_not_found"

func (anthropic) Name() string         { return "anthropic" }
func (anthropic) Format() *wire.Format { return wire.Anthropic }
func (anthropic) Path() string         { return "/messages" }

func (a anthropic) read(req *Request, body gjson.Result) error {
	for _, tool := range body.Get("tools").Array() {
		req.Tools = append(req.Tools, tool.Get("name").Str)
	}
	messages := body.Get("messages")
	if !messages.IsArray() {
		return errors.New("messages must be a list")
	}
	// A history that only the provider has could be neither replayed nor sent to another.
	if thread := body.Get("thread"); thread.Get("type").Str == "continue" {
		return ErrThread
	} else if thread.Exists() {
		req.Body = remove(req.Body, "thread")
	}
	for _, message := range messages.Array() {
		content := message.Get("content")
		switch {
		case message.Get("role").Str != "user":
			req.Items = append(req.Items, anthropicMessage(message))
		case !content.IsArray():
			req.Items = append(req.Items, Item{Raw: a.NoteItem(content.Str).Raw, Role: User, Text: content.Str})
		default:
			for _, block := range content.Array() {
				req.Items = append(req.Items, userBlock(block))
			}
		}
	}
	return nil
}

func anthropicMessage(message gjson.Result) Item {
	item := Item{Raw: message.Raw}
	if message.Get("role").Str == "assistant" {
		item.Role = Assistant
	}
	for _, block := range message.Get("content").Array() {
		if block.Get("type").Str == "tool_use" {
			item.Calls = append(item.Calls, block.Get("id").Str)
		}
		item.Marks = append(item.Marks, mark(cmp.Or(block.Get("signature").Str, block.Get("data").Str))...)
	}
	return item
}

func userBlock(block gjson.Result) Item {
	if block.Get("type").Str == "tool_result" {
		return Item{Raw: block.Raw, Role: Result, Text: contentText(block.Get("content")), Calls: []string{block.Get("tool_use_id").Str}}
	}
	return Item{Raw: block.Raw, Role: User, Text: partText(block)}
}

func (anthropic) WithItems(req *Request, items []Item) string {
	var messages []any
	var results, others []json.RawMessage
	flush := func() {
		if len(results)+len(others) > 0 { // Results must come first in their message.
			messages = append(messages, object{"role": "user", "content": append(results, others...)})
		}
		results, others = nil, nil
	}
	for _, item := range items {
		switch {
		case item.Role == Result:
			results = append(results, raw(item.Raw))
		case item.Role == User || !gjson.Get(item.Raw, "role").Exists():
			others = append(others, raw(item.Raw))
		default:
			flush()
			messages = append(messages, raw(item.Raw))
		}
	}
	flush()
	return set(req.Body, "messages", messages)
}

func (anthropic) Foreign(item Item) []Item {
	item.Raw = editEach(item.Raw, "content", func(block gjson.Result) string {
		if strings.HasSuffix(block.Get("type").Str, "thinking") {
			return ""
		}
		return block.Raw
	})
	if gjson.Get(item.Raw, "content").Raw == "[]" {
		return nil
	}
	return []Item{item}
}

func (anthropic) ResultItem(_ string, result *model.Result) Item {
	block := object{"type": "tool_result", "tool_use_id": result.CallID, "content": result.Text}
	if result.IsError {
		block["is_error"] = true
	}
	content := []object{{"type": "text", "text": cmp.Or(result.Text, "(no text)")}}
	for _, media := range result.Media {
		if strings.HasPrefix(media.Type, "image/") {
			content = append(content, object{"type": "image", "source": object{"type": "base64", "media_type": media.Type, "data": media.Data}})
			block["content"] = content
		}
	}
	return userBlock(gjson.Parse(encode(block)))
}

func (anthropic) NoteItem(text string) Item {
	return Item{Raw: encode(object{"type": "text", "text": text})}
}

func (anthropic) Calls(answer string) []Call {
	var calls []Call
	for _, block := range gjson.Get(answer, `content.#(type=="tool_use")#`).Array() {
		calls = append(calls, Call{Call: model.Call{ID: block.Get("id").Str, Name: block.Get("name").Str, Arguments: argumentText(block.Get("input"))}})
	}
	return calls
}

func (anthropic) AnswerItems(answer string) []Item {
	message := editEach(encode(object{"role": "assistant", "content": raw(gjson.Get(answer, "content").Raw)}), "content",
		func(block gjson.Result) string {
			switch kind := block.Get("type").Str; {
			case kind == "text" && block.Get("text").Str == "":
				return ""
			case kind == "tool_use" && !block.Get("input").IsObject():
				return set(block.Raw, "input", object{})
			}
			return block.Raw
		})
	return []Item{anthropicMessage(gjson.Parse(message))}
}

func (anthropic) Rename(answer string, _ Position, rename func(string) string) string {
	return editEach(answer, "content", func(block gjson.Result) string {
		if block.Get("type").Str == "tool_use" {
			return renamed(block, "id", rename)
		}
		return block.Raw
	})
}

func (anthropic) Only(answer string, keep func(string) bool) string {
	return editEach(answer, "content", func(block gjson.Result) string {
		if block.Get("type").Str == "tool_use" && !keep(block.Get("id").Str) {
			return ""
		}
		return block.Raw
	})
}

func typed(kind string, fields object) wire.Event {
	fields["type"] = kind
	return wire.Event{Name: kind, Data: encode(fields)}
}

func (anthropic) Rest(_ *Request, answer string, from Position) []wire.Event {
	var events []wire.Event
	stop := object{"stop_reason": nil, "stop_sequence": nil}
	for _, field := range []string{"stop_reason", "stop_sequence", "stop_details", "container"} {
		if value := gjson.Get(answer, field); value.Exists() {
			stop[field] = raw(value.Raw)
		}
	}
	if !from.Started {
		start := set(set(set(answer, "content", []int{}), "stop_reason", nil), "stop_sequence", nil)
		events = append(events, typed("message_start", object{"message": raw(set(start, "usage.output_tokens", 0))}))
	}
	blocks := gjson.Get(answer, "content").Array()
	for i := from.Parts; i < len(blocks); i++ {
		start, deltas := splitBlock(blocks[i])
		events = append(events, typed("content_block_start", object{"index": i, "content_block": raw(start)}))
		for _, delta := range deltas {
			events = append(events, typed("content_block_delta", object{"index": i, "delta": delta}))
		}
		events = append(events, typed("content_block_stop", object{"index": i}))
	}
	usage := raw(cmp.Or(gjson.Get(answer, "usage").Raw, `{"output_tokens":0}`))
	return append(events, typed("message_delta", object{"delta": stop, "usage": usage}), typed("message_stop", object{}))
}

// splitBlock returns a block as a stream begins it, and the deltas that fill it.
func splitBlock(block gjson.Result) (start string, deltas []object) {
	start = block.Raw
	for _, citation := range block.Get("citations").Array() {
		start, deltas = set(start, "citations", []int{}), append(deltas, object{"type": "citations_delta", "citation": raw(citation.Raw)})
	}
	for _, field := range []string{"text", "thinking", "signature"} {
		if value := block.Get(field); value.Str != "" {
			start, deltas = set(start, field, ""), append(deltas, object{"type": field + "_delta", field: value.Str})
		}
	}
	if input := block.Get("input"); input.Exists() {
		start, deltas = set(start, "input", object{}), append(deltas, object{"type": "input_json_delta", "partial_json": argumentText(input)})
	}
	return start, deltas
}

func (anthropic) NewStream() Stream {
	return &anthropicStream{message: merged{}, usage: merged{}, byIndex: map[int64]merged{}}
}

type anthropicStream struct {
	message, usage merged
	blocks         []merged
	byIndex        map[int64]merged
	// held is set from the first call on, and sent counts the blocks before it.
	held bool
	sent int
}

func (s *anthropicStream) Take(e wire.Event) (wire.Event, bool) {
	event := gjson.Parse(e.Data)
	switch index := event.Get("index").Int(); event.Get("type").Str {
	case "message_start":
		s.message.replace(event.Get("message"), "content", "usage")
		s.usage.replace(event.Get("message.usage"))
		for _, block := range event.Get("message.content").Array() {
			s.begin(int64(len(s.blocks)), block)
		}
	case "content_block_start":
		s.begin(index, event.Get("content_block"))
	case "content_block_delta":
		if citation := event.Get("delta.citation"); citation.Exists() {
			s.byIndex[index].extendList("citations", citation)
		} else {
			s.byIndex[index].extend(event.Get("delta"), "type")
		}
	case "message_delta", "message_stop":
		s.held = true
		s.message.replace(event, "type", "delta", "usage")
		s.message.replace(event.Get("delta"))
		s.usage.replace(event.Get("usage"))
	}
	return e, !s.held
}

func (s *anthropicStream) begin(index int64, start gjson.Result) {
	block := merged{}
	block.extend(start)
	s.blocks, s.byIndex[index] = append(s.blocks, block), block
	if s.held = s.held || start.Get("type").Str == "tool_use"; !s.held {
		s.sent++
	}
}

func (s *anthropicStream) Position() Position { return Position{Started: true, Parts: s.sent} }

func (s *anthropicStream) Answer(*model.Answer) string {
	for _, block := range s.blocks {
		// Arguments that are not JSON stay text, for the gateway to reject.
		if input, _ := block["partial_json"].(*text); input != nil && input.Len() > 0 {
			if block["input"] = input; json.Valid([]byte(input.String())) {
				block["input"] = raw(input.String())
			}
		}
		delete(block, "partial_json")
	}
	s.message["content"], s.message["usage"] = append([]merged{}, s.blocks...), s.usage
	return encode(s.message)
}

func (anthropic) Error(status int, code, message string) string {
	kind := map[int]string{
		http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error", http.StatusNotFound: "not_found_error",
		http.StatusRequestEntityTooLarge: "request_too_large", http.StatusTooManyRequests: "rate_limit_error",
	}[status]
	if status >= http.StatusInternalServerError {
		kind = "api_error"
	}
	return encode(object{"type": "error", "error": object{"type": cmp.Or(kind, "invalid_request_error"), "message": message,
		"details": object{"error_code": code}}})
}
