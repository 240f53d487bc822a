package responses

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// This file is the format's [wire.Translator].

var (
	requestFields = wire.Fields{
		// The gateway has put what it knows of previous_response_id among the items, and refuses the rest itself.
		Read: []string{"input", "instructions", "previous_response_id", "tools", "tool_choice", "parallel_tool_calls", "max_output_tokens",
			"text", "include", wire.Temperature, wire.TopP},
		Unneeded: append([]string{"client_metadata", "max_tool_calls"}, wire.OpenAIUnneeded...), // The last limits only the provider's own tools.
		Hints:    []string{"reasoning", "truncation", "context_management", "provider"},
	}
	textFields = wire.Fields{Read: []string{"format"}, Hints: []string{"verbosity"}}
)

func (dialect) Export(p *wire.Portable, body gjson.Result, items []wire.Item) {
	requestFields.Check(p, body, wire.AsWritten)
	textFields.Check(p, body.Get("text"), wire.AsWritten)
	if body.Get(`include.#(%"*logprobs")`).Exists() {
		p.Refuse("a wish for logprobs")
	}
	p.Sample(wire.Temperature, body.Get(wire.Temperature))
	p.Sample(wire.TopP, body.Get(wire.TopP))
	p.Limit(body.Get("max_output_tokens"))
	p.ReadOpenAIOutput(body.Get("text.format.type").Str, body.Get("text.format"))
	p.Instruct(body.Get("instructions").Str)
	exportTools(p, body.Get("tools"), gjson.Result{})
	for _, item := range items {
		exportItem(p, item)
	}

	p.Serial = body.Get("parallel_tool_calls").Type == gjson.False
	choice := body.Get("tool_choice")
	switch kind := choice.Get("type").Str; kind {
	case "allowed_tools":
		p.Choose(choice.Get("mode").Str, wire.StringList(choice.Get("tools.#.name"))...)
	case "function", "custom":
		p.Choose("required", choice.Get("name").Str)
	default:
		p.Choose(cmp.Or(choice.Str, kind))
	}
}

// exportTools offers the tools of a list, which may be that of a namespace. One that the client has
// deferred is offered at once, since the model has no other way to find it.
func exportTools(p *wire.Portable, tools, namespace gjson.Result) {
	space, about := namespace.Get("name").Str, namespace.Get("description").Str
	for tool := range wire.Elements(tools) {
		named, description := wire.ClientTool{Namespace: space, Name: tool.Get("name").Str}, tool.Get("description").Str
		if about != "" { // What is said of the namespace is said once, with its first tool.
			description, about = strings.TrimSpace(description+"\n\nOf all the tools of "+space+": "+about), ""
		}
		switch kind := cmp.Or(tool.Get("type").Str, "function"); {
		case kind == "function":
			p.Offer(named, description, tool.Get("parameters"), tool.Get("strict").Bool())
		case kind == "custom":
			p.OfferFreeText(named, description, tool.Get("format.syntax").Str, tool.Get("format.definition").Str)
		case kind == "namespace" && !namespace.Exists():
			exportTools(p, tool.Get("tools"), tool)
		default:
			p.Refuse("the provider's own tool %.60q", kind)
		}
	}
}

func exportItem(p *wire.Portable, item wire.Item) {
	from := gjson.Parse(item.Raw)
	kind, role := from.Get("type").Str, from.Get("role").Str
	tool := wire.ClientTool{Namespace: from.Get("namespace").Str, Name: from.Get("name").Str, FreeText: kind == "custom_tool_call"}
	switch {
	case item.Role == wire.Reference:
		p.Refuse("a reference to an item that only its provider has")
	case kind == "reasoning": // Only the model that wrote it can use it.
	case kind == "additional_tools":
		exportTools(p, from.Get("tools"), gjson.Result{})
	case kind == "function_call":
		p.Called(item, 0, tool, wire.ArgumentText(from.Get("arguments")))
	case kind == "custom_tool_call":
		p.Called(item, 0, tool, from.Get("input").Str)
	case kind == "function_call_output" || kind == "custom_tool_call_output":
		p.Returned(item, p.Content(from.Get("output"), exportPart))
	case kind != "" && kind != "message" && kind != agentMessage:
		p.Refuse("an item of type %.60q", kind)
	case role == "user" || kind == agentMessage:
		p.Say(model.User, p.Content(from.Get("content"), exportPart)...)
	case role == "assistant":
		p.Say(model.Assistant, p.Content(from.Get("content"), exportPart)...)
	case role == "system" || role == "developer":
		p.System(p.Content(from.Get("content"), exportPart))
	default:
		p.Refuse("a message with the role %.60q", role)
	}
}

func exportPart(p *wire.Portable, part gjson.Result) []model.Part {
	switch kind := part.Get("type").Str; kind {
	case "input_text", "output_text", "text":
		return wire.TextPart(part.Get("text").Str)
	case "refusal":
		return wire.TextPart(part.Get("refusal").Str)
	case "input_image":
		return p.Attachment(wire.SomeImage, part.Get("image_url").Str)
	case "input_file":
		return p.Attachment(wire.PDF, cmp.Or(part.Get("file_data").Str, part.Get("file_url").Str))
	default:
		p.Refuse("a part of type %.60q", kind)
		return nil
	}
}

