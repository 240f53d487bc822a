package wire_test

import (
	"strings"
	"testing"
)

func TestChunksShowReasoningAndArguments(t *testing.T) {
	t.Parallel()
	delta := func(fields string) string { return `{"choices":[{"delta":{` + fields + `}}]}` }
	for name, events := range map[string][]string{
		"chat": {
			delta(`"reasoning_content":"a"`),
			delta(`"reasoning":"b","reasoning_details":[{"type":"reasoning.text","text":"b"}]`),
			delta(`"reasoning_details":[{"type":"reasoning.summary","summary":"c"},{"type":"reasoning.encrypted","data":"sealed"}]`),
			delta(`"content":[{"type":"thinking","thinking":[{"type":"text","text":"d"}]}]`),
			delta(`"content":"text"`),
			delta(`"tool_calls":[{"index":0,"id":"1","function":{"name":"f","arguments":"{}"}}]`),
		},
		"responses": {
			`{"type":"response.reasoning_summary_text.delta","delta":"ab"}`,
			`{"type":"response.reasoning_text.delta","delta":"cd"}`,
			`{"type":"response.output_text.delta","delta":"text"}`,
			`{"type":"response.function_call_arguments.delta","delta":"{}"}`,
			`{"type":"response.function_call_arguments.done","arguments":"{}"}`,
		},
		"anthropic": {
			`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}`,
			`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"abcd"}}`,
			`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"sealed"}}`,
			`{"type":"content_block_start","index":1,"content_block":{"type":"text","text":"text"}}`,
			`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"1","name":"f","input":{}}}`,
			`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{}"}}`,
		},
		"gemini": {
			`{"candidates":[{"content":{"parts":[{"text":"abcd","thought":true},{"text":"text"}]}}]}`,
			`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"f","args":{}},"thoughtSignature":"sealed"}]}}]}`,
		},
	} {
		var text, draft string
		for chunk := range formats[name].Read(strings.NewReader(sse(events...)), nil) {
			text, draft = text+chunk.Text, draft+chunk.Draft
		}
		if text != "text" || draft != "abcd{}" {
			t.Errorf("%s: the text is %q and the draft %q", name, text, draft)
		}
	}
}
