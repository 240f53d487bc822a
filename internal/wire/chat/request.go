// Package chat reads and writes OpenAI's Chat Completions format.
package chat

import (
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Format is OpenAI's Chat Completions format, with the dialects of the servers
// that imitate it.
var Format = &wire.Format{
	Name:       "OpenAI Chat Completions",
	Reserved:   []string{"model", "messages", "stream"},
	Write:      writeRequest,
	NewDecoder: func() wire.Decoder { return newDecoder() },
}

// quirks names the servers that demand more of a history than OpenAI does.
type quirks struct {
	// Mistral's models, wherever they are served, want ids of nine letters and
	// digits, and no user message straight after a tool's.
	mistral bool
	// Gemini wants a signature on calls.
	gemini bool
	// DeepSeek's own API wants reasoning_content beside calls.
	deepSeek bool
}

var (
	mistralModel = regexp.MustCompile(`(?i)(mis|mix|minis|magis|codes|devs|pix|vox)tral`)
	mistralID    = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)
)

func writeRequest(to wire.Target, req *model.Request) wire.Object {
	mistralAPI := strings.HasSuffix(to.Host, ".mistral.ai")
	server := quirks{
		mistral:  mistralAPI || mistralModel.MatchString(to.Model),
		gemini:   strings.Contains(strings.ToLower(to.Model), "gemini"),
		deepSeek: to.Host == "api.deepseek.com",
	}
	accepts := wire.HistoryRules{ValidID: server.validID, ValidMedia: wire.CommonMedia, Reasoning: wire.Always}

	var messages []wire.Object
	if !wire.Blank(req.Instructions) {
		messages = append(messages, wire.Object{"role": "system", "content": req.Instructions})
	}
	for _, t := range accepts.Adapt(to, req) {
		if t.Assistant {
			messages = append(messages, server.answer(t.Parts))
		} else {
			messages = append(messages, server.input(t)...)
		}
	}
	var tools []any
	for _, tool := range req.Tools {
		function := wire.Object{"name": tool.Name, "parameters": wire.Parameters(tool, wire.OpenAISchemas(to))}.SetText("description", tool.Description)
		tools = append(tools, wire.Object{"type": "function", "function": function})
	}

	body := wire.Object{"model": to.Model, "messages": messages, "stream": true}
	if !mistralAPI { // It reports usage unasked, and rejects unknown fields.
		body["stream_options"] = wire.Object{"include_usage": true}
	}
	if body.WithOptions(to, tools).HasTools() && req.NoCalls {
		body["tool_choice"] = "none"
	}
	return body
}

func (d quirks) validID(id string, native bool) bool {
	if d.mistral {
		return mistralID.MatchString(id)
	}
	return wire.PortableID(id, native)
}

func (d quirks) answer(parts []model.Part) wire.Object {
	message := wire.Object{"role": "assistant", "content": nil}.SetText("content", model.Text(parts))
	for _, part := range parts {
		if part.Call == nil {
			message.Merge(part.Opaque)
		}
	}
	calls := writeCalls(parts)
	if len(calls) == 0 {
		return message
	}
	message["tool_calls"] = calls
	if d.gemini && calls[0]["extra_content"] == nil && message["reasoning_details"] == nil {
		for _, call := range calls {
			if call["extra_content"] == nil {
				call["extra_content"] = wire.Object{"google": wire.Object{"thought_signature": wire.UnsignedCall}}
			}
		}
	}
	if d.deepSeek && message["reasoning_content"] == nil {
		message["reasoning_content"] = ""
	}
	return message
}

func (d quirks) input(t wire.Turn) []wire.Object {
	var messages []wire.Object
	var parts []model.Part
	for _, result := range t.Results {
		messages = append(messages, wire.Object{"role": "tool", "tool_call_id": result.CallID, "content": result.Text})
		// A tool's message holds only text.
		parts = append(parts, wire.Attachments(result)...)
	}
	parts = append(parts, t.Parts...)
	if len(parts) == 0 {
		return messages
	}
	if d.mistral && len(messages) > 0 {
		messages = append(messages, wire.Object{"role": "assistant", "content": "I have the results."})
	}
	return append(messages, wire.Object{"role": "user", "content": writeContent(parts)})
}

// writeContent is a string where that will do, since not every server takes a
// list.
func writeContent(parts []model.Part) any {
	if !slices.ContainsFunc(parts, func(part model.Part) bool { return part.Media != nil }) {
		texts := lists.Map(parts, func(part model.Part) string { return part.Text })
		return strings.Join(texts, "\n\n")
	}
	content := make([]wire.Object, len(parts))
	for i, part := range parts {
		switch {
		case part.Media == nil:
			content[i] = wire.Object{"type": "text", "text": part.Text}
		case part.Media.Type == wire.PDF:
			content[i] = wire.Object{"type": "file", "file": wire.Object{"filename": wire.PDFName, "file_data": wire.DataURL(*part.Media)}}
		default:
			content[i] = wire.Object{"type": "image_url", "image_url": wire.Object{"url": wire.DataURL(*part.Media)}}
		}
	}
	return content
}

func writeCalls(parts []model.Part) []wire.Object {
	var calls []wire.Object
	for _, part := range parts {
		if call := part.Call; call != nil {
			function := wire.Object{"name": call.Name, "arguments": call.Arguments}
			calls = append(calls, wire.Object{"id": call.ID, "type": "function", "function": function}.Merge(part.Opaque))
		}
	}
	return calls
}
