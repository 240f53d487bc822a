package chat

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// This file is the format's [wire.Translator].

var sampling = []string{wire.Temperature, wire.TopP, wire.Seed, wire.FrequencyPenalty, wire.PresencePenalty}

var requestFields = wire.Fields{
	Read: append([]string{"messages", "tools", "tool_choice", "parallel_tool_calls", "max_tokens", "max_completion_tokens", "stop",
		"response_format", "n", "modalities", wire.TopK}, sampling...),
	Unneeded: append([]string{"prediction"}, wire.OpenAIUnneeded...),
	Hints:    []string{"reasoning_effort", "reasoning", "reasoning_format", "include_reasoning", "thinking", "enable_thinking", "verbosity", "provider", "models", "transforms"},
}

func (dialect) Export(p *wire.Portable, body gjson.Result, items []wire.Item) {
	requestFields.Check(p, body, wire.AsWritten)
	if body.Get("n").Int() > 1 {
		p.Refuse("n above 1")
	}
	if other := body.Get(`modalities.#(!="text")`); other.Exists() {
		p.Refuse("the modality %.60q", other.String())
	}
	if strings.Contains(body.Get("model").Str, "@preset/") {
		p.Refuse("a preset that its provider stores")
	}
	for _, name := range append([]string{wire.TopK}, sampling...) {
		p.Sample(name, body.Get(name))
	}
	p.Limit(body.Get("max_completion_tokens"), body.Get("max_tokens"))
	p.StopAt(body.Get("stop"))
	p.ReadOpenAIOutput(body.Get("response_format.type").Str, body.Get("response_format.json_schema"))
	exportTools(p, body)
	for _, item := range items {
		exportMessage(p, item)
	}
}

func exportTools(p *wire.Portable, body gjson.Result) {
	for tool := range wire.Elements(body.Get("tools")) {
		switch function, custom := tool.Get("function"), tool.Get("custom"); cmp.Or(tool.Get("type").Str, "function") {
		case "function":
			p.Offer(wire.ClientTool{Name: function.Get("name").Str}, function.Get("description").Str, function.Get("parameters"), function.Get("strict").Bool())
		case "custom":
			grammar := custom.Get("format.grammar")
			p.OfferFreeText(wire.ClientTool{Name: custom.Get("name").Str}, custom.Get("description").Str, grammar.Get("syntax").Str, grammar.Get("definition").Str)
		default:
			p.Refuse("the provider's own tool %.60q", tool.Get("type").Str)
		}
	}
	p.Serial = body.Get("parallel_tool_calls").Type == gjson.False
	nameOf := func(tool gjson.Result) string { return tool.Get(kindOf(tool) + ".name").Str }
	switch choice := body.Get("tool_choice"); {
	case choice.Get("allowed_tools").Exists():
		var names []string
		for tool := range wire.Elements(choice.Get("allowed_tools.tools")) {
			names = append(names, nameOf(tool))
		}
		p.Choose(choice.Get("allowed_tools.mode").Str, names...)
	case nameOf(choice) != "":
		p.Choose("required", nameOf(choice))
	default:
		p.Choose(cmp.Or(choice.Str, choice.Get("type").Str))
	}
}

func exportMessage(p *wire.Portable, item wire.Item) {
	message := gjson.Parse(item.Raw)
	for _, field := range []string{"audio", "function_call", "tools", "prefix"} {
		if wire.Present(message.Get(field)) {
			p.Refuse("a message with the field %q", field)
		}
	}
	parts := p.Content(message.Get("content"), exportPart)
	switch role := message.Get("role").Str; role {
	case "system", "developer":
		p.System(parts)
	case "user":
		// Group chats tell their speakers apart by this name, for which no other format has a field.
		if name := message.Get("name").Str; name != "" && name != "user" {
			p.Say(model.User, model.Part{Text: name + " says:"})
		}
		p.Say(model.User, parts...)
	case "tool":
		p.Returned(item, parts)
	case "assistant":
		p.Say(model.Assistant, append(parts, wire.TextPart(message.Get("refusal").Str)...)...)
		for n, entry := range message.Get("tool_calls").Array() {
			call := parseCallDelta(entry)
			p.Called(item, n, wire.ClientTool{Name: call.name, FreeText: kindOf(entry) == "custom"}, call.arguments)
		}
	default:
		p.Refuse("a message with the role %.60q", role)
	}
}

func exportPart(p *wire.Portable, part gjson.Result) []model.Part {
	switch kind := part.Get("type").Str; kind {
	case "text", "refusal":
		return wire.TextPart(part.Get(kind).Str)
	case "thinking", "redacted_thinking": // Only the model that wrote it can use it.
	case "image_url":
		return p.Attachment(wire.SomeImage, cmp.Or(part.Get("image_url.url").Str, part.Get("image_url").Str))
	case "file":
		return p.Attachment(wire.PDF, part.Get("file.file_data").Str)
	default:
		p.Refuse("a part of type %.60q", kind)
	}
	return nil
}

