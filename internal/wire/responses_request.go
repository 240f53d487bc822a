package wire

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/model"
)

// Responses is OpenAI's Responses format, used without state on the server:
// each request holds the whole history, reasoning included.
var Responses = &Format{
	Name:       "OpenAI Responses",
	Reserved:   []string{"model", "input", "instructions", "stream", "store", "background", "previous_response_id", "conversation"},
	request:    responsesRequest,
	newDecoder: newResponsesDecoder,
}

var responsesRules = rules{
	validID:    func(id string, native bool) bool { return len(id) <= 64 && portableID(id, native) },
	validMedia: commonMedia,
	reasoning:  isReasoningItem,
}

func isReasoningItem(item json.RawMessage) bool {
	return gjson.GetBytes(item, "type").Str == "reasoning"
}

func responsesRequest(to Target, req *model.Request) object {
	var input []any
	for _, t := range responsesRules.adapt(to, req) {
		if t.assistant {
			input = append(input, responsesAnswer(t.parts)...)
			continue
		}
		for _, result := range t.results {
			var output any = result.Text
			if len(result.Media) > 0 {
				output = responsesContent(resultParts(result))
			}
			input = append(input, object{"type": "function_call_output", "call_id": result.CallID, "output": output})
		}
		if len(t.parts) > 0 {
			input = append(input, object{"type": "message", "role": "user", "content": responsesContent(t.parts)})
		}
	}
	var tools []any
	for _, tool := range req.Tools {
		// Strict mode, the default here, would make every argument required.
		function := object{"type": "function", "name": tool.Name, "parameters": parameters(tool), "strict": false}
		tools = append(tools, function.setText("description", tool.Description))
	}

	body := object{"model": to.Model, "input": input, "stream": true, "store": false}.setText("instructions", req.Instructions)
	if body.withOptions(to, tools).hasTools() && req.NoCalls {
		body["tool_choice"] = "none"
	}
	includeReasoning(body, to)
	return body
}

// includeReasoning asks for encrypted reasoning, beside whatever the options
// include.
func includeReasoning(body object, to Target) {
	const encrypted = "reasoning.encrypted_content"
	option := to.Options["include"]
	// OpenAI's models that don't reason reject the request.
	if string(option) == "null" || strings.HasPrefix(to.Model, "gpt-4") || strings.HasPrefix(to.Model, "gpt-3") {
		return
	}
	var include []string
	for name := range elements(gjson.ParseBytes(option)) {
		include = append(include, name.Str)
	}
	if !slices.Contains(include, encrypted) {
		body["include"] = append(include, encrypted)
	}
}

func responsesAnswer(parts []model.Part) []any {
	var items []any
	// The API pairs a reasoning item with the ids of the items that it led to,
	// and rejects either without the other.
	reasoned := false
	for _, part := range responsesRules.trimReasoning(parts) {
		if standsAlone(part) {
			if reasoning := isReasoningItem(part.Opaque); !reasoning || selfContained(part.Opaque) {
				reasoned = reasoned || reasoning
				items = append(items, part.Opaque)
			}
			continue
		}
		item := object{}.merge(part.Opaque)
		if !reasoned {
			delete(item, "id")
		}
		switch call := part.Call; {
		case call != nil:
			item["type"], item["call_id"], item["name"], item["arguments"] = "function_call", call.ID, call.Name, call.Arguments
		case item["id"] != nil:
			item["type"], item["role"], item["status"] = "message", "assistant", "completed"
			item["content"] = []object{{"type": "output_text", "text": part.Text, "annotations": []object{}}}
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
	return len(pick(gjson.ParseBytes(item), "encrypted_content", "content")) > 0
}

func responsesContent(parts []model.Part) []object {
	content := make([]object, len(parts))
	for i, part := range parts {
		switch {
		case part.Media == nil:
			content[i] = object{"type": "input_text", "text": part.Text}
		case part.Media.Type == pdf:
			content[i] = object{"type": "input_file", "filename": pdfName, "file_data": dataURL(*part.Media)}
		default:
			content[i] = object{"type": "input_image", "image_url": dataURL(*part.Media), "detail": "auto"}
		}
	}
	return content
}

// resultParts returns a result's text and media.
func resultParts(result model.Result) []model.Part {
	return append([]model.Part{{Text: result.Text}}, mediaParts(result.Media)...)
}
