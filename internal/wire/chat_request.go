package wire

import (
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/model"
)

// Chat is OpenAI's Chat Completions format, with the dialects of the servers
// that imitate it.
var Chat = &Format{
	Name:       "OpenAI Chat Completions",
	Reserved:   []string{"model", "messages", "stream"},
	request:    chatRequest,
	newDecoder: newChatDecoder,
}

// chatDialect names the servers that demand more of a history than OpenAI does.
type chatDialect struct {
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

func chatRequest(to Target, req *model.Request) object {
	mistralAPI := strings.HasSuffix(to.Host, ".mistral.ai")
	dialect := chatDialect{
		mistral:  mistralAPI || mistralModel.MatchString(to.Model),
		gemini:   strings.Contains(strings.ToLower(to.Model), "gemini"),
		deepSeek: to.Host == "api.deepseek.com",
	}
	accepts := rules{validID: dialect.validID, validMedia: commonMedia, reasoning: always}

	var messages []object
	if !blank(req.Instructions) {
		messages = append(messages, object{"role": "system", "content": req.Instructions})
	}
	for _, t := range accepts.adapt(to, req) {
		if t.assistant {
			messages = append(messages, dialect.answer(t.parts))
		} else {
			messages = append(messages, dialect.input(t)...)
		}
	}
	var tools []any
	for _, tool := range req.Tools {
		function := object{"name": tool.Name, "parameters": parameters(tool)}.setText("description", tool.Description)
		tools = append(tools, object{"type": "function", "function": function})
	}

	body := object{"model": to.Model, "messages": messages, "stream": true}
	if !mistralAPI { // It reports usage unasked, and rejects unknown fields.
		body["stream_options"] = object{"include_usage": true}
	}
	if body.withOptions(to, tools).hasTools() && req.NoCalls {
		body["tool_choice"] = "none"
	}
	return body
}

func (d chatDialect) validID(id string, native bool) bool {
	if d.mistral {
		return mistralID.MatchString(id)
	}
	return portableID(id, native)
}

func (d chatDialect) answer(parts []model.Part) object {
	message := object{"role": "assistant", "content": nil}.setText("content", model.Text(parts))
	var calls []object
	for _, part := range parts {
		if call := part.Call; call != nil {
			function := object{"name": call.Name, "arguments": call.Arguments}
			calls = append(calls, object{"id": call.ID, "type": "function", "function": function}.merge(part.Opaque))
		} else {
			message.merge(part.Opaque)
		}
	}
	if len(calls) == 0 {
		return message
	}
	message["tool_calls"] = calls
	if d.gemini && calls[0]["extra_content"] == nil && message["reasoning_details"] == nil {
		for _, call := range calls {
			if call["extra_content"] == nil {
				call["extra_content"] = object{"google": object{"thought_signature": unsignedCall}}
			}
		}
	}
	if d.deepSeek && message["reasoning_content"] == nil {
		message["reasoning_content"] = ""
	}
	return message
}

func (d chatDialect) input(t turn) []object {
	var messages []object
	var parts []model.Part
	for _, result := range t.results {
		messages = append(messages, object{"role": "tool", "tool_call_id": result.CallID, "content": result.Text})
		// A tool's message holds only text.
		parts = append(parts, attachments(result)...)
	}
	parts = append(parts, t.parts...)
	if len(parts) == 0 {
		return messages
	}
	if d.mistral && len(messages) > 0 {
		messages = append(messages, object{"role": "assistant", "content": "I have the results."})
	}
	return append(messages, object{"role": "user", "content": chatContent(parts)})
}

// attachments returns a result's media as parts for the user's turn.
func attachments(result model.Result) []model.Part {
	if len(result.Media) == 0 {
		return nil
	}
	return append([]model.Part{{Text: "Attached to the result of " + result.Name + ":"}}, mediaParts(result.Media)...)
}

func mediaParts(media []model.Media) []model.Part {
	parts := make([]model.Part, len(media))
	for i := range media {
		parts[i].Media = &media[i]
	}
	return parts
}

// chatContent is a string where that will do, since not every server takes a
// list.
func chatContent(parts []model.Part) any {
	if !slices.ContainsFunc(parts, func(part model.Part) bool { return part.Media != nil }) {
		texts := make([]string, len(parts))
		for i, part := range parts {
			texts[i] = part.Text
		}
		return strings.Join(texts, "\n\n")
	}
	content := make([]object, len(parts))
	for i, part := range parts {
		switch {
		case part.Media == nil:
			content[i] = object{"type": "text", "text": part.Text}
		case part.Media.Type == pdf:
			content[i] = object{"type": "file", "file": object{"filename": pdfName, "file_data": dataURL(*part.Media)}}
		default:
			content[i] = object{"type": "image_url", "image_url": object{"url": dataURL(*part.Media)}}
		}
	}
	return content
}
