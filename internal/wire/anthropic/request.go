// Package anthropic reads and writes Anthropic's Messages format.
package anthropic

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Format is Anthropic's Messages format.
var Format = &wire.Format{
	Name:       "Anthropic Messages",
	Reserved:   []string{"model", "messages", "system", "stream"},
	Write:      writeRequest,
	NewDecoder: func() wire.Decoder { return newDecoder() },
}

// defaultMaxTokens is the default for a field that the API requires.
const defaultMaxTokens = 8192

var historyRules = wire.HistoryRules{
	ValidID:    func(id string, native bool) bool { return wire.PlainID.MatchString(id) && wire.PortableID(id, native) },
	ValidMedia: wire.CommonMedia,
	Reasoning:  isThinking,
	Resumes:    true,
}

func isThinking(block json.RawMessage) bool {
	kind := gjson.GetBytes(block, "type").Str
	return kind == "thinking" || kind == "redacted_thinking"
}

func writeRequest(to wire.Target, req *model.Request) wire.Object {
	turns := historyRules.Adapt(to, dropAbandoned(to, req))
	messages := make([]wire.Object, len(turns))
	for i, t := range turns {
		if t.Assistant {
			messages[i] = wire.Object{"role": "assistant", "content": writeContent(historyRules.TrimReasoning(t.Parts))}
			continue
		}
		content := lists.Map(t.Results, func(result model.Result) any { return writeResult(&result, writeContent(wire.ResultParts(result))) })
		messages[i] = wire.Object{"role": "user", "content": append(content, writeContent(t.Parts)...)}
	}
	var tools []any
	for _, tool := range req.Tools {
		tools = append(tools, wire.Object{"name": tool.Name, "input_schema": wire.Parameters(tool, wire.AnthropicSchemas)}.SetText("description", tool.Description))
	}

	thinking := gjson.ParseBytes(to.Options["thinking"])
	body := wire.Object{
		"model":      to.Model,
		"messages":   messages,
		"stream":     true,
		"max_tokens": defaultMaxTokens + wire.Tokens(thinking, "budget_tokens"),
	}
	var system []wire.Object
	if !wire.Blank(req.Instructions) {
		system = []wire.Object{{"type": "text", "text": req.Instructions}}
		body["system"] = system
	}
	if to.Cache {
		markForCache(to, system, tools, messages)
	}
	if body.WithOptions(to, tools).HasTools() && req.NoCalls {
		body["tool_choice"] = wire.Object{"type": "none"}
	}
	if thinking.Get("type").Str == "enabled" && !mayThink(turns) {
		delete(body, "thinking")
	}
	return body
}

// dropAbandoned removes the calls of the provider's own tools that a pause left
// open and the conversation then moved past, as when another model took over.
// The API rejects a history that has one.
func dropAbandoned(to wire.Target, req *model.Request) *model.Request {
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
func mayThink(turns []wire.Turn) bool {
	for i, t := range slices.Backward(turns) {
		if !t.Assistant && len(t.Results) == 0 {
			return i == len(turns)-1 || isThinking(turns[i+1].Parts[0].Opaque)
		}
	}
	return true
}

func writeContent(parts []model.Part) []any {
	content := make([]any, len(parts))
	for i, part := range parts {
		switch {
		case wire.StandsAlone(part):
			content[i] = part.Opaque
		case part.Call != nil:
			content[i] = wire.Object{"type": "tool_use", "id": part.Call.ID, "name": part.Call.Name, "input": json.RawMessage(part.Call.Arguments)}.Merge(part.Opaque)
		case part.Media != nil:
			kind := "image"
			if part.Media.Type == wire.PDF {
				kind = "document"
			}
			content[i] = wire.Object{"type": kind, "source": wire.Object{"type": "base64", "media_type": part.Media.Type, "data": part.Media.Data}}
		default:
			content[i] = wire.Object{"type": "text", "text": part.Text}.Merge(part.Opaque)
		}
	}
	return content
}

func writeResult(result *model.Result, content any) wire.Object {
	block := wire.Object{"type": "tool_result", "tool_use_id": result.CallID, "content": content}
	if result.IsError {
		block["is_error"] = true
	}
	return block
}
