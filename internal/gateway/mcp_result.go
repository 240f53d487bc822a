package gateway

import (
	"encoding/json"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// linkRevision is the first revision of MCP in which a result may link to a resource.
const linkRevision = "2025-06-18"

// mcpFailure reports a failure as isError, whose text reaches the model in all clients.
func mcpFailure(err error) *mcp.CallToolResult {
	_, _, message := describe(err)
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "belay: " + message}}, IsError: true}
}

// mcpResult returns a finished call as its server gave it, as far as the journal has that.
func (g *Gateway) mcpResult(tool *belay.Tool, call state.Step, revision string) *mcp.CallToolResult {
	var rich event.Rich
	if call.Result.Rich != nil {
		rich = *call.Result.Rich
	}
	if rich.Text != nil { // The client gets the data as data, and not in the text as well.
		call.Result = new(*call.Result)
		call.Result.Text = *rich.Text
	}
	worded := g.word(call)
	result := &mcp.CallToolResult{IsError: worded.IsError}
	if call.Result.Outcome == event.Succeeded && worded.Text == call.Result.Text { // Belay has added nothing.
		result.Content = blocksOf(rich.Blocks, worded.Media, revision)
	}
	if result.Content == nil {
		result.Content = []mcp.Content{&mcp.TextContent{Text: worded.Text}}
		for _, media := range worded.Media {
			result.Content = append(result.Content, mediaBlock(media))
		}
	}
	data := rich.Structured
	if promised := outputSchemaOf(tool); promised != nil && !result.IsError {
		fromServer := call.Result.Outcome == event.Succeeded && call.Result.Route == g.masker.Known(tool.Routes[0].Info().ID)
		switch {
		case data != "" && (fromServer || fits(promised, data)):
		case fits(promised, call.Result.Text):
			data = call.Result.Text
		case !fromServer:
			// A person or a check has given the result. A client that knows the schema would throw away
			// any success that does not fit it, and would say only that the server is broken.
			data, result.IsError = "", true
			result.Content = append([]mcp.Content{&mcp.TextContent{Text: "belay: the call has not failed, and must not be repeated. " +
				"It is marked as an error only because its result lacks the form of the tool's output schema. The result is:"}}, result.Content...)
		}
	}
	if strings.HasPrefix(data, "{") || data != "" && revision > statefulRevision { // Only an object would do before.
		result.StructuredContent = json.RawMessage(data)
	}
	return result
}

// outputSchemaOf returns the schema that a tool is listed with, or nil. Clients refuse a whole list for one that is odd.
func outputSchemaOf(tool *belay.Tool) *schema.Schema {
	if len(tool.Routes) == 0 || gjson.GetBytes(tool.OutputSchema, "type").Str != "object" {
		return nil
	}
	compiled, err := schema.Compile(tool.OutputSchema)
	if err != nil {
		return nil
	}
	return compiled
}

func fits(form *schema.Schema, text string) bool {
	value, err := schema.Parse(text)
	return err == nil && form.Validate(value) == nil
}

// blocksOf puts the media back into the blocks of a result. It returns nil if there are no blocks, or some are unusable.
func blocksOf(blocks string, media []model.Media, revision string) []mcp.Content {
	var whole []string
	for _, block := range gjson.Parse(blocks).Array() {
		raw, path := block.Raw, "data"
		if block.Get("resource").Exists() {
			path = "resource.blob"
		}
		switch {
		case block.Get("type").Str == "resource_link" && revision < linkRevision:
			raw, _ = sjson.Set(`{"type":"text"}`, "text", raw)
		case !block.Get("media").Bool():
		case len(media) == 0:
			return nil
		default:
			encoded, _ := json.Marshal(media[0].Data)
			raw, _ = sjson.SetRaw(raw, path, string(encoded))
			media = media[1:]
		}
		whole = append(whole, raw)
	}
	var result mcp.CallToolResult
	if len(whole) == 0 || json.Unmarshal([]byte(`{"content":[`+strings.Join(whole, ",")+`]}`), &result) != nil {
		return nil
	}
	return result.Content
}

func mediaBlock(media model.Media) mcp.Content {
	switch kind, _, _ := strings.Cut(media.Type, "/"); kind {
	case "image":
		return &mcp.ImageContent{MIMEType: media.Type, Data: media.Data}
	case "audio":
		return &mcp.AudioContent{MIMEType: media.Type, Data: media.Data}
	}
	return &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "belay:result", MIMEType: media.Type, Blob: media.Data}}
}
