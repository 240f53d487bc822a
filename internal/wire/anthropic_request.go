package wire

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/model"
)

// Anthropic is Anthropic's Messages format.
var Anthropic = &Format{
	Name:       "Anthropic Messages",
	Reserved:   []string{"model", "messages", "system", "stream"},
	request:    anthropicRequest,
	newDecoder: newAnthropicDecoder,
}

// anthropicMaxTokens is the default for a field that the API requires.
const anthropicMaxTokens = 8192

var anthropicRules = rules{
	validID:    func(id string, native bool) bool { return plainID.MatchString(id) && portableID(id, native) },
	validMedia: commonMedia,
	reasoning:  isThinking,
	resumes:    true,
}

func isThinking(block json.RawMessage) bool {
	kind := gjson.GetBytes(block, "type").Str
	return kind == "thinking" || kind == "redacted_thinking"
}

func anthropicRequest(to Target, req *model.Request) object {
	turns := anthropicRules.adapt(to, dropAbandoned(to, req))
	messages := make([]object, len(turns))
	for i, t := range turns {
		if t.assistant {
			messages[i] = object{"role": "assistant", "content": anthropicContent(anthropicRules.trimReasoning(t.parts))}
			continue
		}
		var content []any
		for _, result := range t.results {
			block := object{"type": "tool_result", "tool_use_id": result.CallID, "content": anthropicContent(resultParts(result))}
			if result.IsError {
				block["is_error"] = true
			}
			content = append(content, block)
		}
		messages[i] = object{"role": "user", "content": append(content, anthropicContent(t.parts)...)}
	}
	var tools []any
	for _, tool := range req.Tools {
		tools = append(tools, object{"name": tool.Name, "input_schema": parameters(tool)}.setText("description", tool.Description))
	}

	thinking := gjson.ParseBytes(to.Options["thinking"])
	body := object{
		"model":      to.Model,
		"messages":   messages,
		"stream":     true,
		"max_tokens": anthropicMaxTokens + tokens(thinking, "budget_tokens"),
	}
	if !blank(req.Instructions) {
		body["system"] = []object{{"type": "text", "text": req.Instructions}}
	}
	if body.withOptions(to, tools).hasTools() && req.NoCalls {
		body["tool_choice"] = object{"type": "none"}
	}
	if thinking.Get("type").Str == "enabled" && !mayThink(turns) {
		delete(body, "thinking")
	}
	return body
}

// dropAbandoned removes the calls of the provider's own tools that a pause left
// open and the conversation then moved past, as when another model took over.
// The API rejects a history that has one.
func dropAbandoned(to Target, req *model.Request) *model.Request {
	kept := *req
	kept.Messages = slices.Clone(req.Messages)
	answered, movedOn := map[string]bool{}, false
	for i, message := range slices.Backward(req.Messages) {
		if message.Origin != to.ID {
			movedOn = movedOn || message.Role != model.ToolResults
			continue
		}
		for _, part := range message.Parts {
			answered[gjson.GetBytes(part.Opaque, "tool_use_id").Str] = true
		}
		kept.Messages[i].Parts = slices.DeleteFunc(slices.Clone(message.Parts), func(part model.Part) bool {
			block := gjson.ParseBytes(part.Opaque)
			return movedOn && strings.HasSuffix(block.Get("type").Str, "_tool_use") && !answered[block.Get("id").Str]
		})
	}
	return &kept
}

// mayThink reports whether extended thinking can be on. It can't be turned on
// in the middle of a loop of calls, as it would be after a fallback.
func mayThink(turns []turn) bool {
	for i, t := range slices.Backward(turns) {
		if !t.assistant && len(t.results) == 0 {
			return i == len(turns)-1 || isThinking(turns[i+1].parts[0].Opaque)
		}
	}
	return true
}

func anthropicContent(parts []model.Part) []any {
	content := make([]any, len(parts))
	for i, part := range parts {
		switch {
		case standsAlone(part):
			content[i] = part.Opaque
		case part.Call != nil:
			content[i] = object{"type": "tool_use", "id": part.Call.ID, "name": part.Call.Name, "input": json.RawMessage(part.Call.Arguments)}.merge(part.Opaque)
		case part.Media != nil:
			kind := "image"
			if part.Media.Type == pdf {
				kind = "document"
			}
			content[i] = object{"type": kind, "source": object{"type": "base64", "media_type": part.Media.Type, "data": part.Media.Data}}
		default:
			content[i] = object{"type": "text", "text": part.Text}.merge(part.Opaque)
		}
	}
	return content
}
