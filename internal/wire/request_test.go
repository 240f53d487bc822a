package wire_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/gemini"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

func user(parts ...model.Part) model.Message { return model.Message{Role: model.User, Parts: parts} }

func from(origin string, parts ...model.Part) model.Message {
	return model.Message{Role: model.Assistant, Origin: origin, Parts: parts}
}

func text(s string) model.Part { return model.Part{Text: s} }

func opaque(s string) model.Part { return model.Part{Opaque: json.RawMessage(s)} }

func call(id, opaque string) model.Part {
	return model.Part{Call: &model.Call{ID: id, Name: "a", Arguments: "{}"}, Opaque: json.RawMessage(opaque)}
}

func result(id string, media ...model.Media) model.Message {
	return model.Message{Role: model.ToolResults, Parts: []model.Part{{Result: &model.Result{CallID: id, Name: "a", Text: "ok", Media: media}}}}
}

func TestRequests(t *testing.T) {
	t.Parallel()
	const (
		reasoning = `{"type":"reasoning","encrypted_content":"e"}`
		thinking  = `{"type":"thinking","signature":"s"}`
		thinks    = `{"thinking":{"type":"enabled","budget_tokens":1000}}`
	)
	type then = []model.Message
	document := model.Media{Type: wire.PDF, Data: []byte("hi")}
	for _, c := range []struct {
		name          string
		format        *wire.Format
		host, options string
		// history follows the user's prompt. The target's ID is "me".
		history    then
		path, want string
	}{
		{"a native id goes back", chat.Format, "", "", then{from("me", call("a.b:0", "")), result("a.b:0")}, "messages.2.tool_call_id", `"a.b:0"`},
		{"a valid foreign id is kept", anthropic.Format, "", "", then{from("it", call("call_1", "")), result("call_1")}, "messages.1.content.0.id", `"call_1"`},
		{"blank text still separates", chat.Format, "", "", then{from("it", text("a"), text(" "), text("b"))}, "messages.1.content", `"a b"`},
		{"two answers stay apart", chat.Format, "", "", then{from("me", text("a")), from("me", text("b")), user(text("c"))}, "messages.#.content", `["go","a","Continue.","b","c"]`},
		{"user messages join", chat.Format, "", "", then{from("it"), user(text("note"))}, "messages.#.content", `["go\n\nnote"]`},
		{"unreadable media is named", anthropic.Format, "", "", then{user(model.Part{Media: &model.Media{Type: "audio/wav", Data: []byte("hi")}})},
			"messages.0.content.1.text", `"(an attachment of type \"audio/wav\" was left out: this model can't read it)"`},
		{"a PDF for Chat", chat.Format, "", "", then{from("it", call("1", "")), result("1", document)}, "messages.3.content.1.file.file_data", `"data:application/pdf;base64,aGk="`},
		{"a PDF for Responses", responses.Format, "", "", then{from("it", call("1", "")), result("1", document)}, "input.2.output.1.type", `"input_file"`},
		{"a PDF for Anthropic", anthropic.Format, "", "", then{from("it", call("1", "")), result("1", document)}, "messages.2.content.0.content.1.type", `"document"`},

		{"DeepSeek gets reasoning_content", chat.Format, "api.deepseek.com", "", then{from("it", call("1", "")), result("1")}, "messages.1.reasoning_content", `""`},
		{"Mistral gets no stream_options", chat.Format, "api.mistral.ai", "", nil, "stream_options", ""},
		{"null removes a default", chat.Format, "", `{"stream_options":null}`, nil, "stream_options", ""},
		{"no tool settings without tools", chat.Format, "", `{"tool_choice":"auto","parallel_tool_calls":false}`, nil, "[tool_choice,parallel_tool_calls,tools]", "[]"},

		{"include is added to", responses.Format, "", `{"include":["x"]}`, nil, "include", `["x","reasoning.encrypted_content"]`},
		{"an item id follows its reasoning", responses.Format, "", "", then{from("me", opaque(reasoning), call("1", `{"id":"fc"}`)), result("1")}, "input.2.id", `"fc"`},
		{"and goes when that is dropped", responses.Format, "", "", then{from("me", call("1", `{"id":"fc"}`)), result("1")}, "input.1.id", ""},
		{"reasoning that led nowhere", responses.Format, "", "", then{from("me", text("a"), opaque(reasoning))}, "input.#.type", `["message","message","message"]`},
		{"reasoning that was not stored", responses.Format, "", "", then{from("me", opaque(`{"type":"reasoning","id":"rs"}`), text("a"))}, "input.#.type", `["message","message","message"]`},

		{"a pause goes back last", anthropic.Format, "", "", then{from("me", opaque(`{"type":"server_tool_use"}`)), from("me", text("a"))},
			"messages.#.content.#.type", `[["text"],["server_tool_use","text"]]`},
		{"a pause that another model ended", anthropic.Format, "", "", then{from("me", text("a"), opaque(`{"type":"server_tool_use","id":"s"}`)), from("it", text("b"))},
			"messages.1.content.#.type", `["text"]`},
		{"another's pause does not", anthropic.Format, "", "", then{from("it", text("a"))}, "messages.#.role", `["user","assistant","user"]`},
		{"thinking alone is no message", anthropic.Format, "", "", then{from("me", opaque(thinking))}, "messages.#", "1"},
		{"max_tokens leaves room to think", anthropic.Format, "", thinks, nil, "[max_tokens,thinking.type]", `[9192,"enabled"]`},
		{"thinking goes on in its own loop", anthropic.Format, "", thinks, then{from("me", opaque(thinking), call("1", "")), result("1"), from("me", call("2", "")), result("2")}, "thinking.type", `"enabled"`},
		{"thinking is off in another's loop", anthropic.Format, "", thinks, then{from("it", call("1", "")), result("1")}, "thinking", ""},
		{"and on again after it", anthropic.Format, "", thinks, then{from("it", call("1", "")), result("1"), from("it", text("a")), user(text("b"))}, "thinking.type", `"enabled"`},

		{"Gemini's own id goes back", gemini.Format, "", "", then{from("me", call("1", `{"id":"1"}`)), result("1")}, "[contents.1.parts.0.functionCall.id,contents.2.parts.0.functionResponse.id]", `["1","1"]`},
		{"and no other", gemini.Format, "", "", then{from("me", call("1", "")), result("1")}, "[contents.1.parts.0.functionCall.id,contents.2.parts.0.functionResponse.id]", "[]"},
		{"a dropped signature is replaced", gemini.Format, "", "", then{from("me", call("1", "")), result("1")}, "contents.1.parts.0.thoughtSignature", `"` + wire.UnsignedCall + `"`},
	} {
		to := wire.Target{ID: "me", Host: c.host}
		if c.options != "" {
			if err := json.Unmarshal([]byte(c.options), &to.Options); err != nil {
				t.Fatal(err)
			}
		}
		body, err := c.format.Request(to, &model.Request{Messages: append(then{user(text("go"))}, c.history...)})
		if got := gjson.GetBytes(body, c.path).Raw; err != nil || got != c.want {
			t.Errorf("%s: got %s (%v), want %s in\n%s", c.name, got, err, c.want, body)
		}
	}
}

func TestParameters(t *testing.T) {
	t.Parallel()
	const whole = `{"type":"object","properties":{"z":{"maximum":9007199254740993},"a":{}}}`
	for schema, want := range map[string]string{
		"":                  `{"type":"object","properties":{}}`,
		"{ }":               `{"type":"object","properties":{}}`,
		`{"type":"object"}`: `{"properties":{},"type":"object"}`,
		whole:               whole,
	} {
		if got := wire.Parameters(model.Tool{Parameters: json.RawMessage(schema)}, 0); string(got) != want {
			t.Errorf("%q: got %s, want %s", schema, got, want)
		}
	}
}

func TestALongerHistoryKeepsItsIDs(t *testing.T) {
	t.Parallel()
	req, before := &model.Request{}, ""
	for range 20 {
		req.Messages = append(req.Messages, from("it", call("a.b:0", "")), result("a.b:0"))
		body, _ := chat.Format.Request(wire.Target{ID: "me"}, req)
		ids := strings.TrimSuffix(gjson.GetBytes(body, "messages.#.tool_call_id").Raw, "]")
		if !strings.HasPrefix(ids, before) || ids == before {
			t.Fatalf("%s does not continue %s", ids, before)
		}
		before = ids
	}
}
