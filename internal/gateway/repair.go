package gateway

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/repair"
	"github.com/belay/belay/internal/picture"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// This file shows package repair the pieces of a client's request, and makes its edits in the client's
// own JSON. The formats' shapes do not overlap, so one walk serves them all.

// repaired returns a request and its history with a visitor's edits.
func repaired(d wire.Dialect, req *wire.Request, items []wire.Item, visit repair.Visitor) (*wire.Request, []wire.Item) {
	answered := 0
	for i, item := range items {
		if item.Role == wire.Assistant {
			answered = i + 1
		}
	}
	typed := req.Forced || slices.ContainsFunc(gjson.GetMany(req.Body, typedOutput...), gjson.Result.Exists)
	var kept []wire.Item
	for i, item := range items {
		e := editor{dialect: d, visit: visit, owner: strings.Join(item.Calls, " "), where: repair.Piece{Fresh: i >= answered}}
		e.where.Asked = e.where.Fresh && item.Role == wire.User && !item.Aside
		e.where.Essential = e.where.Asked && typed && !slices.ContainsFunc(items[answered:], func(it wire.Item) bool { return it.Role == wire.Result })
		kept = append(kept, e.item(item)...)
	}
	edited := *req
	edited.Body = editTools(req.Body, "tools", visit)
	return &edited, kept
}

// typedOutput are the fields by which a request asks for an answer that satisfies a schema.
var typedOutput = []string{"response_format.json_schema", "text.format.schema", "output_config.format", "output_format",
	"generationConfig.responseSchema", "generationConfig.responseJsonSchema"}

// editor edits one item of a history.
type editor struct {
	dialect wire.Dialect
	visit   repair.Visitor
	// owner tells the item's media from the same bytes in the result of another call.
	owner string
	where repair.Piece
}

func (e editor) item(item wire.Item) []wire.Item {
	isReasoning := item.Role == wire.Reference && strings.HasPrefix(item.Marks[0], "rs_")
	if isReasoning && e.visit(repair.Piece{Part: failure.PartReasoning, Key: schema.Digest(item.Calls, item.Marks)}) != "" {
		return nil
	}
	if item.Role == wire.Assistant {
		bare, digest := e.dialect.Foreign(item), schema.DigestText("", item.Raw)
		key := digest
		if len(item.Calls)+len(item.Marks) > 0 { // These stay when the client moves a cache marker.
			key = schema.Digest(item.Calls, item.Marks)
		}
		if (len(bare) == 0 || schema.DigestText("", bare[0].Raw) != digest) && e.visit(repair.Piece{Part: failure.PartReasoning, Key: key}) != "" {
			if len(bare) == 0 {
				return nil
			}
			item = bare[0]
		}
		item.Raw = e.filled(item.Raw)
	}
	parts, attached := e.value(gjson.Parse(item.Raw), 0), item.Attached
	item.Raw, item.Attached = parts[0], nil
	for _, part := range attached {
		item.Attached = append(item.Attached, e.value(gjson.Parse(part), 0)...)
	}
	if len(parts) > 1 {
		return []wire.Item{item, {Raw: parts[1], Role: item.Role, Aside: item.Aside}}
	}
	return []wire.Item{item}
}

// filled returns an answer of Chat Completions with the placeholders that its calls need.
func (e editor) filled(message string) string {
	if !gjson.Get(message, "tool_calls.0").IsObject() {
		return message
	}
	if gjson.Get(message, repair.ReasoningContent).Str == "" && repair.Fills(e.visit, repair.ReasoningContent) {
		message = wire.Set(message, repair.ReasoningContent, repair.NoReasoning)
	}
	if !gjson.Get(message, "tool_calls.0.extra_content").IsObject() && repair.Fills(e.visit, repair.ThoughtSignature) {
		message = wire.Set(message, "tool_calls.0.extra_content", wire.Object{"google": wire.Object{repair.ThoughtSignature: wire.UnsignedCall}})
	}
	return message
}

// containers are the fields that hold further parts. What lies under any other is a tool's own data.
var containers = []string{"content", "parts", "output", "tool_calls", "functionResponse", "function_response"}

// value returns some JSON with its edits. A scaled image is followed by a part that says so.
func (e editor) value(value gjson.Result, depth int) []string {
	const deepest = 8
	raw := value.Raw
	switch {
	case depth > deepest:
	case value.IsArray():
		var was, now []string
		for element := range wire.Elements(value) {
			was, now = append(was, element.Raw), append(now, e.value(element, depth+1)...)
		}
		if !slices.Equal(was, now) {
			raw = "[" + strings.Join(now, ",") + "]"
		}
	case value.IsObject():
		if shape, ok := mediaShapeOf(value); ok {
			return e.media(value, shape)
		}
		raw = e.arguments(value)
		for _, field := range containers {
			if inner := value.Get(field); inner.Type == gjson.JSON {
				if edited := e.value(inner, depth+1)[0]; edited != inner.Raw {
					raw = wire.Set(raw, field, wire.Raw(edited))
				}
			}
		}
	}
	return []string{raw}
}

