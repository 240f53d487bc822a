package anthropic

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// This file is the format's [wire.Translator].

var (
	sampling      = []string{wire.Temperature, wire.TopP, wire.TopK}
	requestFields = wire.Fields{
		Read: append([]string{"messages", "system", "tools", "tool_choice", "max_tokens", "stop_sequences", "output_config", "output_format"}, sampling...),
		Unneeded: []string{"model", "stream", "metadata", "service_tier", "speed", "cache_control", "anthropic_version", "anthropic_beta", "billing_policy",
			"diagnostics", "server_timeout_minutes"},
		Hints: []string{"thinking", "context_management", "fallbacks"},
	}
	outputFields = wire.Fields{Read: []string{"format"}, Hints: []string{"effort", "task_budget"}}
)

// billingHeader begins a block of system text that Claude Code means for Anthropic's servers, and not for the model.
const billingHeader = "x-anthropic-billing-header:"

func (dialect) Export(p *wire.Portable, body gjson.Result, items []wire.Item) {
	requestFields.Check(p, body, wire.AsWritten)
	outputFields.Check(p, body.Get("output_config"), wire.AsWritten)
	for _, name := range sampling {
		p.Sample(name, body.Get(name))
	}
	p.Limit(body.Get("max_tokens"))
	p.StopAt(body.Get("stop_sequences"))
	for _, format := range []gjson.Result{body.Get("output_format"), body.Get("output_config.format")} {
		p.ReadOpenAIOutput(format.Get("type").Str, format)
	}

	// A tool that the client has deferred is offered at once, since the model may have no other way to find it.
	for tool := range wire.Elements(body.Get("tools")) {
		if kind := tool.Get("type").Str; kind != "" && kind != "custom" {
			p.Refuse("the provider's own tool %.60q", kind)
			continue
		}
		p.Offer(wire.ClientTool{Name: tool.Get("name").Str}, tool.Get("description").Str, tool.Get("input_schema"), tool.Get("strict").Bool())
	}
	choice := body.Get("tool_choice")
	if p.Serial = choice.Get("disable_parallel_tool_use").Bool(); choice.Get("type").Str == "tool" {
		p.Choose("required", choice.Get("name").Str)
	} else {
		p.Choose(choice.Get("type").Str)
	}

	p.System(slices.DeleteFunc(p.Content(body.Get("system"), exportBlock), func(part model.Part) bool { return strings.HasPrefix(part.Text, billingHeader) }))
	for _, item := range items {
		exportItem(p, item)
	}
	if n := len(p.Messages); n > 0 && p.Messages[n-1].Role == model.Assistant {
		p.Refuse("the beginning of an answer for the model to continue")
	}
}

func exportItem(p *wire.Portable, item wire.Item) {
	from := gjson.Parse(item.Raw)
	switch role, content := from.Get("role").Str, from.Get("content"); {
	case item.Role == wire.Result:
		p.Returned(item, p.Content(content, exportBlock))
	case role == "":
		p.Say(model.User, exportBlock(p, from)...)
	case role == "system":
		p.System(p.Content(content, exportBlock))
	case role != "assistant":
		p.Refuse("a message with the role %.60q", role)
	case !content.IsArray():
		p.Say(model.Assistant, wire.TextPart(content.Str)...)
	default:
		calls := 0
		for block := range wire.Elements(content) {
			if block.Get("type").Str != "tool_use" {
				p.Say(model.Assistant, exportBlock(p, block)...)
				continue
			}
			p.Called(item, calls, wire.ClientTool{Name: block.Get("name").Str}, block.Get("input").Raw)
			calls++
		}
	}
}

func exportBlock(p *wire.Portable, block gjson.Result) []model.Part {
	switch kind := block.Get("type").Str; kind {
	case "text":
		return wire.TextPart(block.Get("text").Str)
	case "thinking", "redacted_thinking": // Only the model that wrote it can use it.
	case "tool_reference", "tool_addition":
		return wire.TextPart("You can now use the tool " + cmp.Or(block.Get("tool_name").Str, block.Get("tool.name").Str) + ".")
	case "image":
		return exportSource(p, wire.SomeImage, block.Get("source"))
	case "document":
		if block.Get("citations.enabled").Bool() {
			p.Refuse("a wish for citations")
		}
		return slices.Concat(wire.TextPart(block.Get("title").Str), wire.TextPart(block.Get("context").Str), exportSource(p, wire.PDF, block.Get("source")))
	default:
		p.Refuse("a block of type %.60q", kind)
	}
	return nil
}

func exportSource(p *wire.Portable, mediaType string, source gjson.Result) []model.Part {
	switch kind := source.Get("type").Str; kind {
	case "base64":
		return p.Inline(source.Get("media_type").Str, source.Get("data").Str)
	case "text":
		return wire.TextPart(source.Get("data").Str)
	case "url", "file":
		return p.Attachment(mediaType, source.Get("url").Str)
	default:
		p.Refuse("a source of type %.60q", kind)
		return nil
	}
}

