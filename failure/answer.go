package failure

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/stopreason"
)

// finishPaths are where providers say why an answer ended.
var finishPaths = []string{
	"choices.0.finish_reason",          // OpenAI Chat and its imitators
	"incomplete_details.reason",        // OpenAI Responses
	"stop_reason", "delta.stop_reason", // Anthropic
	"candidates.0.finishReason",            // Gemini
	"stopReason", "messageStop.stopReason", // Bedrock
	"finish_reason", "delta.finish_reason", // Cohere
}

// finishes gives the verdict for each kind of reason that is a failure.
var finishes = map[stopreason.Kind]verdict{
	stopreason.Refused:        refusal,
	stopreason.ContextFull:    {name: "context-window", class: ContextOverflow},
	stopreason.MalformedCall:  badOutput,
	stopreason.SchemaMismatch: badOutput,
	stopreason.Abandoned:      {name: "abandoned-answer", class: Transient},
}

var refusal = verdict{name: "refusal", class: Refused}

// inAnswer finds a failure in a model's answer, or in one event of its stream.
func inAnswer(answer gjson.Result) *report {
	if !answer.IsObject() {
		return nil
	}
	if response := answer.Get("response"); response.IsObject() {
		answer = response
	}
	if found := inAnswerError(answer); found != nil {
		return found
	}
	if reason := answer.Get("promptFeedback.blockReason").Str; reason != "" && !answer.Get("candidates.0.content").Exists() {
		return settle(refusal, "the prompt was blocked: "+reason)
	}
	if text := refusalText(answer); text != "" {
		return settle(refusal, "the model refused: "+text)
	}
	for _, path := range finishPaths {
		reason := answer.Get(path).Str
		kind := stopreason.Of(reason)
		if plain(reason) == "modellength" { // This is Mistral's. The adapters keep such an answer, as truncated.
			kind = stopreason.ContextFull
		}
		if finish, failed := finishes[kind]; failed {
			return settle(finish, strings.TrimSpace("the answer ended with "+reason+" "+answer.Get("candidates.0.finishMessage").Str))
		}
	}
	return nil
}

func inAnswerError(answer gjson.Result) *report {
	if detail := answer.Get("choices.0.error"); isError(detail) {
		return describeJSON(detail)
	}
	if detail := answer.Get("error"); isError(detail) {
		// The rest of the answer is the model's text, which the rules must not read.
		return describeJSON(answer.Get("{error,error_type,code,status_code}"))
	}
	if answer.Get("status").Str == "failed" {
		return describeText("the response failed")
	}
	for key, value := range answer.ForEach {
		if strings.HasSuffix(key.Str, "Exception") && value.IsObject() { // Bedrock names the event after its error.
			found := describeJSON(value)
			found.words += fold(key.Str)
			return found
		}
	}
	if answer.Get("type").Str == "error" || answer.Get("object").Str == "error" {
		return describeJSON(answer)
	}
	if status := answer.Get("base_resp"); status.Get("status_code").Int() != 0 {
		return describeJSON(status)
	}
	return inEnvelope(answer)
}

func isError(member gjson.Result) bool { return !isEmpty(member) && !isBenign(member) }

func refusalText(answer gjson.Result) string {
	text := cmp.Or(answer.Get("choices.0.message.refusal").Str, answer.Get("choices.0.delta.refusal").Str)
	if refusals := answer.Get("output.#.content.#.refusal|@flatten").Array(); len(refusals) > 0 {
		text = refusals[0].Str
	}
	return text
}

var endTypes = names(`message_stop message-end stream-end response.completed response.incomplete response.done`)

// endsAnswer reports whether an event is the last that a model must send.
func endsAnswer(e event) bool {
	if e.data == "[DONE]" {
		return true
	}
	value := e.value
	if !value.Exists() {
		return false
	}
	for _, path := range []string{"choices.0.finish_reason", "candidates.0.finishReason", "messageStop", "stopReason", "generated_text"} {
		if !isEmpty(value.Get(path)) {
			return true
		}
	}
	return endTypes[cmp.Or(value.Get("type").Str, value.Get("event_type").Str, e.name)] || value.Get("done").Bool() || value.Get("stop").Bool()
}
