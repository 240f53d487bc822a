// Package responses reads and writes OpenAI's Responses format.
package responses

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Format is OpenAI's Responses format, used without state on the server:
// each request holds the whole history, reasoning included.
var Format = &wire.Format{
	Name:       "OpenAI Responses",
	Reserved:   []string{"model", "input", "instructions", "stream", "store", "background", "previous_response_id", "conversation"},
	Write:      writeRequest,
	NewDecoder: func() wire.Decoder { return new(decoder) },
}

var historyRules = wire.HistoryRules{
	ValidID:    func(id string, native bool) bool { return len(id) <= 64 && wire.PortableID(id, native) },
	ValidMedia: wire.CommonMedia,
	Reasoning:  isReasoningItem,
}

func isReasoningItem(item json.RawMessage) bool {
	return gjson.GetBytes(item, "type").Str == "reasoning"
}

func writeRequest(to wire.Target, req *model.Request) wire.Object {
	var input []any
	for _, t := range historyRules.Adapt(to, req) {
		if t.Assistant {
			input = append(input, writeAnswer(t.Parts)...)
			continue
		}
		for _, result := range t.Results {
			var output any = result.Text
			if len(result.Media) > 0 {
				output = writeContent(wire.ResultParts(result))
			}
			input = append(input, wire.Object{"type": "function_call_output", "call_id": result.CallID, "output": output})
		}
		if len(t.Parts) > 0 {
			input = append(input, wire.Object{"type": "message", "role": "user", "content": writeContent(t.Parts)})
		}
	}
	var tools []any
	for _, tool := range req.Tools {
		// Strict mode, the default here, would make every argument required.
		function := wire.Object{"type": "function", "name": tool.Name, "parameters": wire.Parameters(tool, wire.OpenAISchemas(to)), "strict": false}
		tools = append(tools, function.SetText("description", tool.Description))
	}

	body := wire.Object{"model": to.Model, "input": input, "stream": true, "store": false}.SetText("instructions", req.Instructions)
	if body.WithOptions(to, tools).HasTools() && req.NoCalls {
		body["tool_choice"] = "none"
	}
	includeReasoning(body, to)
	return body
}

// includeReasoning asks for encrypted reasoning, beside whatever the options
// include.
func includeReasoning(body wire.Object, to wire.Target) {
	const encrypted = "reasoning.encrypted_content"
	option := to.Options["include"]
	// OpenAI's models that don't reason reject the request.
	if string(option) == "null" || strings.HasPrefix(to.Model, "gpt-4") || strings.HasPrefix(to.Model, "gpt-3") {
		return
	}
	if include := wire.StringList(gjson.ParseBytes(option)); !slices.Contains(include, encrypted) {
		body["include"] = append(include, encrypted)
	}
}

func writeAnswer(parts []model.Part) []any {
	var items []any
	// The API pairs a reasoning item with the ids of the items that it led to,
	// and rejects either without the other.
	reasoned := false
	for _, part := range historyRules.TrimReasoning(parts) {
		if wire.StandsAlone(part) {
			if reasoning := isReasoningItem(part.Opaque); !reasoning || selfContained(part.Opaque) {
				reasoned = reasoned || reasoning
				items = append(items, part.Opaque)
			}
			continue
		}
		item := wire.Object{}.Merge(part.Opaque)
		if !reasoned {
			delete(item, "id")
		}
		switch call := part.Call; {
		case call != nil:
			item["type"], item["call_id"], item["name"], item["arguments"] = "function_call", call.ID, call.Name, call.Arguments
		case item["id"] != nil:
			item["type"], item["role"], item["status"] = "message", "assistant", "completed"
			item["content"] = []wire.Object{{"type": "output_text", "text": part.Text, "annotations": []wire.Object{}}}
		default:
			item["type"], item["role"], item["content"] = "message", "assistant", part.Text
		}
		items = append(items, item)
	}
	return items
}

// selfContained reports whether a reasoning item is more than a reference to
// something that the server was told not to store.
func selfContained(item json.RawMessage) bool {
	return len(wire.Pick(gjson.ParseBytes(item), "encrypted_content", "content")) > 0
}

func writeContent(parts []model.Part) []wire.Object {
	content := make([]wire.Object, len(parts))
	for i, part := range parts {
		switch {
		case part.Media == nil:
			content[i] = wire.Object{"type": "input_text", "text": part.Text}
		case part.Media.Type == wire.PDF:
			content[i] = wire.Object{"type": "input_file", "filename": wire.PDFName, "file_data": wire.DataURL(*part.Media)}
		default:
			content[i] = wire.Object{"type": "input_image", "image_url": wire.DataURL(*part.Media), "detail": "auto"}
		}
	}
	return content
}
