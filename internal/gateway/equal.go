package gateway

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/wire"
)

// This file says when two requests are equal. It leaves out what a client may change between two
// sendings of the same request: the order of fields and tools, cache markers, metadata, streaming,
// and the time of day in system text.

// shaping lists the fields of a request that shape its answer, in any of the wire formats.
var shaping = []string{"model", "response_format", "text", "output_config", "output_format", "modalities", "verbosity",
	"max_tokens", "max_completion_tokens", "max_output_tokens", "tool_choice", "prompt", "n", "stop", "stop_sequences",
	"temperature", "top_p", "top_k", "seed", "logprobs", "reasoning", "reasoning_effort", "thinking"}

// setupDigest returns the [event.Place.Setup] of a request whose tools have this digest.
func setupDigest(req *wire.Request, tools string) string {
	fields := map[string]any{}
	for name, value := range gjson.Parse(req.Body).ForEach {
		switch {
		case value.Type == gjson.Null:
		case name.Str == "system" || name.Str == "instructions":
			fields[name.Str] = withoutTimes(textOf(value))
		case slices.Contains(shaping, name.Str):
			fields[name.Str] = schema.DigestText("", value.Raw)
		}
	}
	if req.System != "" {
		fields["system"] = withoutTimes(req.System)
	}
	for name, value := range req.Settings {
		fields[name] = schema.DigestText("", value)
	}
	digest := schema.Digest(tools, fields)
	for _, item := range req.Items {
		if item.Role == wire.Other {
			digest = schema.Digest(digest, withoutTimes(textOf(gjson.Get(item.Raw, "content"))))
		}
	}
	return digest
}

var timeOfDay = regexp.MustCompile(`^\d:\d\d:\d\d([.,]\d+)?`)

// withoutTimes drops each time of day that has seconds. It looks only at colons, since a pattern
// would take a millisecond over a long system text.
func withoutTimes(text string) string {
	var kept strings.Builder
	for {
		colon := strings.IndexByte(text, ':')
		if colon < 0 {
			return kept.String() + text
		}
		hour := max(0, colon-1)
		if time := timeOfDay.FindString(text[hour:min(len(text), colon+20)]); time != "" {
			kept.WriteString(strings.TrimRight(text[:hour], "012"))
			text = text[hour+len(time):]
		} else {
			kept.WriteString(text[:colon+1])
			text = text[colon+1:]
		}
	}
}

// itemDigest extends the digest of a history by one item.
func itemDigest(history string, item wire.Item) string {
	if item.Role == wire.User {
		return schema.Digest(history, "user", gjson.Get(item.Raw, "name").Str, item.Text)
	}
	if item.Role == wire.Result {
		return schema.Digest(history, "result", item.Calls[0], item.Text, item.IsError)
	}
	if item.Digest != "" {
		return schema.Digest(history, item.Digest)
	}
	fields := map[string]any{}
	for name, value := range gjson.Parse(item.Raw).ForEach {
		switch {
		case name.Str == "content":
			fields[name.Str] = wire.ContentText(value)
		case name.Str != "cache_control" && value.Type != gjson.Null:
			fields[name.Str] = value.Raw
		}
	}
	return schema.Digest(history, fields)
}

// promptDigest returns the [event.Place.Prompt] of a user's message.
func promptDigest(item wire.Item) string { return schema.Digest("", item.Text) }

// formerDigest returns the [event.Place.Prompts] by which format 1 knew an opening request with these
// items: a hash of the distinct texts of each prompt. It returns "" if the run has no exchange of that
// format, or the items do not end with a prompt.
func (t *turnRequest) formerDigest(items ...[]wire.Item) string {
	if engine.View(t.HostedRun, func(run *state.Run) bool { return len(run.Gateway.ByPrompts) == 0 }) {
		return ""
	}
	digest, inPrompt, said := schema.Digest(t.req.Previous), true, map[string]bool{}
	for _, item := range slices.Concat(items...) {
		switch {
		case item.Role == wire.Other:
		case item.Role != wire.User:
			// A user's message was a prompt only if it followed a final answer.
			inPrompt, said = item.Role != wire.Result && len(item.Calls) == 0, map[string]bool{}
		case inPrompt && !said[item.Text]:
			digest, said[item.Text] = schema.Digest(digest, item.Text), true
		}
	}
	if len(said) == 0 {
		return ""
	}
	return digest
}

// formerTurns returns the first turns of the exchanges of format 1 that were opened with these items.
func (t *turnRequest) formerTurns(items ...[]wire.Item) []string {
	digest := t.formerDigest(items...)
	return engine.View(t.HostedRun, func(run *state.Run) []string { return slices.Clone(run.Gateway.ByPrompts[digest]) })
}
