package wire_test

import (
	"fmt"
	"testing"

	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/gemini"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

func delta(calls string) string { return `{"choices":[{"delta":{"tool_calls":[` + calls + `]}}]}` }

func finish(reason string) string {
	return `{"choices":[{"delta":{},"finish_reason":"` + reason + `"}]}`
}

// calling is a whole stream of these call deltas.
func calling(deltas ...string) string {
	var events []string
	for _, d := range deltas {
		events = append(events, delta(d))
	}
	return sse(append(events, finish("tool_calls"), "[DONE]")...)
}

const hi = `{"choices":[{"delta":{"content":"hi"}}]}`

var chatCases = []streamCase{
	{"no [DONE]", sse(hi, finish("stop")), "hi"},
	{"a usage chunk and [DONE]", sse(hi, `{"choices":[],"usage":{"prompt_tokens":1}}`, "[DONE]"), "hi"},
	{"a usage chunk alone", sse(hi, `{"choices":[],"usage":{"prompt_tokens":1}}`), "!transient"},
	{"content after the usage", sse(`{"choices":[],"usage":{"prompt_tokens":1}}`, hi, "[DONE]"), "!transient"},
	{"usage with every piece", sse(`{"choices":[{"delta":{"content":"hi"}}],"usage":{"prompt_tokens":1}}`, "[DONE]"), "!transient"},
	{"no finish reason", sse(hi, "[DONE]"), "!transient"},
	{"an empty finish reason", sse(hi, finish(""), "[DONE]"), "!transient"},
	{"a garbled event", sse(hi, `{"choices":[{"del`, finish("stop"), "[DONE]"), "!transient"},
	{"another word for stop", sse(hi, finish("eos_token"), "[DONE]"), "hi"},
	{"an empty answer", sse(finish("stop"), "[DONE]"), ""},
	{"length", sse(hi, finish("length"), finish("stop"), "[DONE]"), "hi | truncated"},
	{"a filter after the finish", sse(hi, finish("stop"), finish("content_filter"), "[DONE]"), "!refused"},
	{"refusal", sse(`{"choices":[{"delta":{"refusal":"no"}}]}`, finish("stop"), "[DONE]"), "!refused"},
	{"an aborted answer", sse(hi, finish("insufficient_system_resource"), "[DONE]"), "!transient"},
	{"an error as finish reason", sse(hi, finish("error"), "[DONE]"), "!transient"},
	{"a malformed call", sse(finish("function_call_filter: MALFORMED_FUNCTION_CALL"), "[DONE]"), "!invalid_request bad output"},
	{"a null error", sse(`{"error":null,"choices":[{"delta":{"content":"hi"},"finish_reason":"stop"}]}`, "[DONE]"), "hi"},
	{"a second choice", sse(hi, `{"choices":[{"index":1,"delta":{"content":"ho"}}]}`, finish("stop"), "[DONE]"), "hi"},
	{"a message in a stream", sse(`{"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}]}`, "[DONE]"), "hi"},
	{"content as a list", sse(`{"choices":[{"delta":{"content":[{"type":"thinking","thinking":[{"text":"hm"}]},{"type":"text","text":"hi"}]}}]}`, finish("stop"), "[DONE]"), "hi"},
	{"reasoning details", sse(
		`{"choices":[{"delta":{"reasoning":"a","reasoning_details":[{"type":"reasoning.text","text":"a","index":0,"signature":null}]}}]}`,
		`{"choices":[{"delta":{"reasoning":"b","reasoning_details":[{"type":"reasoning.text","text":"b","index":0}]}}]}`,
		`{"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.text","signature":"s","index":0},{"type":"reasoning.encrypted","data":"e"}]}}]}`,
		finish("stop"), "[DONE]"),
		`{"reasoning_details":[{"index":0,"signature":"s","text":"ab","type":"reasoning.text"},{"data":"e","type":"reasoning.encrypted"}]}`},

	{"interleaved calls", calling(`{"index":0,"id":"1","function":{"name":"a","arguments":"{"}}`, `{"index":1,"id":"2","function":{"name":"b","arguments":"["}}`,
		`{"index":0,"function":{"arguments":"}"}}`, `{"index":1,"function":{"arguments":"]"}}`), "1=a({}) | 2=b([])"},
	{"no index", calling(`{"id":"1","function":{"name":"a","arguments":"{"}}`, `{"function":{"arguments":"}"}}`,
		`{"id":"2","function":{"name":"a","arguments":"{}"}}`), "1=a({}) | 2=a({})"},
	{"no index, interleaved", calling(`{"id":"1","function":{"name":"a","arguments":"{"}}`, `{"id":"2","function":{"name":"b","arguments":"{}"}}`,
		`{"id":"1","function":{"arguments":"}"}}`), "1=a({}) | 2=b({})"},
	{"one index", calling(`{"index":0,"id":"1","function":{"name":"a","arguments":"{}"}}`, `{"index":0,"id":"2","function":{"name":"a","arguments":"{"}}`,
		`{"index":0,"function":{"arguments":"}"}}`), "1=a({}) | 2=a({})"},
	{"one id", calling(`{"index":0,"id":"1","function":{"name":"a","arguments":"{}"}}`, `{"index":1,"id":"1","function":{"name":"a","arguments":"{}"}}`), "1=a({}) | 1=a({})"},
	{"no id", calling(`{"index":0,"function":{"name":"a","arguments":"{}"}}`, `{"index":1,"function":{"name":"a","arguments":"{}"}}`), "=a({}) | =a({})"},
	{"neither", calling(`{"function":{"name":"a","arguments":"{}"}},{"function":{"name":"a"}}`, `{"function":{"arguments":"{}"}}`, `{"function":{"name":"b"}}`), "=a({}) | =a({}) | =b()"},
	{"the name in each delta", calling(`{"index":0,"id":"1","function":{"name":"a","arguments":"{\"n\":"}}`, `{"index":0,"function":{"name":"a","arguments":"{}}"}}`,
		`{"index":0,"function":{"name":"a","arguments":""}}`), `1=a({"n":{}})`},
	{"a new id in each delta", calling(`{"index":0,"id":"1","function":{"name":"a","arguments":"{"}}`, `{"index":0,"id":"2","function":{"arguments":"}"}}`), "1=a({})"},
	{"a new id in an empty last delta", calling(`{"index":0,"id":"1","function":{"name":"a","arguments":"{}"}}`, `{"index":0,"id":"2","function":{"arguments":""}}`), "1=a({})"},
	{"the name in pieces", calling(`{"index":0,"id":"1","function":{"name":"get_"}}`, `{"index":0,"function":{"name":"rate","arguments":"{}"}}`), "1=get_rate({})"},
	{"a call sent twice is not two", calling(`{"index":0,"id":"1","function":{"name":"a","arguments":"{}"}}`, `{"index":0,"id":"1","function":{"name":"a","arguments":"{}"}}`), "1=a({}{})"},
	{"arguments as an object", calling(`{"id":"1","function":{"name":"a","arguments":{"n": 12345678901234567890.10}}}`), `1=a({"n": 12345678901234567890.10})`},
	{"arguments are not repaired", sse(delta(`{"id":"1","function":{"name":"a","arguments":"{\"n\": 1"}}`), finish("length"), "[DONE]"), `1=a({"n": 1) | truncated`},

	{"whole, with equal calls", `{"choices":[{"message":{"tool_calls":[{"id":"1","function":{"name":"a","arguments":{}}},{"id":"1","function":{"name":"a","arguments":{}}}]}}]}`, "1=a({}) | 1=a({})"},
	{"whole, after padding", "\n \n" + `{"choices":[{"message":{"content":"hi"},"finish_reason":"length"}]}`, "hi | truncated"},
	{"whole, refused", `{"choices":[{"message":{"refusal":"no"},"finish_reason":"stop"}]}`, "!refused"},
	{"whole, filtered", `{"choices":[{"finish_reason":"content_filter"}]}`, "!refused"},
	{"whole, without choices", `{"choices":[]}`, "!transient"},
}

func itemDone(index int, item string) string {
	return fmt.Sprintf(`{"type":"response.output_item.done","output_index":%d,"item":%s}`, index, item)
}

func ended(status, more string) string {
	return `{"type":"response.` + status + `","response":{"status":"` + status + `"` + more + `}}`
}

const (
	callItem  = `{"type":"function_call","call_id":"1","name":"a","arguments":"{}"}`
	textItem  = `{"type":"message","content":[{"type":"output_text","text":"hi"}]}`
	itemAdded = `{"type":"response.output_item.added"}`
)

var responsesCases = []streamCase{
	{"[DONE] is no end marker", sse(itemDone(0, textItem), "[DONE]"), "!transient"},
	{"items only in events", sse(itemDone(1, callItem), itemDone(0, textItem), ended("completed", `,"output":[]`)), "hi | 1=a({})"},
	{"items only at the end", sse(ended("completed", `,"output":[`+textItem+`,`+callItem+`]`)), "hi | 1=a({})"},
	{"text only in deltas", sse(itemAdded, `{"type":"response.output_text.delta","delta":"hi"}`, ended("completed", "")), "hi"},
	{"an item sent twice", sse(itemDone(0, callItem), itemDone(0, callItem), ended("completed", "")), "1=a({})"},
	{"an unfinished item", sse(itemAdded, itemDone(0, textItem), itemAdded, ended("completed", "")), "!transient"},
	{"reasoning from its own event", sse(itemDone(0, `{"type":"reasoning","encrypted_content":"a"}`), ended("completed", `,"output":[{"type":"reasoning"}]`)),
		`{"type":"reasoning","encrypted_content":"a"}`},
	{"the output limit", sse(itemDone(0, textItem), itemAdded, ended("incomplete", `,"incomplete_details":{"reason":"max_output_tokens"}`)), "hi | truncated"},
	{"an incomplete call", sse(itemDone(0, `{"type":"function_call","status":"incomplete","name":"a","arguments":"{"}`), ended("completed", "")), "=a({) | truncated"},
	{"a filter", sse(ended("incomplete", `,"incomplete_details":{"reason":"content_filter"}`)), "!refused"},
	{"a refusal", sse(itemDone(0, `{"type":"message","content":[{"type":"refusal","refusal":"no"}]}`), ended("completed", "")), "!refused"},
	{"failed", sse(itemDone(0, callItem), ended("failed", `,"error":{"code":"server_error"}`)), "!transient"},
	{"whole, still running", `{"status":"in_progress","output":[` + callItem + `]}`, "!transient"},
}

func start(block string) string {
	return `{"type":"content_block_start","index":0,"content_block":` + block + `}`
}

func blockDelta(delta string) string {
	return `{"type":"content_block_delta","index":0,"delta":` + delta + `}`
}

// stopping is a stream of these events that stops for a reason.
func stopping(reason string, events ...string) string {
	return sse(append(events, `{"type":"message_delta","delta":{"stop_reason":"`+reason+`"}}`, `{"type":"message_stop"}`)...)
}

const (
	textBlock = `{"type":"text","text":"hi"}`
	callBlock = `{"type":"tool_use","id":"1","name":"a","input":{}}`
)

var anthropicCases = []streamCase{
	{"no stop reason", stopping("", start(textBlock)), "!transient"},
	{"a stray delta", stopping("end_turn", blockDelta(`{"type":"text_delta","text":"hi"}`)), "!transient"},
	{"a second message", stopping("end_turn", start(callBlock), `{"type":"message_start"}`, start(callBlock)), "!transient"},
	{"an unknown event", stopping("stop_sequence", start(textBlock), `{"type":"new"}`), "hi"},
	{"no arguments", stopping("tool_use", start(callBlock)), "1=a({})"},
	{"arguments in the start", stopping("tool_use", start(`{"type":"tool_use","id":"1","name":"a","input":{"n":1.0}}`)), `1=a({"n":1.0})`},
	{"the limit before the arguments", stopping("max_tokens", start(callBlock)), "1=a() | truncated"},
	{"the limit in the arguments", stopping("max_tokens", start(callBlock), blockDelta(`{"type":"input_json_delta","partial_json":"{\"n\": 1"}`)), `1=a({"n": 1) | truncated`},
	{"the limit in thinking", stopping("max_tokens", start(`{"type":"thinking"}`), blockDelta(`{"type":"thinking_delta","thinking":"hm"}`)), "truncated"},
	{"a pause", stopping("pause_turn", start(`{"type":"server_tool_use","input":{}}`), blockDelta(`{"type":"input_json_delta","partial_json":"{\"n\":1.0}"}`)),
		`{"input":{"n":1.0},"type":"server_tool_use"} | unfinished`},
	{"a refusal", stopping("refusal", start(textBlock)), "!refused"},
	{"the context window", stopping("model_context_window_exceeded", start(textBlock)), "!context_overflow"},
}

func candidate(parts, reason string) string {
	return `{"candidates":[{"content":{"parts":[` + parts + `]},"finishReason":"` + reason + `"}]}`
}

var geminiCases = []streamCase{
	{"more after the finish", sse(candidate(`{"text":"a"}`, "STOP"), candidate(`{"text":"b"}`, "")), "!transient"},
	{"a finish in each chunk", sse(candidate(`{"text":"a"}`, "STOP"), candidate(`{"text":"b"}`, "STOP"), `{"usageMetadata":{}}`), "ab"},
	{"signed text", sse(candidate(`{"text":"a"},{"text":"b","thoughtSignature":"s"},{"text":"","thoughtSignature":"t"}`, "STOP")),
		`a | b{"thoughtSignature":"s"} | {"text":"","thoughtSignature":"t"}`},
	{"a call with an id", sse(candidate(`{"functionCall":{"id":"1","name":"a"}}`, "STOP")), `1=a({}){"id":"1"}`},
	{"a call in pieces", sse(candidate(`{"functionCall":{"name":"a","willContinue":true}}`, "STOP")), "!invalid_request"},
	{"an image", sse(candidate(`{"inlineData":{"mimeType":"image/png","data":"aGk="}}`, "STOP")), "image/png:hi"},
	{"the output limit", sse(candidate(`{"text":"a"}`, "MAX_TOKENS")), "a | truncated"},
	{"safety", sse(candidate(`{"text":"a"}`, "SAFETY")), "!refused"},
	{"a blocked prompt", sse(`{"promptFeedback":{"blockReason":"OTHER"}}`), "!refused"},
	{"a malformed call", sse(`{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]}`), "!invalid_request bad output"},
	{"an unknown reason", sse(candidate(`{"text":"a"}`, "OTHER")), "!transient"},
	{"a list of chunks", "[" + candidate(`{"text":"a"}`, "") + "," + candidate(`{"text":"b"}`, "STOP") + "]", "ab"},
	{"a list without a finish", "[" + candidate(`{"text":"a"}`, "") + "]", "!transient"},
}

func TestChatAnswers(t *testing.T) { t.Parallel(); checkStreams(t, chat.Format, chatCases) }
func TestResponsesAnswers(t *testing.T) {
	t.Parallel()
	checkStreams(t, responses.Format, responsesCases)
}
func TestAnthropicAnswers(t *testing.T) {
	t.Parallel()
	checkStreams(t, anthropic.Format, anthropicCases)
}
func TestGeminiAnswers(t *testing.T) { t.Parallel(); checkStreams(t, gemini.Format, geminiCases) }

func TestChatUsage(t *testing.T) {
	t.Parallel()
	for _, event := range []string{
		`{"usage":{"prompt_tokens":3,"completion_tokens":4}}`,
		`{"usage":{"prompt_tokens":3,"completion_tokens":1,"total_tokens":7}}`,
		`{"x_groq":{"usage":{"prompt_tokens":3,"completion_tokens":4}}}`,
	} {
		got := readText(t, chat.Format, sse(finish("stop"), event, `{"usage":null}`, "[DONE]")).answer.Usage
		if want := (model.Usage{InputTokens: 3, OutputTokens: 4, ReasoningTokens: got.ReasoningTokens}); got != want {
			t.Errorf("%s: got %+v, want %+v", event, got, want)
		}
	}
}
