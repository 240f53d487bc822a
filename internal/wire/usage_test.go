package wire_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/gemini"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

func TestEveryEndingReportsItsUsage(t *testing.T) {
	t.Parallel()
	const (
		chatUsage   = `"usage":{"prompt_tokens":3,"completion_tokens":4}`
		usage       = `"usage":{"input_tokens":3,"output_tokens":4}`
		geminiUsage = `"usageMetadata":{"promptTokenCount":3,"candidatesTokenCount":4}`
		overloaded  = `"error":{"code":503,"message":"Overloaded"}`
		begun       = `{"type":"message_start","message":{` + usage + `}}`
	)
	for f, bodies := range map[*wire.Format][]string{
		chat.Format: {
			sse(hi, finish("stop"), `{`+chatUsage+`}`, "[DONE]"),
			sse(hi, `{`+chatUsage+`}`),
			sse(`{`+chatUsage+`}`, `{`+overloaded+`}`),
			sse(`{` + overloaded + `,` + chatUsage + `}`),
			sse(hi, finish("content_filter"), hi, `{`+chatUsage+`}`, "[DONE]"),
			sse(finish("malformed_function_call"), `{`+chatUsage+`}`),
			`{"choices":[{"finish_reason":"content_filter"}],` + chatUsage + `}`,
			`{` + overloaded + `,` + chatUsage + `}`,
		},
		responses.Format: {
			sse(ended("completed", `,`+usage)),
			sse(ended("failed", `,`+overloaded+`,`+usage)),
			sse(ended("in_progress", `,`+usage)),
			sse(ended("incomplete", `,"incomplete_details":{"reason":"content_filter"},`+usage)),
			`{"status":"failed","output":[],` + overloaded + `,` + usage + `}`,
		},
		anthropic.Format: {
			stopping("end_turn", begun, start(textBlock)),
			sse(begun),
			sse(begun, `{"type":"error",`+overloaded+`}`),
			stopping("refusal", begun),
			`{"stop_reason":"refusal",` + usage + `}`,
		},
		gemini.Format: {
			sse(candidate(`{"text":"a"}`, "STOP"), `{`+geminiUsage+`}`),
			sse(`{` + geminiUsage + `}`),
			sse(`{"promptFeedback":{"blockReason":"OTHER"},` + geminiUsage + `}`),
			`{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}],` + geminiUsage + `}`,
			`[{` + geminiUsage + `},{` + overloaded + `}]`,
		},
	} {
		for _, body := range bodies {
			readers := []io.Reader{strings.NewReader(body)}
			if strings.HasPrefix(body, "data:") {
				readers = append(readers, io.MultiReader(strings.NewReader(body), iotest.ErrReader(context.Canceled)))
			}
			for _, reader := range readers {
				var last model.Chunk
				for chunk := range f.Read(reader, nil) {
					last = chunk
				}
				if want := (model.Usage{InputTokens: 3, OutputTokens: 4}); last.Usage != want || last.Answer != nil && last.Answer.Usage != want {
					t.Errorf("%s: the last chunk is %+v for\n%s", f.Name, last, body)
				}
			}
		}
	}
}

func TestEachChunkHasTheUsageSoFar(t *testing.T) {
	t.Parallel()
	for chunk := range anthropic.Format.Read(strings.NewReader(fixture(t, "anthropic.sse")), nil) {
		if chunk.Usage.InputTokens != 30 {
			t.Fatalf("got %+v", chunk)
		}
	}
}

func TestARefusalStandsWhileItsUsageIsAwaited(t *testing.T) {
	t.Parallel()
	body := io.MultiReader(strings.NewReader(sse(finish("content_filter"), hi)), iotest.ErrReader(io.ErrUnexpectedEOF))
	if got := read(t, chat.Format, body); got.String() != "!refused" || got.chunks != 0 {
		t.Errorf("got %s after %d chunks", got, got.chunks)
	}
}

func TestCachedAndReasoningTokensMeanTheSameInEveryFormat(t *testing.T) {
	t.Parallel()
	all := model.Usage{InputTokens: 100, CachedTokens: 60, CacheWriteTokens: 30, OutputTokens: 20, ReasoningTokens: 15}
	unwritten := all
	unwritten.CacheWriteTokens = 0
	for _, test := range []struct {
		dialect wire.Dialect
		body    string
		want    model.Usage
	}{
		{chat.Dialect, `{"usage":{"prompt_tokens":100,"completion_tokens":20,"prompt_tokens_details":{"cached_tokens":60,"cache_write_tokens":30},
			"completion_tokens_details":{"reasoning_tokens":15}}}`, all},
		{chat.Dialect, `{"usage":{"prompt_tokens":100,"completion_tokens":5,"total_tokens":120,"prompt_cache_hit_tokens":60}}`, unwritten},
		{responses.Dialect, `{"usage":{"input_tokens":100,"output_tokens":20,"input_tokens_details":{"cached_tokens":60,"cache_write_tokens":30},
			"output_tokens_details":{"reasoning_tokens":15}}}`, all},
		{anthropic.Dialect, `{"usage":{"input_tokens":10,"cache_read_input_tokens":60,"cache_creation_input_tokens":30,"output_tokens":20,
			"output_tokens_details":{"thinking_tokens":15}}}`, all},
		{anthropic.Dialect, `{"usage":{"input_tokens":4,"cache_creation_input_tokens":30,"output_tokens":18,"output_tokens_details":{"thinking_tokens":15},
			"iterations":[{"type":"compaction","input_tokens":6,"cache_read_input_tokens":60,"output_tokens":2},{"type":"message","input_tokens":4}]}}`, all},
		{gemini.Dialect, `{"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":60,"candidatesTokenCount":5,"thoughtsTokenCount":15}}`, unwritten},
	} {
		format := test.dialect.Format()
		if got := format.Usage([]byte(test.body)); got != test.want {
			t.Errorf("%s: got %+v", test.body, got)
		}
		// A client is told the same when a model of another format has answered.
		reply := wire.NewReply("m")
		reply.Text, reply.Usage = "Hi.", test.want
		if got := format.Usage([]byte(test.dialect.Reply(test.dialect.WriteReply(reply)))); got != test.want {
			t.Errorf("%s, translated: got %+v", format.Name, got)
		}
	}
}
