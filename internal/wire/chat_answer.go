package wire

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/model"
)

// chatDecoder reads Chat Completions. A stream is whole only with both a finish
// reason and "[DONE]": a proxy that loses its upstream may still send the
// second, and a content filter may still speak after the first.
type chatDecoder struct {
	*tally
	text, refusal strings.Builder
	calls         chatCalls
	// extra holds the fields of the message that the server wants back.
	extra   block
	details []block
	usage   model.Usage

	finished, truncated bool
}

func newChatDecoder(t *tally) decoder {
	return &chatDecoder{tally: t, calls: chatCalls{tally: t}, extra: newBlock()}
}

func (d *chatDecoder) event(chunk gjson.Result) (*model.Answer, error) {
	if present(chunk.Get("x_groq.error")) {
		return nil, reported(chunk.Raw)
	}
	d.readUsage(chunk)
	for choice := range elements(chunk.Get("choices")) {
		if choice.Get("index").Int() != 0 {
			continue
		}
		if delta := choice.Get("delta"); present(delta) {
			d.readMessage(delta, d.calls.addDelta)
		} else if d.size == 0 {
			d.readMessage(choice.Get("message"), d.calls.addWhole)
		}
		return nil, d.readFinish(chunk, choice)
	}
	return nil, nil
}

func (d *chatDecoder) end(done bool) (*model.Answer, error) {
	if !done || !d.finished {
		return nil, cut()
	}
	return d.answer()
}

func (d *chatDecoder) whole(body gjson.Result) (*model.Answer, error) {
	choice := body.Get("choices.0")
	if err := d.readFinish(body, choice); err != nil || !choice.Get("message").IsObject() {
		return nil, err
	}
	d.readUsage(body)
	d.readMessage(choice.Get("message"), d.calls.addWhole)
	return d.answer()
}

func (d *chatDecoder) readUsage(chunk gjson.Result) {
	for _, path := range []string{"x_groq.usage", "usage"} {
		usage := chunk.Get(path)
		if input := tokens(usage, "prompt_tokens"); input+tokens(usage, "completion_tokens") > 0 {
			// Some servers count reasoning only in the total.
			output := max(tokens(usage, "completion_tokens"), tokens(usage, "total_tokens")-input)
			d.usage = model.Usage{InputTokens: input, OutputTokens: output}
		}
	}
}

func (d *chatDecoder) readMessage(message gjson.Result, addCall func(gjson.Result)) {
	content := message.Get("content")
	d.text.WriteString(d.say(content.Str))
	for piece := range elements(content) { // Mistral's reasoning models send a list.
		if piece.Get("type").Str == "text" {
			d.text.WriteString(d.say(piece.Get("text").Str))
		} else {
			d.keep(piece.Get("thinking.0.text").Str)
		}
	}
	d.refusal.WriteString(d.keep(message.Get("refusal").Str))
	for _, key := range []string{"reasoning_content", "reasoning"} {
		if piece := message.Get(key).Str; piece != "" {
			d.extra.extend(key, d.keep(piece))
		}
	}
	if extra := message.Get("extra_content"); present(extra) {
		d.extra.fields["extra_content"] = json.RawMessage(d.keep(extra.Raw))
	}
	for fragment := range elements(message.Get("reasoning_details")) {
		d.readDetail(fragment)
	}
	calls := message.Get("tool_calls")
	if n := int(calls.Get("#").Int()); n > MaxParts {
		d.parts += n // Refuse before the work of placing each.
		return
	}
	for call := range elements(calls) {
		addCall(call)
	}
}

// readDetail joins the fragments of OpenRouter's reasoning_details, since a
// signature holds only for its whole text.
func (d *chatDecoder) readDetail(fragment gjson.Result) {
	if !fragment.IsObject() {
		return
	}
	if len(d.details) == 0 || !continuesDetail(d.details[len(d.details)-1], fragment) {
		if !d.addPart() {
			return
		}
		d.details = append(d.details, newBlock())
	}
	d.details[len(d.details)-1].add(d.tally, fragment, func(key string) bool { return key == "text" || key == "summary" })
}

func continuesDetail(last block, fragment gjson.Result) bool {
	field := func(key string) gjson.Result {
		raw, _ := last.fields[key].(json.RawMessage)
		return gjson.ParseBytes(raw)
	}
	kind := fragment.Get("type").Str
	return (kind == "reasoning.text" || kind == "reasoning.summary") && kind == field("type").Str &&
		fragment.Get("index").Int() == field("index").Int() && !present(field("signature"))
}

func (d *chatDecoder) readFinish(chunk, choice gjson.Result) error {
	reason := strings.ToLower(choice.Get("finish_reason").Str)
	// Gemini's own reason comes as a suffix, or through OpenRouter in a field.
	native := cmp.Or(strings.ToLower(choice.Get("native_finish_reason").Str), reason)
	switch {
	case strings.Contains(native, "malformed_function_call"):
		return badCall(native)
	case reason == "error" || present(choice.Get("error")):
		return reported(chunk.Raw)
	case strings.HasPrefix(reason, "content_filter"):
		return refused(reason)
	}
	switch reason {
	case "", "null":
		return nil
	case "refusal", "safety", "recitation", "prohibited_content", "sensitive", "guardrail_intervened":
		return refused(reason)
	case "abort", "aborted", "cancelled", "timeout", "network_error", "insufficient_system_resource":
		return abandoned(reason)
	case "length", "model_length", "max_tokens":
		d.truncated = true
	}
	// Servers have many words for an ordinary end.
	d.finished = true
	return nil
}

func (d *chatDecoder) answer() (*model.Answer, error) {
	if d.refusal.Len() > 0 {
		return nil, refused(d.refusal.String())
	}
	if len(d.details) > 0 {
		details := make([]json.RawMessage, len(d.details))
		for i, detail := range d.details {
			details[i] = detail.opaque()
		}
		d.extra.fields["reasoning_details"] = details
		delete(d.extra.pieces, "reasoning") // It repeats the details' text.
	}
	answer := &model.Answer{Usage: d.usage}
	if extra := d.extra.opaque(); extra != nil {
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
