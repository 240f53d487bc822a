package chat

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/stopreason"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// decoder reads Chat Completions. A stream is complete with a finish reason and a clean
// end, or with a last chunk that holds only the usage and then "[DONE]". That line alone
// is not enough, because a proxy that loses its upstream may still send it. The decoder reads
// on after the finish reason, since a content filter may yet reject the answer.
type decoder struct {
	wire.Tally
	// message holds the fields of the deltas. Its text, calls and reasoning details
	// have rules of their own, and are put together apart from it.
	message wire.Object
	text    wire.Text
	calls   callAssembler
	details []wire.Object
	// top, choice and logprobs hold the fields around the message. Only the gateway
	// needs them, so Forward fills them in.
	top, choice, logprobs wire.Object

	finished, truncated bool
	// counted is set if the usage has come and no content has since. Some servers send the usage with
	// every piece of content, and then it says nothing of the end.
	counted bool
}

func newDecoder() *decoder {
	d := &decoder{message: wire.Object{"content": nil}, top: wire.Object{}, choice: wire.Object{}, logprobs: wire.Object{}}
	d.calls.Tally = &d.Tally
	return d
}

func (d *decoder) Event(chunk gjson.Result) (*model.Answer, error) {
	if wire.Present(wire.Rare(chunk, "x_groq").Get("error")) {
		return nil, wire.Reported(chunk.Raw)
	}
	err := d.readChoice(chunk)
	d.counted = !d.Progressed && (d.counted || wire.Present(wire.Rare(chunk, "usage")))
	return nil, err
}

func (d *decoder) readChoice(chunk gjson.Result) error {
	for choice := range wire.Elements(chunk.Get("choices")) {
		if choice.Get("index").Int() != 0 {
			continue
		}
		if delta := choice.Get("delta"); wire.Present(delta) {
			d.readMessage(delta, d.calls.addDelta)
		} else if d.Size == 0 {
			d.readMessage(choice.Get("message"), d.calls.addWhole)
		}
		err := d.readFinish(chunk, choice)
		// The usage has a chunk of its own, after the finish reason. None follows an error.
		d.UsageFollows = err != nil && !reportsError(choice) && !wire.Present(wire.Rare(chunk, "usage"))
		return err
	}
	return nil
}

func (d *decoder) End(done bool) (*model.Answer, error) {
	if d.finished || done && d.counted {
		return d.answer()
	}
	return nil, wire.Cut()
}

func (d *decoder) Whole(body gjson.Result) (*model.Answer, error) {
	choice := body.Get("choices.0")
	if err := d.readFinish(body, choice); err != nil || !choice.Get("message").IsObject() {
		return nil, err
	}
	d.readMessage(choice.Get("message"), d.calls.addWhole)
	return d.answer()
}

func (d *decoder) ReadUsage(chunk gjson.Result) {
	for _, path := range []string{"x_groq.usage", "usage"} {
		usage := chunk.Get(path)
		input, completion := wire.Tokens(usage, "prompt_tokens"), wire.Tokens(usage, "completion_tokens")
		if input+completion == 0 {
			continue
		}
		// Some servers count reasoning only in the total.
		output := max(completion, wire.Tokens(usage, "total_tokens")-input)
		// OpenAI's name for each part comes first, and then those of DeepSeek, Moonshot, LiteLLM and others.
		d.Usage = model.Usage{InputTokens: input, OutputTokens: output,
			CachedTokens:     wire.FirstTokens(usage, "prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens"),
			CacheWriteTokens: wire.FirstTokens(usage, "prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens"),
			ReasoningTokens:  cmp.Or(wire.FirstTokens(usage, "completion_tokens_details.reasoning_tokens", "reasoning_tokens"), output-completion)}
	}
}

func (d *decoder) readMessage(message gjson.Result, addCall func(gjson.Result)) {
	d.Extend(d.message, message, "role", "content", "reasoning_details", "tool_calls")
	content := message.Get("content")
	if content.Type == gjson.String {
		d.text.WriteString(d.Keep(d.Show(content.Str)))
		d.message["content"] = &d.text
	}
	for piece := range wire.Elements(content) { // Mistral's reasoning models send a list.
		d.Append(d.message, "content", piece)
		if piece.Get("type").Str == "text" {
			d.text.WriteString(d.Show(piece.Get("text").Str))
		}
		for thought := range wire.Elements(piece.Get("thinking")) {
			d.Draft(thought.Get("text").Str)
		}
	}
	// Some servers send the same reasoning in several fields.
	reasoning := d.Draft(cmp.Or(wire.Rare(message, "reasoning_content").Str, wire.Rare(message, "reasoning").Str, wire.Rare(message, "reasoning_text").Str))
	for fragment := range wire.Elements(wire.Rare(message, "reasoning_details")) {
		if d.readDetail(fragment); reasoning == "" {
			d.Draft(cmp.Or(fragment.Get("text").Str, fragment.Get("summary").Str))
		}
	}
	calls := wire.Rare(message, "tool_calls")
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
		d.details = append(d.details, wire.Object{})
		d.message["reasoning_details"] = d.details
	}
	detail := d.details[len(d.details)-1]
	d.Replace(detail, fragment, "text", "summary")
	d.ExtendField(detail, "text", fragment.Get("text"))
	d.ExtendField(detail, "summary", fragment.Get("summary"))
}

