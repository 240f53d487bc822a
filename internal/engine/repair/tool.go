package repair

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// longestDescription is the limit of Azure's older API versions.
const longestDescription = 1024

// Tool shows a visitor a tool, and returns it as it is to be offered. Its calls are still checked
// against the original.
func Tool(tool model.Tool, visit Visitor) model.Tool {
	text := string(tool.Parameters)
	switch visit(Piece{Part: failure.PartSchema, Key: schema.DigestText(tool.Name, text), Text: text, Name: tool.Name,
		Wordy: len(tool.Description) > longestDescription}) {
	case event.CutDescription:
		tool.Description = strings.ToValidUTF8(tool.Description[:min(len(tool.Description), longestDescription)], "")
	case event.AdaptSchema:
		tool.Parameters = json.RawMessage(adapted(text))
	case event.LoosenSchema:
		tool.Description = strings.TrimSpace(tool.Description + "\nIts arguments must satisfy this JSON Schema: " + mask.Cut(text, keptSchema))
		tool.Parameters = loosened(adapted(text))
	}
	return tool
}

// adapted returns a schema as the strictest of all providers would want it.
func adapted(text string) string {
	return string(schema.Adapt(json.RawMessage(text), ^schema.Demand(0)))
}

// loosened keeps only the names of a schema's properties, and their types where those are simple. Some
// servers let a model write no property that the schema does not name.
func loosened(text string) json.RawMessage {
	properties := map[string]map[string]string{}
	for name, property := range gjson.Get(text, "properties").Map() {
		properties[name] = map[string]string{}
		if kind := property.Get("type").Str; slices.Contains([]string{"string", "number", "integer", "boolean"}, kind) {
			properties[name]["type"] = kind
		}
	}
	plain, _ := json.Marshal(map[string]any{"type": "object", "properties": properties})
	return plain
}
