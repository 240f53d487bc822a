package wire_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/gemini"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

var formats = map[string]*wire.Format{"chat": chat.Format, "responses": responses.Format, "anthropic": anthropic.Format, "gemini": gemini.Format}

func fixture(tb testing.TB, name string) string {
	tb.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

// sse frames events as a stream.
func sse(events ...string) string {
	return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n"
}

type outcome struct {
	answer *model.Answer
	err    *failure.Error
	chunks int
}

// read also checks that a stream ends in exactly one answer or classified error.
func read(t *testing.T, f *wire.Format, body io.Reader) (o outcome) {
	t.Helper()
	for chunk, err := range f.Read(body, nil) {
		if o.answer != nil || o.err != nil {
			t.Fatal("the stream went on after its end")
		}
		if err != nil && !errors.As(err, &o.err) {
			t.Fatalf("unclassified error: %v", err)
		}
		if o.answer = chunk.Answer; o.answer == nil && err == nil {
			o.chunks++
		}
	}
	if o.answer == nil && o.err == nil {
		t.Fatal("the stream had neither an answer nor an error")
	}
	return o
}

func readText(t *testing.T, f *wire.Format, body string) outcome {
	t.Helper()
	return read(t, f, strings.NewReader(body))
}

// String is a short form for tables: the parts, then the finish, or the class.
func (o outcome) String() string {
	switch {
	case o.err != nil && o.err.BadOutput:
		return "!" + string(o.err.Class) + " bad output"
	case o.err != nil:
		return "!" + string(o.err.Class)
	}
	var words []string
	for _, part := range o.answer.Parts {
		word := part.Text
		if call := part.Call; call != nil {
			word = fmt.Sprintf("%s=%s(%s)", call.ID, call.Name, call.Arguments)
		} else if part.Media != nil {
			word = fmt.Sprintf("%s:%s", part.Media.Type, part.Media.Data)
		}
		words = append(words, word+string(part.Opaque))
	}
	if o.answer.Finish != model.Complete {
		words = append(words, string(o.answer.Finish))
	}
	return strings.Join(words, " | ")
}

type streamCase struct{ name, body, want string }

func checkStreams(t *testing.T, f *wire.Format, cases []streamCase) {
	t.Helper()
	for _, c := range cases {
		if got := readText(t, f, c.body); got.String() != c.want {
			t.Errorf("%s:\n got %s (%v)\nwant %s", c.name, got, got.err, c.want)
		}
	}
}

func eachFormat(t *testing.T, test func(t *testing.T, name string, f *wire.Format)) {
	t.Parallel()
	for name, f := range formats {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name, f)
		})
	}
}

func TestAStreamCutAtAnyByteIsTransient(t *testing.T) {
	eachFormat(t, func(t *testing.T, name string, f *wire.Format) {
		stream := strings.TrimSpace(fixture(t, name+".sse"))
		for n := range len(stream) {
			// Chat needs nothing after its finish reason.
			got, finished := readText(t, f, stream[:n]), strings.Contains(stream[:n], `"finish_reason":"tool_calls"}]}`)
			if got.String() != "!transient" && (!finished || got.String() != readText(t, f, stream).String()) {
				t.Fatalf("cut after %q: %s", stream[max(0, n-40):n], got)
			}
		}
	})
}

func TestAWholeAnswerCutAtAnyByteIsNoAnswer(t *testing.T) {
	eachFormat(t, func(t *testing.T, name string, f *wire.Format) {
		body := strings.TrimSpace(fixture(t, name+".json"))
		for n := range len(body) {
			if got := readText(t, f, body[:n]); got.String() != "!transient" {
				t.Fatalf("cut after %q: %s", body[max(0, n-40):n], got)
			}
		}
	})
}

func TestFramingDoesNotChangeTheAnswer(t *testing.T) {
	eachFormat(t, func(t *testing.T, name string, f *wire.Format) {
		stream := fixture(t, name+".sse")
		want := readText(t, f, stream)
		for framing, body := range map[string]string{
			"CRLF":            strings.ReplaceAll(stream, "\n", "\r\n"),
			"BOM":             "\uFEFF" + stream,
			"blank lines":     "\n\n" + strings.ReplaceAll(stream, "\n\n", "\n\n\n"),
			"multi-line data": strings.ReplaceAll(stream, "data: {", "data: {\ndata: "),
			"no last newline": strings.TrimSpace(stream),
			"keep-alives":     strings.ReplaceAll(stream, "\n\n", "\n\n: wait\n\ndata:\n\nevent: ping\ndata: 1\n\ndata: {\"type\":\"ping\"}\n\n"),
		} {
			got := read(t, f, iotest.OneByteReader(strings.NewReader(body)))
			if diff := cmp.Diff(want.answer, got.answer); diff != "" || got.chunks != want.chunks {
				t.Errorf("%s: %v, %d chunks for %d\n%s", framing, got.err, got.chunks, want.chunks, diff)
			}
		}
	})
}

