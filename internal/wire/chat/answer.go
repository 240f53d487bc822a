package chat

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// decoder reads Chat Completions. A stream is whole only with both a finish
// reason and "[DONE]": a proxy that loses its upstream may still send the
// second, and a content filter may still speak after the first.
type decoder struct {
	*wire.Tally
	text, refusal strings.Builder
	calls         callAssembler
	// extra holds the fields of the message that the server wants back.
	extra   wire.Block
	details []wire.Block
	usage   model.Usage

	finished, truncated bool
}

func newDecoder(t *wire.Tally) wire.Decoder {
	return &decoder{Tally: t, calls: callAssembler{Tally: t}, extra: wire.NewBlock()}
}

func (d *decoder) Event(chunk gjson.Result) (*model.Answer, error) {
	if wire.Present(chunk.Get("x_groq.error")) {
		return nil, wire.Reported(chunk.Raw)
	}
	d.readUsage(chunk)
	for choice := range wire.Elements(chunk.Get("choices")) {
		if choice.Get("index").Int() != 0 {
			continue
		}
		if delta := choice.Get("delta"); wire.Present(delta) {
			d.readMessage(delta, d.calls.addDelta)
		} else if d.Size == 0 {
			d.readMessage(choice.Get("message"), d.calls.addWhole)
		}
		return nil, d.readFinish(chunk, choice)
	}
	return nil, nil
}

func (d *decoder) End(done bool) (*model.Answer, error) {
	if !done || !d.finished {
		return nil, wire.Cut()
	}
	return d.answer()
}

func (d *decoder) Whole(body gjson.Result) (*model.Answer, error) {
	choice := body.Get("choices.0")
	if err := d.readFinish(body, choice); err != nil || !choice.Get("message").IsObject() {
		return nil, err
	}
	d.readUsage(body)
	d.readMessage(choice.Get("message"), d.calls.addWhole)
	return d.answer()
}

func (d *decoder) readUsage(chunk gjson.Result) {
	for _, path := range []string{"x_groq.usage", "usage"} {
		usage := chunk.Get(path)
		if input := wire.Tokens(usage, "prompt_tokens"); input+wire.Tokens(usage, "completion_tokens") > 0 {
			// Some servers count reasoning only in the total.
			output := max(wire.Tokens(usage, "completion_tokens"), wire.Tokens(usage, "total_tokens")-input)
			d.usage = model.Usage{InputTokens: input, OutputTokens: output}
		}
	}
}

func (d *decoder) readMessage(message gjson.Result, addCall func(gjson.Result)) {
	content := message.Get("content")
	d.text.WriteString(d.Say(content.Str))
	for piece := range wire.Elements(content) { // Mistral's reasoning models send a list.
		if piece.Get("type").Str == "text" {
			d.text.WriteString(d.Say(piece.Get("text").Str))
		} else {
			d.Keep(piece.Get("thinking.0.text").Str)
		}
	}
	d.refusal.WriteString(d.Keep(message.Get("refusal").Str))
	for _, key := range []string{"reasoning_content", "reasoning"} {
		if piece := message.Get(key).Str; piece != "" {
			d.extra.Extend(key, d.Keep(piece))
		}
	}
	if extra := message.Get("extra_content"); wire.Present(extra) {
		d.extra.Fields["extra_content"] = json.RawMessage(d.Keep(extra.Raw))
	}
	for fragment := range wire.Elements(message.Get("reasoning_details")) {
		d.readDetail(fragment)
	}
	calls := message.Get("tool_calls")
	if n := int(calls.Get("#").Int()); n > wire.MaxParts {
		d.Parts += n // Refuse before the work of placing each.
		return
	}
	for call := range wire.Elements(calls) {
		addCall(call)
	}
}

// readDetail joins the fragments of OpenRouter's reasoning_details, since a
// signature holds only for its whole text.
func (d *decoder) readDetail(fragment gjson.Result) {
	if !fragment.IsObject() {
		return
	}
	if len(d.details) == 0 || !continuesDetail(d.details[len(d.details)-1], fragment) {
		if !d.AddPart() {
			return
		}
		d.details = append(d.details, wire.NewBlock())
	}
	d.details[len(d.details)-1].Add(d.Tally, fragment, func(key string) bool { return key == "text" || key == "summary" })
}

func continuesDetail(last wire.Block, fragment gjson.Result) bool {
	field := func(key string) gjson.Result {
		raw, _ := last.Fields[key].(json.RawMessage)
		return gjson.ParseBytes(raw)
	}
	kind := fragment.Get("type").Str
	return (kind == "reasoning.text" || kind == "reasoning.summary") && kind == field("type").Str &&
		fragment.Get("index").Int() == field("index").Int() && !wire.Present(field("signature"))
}

func (d *decoder) readFinish(chunk, choice gjson.Result) error {
	reason := strings.ToLower(choice.Get("finish_reason").Str)
	// Gemini's own reason comes as a suffix, or through OpenRouter in a field.
	native := cmp.Or(strings.ToLower(choice.Get("native_finish_reason").Str), reason)
	switch {
	case strings.Contains(native, "malformed_function_call"):
		return wire.BadCall(native)
	case reason == "error" || wire.Present(choice.Get("error")):
		return wire.Reported(chunk.Raw)
	case strings.HasPrefix(reason, "content_filter"):
		return wire.Refused(reason)
	}
	switch reason {
	case "", "null":
		return nil
	case "refusal", "safety", "recitation", "prohibited_content", "sensitive", "guardrail_intervened":
		return wire.Refused(reason)
	case "abort", "aborted", "cancelled", "timeout", "network_error", "insufficient_system_resource":
		return wire.Abandoned(reason)
	case "length", "model_length", "max_tokens":
		d.truncated = true
	}
	// Servers have many words for an ordinary end.
	d.finished = true
	return nil
}

func (d *decoder) answer() (*model.Answer, error) {
	if d.refusal.Len() > 0 {
		return nil, wire.Refused(d.refusal.String())
	}
	if len(d.details) > 0 {
		details := make([]json.RawMessage, len(d.details))
		for i, detail := range d.details {
			details[i] = detail.Opaque()
		}
		d.extra.Fields["reasoning_details"] = details
		delete(d.extra.Pieces, "reasoning") // It repeats the details' text.
	}
	answer := &model.Answer{Usage: d.usage}
	if extra := d.extra.Opaque(); extra != nil {
		answer.Parts = append(answer.Parts, model.Part{Opaque: extra})
	}
	if d.text.Len() > 0 {
		answer.Parts = append(answer.Parts, model.Part{Text: d.text.String()})
	}
	answer.Parts = append(answer.Parts, d.calls.toParts()...)
	if d.truncated {
		answer.Finish = model.Truncated
	}
	return answer, nil
}
