package gemini

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// This file is the format's [wire.Translator].

var (
	sampling      = []string{wire.Temperature, wire.TopP, wire.TopK, wire.Seed, wire.FrequencyPenalty, wire.PresencePenalty}
	requestFields = wire.Fields{
		Read:     []string{"contents", "system_instruction", "tools", "tool_config", "generation_config"},
		Unneeded: []string{"model", "labels", "store", "service_tier"},
		Hints:    []string{"safety_settings"},
	}
	generationFields = wire.Fields{
		Read: append([]string{"max_output_tokens", "stop_sequences", "candidate_count", "response_modalities", "response_mime_type", "response_schema",
			"response_json_schema"}, sampling...),
		Hints: []string{"thinking_config", "media_resolution"},
	}
)

func (dialect) Export(p *wire.Portable, body gjson.Result, items []wire.Item) {
	requestFields.Check(p, body, snake)
	exportSettings(p, field(body, "generationConfig"))
	exportTools(p, body)
	system := field(body, "systemInstruction")
	p.Instruct(system.Str)
	for _, part := range system.Get("parts").Array() {
		p.System(exportPart(p, part))
	}
	for _, item := range items {
		exportItem(p, item)
	}
}

func exportSettings(p *wire.Portable, config gjson.Result) {
	generationFields.Check(p, config, snake)
	for _, name := range sampling {
		p.Sample(name, field(config, camel(name)))
	}
	p.Limit(field(config, "maxOutputTokens"))
	p.StopAt(field(config, "stopSequences"))
	if field(config, "candidateCount").Int() > 1 {
		p.Refuse("a candidateCount above 1")
	}
	for _, modality := range field(config, "responseModalities").Array() {
		if !strings.EqualFold(modality.Str, "text") {
			p.Refuse("the modality %.60q", modality.String())
		}
	}
	switch kind := field(config, "responseMimeType").Str; kind {
	case "", "text/plain":
	case "application/json":
		p.Output = new(wire.Output)
		if schema := schemaOf(p, config, "responseJsonSchema", "responseSchema"); schema.IsObject() {
			p.Output.Schema = wire.Raw(schema.Raw)
		}
	default:
		p.Refuse("the output format %.60q", kind)
	}
}

func exportTools(p *wire.Portable, body gjson.Result) {
	for _, tool := range body.Get("tools").Array() {
		for kind, value := range tool.ForEach {
			if snake(kind.Str) != "function_declarations" && value.Type != gjson.Null {
				p.Refuse("the provider's own tool %.60q", kind.Str)
			}
		}
		for _, function := range field(tool, "functionDeclarations").Array() {
			p.Offer(wire.ClientTool{Name: function.Get("name").Str}, function.Get("description").Str, schemaOf(p, function, "parametersJsonSchema", "parameters"), false)
		}
	}
	calling := field(field(body, "toolConfig"), "functionCallingConfig")
	mode := strings.ToLower(calling.Get("mode").Str)
	if mode == "validated" || mode == "mode_unspecified" {
		mode = "auto"
	}
	p.Choose(mode, wire.StringList(field(calling, "allowedFunctionNames"))...)
}

// schemaOf returns a JSON Schema from one of two fields. The second has it in Google's own dialect.
func schemaOf(p *wire.Portable, object gjson.Result, standard, own string) gjson.Result {
	if schema := field(object, standard); schema.IsObject() {
		return schema
	}
	return gjson.ParseBytes(p.MapSchema(field(object, own), keyword, standardise))
}

// keyword returns the name in JSON Schema of a keyword of Google's.
func keyword(name string) string {
	if name == "ref" || name == "defs" {
		return "$" + name
	}
	return camel(name)
}

// standardise turns one level of a schema from Google's dialect into JSON Schema.
func standardise(k wire.Keywords) {
	for name := range k {
		switch value := k.Get(name); {
		case value.Type == gjson.Null && name != "default":
			delete(k, name)
		case value.Type == gjson.String && (strings.HasPrefix(name, "min") || strings.HasPrefix(name, "max")): // Protobuf writes long integers as text.
			k.Set(name, value.Int())
		case name == "$ref":
			k.Set(name, strings.Replace(value.Str, "#/defs/", "#/$defs/", 1))
		}
	}
	switch kind, nullable := strings.ToLower(k.Get("type").Str), k.Get("nullable").Bool(); {
	case kind == "type_unspecified":
		delete(k, "type")
	case kind != "" && kind != "null" && nullable:
		k.Set("type", []string{kind, "null"})
	case kind != "":
		k.Set("type", kind)
	}
	if k.Get("format").Str == "enum" {
		delete(k, "format")
	}
	delete(k, "nullable")
	delete(k, "propertyOrdering")
}

func exportItem(p *wire.Portable, item wire.Item) {
	from := gjson.Parse(item.Raw)
	switch item.Role {
	case wire.Assistant:
		exportAnswer(p, item)
	case wire.Result:
		response := field(from, "functionResponse")
		content := wire.TextPart(readResult(gjson.Parse(wire.Remove(item.Raw, "functionResponse.parts", "function_response.parts")), "").Text)
		for part := range wire.Elements(response.Get("parts")) {
			content = append(content, exportPart(p, part)...)
		}
		for _, part := range item.Attached {
			content = append(content, exportPart(p, gjson.Parse(part))...)
		}
		p.Returned(item, content)
	default:
		p.Say(model.User, exportPart(p, from)...)
	}
}