func TestOnlyProgressYieldsAChunk(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		format        *wire.Format
		before, event string
		want          int
	}{
		{chat.Format, "{}", `{"choices":[{"delta":{"role":"assistant","content":""}}],"usage":{"prompt_tokens":1}}`, 0},
		{chat.Format, "{}", `{"choices":[],"prompt_filter_results":[{}]}`, 0},
		{chat.Format, "{}", delta(`{"index":0,"function":{"arguments":""}}`), 0},
		{chat.Format, "{}", `{"choices":[{"delta":{"reasoning":"hm"}}]}`, 1},
		{chat.Format, delta(`{"id":"a"}`), delta(`{"function":{"arguments":"{"}}`), 1},
		{responses.Format, "{}", `{"type":"keepalive"}`, 0},
		{responses.Format, "{}", `{"type":"response.in_progress"}`, 0},
		{responses.Format, "{}", `{"type":"response.output_text.delta","delta":""}`, 0},
		{responses.Format, "{}", `{"type":"response.function_call_arguments.delta","delta":"{"}`, 1},
		{responses.Format, "{}", `{"type":"response.web_search_call.searching"}`, 1},
		{anthropic.Format, start(`{"type":"thinking"}`), blockDelta(`{"type":"thinking_delta","thinking":""}`), 0},
		{anthropic.Format, start(`{"type":"thinking"}`), blockDelta(`{"type":"thinking_delta","thinking":"hm"}`), 1},
		{gemini.Format, "{}", candidate(`{"text":""}`, ""), 0},
		{gemini.Format, "{}", candidate(`{"text":"hm","thought":true}`, ""), 1},
	} {
		got := readText(t, c.format, sse(c.before, c.event)).chunks - readText(t, c.format, sse(c.before)).chunks
		if got != c.want {
			t.Errorf("%s: %d chunks, want %d", c.event, got, c.want)
		}
	}
}

// endless repeats its text for ever, and counts the bytes read.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestLimits(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 1<<20)
	deep := strings.Repeat("[", wire.MaxDepth+1)
	for _, c := range []struct {
		name          string
		format        *wire.Format
		start, repeat string
	}{
		{"one line", chat.Format, "data: ", long},
		{"one event", chat.Format, "", "data: " + long + "\n"},
		{"a whole answer", chat.Format, `{"a":"`, long},
		{"nesting in an event", chat.Format, "", sse(`{"a":` + deep)},
		{"text", chat.Format, "", sse(`{"choices":[{"delta":{"content":"` + long + `"}}]}`)},
		{"calls", chat.Format, "", sse(delta(`{"function":{"name":"a","arguments":"{}"}}`))},
		{"deltas in an event", chat.Format, "", sse(delta(strings.Repeat(`{"id":"a"},`, wire.MaxParts) + "{}"))},
		{"items", responses.Format, "", sse(itemDone(0, `{"type":"reasoning"}`))},
		{"blocks", anthropic.Format, "", sse(start(`{"type":"text"}`))},
		{"parts", gemini.Format, "", sse(candidate(`{"text":"a","thought":true}`, ""))},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			rest := &endless{text: c.repeat}
			got := read(t, c.format, io.MultiReader(strings.NewReader(c.start), rest))
			if got.String() != "!permanent" || !strings.Contains(got.err.Message, "limit of") || rest.read > 2*wire.MaxSize {
				t.Errorf("got %s (%v) after %d bytes", got, got.err, rest.read)
			}
		})
	}
	if got := readText(t, chat.Format, deep); got.String() != "!permanent" {
		t.Errorf("nesting in a whole answer: %s", got)
	}
}

func TestFramingDoesNotCountAgainstTheAnswer(t *testing.T) {
	t.Parallel()
	padding := &endless{text: ": " + strings.Repeat("x", 1<<20-4) + "\n\n"}
	body := io.MultiReader(io.LimitReader(padding, wire.MaxSize+1<<20), strings.NewReader(fixture(t, "chat.sse")))
	if got := read(t, chat.Format, body); got.err != nil {
		t.Error(got.err)
	}
}

// Whatever is read as an answer can be journaled, and sent on to any provider.
func fuzzFormat(f *testing.F, name string, cases []streamCase) {
	f.Add(fixture(f, name+".sse"))
	f.Add(fixture(f, name+".json"))
	for _, c := range cases {
		f.Add(c.body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		answer := readText(t, formats[name], body).answer
		if answer == nil {
			return
		}
		if _, err := json.Marshal(answer); err != nil {
			t.Fatal(err)
		}
		for _, part := range answer.Parts {
			if part.Call != nil && !json.Valid([]byte(part.Call.Arguments)) {
				part.Call.Arguments = "{}"
			}
		}
		req := &model.Request{Messages: []model.Message{{Role: model.Assistant, Origin: name, Parts: answer.Parts}}}
		for id, to := range formats {
			if _, err := to.Request(wire.Target{ID: id}, req); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func FuzzChat(f *testing.F)      { fuzzFormat(f, "chat", chatCases) }
func FuzzResponses(f *testing.F) { fuzzFormat(f, "responses", responsesCases) }
func FuzzAnthropic(f *testing.F) { fuzzFormat(f, "anthropic", anthropicCases) }
func FuzzGemini(f *testing.F)    { fuzzFormat(f, "gemini", geminiCases) }
