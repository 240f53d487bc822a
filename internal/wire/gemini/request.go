// Package gemini reads and writes the format of Google's generateContent.
package gemini

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Format is the format of Google's generateContent. The model's name and the
// wish for a stream go in the URL.
var Format = &wire.Format{
	Name:       "Gemini",
	Reserved:   []string{"model", "contents", "systemInstruction", "system_instruction", "stream"},
	Write:      writeRequest,
	NewDecoder: func() wire.Decoder { return new(decoder) },
}

// Gemini pairs calls and results by order. The only ids that it is sent are
// its own, which are kept with the signatures.
var historyRules = wire.HistoryRules{
	ValidID:    func(id string, _ bool) bool { return id != "" },
	ValidMedia: readsMedia,
	Reasoning:  wire.Always,
}

func readsMedia(mediaType string) bool {
	kind, _, _ := strings.Cut(mediaType, "/")
	return kind == "audio" || kind == "video" ||
		slices.Contains([]string{"image/png", "image/jpeg", "image/webp", "image/heic", "image/heif", wire.PDF}, mediaType)
}

// namePrefix goes before the name of a tool that starts with a digit or a hyphen, which Gemini
// does not allow. The decoder takes it off again.
const namePrefix = "_tool_"

func startsOddly(name string) bool { return strings.IndexAny(name, "0123456789-") == 0 }

func wireName(name string) string {
	if startsOddly(name) {
		return namePrefix + name
	}
	return name
}

func ownName(sent string) string {
	if name := strings.TrimPrefix(sent, namePrefix); startsOddly(name) {
		return name
	}
	return sent
}

func writeRequest(to wire.Target, req *model.Request) wire.Object {
	var contents []wire.Object
	// native holds the ids that Gemini gave to calls.
	native := map[string]bool{}
	for _, t := range historyRules.Adapt(to, req) {
		if t.Assistant {
			contents = append(contents, wire.Object{"role": "model", "parts": writeAnswer(t.Parts, native)})
		} else {
			contents = append(contents, wire.Object{"role": "user", "parts": writeInput(t, native)})
		}
	}
	var functions []wire.Object
	for _, tool := range req.Tools {
		// The field "parameters" takes only a subset of JSON Schema.
		functions = append(functions, wire.Object{"name": wireName(tool.Name), "parametersJsonSchema": wire.Parameters(tool, wire.GeminiSchemas)}.SetText("description", tool.Description))
	}
	var tools []any
	if len(functions) > 0 {
		tools = append(tools, wire.Object{"functionDeclarations": functions})
	}

	if req.NoCalls { // The mode NONE below covers only functions.
		to.Options = withoutMCPServers(to.Options)
	}
	body := wire.Object{"contents": contents}.WithOptions(to, tools)
	if !wire.Blank(req.Instructions) {
		body["systemInstruction"] = wire.Object{"parts": []wire.Object{{"text": req.Instructions}}}
	}
	if req.NoCalls && len(functions) > 0 {
		// The API takes either spelling, but not both.
		config := wire.Object{}.Merge(to.Options["tool_config"]).Merge(to.Options["toolConfig"])
		delete(body, "tool_config")
		delete(config, "function_calling_config")
		config["functionCallingConfig"] = wire.Object{"mode": "NONE"}
		body["toolConfig"] = config
	}
	return body
}

// withoutMCPServers returns options whose tools include no MCP server.
func withoutMCPServers(options map[string]json.RawMessage) map[string]json.RawMessage {
	var tools []json.RawMessage
	for tool := range wire.Elements(gjson.ParseBytes(options["tools"])) {
		if rest := wire.Remove(tool.Raw, "mcpServers", "mcp_servers"); len(gjson.Parse(rest).Map()) > 0 {
			tools = append(tools, wire.Raw(rest))
		}
	}
	kept := maps.Clone(options)
	if kept["tools"] != nil {
		kept["tools"] = wire.Raw(wire.Encode(tools))
	}
	return kept
}

func writeAnswer(parts []model.Part, native map[string]bool) []any {
	// Gemini signs only the first call of an answer.
	first := slices.IndexFunc(parts, func(part model.Part) bool { return part.Call != nil })
	unsigned := first >= 0 && !gjson.GetBytes(parts[first].Opaque, "thoughtSignature").Exists()

	sent := make([]any, len(parts))
	for i, part := range parts {
		switch call := part.Call; {
		case wire.StandsAlone(part):
			sent[i] = part.Opaque
		case call != nil:
			opaque := gjson.ParseBytes(part.Opaque)
			function := wire.Object{"name": wireName(call.Name), "args": json.RawMessage(call.Arguments)}
			if opaque.Get("id").Exists() {
				function["id"], native[call.ID] = call.ID, true
			}
			signed := wire.Pick(opaque, "thoughtSignature")
			if unsigned && len(signed) == 0 {
				signed["thoughtSignature"] = wire.UnsignedCall
			}
			signed["functionCall"] = function
			sent[i] = signed
		default:
			sent[i] = writePart(part).Merge(part.Opaque)
		}
	}
	return sent
}

func writeInput(t wire.Turn, native map[string]bool) []wire.Object {
	var sent []wire.Object
	// Only some models take media inside a result, and all take it after.
	var rest []model.Part
	for _, result := range t.Results {
		key := "output"
		if result.IsError {
			key = "error"
		}
		response := wire.Object{"name": wireName(result.Name), "response": wire.Object{key: result.Text}}
		if native[result.CallID] {
			response["id"] = result.CallID
		}
		sent = append(sent, wire.Object{"functionResponse": response})
		rest = append(rest, wire.Attachments(result)...)
	}
	for _, part := range append(rest, t.Parts...) {
		sent = append(sent, writePart(part))
	}
	return sent
}

func writePart(part model.Part) wire.Object {
	if part.Media != nil {
		return wire.Object{"inlineData": wire.Object{"mimeType": part.Media.Type, "data": part.Media.Data}}
	}
	return wire.Object{"text": part.Text}
}
