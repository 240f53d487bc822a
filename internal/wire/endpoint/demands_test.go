package endpoint_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

func TestASchemaIsAdaptedToItsProvider(t *testing.T) {
	const odd = `{"oneOf":[{"properties":{"ids":{"type":"array"}}},{"properties":{"any":true}}]}`
	paths := map[string]string{"chat": "tools.0.function.parameters", "responses": "tools.0.parameters", "anthropic": "tools.0.input_schema",
		"gemini": "tools.0.functionDeclarations.0.parametersJsonSchema"}
	properties := map[string]string{"chat": `{"ids":{"type":"array","items":{}},"any":{}}`, "responses": `{"ids":{"type":"array","items":{}},"any":{}}`,
		"anthropic": `{"ids":{"type":"array"},"any":true}`, "gemini": `{"ids":{"type":"array"},"any":{}}`}
	eachProvider(t, func(t *testing.T, p provider) {
		s, req := serve(t, respond(http.StatusOK, p.reply(t, ".sse"))), prompt()
		req.Tools[0].Parameters = json.RawMessage(odd)
		if _, _, failed := ask(t, p.at(t, s), req); failed != nil {
			t.Fatal(failed)
		}
		sent := s.only(t).body.Get(paths[p.fixture])
		if sent.Get("oneOf").Exists() || sent.Get("type").Str != "object" || sent.Get("properties").Raw != properties[p.fixture] {
			t.Errorf("the server got %s", sent)
		}
		if string(req.Tools[0].Parameters) != odd {
			t.Errorf("the tool's own schema is now %s", req.Tools[0].Parameters)
		}
	})
}

func TestAnthropicIsAskedToCache(t *testing.T) {
	t.Parallel()
	history := prompt()
	for _, id := range []string{"a", "b"} {
		history.Messages = append(history.Messages,
			model.Message{Role: model.Assistant, Parts: []model.Part{{Call: &model.Call{ID: id, Name: "look", Arguments: "{}"}}}},
			model.Message{Role: model.ToolResults, Parts: []model.Part{{Result: &model.Result{CallID: id, Name: "look", Text: "ok"}}}})
	}
	bare := prompt()
	bare.Instructions = ""
	hour := map[string]string{"type": "ephemeral", "ttl": "1h"}
	for name, c := range map[string]struct {
		req     *model.Request
		options map[string]any
		marks   []string
	}{
		"by default":           {history, nil, []string{"system.0.", "messages.2.content.0.", "messages.4.content.0."}},
		"without instructions": {bare, nil, []string{"tools.1.", "messages.0.content.0."}},
		"turned off":           {history, map[string]any{"cache_control": nil}, nil},
		"in the user's way":    {history, map[string]any{"cache_control": hour}, []string{""}},
		"at the user's tool":   {history, map[string]any{"tools": []any{map[string]any{"name": "web_search", "cache_control": hour}}}, []string{"tools.2."}},
	} {
		s := serve(t, respond(http.StatusOK, claude.reply(t, ".sse")))
		if _, _, failed := ask(t, claude.open(t, model.Config{BaseURL: s.URL, Options: c.options}), c.req); failed != nil {
			t.Fatal(failed)
		}
		body := s.only(t).body
		var found []string
		for _, place := range c.marks {
			if body.Get(place+"cache_control.type").Str == "ephemeral" {
				found = append(found, place)
			}
		}
		if !cmp.Equal(found, c.marks) || strings.Count(body.Raw, "cache_control") != len(c.marks) {
			t.Errorf("%s: want marks at %q in %s", name, c.marks, body)
		}
	}
}

func TestAServerThatRejectsCachingIsNotAskedAgain(t *testing.T) {
	t.Parallel()
	s := serve(t, respond(http.StatusBadRequest, `{"error":{"message":"system.0.cache_control: Extra inputs are not permitted"}}`))
	m := claude.at(t, s)
	if _, _, failed := ask(t, m, prompt()); failed.Class != failure.Transient || !failed.NotRun {
		t.Errorf("the request should be tried again after %+v", failed)
	}
	s.only(t)
	if _, _, failed := ask(t, m, prompt()); failed.Class != failure.InvalidRequest {
		t.Errorf("with no marks left to remove, nothing helps against %+v", failed)
	}
	if body := s.only(t).body.Raw; strings.Contains(body, "cache_control") {
		t.Errorf("the second request is %s", body)
	}
}

func TestAModelThatNeedsResponsesNamesTheSetting(t *testing.T) {
	t.Parallel()
	for message, status := range map[string]int{
		"Function tools with reasoning_effort are not supported for m in /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.": 400,
		"This model is only supported in v1/responses and not in v1/chat/completions.":                                                                                      404,
		"Use the Responses API for this model.": 400,
	} {
		s := serve(t, respond(status, `{"error":{"message":"`+message+`"}}`))
		for p, want := range map[*provider]bool{&chat: true, &responses: false} {
			if _, _, failed := ask(t, p.at(t, s), prompt()); strings.Contains(failed.Message, "provider to openai-responses") != want {
				t.Errorf("%s: %s", p.name, failed.Message)
			}
		}
	}
}

func TestGeminiCanCallAToolWhoseNameStartsWithADigit(t *testing.T) {
	t.Parallel()
	s := serve(t, respond(http.StatusOK, `{"candidates":[{"content":{"parts":[{"functionCall":{"name":"_tool_3d"}}]},"finishReason":"STOP"}]}`))
	m, req := google.at(t, s), prompt()
	req.Tools[0].Name = "3d"
	_, answer, _ := ask(t, m, req)
	if name := model.Calls(answer.Parts)[0].Name; name != "3d" {
		t.Errorf("the call is of %q", name)
	}
	s.only(t)
	answer.Parts[0].Call.ID = "a"
	req.Messages = append(req.Messages, model.Message{Role: model.Assistant, Parts: answer.Parts},
		model.Message{Role: model.ToolResults, Parts: []model.Part{{Result: &model.Result{CallID: "a", Name: "3d", Text: "ok"}}}})
	if _, _, failed := ask(t, m, req); failed != nil {
		t.Fatal(failed)
	}
	if body := s.only(t).body.Raw; strings.Count(body, `"name":"_tool_3d"`) != 3 {
		t.Errorf("the tool, the call and the result should have one name in %s", body)
	}
}
