package wire

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// What each format's own provider asks of a tool's schema.
const (
	AnthropicSchemas = schema.PlainNames
	GeminiSchemas    = schema.NoBooleans | schema.PlainRefs | schema.KnownRequired
	openAISchemas    = schema.PlainTop | schema.Items
)

var openAIModel = regexp.MustCompile(`^(openai[/.]|ft:)?(gpt-\d|o\d|chatgpt|codex)`)

// OpenAISchemas returns what a server of one of OpenAI's formats asks of a tool's schema. Any
// may be a proxy for OpenAI. The model's name tells if another provider's demands come on top.
func OpenAISchemas(to Target) schema.Demand {
	switch name := strings.ToLower(to.Model); {
	case strings.Contains(name, "claude"):
		return openAISchemas | AnthropicSchemas
	case strings.Contains(name, "gemini"):
		return openAISchemas | GeminiSchemas
	case strings.Contains(name, "grok"):
		return openAISchemas | schema.NoBooleans | schema.PlainEnums
	case openAIModel.MatchString(name), to.Host == "api.openai.com", strings.HasSuffix(to.Host, ".openai.azure.com"):
		return openAISchemas | schema.PlainPatterns
	}
	return openAISchemas | schema.NoBooleans // as llama.cpp and Ollama do
}

// Parameters returns a tool's schema as a provider accepts it. That includes two keywords which
// they demand even of a tool without arguments. The rest keeps its order, which models follow.
func Parameters(tool model.Tool, demands schema.Demand) json.RawMessage {
	text := strings.TrimSpace(string(schema.Adapt(tool.Parameters, demands)))
	if !strings.HasPrefix(text, "{") {
		text = "{}"
	}
	for _, field := range [][2]string{{"properties", "{}"}, {"type", `"object"`}} {
		if gjson.Get(text, field[0]).Exists() {
			continue
		}
		rest := strings.TrimSpace(text[1:])
		if rest != "}" {
			rest = "," + rest
		}
		text = `{"` + field[0] + `":` + field[1] + rest
	}
	return json.RawMessage(text)
}