// reasoningModel matches OpenAI's models that reject max_tokens. Many other servers know no other name for it.
var reasoningModel = regexp.MustCompile(`^(o\d|gpt-[5-9])`)

func (dialect) Import(p *wire.Portable, to wire.Target) wire.Object {
	p.SayErrors()
	options := p.Samples(sampling...)
	if p.MaxTokens > 0 && to.Options["max_tokens"] == nil && to.Options["max_completion_tokens"] == nil {
		if to.Host == "api.openai.com" || strings.HasSuffix(to.Host, ".azure.com") || reasoningModel.MatchString(to.Model) {
			options["max_completion_tokens"] = p.MaxTokens
		} else {
			options["max_tokens"] = p.MaxTokens
		}
	}
	if len(p.Stop) > 0 {
		options["stop"] = p.Stop
	}
	if name := p.OnlyChoice(); name != "" {
		options["tool_choice"] = wire.Object{"type": "function", "function": wire.Object{"name": name}}
	} else if p.Forced {
		options["tool_choice"] = "required"
	}
	if p.Serial {
		options["parallel_tool_calls"] = false
	}
	if p.Output != nil && p.Output.Schema != nil {
		options["response_format"] = wire.Object{"type": "json_schema", "json_schema": p.Output.ForOpenAI()}
	} else if p.Output != nil {
		options["response_format"] = wire.Object{"type": "json_object"}
	}
	return options
}

func (dialect) Reads(mediaType string) bool { return wire.CommonMedia(mediaType) }

func (dialect) Link(media model.Media, url string) (written, linked string) {
	if media.Type == wire.PDF {
		return "", ""
	}
	return wire.Encode(wire.DataURL(media)), wire.Encode(url)
}

func frame(r *wire.Reply, object string, choice wire.Object) wire.Object {
	choice["index"] = 0
	return wire.Object{"id": "chatcmpl-" + r.ID, "object": object, "created": r.Created, "model": r.Model, "choices": []wire.Object{choice}}
}

func (dialect) WriteReply(r *wire.Reply) string {
	message, finish := wire.Object{"role": "assistant", "content": r.Text}, "stop"
	var calls []wire.Object
	for _, call := range r.Calls {
		kind := "function"
		if call.FreeText {
			kind = "custom"
		}
		calls = append(calls, wire.Object{"id": call.ID, "type": kind, kind: wire.Object{"name": call.Name, argumentFields[kind]: call.Arguments}})
	}
	if len(calls) > 0 {
		if message["tool_calls"], finish = calls, "tool_calls"; r.Text == "" {
			message["content"] = nil
		}
	}
	if r.Truncated {
		finish = "length"
	}
	body := frame(r, "chat.completion", wire.Object{"message": message, "finish_reason": finish, "logprobs": nil})
	u := r.Usage
	usage := wire.Object{"prompt_tokens": u.InputTokens, "completion_tokens": u.OutputTokens, "total_tokens": u.InputTokens + u.OutputTokens}
	if u.CachedTokens+u.CacheWriteTokens > 0 {
		usage["prompt_tokens_details"] = wire.Object{"cached_tokens": u.CachedTokens}.SetCount("cache_write_tokens", u.CacheWriteTokens)
	}
	if u.ReasoningTokens > 0 {
		usage["completion_tokens_details"] = wire.Object{"reasoning_tokens": u.ReasoningTokens}
	}
	body["usage"] = usage
	return wire.Encode(body)
}

func (dialect) StreamText(r *wire.Reply, n int, piece string) []wire.Event {
	delta := wire.Object{"content": piece}
	if n == 0 {
		delta["role"] = "assistant"
	}
	return []wire.Event{{Data: wire.Encode(frame(r, "chat.completion.chunk", wire.Object{"delta": delta, "finish_reason": nil}))}}
}

func (dialect) EndText(*wire.Reply, int) ([]wire.Event, wire.Position) {
	return nil, wire.Position{Started: true}
}

// Welcome gives calls what [quirks.answer] gives them in Belay's own loop.
func (dialect) Welcome(body string, to wire.Target) string {
	gemini, deepSeek := strings.Contains(strings.ToLower(to.Model), "gemini"), to.Host == "api.deepseek.com"
	if !gemini && !deepSeek {
		return body
	}
	return wire.EditEach(body, "messages", func(message gjson.Result) string {
		switch {
		case !message.Get("tool_calls.0").IsObject():
		case gemini && !message.Get("tool_calls.0.extra_content").Exists() && !message.Get("reasoning_details").Exists():
			return wire.Set(message.Raw, "tool_calls.0.extra_content", wire.Object{"google": wire.Object{"thought_signature": wire.UnsignedCall}})
		case deepSeek && message.Get("reasoning_content").Type != gjson.String:
			return wire.Set(message.Raw, "reasoning_content", "")
		}
		return message.Raw
	})
}
