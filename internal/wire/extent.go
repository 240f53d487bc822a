package wire

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/money"
)

var (
	// outputLimits are the token limits of all formats. Gemini takes either spelling.
	outputLimits = []string{"max_tokens", "max_completion_tokens", "max_output_tokens", "generationConfig.maxOutputTokens",
		"generationConfig.max_output_tokens", "generation_config.maxOutputTokens", "generation_config.max_output_tokens"}
	answerCounts = []string{"n", "generationConfig.candidateCount", "generation_config.candidate_count"}
	// storedInputs bring in input that the provider keeps or fetches.
	storedInputs = []string{"previous_response_id", "conversation", "prompt", "cachedContent", "cached_content", "mcp_servers", "web_search_options"}
	// clientTools are the kinds of tool that the provider defines and the client runs.
	clientTools = []string{"bash", "text_editor", "computer", "memory", "local_shell", "apply_patch"}
)

// Extent bounds the tokens of a request's body. Like [HostedTools], it looks for the shapes of all formats.
func Extent(body string) money.Extent {
	request := gjson.Parse(body)
	e := extent{money.Extent{Input: money.PreambleTokens + len(body)}}
	// Where a request has two limits, a server may heed either.
	for _, path := range outputLimits {
		e.Output = max(e.Output, Tokens(request, path))
	}
	for _, path := range answerCounts {
		e.Answers = max(e.Answers, Tokens(request, path))
	}
	for _, field := range storedInputs {
		if Present(request.Get(field)) {
			e.Unseen = "the field " + field
		}
	}
	for tool := range Elements(request.Get("tools")) {
		e.addTool(tool)
	}
	for _, field := range []string{"messages", "input", "contents"} {
		e.addContent(request.Get(field))
	}
	return e.Extent
}

type extent struct{ money.Extent }

func (e *extent) addTool(tool gjson.Result) {
	switch kind := tool.Get("type").Str; {
	case kind == "function", kind == "custom", kind == "namespace":
	case IsKind(kind, clientTools), kind == "shell" && cmp.Or(tool.Get("environment.type").Str, "local") == "local":
		e.Input += 2 * money.PreambleTokens // The provider has its definition.
	case kind == "" && tool.Get("name").Exists():
	case kind == "" && !slices.ContainsFunc(tool.Get("@keys").Array(), func(key gjson.Result) bool {
		return key.Str != "functionDeclarations" && key.Str != "function_declarations" && tool.Get(gjson.Escape(key.Str)).Type != gjson.Null
	}):
	default:
		e.Unseen = "a tool that the provider runs"
	}
}

// addContent goes through messages and their parts, but not into a call's arguments or a
// function's response, whose fields mean nothing to the provider.
func (e *extent) addContent(content gjson.Result) {
	if content.IsArray() {
		for part := range Elements(content) {
			e.addContent(part)
		}
		return
	}
	if !content.IsObject() {
		return
	}
	switch kind := content.Get("type").Str; kind {
	case "image", "image_url", "input_image", "computer_screenshot":
		e.Input += money.ImageTokens - len(content.Raw)
		return
	case "document":
		if source := content.Get("source.type").Str; source != "text" && source != "content" {
			e.Unseen = "a file"
		}
	case "file", "input_file", "input_audio", "audio_url", "video_url", "container_upload":
		e.Unseen = "a file"
	case "item_reference", "reasoning", "":
		if Present(content.Get("id")) && !Present(content.Get("role")) && !Present(content.Get("encrypted_content")) {
			e.Unseen = "an item that the provider has stored"
		}
	}
	for key, value := range content.ForEach {
		switch key.Str {
		case "content", "parts", "output", "source":
			e.addContent(value)
		case "functionResponse", "function_response":
			e.addContent(value.Get("parts"))
		case "inlineData", "inline_data", "fileData", "file_data", "audio":
			if value.IsObject() {
				e.Input -= len(value.Raw)
				e.AddMedia(cmp.Or(value.Get("mimeType").Str, value.Get("mime_type").Str))
			}
		}
	}
}
