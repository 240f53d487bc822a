package wire_test

import (
	"encoding/json"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/responses"
)

var dialects = []wire.Dialect{chat.Dialect, responses.Dialect, anthropic.Dialect}

func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		`{"model":"m","tools":[{"type":"function","function":{"name":"a"}}],"messages":[{"role":"user","content":"x"},` +
			`{"role":"assistant","reasoning_content":"r","tool_calls":[{"id":"1","function":{"name":"a","arguments":"{}"}}]},{"role":"tool","tool_call_id":"1","content":[{"text":"y"}]}]}`,
		`{"previous_response_id":"p","tools":[{"type":"function","name":"a"}],"input":[{"role":"user","content":"x"},{"type":"reasoning","id":"r"},` +
			`{"type":"function_call","call_id":"1","name":"a"},{"type":"function_call_output","call_id":"1","output":"y"},{"type":"item_reference","id":"r"}]}`,
		`{"input":"x","stream":true}`,
		`{"tools":[{"name":"a"}],"messages":[{"role":"assistant","content":[{"type":"thinking","signature":"s"},{"type":"tool_use","id":"1","input":{}}]},` +
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","cache_control":{}},{"type":"text","text":"x"}]}]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		for _, d := range dialects {
			req, err := wire.Parse(d, body)
			if err != nil {
				continue
			}
			items := []wire.Item{d.NoteItem(body)}
			for _, item := range req.Items {
				items = append(append(items, item), d.Foreign(item)...)
			}
			if edited := d.WithItems(req, items); !json.Valid([]byte(edited)) {
				t.Fatalf("%s made %s", d.Name(), edited)
			}
		}
	})
}

func FuzzAnswer(f *testing.F) {
	for _, seed := range []string{
		`{"id":"c","choices":[{"message":{"content":"x","tool_calls":[{"id":"1","function":{"name":"a","arguments":"{}"}}]},"finish_reason":"tool_calls"}],"usage":{}}`,
		`{"id":"r","output":[{"type":"message","id":"m","content":[{"type":"output_text","text":"x"}]},{"type":"function_call","id":"f","call_id":"1","name":"a","arguments":"{}"}]}`,
		`{"id":"m","content":[{"type":"thinking","thinking":"t","signature":"s"},{"type":"text","text":"x"},{"type":"tool_use","id":"1","name":"a","input":{}}],"stop_reason":"tool_use"}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		if !json.Valid([]byte(answer)) || !gjson.Parse(answer).IsObject() {
			return // Package wire has refused it.
		}
		for _, d := range dialects {
			edited := d.Rename(answer, wire.Position{}, func(id string) string { return id + "x" })
			if !json.Valid([]byte(edited)) || len(d.Calls(edited)) != len(d.Calls(answer)) {
				t.Fatalf("%s renamed it to %s", d.Name(), edited)
			}
			if kept := d.Only(answer, func(string) bool { return false }); !json.Valid([]byte(kept)) || len(d.Calls(kept)) > 0 {
				t.Fatalf("%s dropped its calls to leave %s", d.Name(), kept)
			}
			for _, item := range d.AnswerItems(answer) {
				if !json.Valid([]byte(item.Raw)) {
					t.Fatalf("%s made the item %s", d.Name(), item.Raw)
				}
			}
			d.Rest(&wire.Request{Body: "{}"}, answer, wire.Position{})
		}
	})
}

func parse(t *testing.T, d wire.Dialect, body string) *wire.Request {
	t.Helper()
	req, err := wire.Parse(d, body)
	if err != nil {
		t.Fatal(err)
	}
	return req
}

func TestForcedCalls(t *testing.T) {
	t.Parallel()
	for choice, want := range map[string]bool{
		`null`: false, `"auto"`: false, `"none"`: false, `{"type":"auto"}`: false, `{"type":"none"}`: false,
		`{"type":"allowed_tools","mode":"auto"}`: false, `{"type":"allowed_tools","allowed_tools":{"mode":"auto"}}`: false,
		`"required"`: true, `"any"`: true, `{"type":"any"}`: true, `{"type":"tool","name":"a"}`: true,
		`{"type":"function","function":{"name":"a"}}`: true, `{"type":"function","name":"a"}`: true,
		`{"type":"allowed_tools","mode":"required"}`: true, `{"type":"allowed_tools","allowed_tools":{"mode":"required"}}`: true,
	} {
		for _, d := range dialects {
			if got := parse(t, d, `{"messages":[],"tool_choice":`+choice+`}`).Forced; got != want {
				t.Errorf("%s, %s: got %t", d.Name(), choice, got)
			}
		}
	}
}

func TestDescriptions(t *testing.T) {
	t.Parallel()
	for d, tools := range map[wire.Dialect]string{
		chat.Dialect:      `{"function":{"name":"a","description":"A"}},{"custom":{"name":"b","description":"B"}}`,
		responses.Dialect: `{"name":"a","description":"A"},{"type":"namespace","name":"n","tools":[{"name":"b","description":"B"}]}`,
		anthropic.Dialect: `{"name":"a","description":"A"},{"name":"b","description":"B"}`,
	} {
		if got := parse(t, d, `{"messages":[],"tools":[`+tools+`]}`).Descriptions; got["a"] != "A" || got["b"] != "B" {
			t.Errorf("%s: got %v", d.Name(), got)
		}
	}
}

func TestResultsMarkedAsErrors(t *testing.T) {
	t.Parallel()
	for d, body := range map[wire.Dialect]string{
		responses.Dialect: `{"input":[{"type":"apply_patch_call_output","call_id":"1","status":"failed"},{"type":"function_call_output","call_id":"2","status":"completed"}]}`,
		anthropic.Dialect: `{"messages":[{"role":"user","content":[{"type":"tool_result","is_error":true},{"type":"tool_result"}]}]}`,
	} {
		if items := parse(t, d, body).Items; !items[0].IsError || items[1].IsError {
			t.Errorf("%s: got %+v", d.Name(), items)
		}
	}
}
