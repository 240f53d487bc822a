package wire

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/model"
)

// Gemini is the format of Google's generateContent. The model's name and the
// wish for a stream go in the URL.
var Gemini = &Format{
	Name:       "Gemini",
	Reserved:   []string{"model", "contents", "systemInstruction", "system_instruction", "stream"},
	request:    geminiRequest,
	newDecoder: newGeminiDecoder,
}

// Gemini pairs calls and results by order. The only ids that it is sent are
// its own, which are kept with the signatures.
var geminiRules = rules{
	validID:    func(id string, _ bool) bool { return id != "" },
	validMedia: geminiMedia,
	reasoning:  always,
}

func geminiMedia(mediaType string) bool {
	kind, _, _ := strings.Cut(mediaType, "/")
	return kind == "audio" || kind == "video" ||
		slices.Contains([]string{"image/png", "image/jpeg", "image/webp", "image/heic", "image/heif", pdf}, mediaType)
}

func geminiRequest(to Target, req *model.Request) object {
	var contents []object
	// native holds the ids that Gemini gave to calls.
	native := map[string]bool{}
	for _, t := range geminiRules.adapt(to, req) {
		if t.assistant {
			contents = append(contents, object{"role": "model", "parts": geminiAnswer(t.parts, native)})
		} else {
			contents = append(contents, object{"role": "user", "parts": geminiInput(t, native)})
		}
	}
	var functions []object
	for _, tool := range req.Tools {
		// The field "parameters" takes only a subset of JSON Schema.
		functions = append(functions, object{"name": tool.Name, "parametersJsonSchema": parameters(tool)}.setText("description", tool.Description))
	}
	var tools []any
	if len(functions) > 0 {
		tools = append(tools, object{"functionDeclarations": functions})
	}

	body := object{"contents": contents}.withOptions(to, tools)
	if !blank(req.Instructions) {
		body["systemInstruction"] = object{"parts": []object{{"text": req.Instructions}}}
	}
	if req.NoCalls && len(functions) > 0 {
		// The API takes either spelling, but not both.
		config := object{}.merge(to.Options["tool_config"]).merge(to.Options["toolConfig"])
		delete(body, "tool_config")
		delete(config, "function_calling_config")
		config["functionCallingConfig"] = object{"mode": "NONE"}
		body["toolConfig"] = config
	}
	return body
}

func geminiAnswer(parts []model.Part, native map[string]bool) []any {
	// Gemini signs only the first call of an answer.
	first := slices.IndexFunc(parts, func(part model.Part) bool { return part.Call != nil })
	unsigned := first >= 0 && !gjson.GetBytes(parts[first].Opaque, "thoughtSignature").Exists()

	sent := make([]any, len(parts))
	for i, part := range parts {
		switch call := part.Call; {
		case standsAlone(part):
			sent[i] = part.Opaque
		case call != nil:
			opaque := gjson.ParseBytes(part.Opaque)
			function := object{"name": call.Name, "args": json.RawMessage(call.Arguments)}
			if opaque.Get("id").Exists() {
				function["id"], native[call.ID] = call.ID, true
			}
			signed := pick(opaque, "thoughtSignature")
			if unsigned && len(signed) == 0 {
				signed["thoughtSignature"] = unsignedCall
			}
			signed["functionCall"] = function
			sent[i] = signed
		default:
			sent[i] = geminiPart(part).merge(part.Opaque)
		}
	}
	return sent
}

func geminiInput(t turn, native map[string]bool) []object {
	var sent []object
	// Only some models take media inside a result, and all take it after.
	var rest []model.Part
	for _, result := range t.results {
		key := "output"
		if result.IsError {
			key = "error"
		}
		response := object{"name": result.Name, "response": object{key: result.Text}}
		if native[result.CallID] {
			response["id"] = result.CallID
		}
		sent = append(sent, object{"functionResponse": response})
		rest = append(rest, attachments(result)...)
	}
	for _, part := range append(rest, t.parts...) {
		sent = append(sent, geminiPart(part))
	}
	return sent
}

func geminiPart(part model.Part) object {
	if part.Media != nil {
		return object{"inlineData": object{"mimeType": part.Media.Type, "data": part.Media.Data}}
	}
	return object{"text": part.Text}
}