func (dialect) Import(p *wire.Portable, to wire.Target) wire.Object {
	options := p.Samples(sampling...)
	if gjson.ParseBytes(p.Sampling[wire.Temperature]).Num > 1 { // Other providers' scale goes up to 2.
		options[wire.Temperature] = 1
	}
	if p.MaxTokens > 0 {
		options["max_tokens"] = p.MaxTokens + wire.Tokens(gjson.ParseBytes(to.Options["thinking"]), "budget_tokens")
	}
	if len(p.Stop) > 0 {
		options["stop_sequences"] = p.Stop
	}
	choice := wire.Object{"type": "auto"}
	if name := p.OnlyChoice(); name != "" {
		choice["type"], choice["name"] = "tool", name
	} else if p.Forced {
		choice["type"] = "any"
	}
	if p.Serial {
		choice["disable_parallel_tool_use"] = true
	}
	if p.Forced || p.Serial {
		options["tool_choice"] = choice
	}
	if p.Forced { // The API forces no call on a model that thinks.
		delete(to.Options, "thinking")
	}
	if p.Output != nil && p.Output.Schema != nil {
		options["output_config"] = wire.Object{"format": wire.Object{"type": "json_schema", "schema": p.MapSchema(p.Output.Described(), wire.AsWritten, enforceable)}}
	}
	return options
}

// enforced are the keywords that the API takes in the schema of an answer.
var enforced = []string{"type", "title", "description", "properties", "required", "additionalProperties", "items", "anyOf", "allOf", "enum", "const",
	"$ref", "$defs", "definitions"}

// enforceable makes one level of a schema fit for the API, as Anthropic's SDKs do. It closes an object,
// and moves the constraints that the API rejects into the description.
func enforceable(k wire.Keywords) {
	if k["oneOf"] != nil && k["anyOf"] == nil {
		k["anyOf"] = k["oneOf"]
		delete(k, "oneOf")
	}
	// An object that is meant to have any keys stays open. The API then rejects it, where closing it would get only {}.
	if k["properties"] != nil && k["additionalProperties"] == nil {
		k.Set("additionalProperties", false)
	}
	delete(k, "$schema")
	var told []string
	for _, name := range slices.Sorted(maps.Keys(k)) {
		if !slices.Contains(enforced, name) {
			told = append(told, name+": "+string(k[name]))
			delete(k, name)
		}
	}
	if len(told) > 0 {
		k.Set("description", strings.TrimSpace(k.Get("description").Str+" ("+strings.Join(told, ", ")+")"))
	}
}

func (dialect) Reads(mediaType string) bool { return historyRules.ValidMedia(mediaType) }

func (dialect) Link(media model.Media, url string) (written, linked string) {
	return wire.Encode(wire.Object{"type": "base64", "media_type": media.Type, "data": media.Data}), wire.Encode(wire.Object{"type": "url", "url": url})
}

func (dialect) WriteReply(r *wire.Reply) string {
	content, stop := []wire.Object{}, "end_turn"
	if r.Text != "" {
		content = append(content, wire.Object{"type": "text", "text": r.Text})
	}
	for _, call := range r.Calls {
		content, stop = append(content, wire.Object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": call.Object()}), "tool_use"
	}
	if r.Truncated {
		stop = "max_tokens"
	}
	u := r.Usage
	usage := wire.Object{"input_tokens": max(0, u.InputTokens-u.CachedTokens-u.CacheWriteTokens), "output_tokens": u.OutputTokens}.
		SetCount("cache_read_input_tokens", u.CachedTokens).SetCount("cache_creation_input_tokens", u.CacheWriteTokens)
	if u.ReasoningTokens > 0 {
		usage["output_tokens_details"] = wire.Object{"thinking_tokens": u.ReasoningTokens}
	}
	return wire.Encode(wire.Object{"id": "msg_" + r.ID, "type": "message", "role": "assistant", "model": r.Model, "content": content,
		"stop_reason": stop, "stop_sequence": nil, "usage": usage})
}

func (d dialect) StreamText(r *wire.Reply, n int, piece string) (events []wire.Event) {
	if n == 0 {
		messageStart := d.Rest(nil, d.WriteReply(r), wire.Position{})[0]
		events = []wire.Event{messageStart, wire.TypedEvent("content_block_start", wire.Object{"index": 0, "content_block": wire.Object{"type": "text", "text": ""}})}
	}
	return append(events, wire.TypedEvent("content_block_delta", wire.Object{"index": 0, "delta": wire.Object{"type": "text_delta", "text": piece}}))
}

func (dialect) EndText(*wire.Reply, int) ([]wire.Event, wire.Position) {
	return []wire.Event{wire.TypedEvent("content_block_stop", wire.Object{"index": 0})}, wire.Position{Started: true, Parts: 1}
}

// Welcome turns extended thinking off for the rest of a loop of calls that began without it, as [mayThink] does.
func (dialect) Welcome(body string, _ wire.Target) string {
	if gjson.Get(body, "thinking.type").Str != "enabled" {
		return body
	}
	// first is the first answer since the last message of the user that has no results.
	var first gjson.Result
	for message := range wire.Elements(gjson.Get(body, "messages")) {
		switch role := message.Get("role").Str; {
		case role == "user" && !message.Get(`content.#(type=="tool_result")`).Exists():
			first = gjson.Result{}
		case role == "assistant" && !first.Exists():
			first = message
		}
	}
	if !first.Exists() || isThinking(wire.Raw(first.Get("content.0").Raw)) {
		return body
	}
	// The API rejects a rule for clearing thinking while thinking is off.
	return wire.DropEach(wire.Remove(body, "thinking"), "context_management.edits", func(edit gjson.Result) bool {
		return strings.HasPrefix(edit.Get("type").Str, "clear_thinking")
	})
}