// leastTokens is the lowest limit that the API takes.
const leastTokens = 16

func (dialect) Import(p *wire.Portable, _ wire.Target) wire.Object {
	p.SayErrors()
	options := p.Samples(wire.Temperature, wire.TopP)
	if p.MaxTokens >= leastTokens {
		options["max_output_tokens"] = p.MaxTokens
	} else if p.MaxTokens > 0 {
		p.Refuse("a token limit below %d", leastTokens)
	}
	if len(p.Stop) > 0 {
		p.Refuse("stop sequences")
	}
	if name := p.OnlyChoice(); name != "" {
		options["tool_choice"] = wire.Object{"type": "function", "name": name}
	} else if p.Forced {
		options["tool_choice"] = "required"
	}
	if p.Serial {
		options["parallel_tool_calls"] = false
	}
	if p.Output != nil && p.Output.Schema != nil {
		options["text"] = wire.Object{"format": p.Output.ForOpenAI().SetText("type", "json_schema")}
	}
	// The format json_object is refused unless a message mentions JSON, and instructions do not count.
	// They ask for it all the same, and [wire.Portable.Complete] checks the answer.
	return options
}

func (dialect) Reads(mediaType string) bool { return historyRules.ValidMedia(mediaType) }

func (dialect) Link(media model.Media, url string) (written, linked string) {
	written = wire.Encode(wire.DataURL(media))
	if media.Type == wire.PDF {
		return `"file_data":` + written + `,"filename":` + wire.Encode(wire.PDFName), `"file_url":` + wire.Encode(url)
	}
	return written, wire.Encode(url)
}

func (dialect) WriteReply(r *wire.Reply) string {
	body := wire.Object{"id": "resp_" + r.ID, "object": "response", "created_at": r.Created, "model": r.Model, "status": "completed",
		"error": nil, "incomplete_details": nil, "parallel_tool_calls": true, "tool_choice": "auto", "tools": []int{},
		"usage": wire.Object{"input_tokens": r.Usage.InputTokens, "output_tokens": r.Usage.OutputTokens, "total_tokens": r.Usage.InputTokens + r.Usage.OutputTokens,
			"input_tokens_details":  wire.Object{"cached_tokens": r.Usage.CachedTokens, "cache_write_tokens": r.Usage.CacheWriteTokens},
			"output_tokens_details": wire.Object{"reasoning_tokens": r.Usage.ReasoningTokens}}}
	if r.Truncated {
		body["status"], body["incomplete_details"] = "incomplete", wire.Object{"reason": "max_output_tokens"}
	}
	output := []wire.Object{}
	if r.Text != "" {
		output = append(output, messageItem(r))
	}
	for i, call := range r.Calls {
		item := wire.Object{"call_id": call.ID, "name": call.Name, "status": body["status"]}.SetText("namespace", call.Namespace)
		if call.FreeText {
			item["type"], item["id"], item["input"] = "custom_tool_call", fmt.Sprint("ctc_", r.ID, i), call.Arguments
		} else {
			item["type"], item["id"], item["arguments"] = "function_call", fmt.Sprint("fc_", r.ID, i), call.Arguments
		}
		output = append(output, item)
	}
	body["output"] = output
	return wire.Encode(body)
}

func messageItem(r *wire.Reply) wire.Object {
	item := wire.Object{"type": "message", "id": "msg_" + r.ID, "role": "assistant", "status": "completed",
		"content": []wire.Object{{"type": "output_text", "text": r.Text, "annotations": []int{}}}}
	if r.Truncated {
		item["status"] = "incomplete"
	}
	return item
}

// These count the events of a stream that come before the text of its first item, and those that end that item.
const (
	beforeText = 4
	afterText  = 3
)

func (d dialect) StreamText(r *wire.Reply, n int, piece string) []wire.Event {
	out := responseEvents{next: beforeText + n}
	if n == 0 {
		begun := *r
		begun.Text = piece
		out.events = d.Rest(nil, d.WriteReply(&begun), wire.Position{})[:beforeText]
	}
	out.add("output_text.delta", wire.Object{"item_id": "msg_" + r.ID, "output_index": 0, "content_index": 0, "delta": piece, "logprobs": []int{}})
	return out.events
}

func (dialect) EndText(r *wire.Reply, n int) ([]wire.Event, wire.Position) {
	// The item is written as if its text had come in the last piece.
	out := responseEvents{next: n + 1}
	out.addItem(0, gjson.Parse(wire.Encode(messageItem(r))))
	return out.events[len(out.events)-afterText:], wire.Position{Started: true, Parts: 1, Events: out.next}
}

func (dialect) Welcome(body string, _ wire.Target) string { return body }