func continuesDetail(last wire.Object, fragment gjson.Result) bool {
	kind := fragment.Get("type").Str
	return (kind == "reasoning.text" || kind == "reasoning.summary") && kind == last.Get("type").Str &&
		fragment.Get("index").Int() == last.Get("index").Int() && !wire.Present(last.Get("signature"))
}

func (d *decoder) readFinish(chunk, choice gjson.Result) error {
	reason := strings.ToLower(choice.Get("finish_reason").Str)
	// OpenRouter gives the provider's own reason in a second field. Its finish_reason
	// may then be an ordinary one, or an "error" that says less.
	native := cmp.Or(strings.ToLower(wire.Rare(choice, "native_finish_reason").Str), reason)
	if kind := stopreason.Of(native); kind == stopreason.MalformedCall || kind == stopreason.SchemaMismatch {
		return wire.Stopped(native, native)
	}
	if reportsError(choice) {
		return wire.Reported(chunk.Raw)
	}
	d.truncated = d.truncated || reason == "length" || reason == "model_length" || reason == "max_tokens"
	d.finished = d.finished || reason != "" && reason != "null"
	return cmp.Or(wire.Stopped(reason, reason), wire.Stopped(native, native))
}

func reportsError(choice gjson.Result) bool {
	return strings.EqualFold(choice.Get("finish_reason").Str, "error") || wire.Present(wire.Rare(choice, "error"))
}

func (d *decoder) answer() (*model.Answer, error) {
	message := gjson.Parse(wire.Encode(d.message))
	if refusal := message.Get("refusal").Str; refusal != "" {
		return nil, wire.Refused(refusal)
	}
	// The server wants these fields back in the history.
	extra := wire.Pick(message, "extra_content", "reasoning_details").SetText("reasoning_content", message.Get("reasoning_content").Str)
	if len(d.details) == 0 { // Otherwise it only repeats their text.
		extra.SetText("reasoning", message.Get("reasoning").Str)
	}
	answer := new(model.Answer)
	if len(extra) > 0 {
		answer.Parts = append(answer.Parts, model.Part{Opaque: extra.Opaque()})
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

// Forward passes on all of a chunk but its calls, its finish and its usage.
func (d *decoder) Forward(e wire.Event) (wire.Event, bool) {
	chunk := gjson.Parse(e.Data)
	if !chunk.IsObject() {
		return e, false
	}
	choice := chunk.Get("choices.0")
	d.Replace(d.top, chunk, "choices", "obfuscation")
	d.Replace(d.choice, choice, "delta", "message", "logprobs")
	// Log probabilities are many times the size of their text, so they don't count as content.
	new(wire.Tally).Extend(d.logprobs, wire.Rare(choice, "logprobs"))

	if wire.Mentions(choice.Raw, "tool_calls") && choice.Get("delta.tool_calls").Exists() || choice.Get("finish_reason").Str != "" || wire.Rare(chunk, "usage").IsObject() {
		e.Data = wire.Remove(e.Data, "choices.0.delta.tool_calls", "usage")
		if len(gjson.Get(e.Data, "choices.0.delta").Map()) == 0 {
			return e, false
		}
		e.Data = wire.Set(e.Data, "choices.0.finish_reason", nil)
	}
	return e, true
}

func (*decoder) Position() wire.Position { return wire.Position{Started: true} }

func (d *decoder) Body() string {
	d.message["role"], d.choice["message"] = "assistant", d.message
	if calls := d.calls.toEntries(); calls != nil {
		d.message["tool_calls"] = calls
	}
	if len(d.logprobs) > 0 {
		d.choice["logprobs"] = d.logprobs
	}
	d.top["object"], d.top["choices"] = "chat.completion", []wire.Object{d.choice}
	return wire.Encode(d.top)
}
