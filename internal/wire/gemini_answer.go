package wire

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

// geminiDecoder reads generateContent. The format has no last event, so a
// stream is whole if it ends cleanly with nothing said after a finish reason.
type geminiDecoder struct {
	*tally
	answer model.Answer
	// plain is the unsigned text since the last part.
	plain    strings.Builder
	finished bool
}

func newGeminiDecoder(t *tally) decoder { return &geminiDecoder{tally: t} }

func (d *geminiDecoder) event(chunk gjson.Result) (*model.Answer, error) {
	if reason := chunk.Get("promptFeedback.blockReason").Str; reason != "" && !strings.HasSuffix(reason, "_UNSPECIFIED") {
		return nil, refused("the prompt was blocked (" + reason + ")")
	}
	usage := chunk.Get("usageMetadata")
	d.answer.Usage = model.Usage{
		InputTokens:  cmp.Or(tokens(usage, "promptTokenCount", "toolUsePromptTokenCount"), d.answer.Usage.InputTokens),
		OutputTokens: cmp.Or(tokens(usage, "candidatesTokenCount", "thoughtsTokenCount"), d.answer.Usage.OutputTokens),
	}
	for candidate := range elements(chunk.Get("candidates")) {
		if candidate.Get("index").Int() != 0 {
			continue
		}
		before := d.size
		for part := range elements(candidate.Get("content.parts")) {
			if err := cmp.Or(d.readPart(part), d.check()); err != nil {
				return nil, err
			}
		}
		d.finished = d.finished && d.size == before
		return nil, d.readFinish(candidate)
	}
	return nil, nil
}

func (d *geminiDecoder) end(bool) (*model.Answer, error) {
	if !d.finished {
		return nil, cut()
	}
	d.endText()
	return &d.answer, nil
}

// whole takes one response, or the list of them that a stream is without
// "alt=sse".
func (d *geminiDecoder) whole(body gjson.Result) (*model.Answer, error) {
	if !body.IsArray() {
		body = gjson.Parse("[" + body.Raw + "]")
	}
	for chunk := range elements(body) {
		if present(chunk.Get("error")) {
			return nil, reported(chunk.Raw)
		}
		if _, err := d.event(chunk); err != nil {
			return nil, err
		}
	}
	if !d.finished && d.size == 0 {
		return nil, nil
	}
	return d.end(false)
}

func (d *geminiDecoder) readPart(from gjson.Result) error {
	signature := pick(from, "thoughtSignature")
	call, media, text := from.Get("functionCall"), from.Get("inlineData"), from.Get("text")
	thought := from.Get("thought").Bool()
	var part model.Part
	switch {
	case call.IsObject():
		if call.Get("willContinue").Bool() || present(call.Get("partialArgs")) {
			return found(failure.InvalidRequest, "partial-call", "a call's arguments came in pieces; remove streamFunctionCallArguments from the model's options")
		}
		arguments := cmp.Or(argumentText(call.Get("args")), "{}")
		part.Call = &model.Call{ID: d.keep(call.Get("id").Str), Name: d.keep(call.Get("name").Str), Arguments: d.keep(arguments)}
		part.Opaque = signature.setText("id", part.Call.ID).opaque()
	case media.IsObject() && !thought:
		data, err := base64.StdEncoding.DecodeString(d.keep(media.Get("data").Str))
		if err != nil {
			return garbled("an attachment is not base64")
		}
		part = model.Part{Media: &model.Media{Type: d.keep(media.Get("mimeType").Str), Data: data}, Opaque: signature.opaque()}
	case !from.IsObject() || !present(from) || text.Exists() && text.Str == "" && len(signature) == 0:
		return nil
	case text.Str == "" || thought:
		part.Opaque = json.RawMessage(from.Raw)
	case len(signature) == 0:
		d.plain.WriteString(d.say(text.Str))
		return nil
	default: // A signed part must not be joined to another.
		part = model.Part{Text: d.say(text.Str), Opaque: signature.opaque()}
	}
	d.size += len(part.Opaque)
	d.addPart()
	d.endText()
	d.answer.Parts = append(d.answer.Parts, part)
	return nil
}

func (d *geminiDecoder) endText() {
	if d.plain.Len() > 0 {
		d.answer.Parts = append(d.answer.Parts, model.Part{Text: d.plain.String()})
		d.plain.Reset()
	}
}

func (d *geminiDecoder) readFinish(candidate gjson.Result) error {
	reason := candidate.Get("finishReason").Str
	detail := strings.TrimSuffix(reason+": "+candidate.Get("finishMessage").Str, ": ")
	switch reason {
	case "", "FINISH_REASON_UNSPECIFIED":
		return nil
	case "STOP":
	case "MAX_TOKENS", "CONTINUATION":
		d.answer.Finish = model.Truncated
	case "SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION",
		"IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION":
		return refused(detail)
	case "MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS":
		return badCall(detail)
	case "MISSING_THOUGHT_SIGNATURE":
		return found(failure.InvalidRequest, "missing-signature", "the model rejected the history: "+detail)
	case "PUP_LIMITED_DISABLED":
		return found(failure.Auth, "account-disabled", "Google has limited or disabled the account: "+detail)
	default:
		return abandoned(detail)
	}
	d.finished = true
	return nil
}