func (e editor) arguments(call gjson.Result) string {
	path := map[string]string{"function": "function.arguments", "function_call": "arguments", "tool_use": "input", "": "functionCall.args"}[call.Get("type").Str]
	arguments := call.Get(path)
	if path == "" || !arguments.Exists() {
		return call.Raw
	}
	text := arguments.String()
	if e.visit(repair.Piece{Part: failure.PartArguments, Key: schema.DigestText(e.owner, text), Text: text}) == "" {
		return call.Raw
	}
	if arguments.Type == gjson.String {
		return wire.Set(call.Raw, path, repair.Abridged(text, repair.KeptArguments))
	}
	return wire.Set(call.Raw, path, wire.Raw(repair.Abridged(text, repair.KeptArguments)))
}

// mediaShape is where a part keeps its media.
type mediaShape struct {
	// data is the path of a data URL, or of bare base64 if there is a path for mediaType too. It is
	// empty for media that is never an image.
	data, mediaType string
	// textType is the type of a text part in the same place. Gemini's parts have none.
	textType string
}

var mediaShapes = map[string]mediaShape{
	"image_url": {data: "image_url.url", textType: "text"}, "file": {textType: "text"}, "input_audio": {textType: "text"},
	"input_image": {data: "image_url", textType: "input_text"}, "input_file": {textType: "input_text"},
	"computer_screenshot": {data: "image_url"},
	"image":               {data: "source.data", mediaType: "source.media_type", textType: "text"}, "document": {textType: "text"},
}

func mediaShapeOf(part gjson.Result) (mediaShape, bool) {
	for _, field := range []string{"inlineData", "inline_data", "fileData", "file_data"} {
		if blob := part.Get(field); blob.IsObject() {
			shape := mediaShape{data: field + ".data", mediaType: field + ".mimeType"}
			if blob.Get("mime_type").Exists() {
				shape.mediaType = field + ".mime_type"
			}
			return shape, true
		}
	}
	shape, ok := mediaShapes[part.Get("type").Str]
	return shape, ok
}

func (s mediaShape) read(part gjson.Result) model.Media {
	mediaType, encoded := part.Get(s.mediaType).Str, part.Get(s.data).Str
	if s.mediaType == "" {
		mediaType, encoded, _ = strings.Cut(strings.TrimPrefix(encoded, "data:"), ";base64,")
	}
	// Google's client writes the alphabet for URLs. Media that is not base64 is left with no data.
	data, _ := base64.StdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(encoded))
	return model.Media{Type: mediaType, Data: data}
}

func (s mediaShape) write(part string, media model.Media) string {
	encoded := base64.StdEncoding.EncodeToString(media.Data)
	if s.mediaType == "" {
		return wire.Set(part, s.data, "data:"+media.Type+";base64,"+encoded)
	}
	return wire.Set(wire.Set(part, s.data, encoded), s.mediaType, media.Type)
}

func (e editor) media(part gjson.Result, shape mediaShape) []string {
	text := func(words string) string {
		return wire.Encode(wire.Object{"text": words}.SetText("type", shape.textType))
	}
	piece := e.where
	piece.Part, piece.Key, piece.Media = failure.PartMedia, schema.Digest(e.owner, wire.PartText(part)), shape.read(part)
	piece.Essential = piece.Essential || part.Get("type").Str == "computer_screenshot" // Its place can hold no text.
	switch e.visit(piece) {
	case event.DropMedia:
		return []string{text(repair.LeftOut)}
	case event.FitImage:
		if fitted := picture.Fit(piece.Media); fitted != nil && fitted.Note != "" {
			return []string{shape.write(part.Raw, fitted.Media), text(fitted.Note)}
		} else if fitted != nil {
			return []string{shape.write(part.Raw, fitted.Media)}
		}
	}
	return []string{part.Raw}
}

// editTools edits a list of tools in a document.
func editTools(document, list string, visit repair.Visitor) string {
	edited := false
	result := wire.EditEach(document, list, func(tool gjson.Result) string {
		raw := editTool(tool, visit)
		edited = edited || raw != tool.Raw
		return raw
	})
	if !edited {
		return document
	}
	return result
}

func editTool(tool gjson.Result, visit repair.Visitor) string {
	for _, list := range []string{"functionDeclarations", "function_declarations"} {
		if tool.Get(list).IsArray() {
			return editTools(tool.Raw, list, visit)
		}
	}
	at := ""
	if tool.Get("function").IsObject() {
		at = "function."
	}
	field := ""
	for _, name := range []string{"parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema"} {
		if tool.Get(at + name).Exists() {
			field = at + name
		}
	}
	// A tool without a schema is shown too, because providers name a tool by its place in the list.
	offered := model.Tool{Name: cmp.Or(tool.Get(at+"name").Str, tool.Get("type").Str), Description: tool.Get(at + "description").Str, Parameters: wire.Raw(tool.Get(field).Raw)}
	if offered.Name == "" {
		return tool.Raw
	}
	edited := repair.Tool(offered, visit)
	raw := tool.Raw
	if edited.Description != offered.Description && (field != "" || offered.Description != "") {
		raw = wire.Set(raw, at+"description", edited.Description)
	}
	if field == "" || string(edited.Parameters) == string(offered.Parameters) {
		return raw
	}
	raw = wire.Set(raw, field, edited.Parameters)
	if tool.Get(at + "strict").Bool() { // Strict mode would reject what is left.
		raw = wire.Set(raw, at+"strict", false)
	}
	return raw
}