func exportAnswer(p *wire.Portable, item wire.Item) {
	// A client keeps each chunk of a stream, so that one text comes in many parts.
	var text strings.Builder
	endText := func() {
		p.Say(model.Assistant, wire.TextPart(text.String())...)
		text.Reset()
	}
	calls := 0
	for content := range wire.Elements(gjson.Parse(item.Raw)) {
		for _, part := range content.Get("parts").Array() {
			switch call := field(part, "functionCall"); {
			case call.IsObject():
				endText()
				p.Called(item, calls, wire.ClientTool{Name: call.Get("name").Str}, call.Get("args").Raw)
				calls++
			case part.Get("thought").Bool(): // Only the model that wrote it can use it.
			case part.Get("text").Str != "":
				text.WriteString(part.Get("text").Str)
			default:
				p.Say(model.Assistant, exportPart(p, part)...)
			}
		}
	}
	endText()
}

// besideContent are the fields of a part that only describe it.
var besideContent = []string{"text", "thought", "thought_signature", "media_resolution", "part_metadata"}

func exportPart(p *wire.Portable, part gjson.Result) []model.Part {
	if inline := field(part, "inlineData"); inline.IsObject() {
		return p.Inline(field(inline, "mimeType").Str, inline.Get("data").Str)
	}
	for name, value := range part.ForEach {
		if wire.Present(value) && !slices.Contains(besideContent, snake(name.Str)) {
			p.Refuse("a part with the field %.60q", name.Str)
		}
	}
	return wire.TextPart(part.Get("text").Str)
}

func (dialect) Import(p *wire.Portable, to wire.Target) wire.Object {
	config, options := wire.Object{}, wire.Object{}
	for name, value := range p.Samples(sampling...) {
		config[camel(name)] = value
	}
	if p.MaxTokens > 0 {
		config["maxOutputTokens"] = p.MaxTokens
	}
	if len(p.Stop) > 0 {
		config["stopSequences"] = p.Stop
	}
	if p.Output != nil {
		if config["responseMimeType"] = "application/json"; p.Output.Schema != nil {
			config["responseJsonSchema"] = wire.Raw(p.Output.Described().Raw)
		}
	}
	if len(config) > 0 {
		options["generationConfig"] = config
	}
	if p.Forced && len(p.Tools) > 0 {
		calling := wire.Object{"mode": "ANY"}
		if name := p.OnlyChoice(); name != "" {
			calling["allowedFunctionNames"] = []string{name}
		}
		name := "toolConfig"
		if to.Options[snake(name)] != nil { // The API takes either spelling, but not both.
			name = snake(name)
		}
		options[name] = wire.Object{"functionCallingConfig": calling}
	}
	return options
}

func (dialect) Reads(mediaType string) bool { return readsMedia(mediaType) }

// Link has no answer, because the API wants the type of a file, which its URL does not tell.
func (dialect) Link(model.Media, string) (written, linked string) { return "", "" }

// unsigned is [wire.UnsignedCall] in the alphabet of base64 that all of Google's clients read. With it, a client can take
// a call back to Gemini even where no journal says which model made it.
var unsigned = strings.ReplaceAll(wire.UnsignedCall, "_", "/")

func chunk(r *wire.Reply, parts ...wire.Object) (whole, candidate wire.Object) {
	candidate = wire.Object{"index": 0, "content": wire.Object{"role": "model", "parts": parts}}
	return wire.Object{"responseId": r.ID, "modelVersion": r.Model, "candidates": []wire.Object{candidate}}, candidate
}

// WriteReply returns a list of chunks. The text has one of its own, which stands for all that [dialect.StreamText] has sent.
func (dialect) WriteReply(r *wire.Reply) string {
	var chunks, parts []wire.Object
	if r.Text != "" {
		first, _ := chunk(r, wire.Object{"text": r.Text})
		chunks = append(chunks, first)
	}
	for _, call := range r.Calls {
		parts = append(parts, wire.Object{"functionCall": wire.Object{"name": call.Name, "args": call.Object()}})
	}
	if len(parts) > 0 {
		parts[0]["thoughtSignature"] = unsigned
	} else { // A chat forgets an answer if one of its chunks has no part.
		parts = []wire.Object{{"text": ""}}
	}
	last, candidate := chunk(r, parts...)
	if candidate["finishReason"] = "STOP"; r.Truncated {
		candidate["finishReason"] = "MAX_TOKENS"
	}
	u := r.Usage
	last["usageMetadata"] = wire.Object{"promptTokenCount": u.InputTokens, "candidatesTokenCount": max(0, u.OutputTokens-u.ReasoningTokens),
		"totalTokenCount": u.InputTokens + u.OutputTokens}.SetCount("cachedContentTokenCount", u.CachedTokens).SetCount("thoughtsTokenCount", u.ReasoningTokens)
	return wire.Encode(append(chunks, last))
}

func (dialect) StreamText(r *wire.Reply, _ int, piece string) []wire.Event {
	whole, _ := chunk(r, wire.Object{"text": piece})
	return []wire.Event{{Data: wire.Encode(whole)}}
}

func (dialect) EndText(*wire.Reply, int) ([]wire.Event, wire.Position) {
	return nil, wire.Position{Started: true, Events: 1}
}

// Welcome has nothing to add to [dialect.Foreign].
func (dialect) Welcome(body string, _ wire.Target) string { return body }

func camel(name string) string {
	words := strings.Split(name, "_")
	for i, word := range words[1:] {
		if word != "" {
			words[i+1] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}
