package gemini

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// decoder reads generateContent. The format has no last event, so a
// stream is whole if it ends cleanly with nothing said after a finish reason.
type decoder struct {
	wire.Tally
	answer model.Answer
	// plain is the unsigned text since the last part.
	plain    strings.Builder
	finished bool
}

// ReadUsage adds the thoughts to the output, since Gemini counts them apart. Its prompt includes what was cached.
func (d *decoder) ReadUsage(chunk gjson.Result) {
	usage := chunk.Get("usageMetadata")
	d.Usage.InputTokens = cmp.Or(wire.Tokens(usage, "promptTokenCount", "toolUsePromptTokenCount"), d.Usage.InputTokens)
	d.Usage.OutputTokens = cmp.Or(wire.Tokens(usage, "candidatesTokenCount", "thoughtsTokenCount"), d.Usage.OutputTokens)
	d.Usage.CachedTokens = cmp.Or(wire.Tokens(usage, "cachedContentTokenCount"), d.Usage.CachedTokens)
	d.Usage.ReasoningTokens = cmp.Or(wire.Tokens(usage, "thoughtsTokenCount"), d.Usage.ReasoningTokens)
}

func (d *decoder) Event(chunk gjson.Result) (*model.Answer, error) {
	if reason := chunk.Get("promptFeedback.blockReason").Str; reason != "" && !strings.HasSuffix(reason, "_UNSPECIFIED") {
		return nil, wire.Refused("the prompt was blocked (" + reason + ")")
	}
	for candidate := range wire.Elements(chunk.Get("candidates")) {
		if candidate.Get("index").Int() != 0 {
			continue
		}
		before := d.Size
		for part := range wire.Elements(candidate.Get("content.parts")) {
			if err := cmp.Or(d.readPart(part), d.Check()); err != nil {
				return nil, err
			}
		}
		d.finished = d.finished && d.Size == before
		return nil, d.readFinish(candidate)
	}
	return nil, nil
}

func (d *decoder) End(bool) (*model.Answer, error) {
	if !d.finished {
		return nil, wire.Cut()
	}
	d.endText()
	return &d.answer, nil
}

// Whole takes one response, or the list of them that a stream is without
// "alt=sse".
func (d *decoder) Whole(body gjson.Result) (*model.Answer, error) {
	if !body.IsArray() {
		body = gjson.Parse("[" + body.Raw + "]")
	}
	for chunk := range wire.Elements(body) {
		if d.ReadUsage(chunk); wire.Present(chunk.Get("error")) {
			return nil, wire.Reported(chunk.Raw)
		}
		if _, err := d.Event(chunk); err != nil {
			return nil, err
		}
	}
	if !d.finished && d.Size == 0 {
		return nil, nil
	}
	return d.End(false)
}

func (d *decoder) readPart(from gjson.Result) error {
	signature := wire.Pick(from, "thoughtSignature")
	call, media, text := from.Get("functionCall"), from.Get("inlineData"), from.Get("text")
	thought := from.Get("thought").Bool()
	var part model.Part
	switch {
	case call.IsObject():
		if call.Get("willContinue").Bool() || wire.Present(call.Get("partialArgs")) {
			return wire.InBody(failure.InvalidRequest, "partial-call", "a call's arguments came in pieces; remove streamFunctionCallArguments from the model's options")
		}
		arguments := cmp.Or(wire.ArgumentText(call.Get("args")), "{}")
		part.Call = &model.Call{ID: d.Keep(call.Get("id").Str), Name: d.Keep(ownName(call.Get("name").Str)), Arguments: d.Keep(d.Draft(arguments))}
		part.Opaque = signature.SetText("id", part.Call.ID).Opaque()
	case media.IsObject() && !thought:
		data, err := base64.StdEncoding.DecodeString(d.Keep(media.Get("data").Str))
		if err != nil {
			return wire.Garbled("an attachment is not base64")
		}
		part = model.Part{Media: &model.Media{Type: d.Keep(media.Get("mimeType").Str), Data: data}, Opaque: signature.Opaque()}
	case !from.IsObject() || !wire.Present(from) || text.Exists() && text.Str == "" && len(signature) == 0:
		return nil
	case text.Str == "" || thought:
		d.Draft(text.Str)
		part.Opaque = json.RawMessage(from.Raw)
	case len(signature) == 0:
		d.plain.WriteString(d.Keep(d.Show(text.Str)))
		return nil
	default: // A signed part must not be joined to another.
		part = model.Part{Text: d.Keep(d.Show(text.Str)), Opaque: signature.Opaque()}
	}
	d.Size += len(part.Opaque)
	d.AddPart()
	d.endText()
	d.answer.Parts = append(d.answer.Parts, part)
	return nil
}

func (d *decoder) endText() {
	if d.plain.Len() > 0 {
		d.answer.Parts = append(d.answer.Parts, model.Part{Text: d.plain.String()})
		d.plain.Reset()
	}
}

func (d *decoder) readFinish(candidate gjson.Result) error {
	reason := candidate.Get("finishReason").Str
	detail := strings.TrimSuffix(reason+": "+candidate.Get("finishMessage").Str, ": ")
	switch reason {
	case "", "FINISH_REASON_UNSPECIFIED":
		return nil
	case "STOP":
	case "MAX_TOKENS", "CONTINUATION":
		d.answer.Finish = model.Truncated
	case "MISSING_THOUGHT_SIGNATURE":
		rejected := wire.InBody(failure.InvalidRequest, "missing-signature", "the model rejected the history: "+detail)
		rejected.Rejected = failure.PartReasoning
		return rejected
	case "PUP_LIMITED_DISABLED":
		return wire.InBody(failure.Auth, "account-disabled", "Google has limited or disabled the account: "+detail)
	default: // Gemini has one word for an ordinary end, so a reason that we don't know is a failure.
		return cmp.Or(wire.Stopped(reason, detail), wire.Abandoned(detail))
	}
	d.finished = true
	return nil
}
