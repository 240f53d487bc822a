package wire_test

import (
	"net/http"
	"testing"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/gemini"
	"github.com/belay/belay/internal/wire/responses"
)

func TestNoCallSurvivesAReasonToDiscardIt(t *testing.T) {
	t.Parallel()
	const call = `{"id":"1","function":{"name":"a","arguments":"{}"}}`
	for reason, want := range map[string]string{
		"schema_enforcement_failed":     "!invalid_request bad output",
		"malformed_tool_use":            "!invalid_request bad output",
		"UNEXPECTED_TOOL_CALL":          "!invalid_request bad output",
		"server_timeout":                "!transient",
		"aborted":                       "!transient",
		"content_filtered":              "!refused",
		"BLOCKLIST":                     "!refused",
		"model_context_window_exceeded": "!context_overflow",
	} {
		checkStreams(t, chat.Format, []streamCase{
			{reason, sse(delta(call), finish(reason), finish("stop"), "[DONE]"), want},
			{reason + ", native", sse(delta(call), `{"choices":[{"finish_reason":"tool_calls","native_finish_reason":"`+reason+`"}]}`, "[DONE]"), want},
			{reason + ", whole", `{"choices":[{"message":{"tool_calls":[` + call + `]},"finish_reason":"` + reason + `"}]}`, want},
		})
		checkStreams(t, responses.Format, []streamCase{
			{reason, sse(itemDone(0, callItem), ended("incomplete", `,"incomplete_details":{"reason":"`+reason+`"}`)), want},
			{reason + ", whole", `{"output":[` + callItem + `],"incomplete_details":{"reason":"` + reason + `"}}`, want},
		})
		checkStreams(t, anthropic.Format, []streamCase{
			{reason, stopping(reason, start(callBlock)), want},
			{reason + ", whole", `{"content":[` + callBlock + `],"stop_reason":"` + reason + `"}`, want},
		})
		checkStreams(t, gemini.Format, []streamCase{{reason, sse(candidate(`{"functionCall":{"name":"a"}}`, reason)), want}})

		classified := failure.Classify(failure.Response{From: failure.Model, Status: http.StatusOK, Body: []byte(`{"stop_reason":"` + reason + `"}`)})
		if classified == nil || (outcome{err: classified}).String() != want {
			t.Errorf("%s: Classify gives %+v, want %s", reason, classified, want)
		}
	}
}

func TestAnUnknownStopReasonIsAnOrdinaryEnd(t *testing.T) {
	t.Parallel()
	checkStreams(t, anthropic.Format, []streamCase{{"Messages", stopping("all_said", start(callBlock)), "1=a({})"}})
	checkStreams(t, chat.Format, []streamCase{{"Chat", sse(hi, `{"choices":[{"finish_reason":"all_said","native_finish_reason":"EOS"}]}`, "[DONE]"), "hi"}})
}
