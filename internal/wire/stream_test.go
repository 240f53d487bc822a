package wire_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

// relay reads a stream as the gateway does. It returns the whole answer, or "" if
// there is none, and the data of the events that were forwarded.
func relay(d wire.Dialect, body string) (whole, forwarded string) {
	stream := d.NewStream()
	for chunk := range d.Format().Tap(stream, strings.NewReader(body), nil, func(e wire.Event) {
		if e.Name == wire.Whole {
			whole = e.Data
		} else if e, ok := stream.Forward(e); ok {
			forwarded += e.Data
		}
	}) {
		if chunk.Answer != nil && whole == "" {
			whole = stream.Body()
		}
	}
	return whole, forwarded
}

var fixtureOf = map[wire.Dialect]string{chat.Dialect: "chat.sse", responses.Dialect: "responses.sse", anthropic.Dialect: "anthropic.sse"}

func TestAStreamsBodyIsTheSameAnswer(t *testing.T) {
	t.Parallel()
	for d, name := range fixtureOf {
		body, forwarded := relay(d, fixture(t, name))
		want, got := readText(t, d.Format(), fixture(t, name)).answer, readText(t, d.Format(), body).answer
		if diff := cmp.Diff(model.Calls(want.Parts), model.Calls(got.Parts)); diff != "" || model.Text(want.Parts) != model.Text(got.Parts) || want.Usage != got.Usage {
			t.Errorf("%s: the body is another answer: %s\n%s", name, body, diff)
		}
		if strings.Contains(forwarded, "charge") || !strings.Contains(forwarded, "Charging") {
			t.Errorf("%s: the text alone must be forwarded, not %s", name, forwarded)
		}
	}
}

func TestAStreamsBodyKeepsUnknownFields(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		dialect            wire.Dialect
		stream, path, want string
	}{
		{chat.Dialect, sse(
			`{"id":"c","a":1.0,"choices":[{"b":true,"delta":{"c":"<x","d":[1],"content":"h"},"logprobs":{"content":[1]}}]}`,
			`{"id":"","a":null,"choices":[{"b":false,"delta":{"c":"y>","d":[2],"content":"i"},"logprobs":{"content":[2]}}]}`, finish("stop"), "[DONE]"),
			"[id,a,choices.0]",
			`["c",1.0,{"b":false,"finish_reason":"stop","logprobs":{"content":[1,2]},"message":{"c":"<xy>","content":"hi","d":[1,2],"role":"assistant"}}]`},
		{chat.Dialect, calling(`{"id":"1","function":{"name":"a","arguments":"{}"},"extra_content":{"s":1}}`), "choices.0.message",
			`{"content":null,"role":"assistant","tool_calls":[{"extra_content":{"s":1},"function":{"arguments":"{}","name":"a"},"id":"1","type":"function"}]}`},
		{chat.Dialect, calling(`{"index":0,"id":"1","type":"custom","a":1,"custom":{"name":"n","input":"x","b":2}}`, `{"index":0,"custom":{"input":"y"}}`, `{"index":0,"c":3}`),
			"choices.0.message.tool_calls", `[{"a":1,"c":3,"custom":{"b":2,"input":"xy","name":"n"},"id":"1","type":"custom"}]`},
		{chat.Dialect, calling(`{"id":"1","custom":{"name":"","input":""},"function":{"name":"a","arguments":"{}","b":2}}`), "choices.0.message.tool_calls",
			`[{"custom":{"name":"","input":""},"function":{"arguments":"{}","b":2,"name":"a"},"id":"1","type":"function"}]`},
		{anthropic.Dialect, stopping("tool_use", `{"type":"message_start","message":{"a":1.0,"usage":{"b":2}}}`,
			start(`{"type":"new","c":"x","d":[]}`), blockDelta(`{"type":"c_delta","c":"y"}`), start(callBlock), blockDelta(`{"type":"input_json_delta","partial_json":"{\"n"}`)),
			"[a,usage,content]", `[1.0,{"b":2},[{"c":"xy","d":[],"type":"new"},{"id":"1","input":"{\"n","name":"a","type":"tool_use"}]]`},
		{responses.Dialect, sse(itemDone(0, callItem), itemDone(1, `{"type":"new"}`), itemDone(0, callItem), ended("completed", `,"a":1.0`)),
			"[a,output.#.type]", `[1.0,["function_call","new"]]`},
	} {
		if body, _ := relay(c.dialect, c.stream); gjson.Get(body, c.path).Raw != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.dialect.Name(), gjson.Get(body, c.path).Raw, c.want)
		}
	}
}

func FuzzBody(f *testing.F) {
	for _, name := range fixtureOf {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, stream string) {
		for d := range fixtureOf {
			if body, _ := relay(d, stream); body != "" && !gjson.Valid(body) {
				t.Fatalf("%s made %s", d.Name(), body)
			}
		}
	})
}
