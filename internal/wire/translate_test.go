package wire_test

import (
	"encoding/json"
	"net/url"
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

var (
	geminiStream, _ = gemini.At("/models/m:streamGenerateContent", url.Values{"alt": {"sse"}})
	translators     = map[string]wire.Dialect{"chat": chat.Dialect, "responses": responses.Dialect, "anthropic": anthropic.Dialect, "gemini": geminiStream}
)

func export(from wire.Dialect, body string) (*wire.Portable, error) {
	req, err := wire.Parse(from, body)
	if err != nil {
		return nil, err
	}
	return wire.Export(from, req.Body, req.Items)
}

func translate(from, to wire.Dialect, body string, options string) (p *wire.Portable, written string, err error) {
	target := wire.Target{Model: "m"}
	_ = json.Unmarshal([]byte(options), &target.Options)
	if p, err = export(from, body); err == nil {
		err = p.Fit(to, target)
	}
	if err != nil {
		return nil, "", err
	}
	return p, wire.Encode(p.Writer(to)(target, &p.Request)), nil
}

const (
	greeting = `"messages":[{"role":"user","content":"Hi."}]`
	geminiHi = `"contents":[{"parts":[{"text":"Hi."}]}]`
	twoTools = `"tools":[{"type":"function","function":{"name":"a"}},{"type":"function","function":{"name":"b"}}]`

	chatSettings = `{` + greeting + `,` + twoTools + `,"tool_choice":{"type":"function","function":{"name":"b"}},"parallel_tool_calls":false,
		"max_completion_tokens":50,"temperature":1.5,"top_p":1,"presence_penalty":0,"n":1,"user":"u","logprobs":false}`
	chatSchema = `{` + greeting + `,"response_format":{"type":"json_schema","json_schema":{"name":"bill","description":"A bill.","strict":true,
		"schema":{"type":"object","properties":{"z":{"type":"integer","minimum":1},"a":{"type":"string"}}}}}}`
	chatHistory = `{"messages":[{"role":"developer","content":"Be brief."},{"role":"user","name":"Ann","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,AAEC"}}]},
		{"role":"assistant","reasoning_content":"secret","tool_calls":[{"id":"x:1","type":"function","function":{"name":"a","arguments":"{\"n\":9007199254740993}"}},
		{"id":"x:2","type":"function","function":{"name":"b","arguments":"{"}}]},
		{"role":"tool","tool_call_id":"x:2","content":"second"},{"role":"tool","tool_call_id":"x:1","content":"first"},{"role":"system","content":"Later."}]}`
	linkedImage = `{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"https://shop.example/a.jpg?x=\"&y"}}]}]}`
	codingAgent = `{"model":"m","store":false,"include":["reasoning.encrypted_content"],"reasoning":{"effort":"low"},"input":[
		{"type":"additional_tools","role":"developer","tools":[
			{"type":"namespace","name":"functions","tools":[{"type":"custom","name":"run","format":{"type":"grammar","syntax":"lark","definition":"start: /.+/"}}]},
			{"type":"namespace","name":"team","description":"Helpers.","tools":[{"type":"function","name":"wait"}]}]},
		{"role":"user","content":"Go."},{"type":"reasoning","id":"rs_1","encrypted_content":"secret"},
		{"type":"custom_tool_call","call_id":"c1","name":"run","input":"ls"},{"type":"custom_tool_call_output","call_id":"c1","output":[{"type":"input_text","text":"a.go"}]},
		{"type":"function_call","call_id":"c2","namespace":"team","name":"wait","arguments":"{}"},{"type":"function_call_output","call_id":"c2","output":"ok"},
		{"type":"agent_message","content":[{"type":"input_text","text":"Finished."}]}]}`
	claudeHistory = `{"max_tokens":100,"thinking":{"type":"adaptive"},"system":[{"type":"text","text":"x-anthropic-billing-header: v=1"},{"type":"text","text":"Be brief."}],
		"tools":[{"name":"a","defer_loading":true}],"tool_choice":{"type":"any"},"stop_sequences":["END"],"messages":[{"role":"user","content":"Go."},
		{"role":"assistant","content":[{"type":"thinking","thinking":"secret","signature":"s"},{"type":"tool_use","id":"t","name":"a","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"t","is_error":true,"content":[{"type":"text","text":"declined"},
		{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAEC"}}]}]}]}`
	geminiHistory = `{"system_instruction":{"parts":[{"text":"Be brief."}]},"generation_config":{"top_k":40,"max_output_tokens":50},
		"tools":[{"function_declarations":[{"name":"shop.find","parameters":{"type":"OBJECT","property_ordering":["type"],
		"properties":{"type":{"type":"ARRAY","nullable":true,"min_items":"1","items":{"type":"STRING"}}}}}]}],
		"contents":[{"role":"user","parts":[{"text":"Go."}]},{"role":"model","parts":[{"text":"Look"}]},{"role":"model","parts":[{"text":"ing."},
		{"functionCall":{"name":"shop.find","args":{}},"thoughtSignature":"secret"}]},
		{"role":"user","parts":[{"functionResponse":{"name":"shop.find","response":{"error":"closed"}}}]}]}`
)

var translations = []struct {
	from, to, body, options string
	// want holds the JSON at some paths, or under "" what is left out.
	want map[string]string
}{
	{"chat", "anthropic", chatSettings, "", map[string]string{"max_tokens": "50", "temperature": "1", "top_p": "", "user": "", "": "",
		"tool_choice": `{"disable_parallel_tool_use":true,"name":"b","type":"tool"}`}},
	{"chat", "anthropic", chatSettings, `{"thinking":{"type":"enabled","budget_tokens":1024},"temperature":null,"tools":[{"type":"web_search"}]}`,
		map[string]string{"thinking": "", "temperature": "", "tools.#": "1"}},
	{"chat", "anthropic", `{` + greeting + `,"max_tokens":50,"stop":"END"}`, `{"thinking":{"type":"enabled","budget_tokens":1024}}`,
		map[string]string{"max_tokens": "1074", "stop_sequences": `["END"]`}},
	{"chat", "responses", chatSettings, "", map[string]string{"max_output_tokens": "50", "parallel_tool_calls": "false", "tool_choice.name": `"b"`}},
	{"chat", "gemini", chatSettings, `{"generation_config":{"temperature":0.1}}`, map[string]string{"generation_config": `{"maxOutputTokens":50,"temperature":0.1}`,
		"generationConfig": "", "toolConfig.functionCallingConfig": `{"allowedFunctionNames":["b"],"mode":"ANY"}`}},
	{"chat", "gemini", chatSettings, `{"tool_config":{"retrieval_config":{}}}`, map[string]string{"tool_config.functionCallingConfig.mode": `"ANY"`, "toolConfig": ""}},
	{"chat", "anthropic", `{` + greeting + `,` + twoTools + `,"tool_choice":"none"}`, "", map[string]string{"tool_choice": `{"type":"none"}`}},
	{"chat", "anthropic", chatSchema, `{"output_config":{"effort":"low"}}`, map[string]string{"output_config.effort": `"low"`, "output_config.format.schema": `{"additionalProperties":false,` +
		`"description":"A bill.","properties":{"z":{"description":"(minimum: 1)","type":"integer"},"a":{"type":"string"}},"type":"object"}`}},
	{"chat", "responses", chatSchema, "", map[string]string{"text.format.[type,name,strict]": `["json_schema","bill",true]`}},
	{"chat", "gemini", chatSchema, "", map[string]string{"generationConfig.responseJsonSchema.properties.z.minimum": "1"}},
	{"chat", "gemini", chatHistory, "", map[string]string{"systemInstruction.parts.0.text": `"Be brief."`, "contents.0.parts.0.text": `"Ann says:"`,
		"contents.0.parts.1.inlineData.data": `"AAEC"`, "contents.1.parts.#.functionCall.args": `[{"n":9007199254740993},{}]`,
		"contents.2.parts.#.functionResponse.response.output": `["first","second"]`, "contents.2.parts.2.text": `"Later."`}},
	{"chat", "anthropic", linkedImage, "", map[string]string{"messages.0.content.0.source": `{"type":"url","url":"https://shop.example/a.jpg?x=\"&y"}`}},
	{"chat", "responses", linkedImage, "", map[string]string{"input.0.content.0.image_url": `"https://shop.example/a.jpg?x=\"&y"`}},
	{"anthropic", "responses", `{"messages":[{"role":"user","content":[{"type":"document","source":{"type":"url","url":"https://shop.example/a.pdf"}}]}]}`, "",
		map[string]string{"input.0.content.0": `{"file_url":"https://shop.example/a.pdf","type":"input_file"}`}},
	{"responses", "anthropic", codingAgent, "", map[string]string{"tools.#.name": `["run","team__wait"]`, "": "reasoning", "messages.1.content.0.input": `{"input":"ls"}`,
		"messages.3.content.0.name": `"team__wait"`, "messages.4.content.1.text": `"Finished."`}},
	{"anthropic", "chat", claudeHistory, "", map[string]string{"messages.0.content": `"Be brief."`, "messages.3.content": `"Error: declined"`, "stop": `["END"]`,
		"messages.4.content.1.image_url.url": `"data:image/png;base64,AAEC"`, "max_tokens": "100", "tool_choice.function.name": `"a"`, "": "thinking"}},
	{"anthropic", "gemini", claudeHistory, "", map[string]string{"contents.2.parts.0.functionResponse.response": `{"error":"declined"}`}},
	{"gemini", "anthropic", geminiHistory, "", map[string]string{"top_k": "40", "messages.1.content.0.text": `"Looking."`, "messages.2.content.0.is_error": "true",
		"tools.0.input_schema.properties.type": `{"items":{"type":"string"},"minItems":1,"type":["array","null"]}`, "tools.0.input_schema.propertyOrdering": ""}},
	{"gemini", "chat", geminiHistory, "", map[string]string{"": "top_k", "messages.0.content": `"Be brief."`}},
}

func TestRequestsAreTranslated(t *testing.T) {
	t.Parallel()
	for i, c := range translations {
		p, written, err := translate(translators[c.from], translators[c.to], c.body, c.options)
		if err != nil || strings.Contains(written, "secret") {
			t.Errorf("case %d: got %s and the error %v", i, written, err)
			continue
		}
		for path, want := range c.want {
			got := gjson.Get(written, path).Raw
			if path == "" {
				got = strings.Join(p.LeftOut, " ")
			}
			if got != want {
				t.Errorf("case %d: %q is %s, want %s, in %s", i, path, got, want, written)
			}
		}
	}
}

// obstacles holds the formats, a request and what is said of it.
var obstacles = [][4]string{
	{"chat", "anthropic", `{` + greeting + `,"n":2,"logprobs":true}`, `the field "logprobs", and n above 1`},
	{"chat", "anthropic", `{` + greeting + `,"frequency_penalty":0.5}`, "the setting frequency_penalty"},
	{"chat", "anthropic", `{` + greeting + `,"web_search_options":{}}`, `the field "web_search_options"`},
	{"chat", "anthropic", `{` + greeting + `,"modalities":["text","audio"]}`, `the modality "audio"`},
	{"chat", "responses", `{` + greeting + `,"stop":["END"]}`, "stop sequences"},
	{"chat", "gemini", linkedImage, "given by its URL"},
	{"chat", "gemini", `{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/gif;base64,AAEC"}}]}]}`, `"image/gif"`},
	{"chat", "anthropic", `{"messages":[{"role":"user","content":[{"type":"input_audio"},{"type":"file","file":{"file_id":"f"}}]}]}`, `"input_audio", and a file that its provider stores`},
	{"responses", "chat", `{"input":"Hi.","tools":[{"type":"web_search"}]}`, `own tool "web_search"`},
	{"responses", "chat", `{"input":[{"type":"item_reference","id":"msg_1"},{"type":"compaction"}]}`, `only its provider has, and an item of type "compaction"`},
	{"responses", "chat", `{"input":"Hi.","prompt":{"id":"p"}}`, `the field "prompt"`},
	{"anthropic", "chat", `{` + greeting + `,"tools":[{"type":"bash_20250124","name":"bash"}]}`, `own tool "bash_20250124"`},
	{"anthropic", "chat", `{"messages":[{"role":"user","content":"Hi."},{"role":"assistant","content":"{"}]}`, "for the model to continue"},
	{"gemini", "chat", `{` + geminiHi + `,"tools":[{"googleSearch":{}}]}`, `own tool "googleSearch"`},
	{"gemini", "chat", `{` + geminiHi + `,"cachedContent":"c"}`, `the field "cachedContent"`},
	{"gemini", "chat", `{"contents":[{"parts":[{"fileData":{"fileUri":"f"}},{"inlineData":{"mimeType":"audio/wav","data":"AAEC"}}]}]}`, `"fileData", and an attachment of type "audio/wav"`},
}

func TestWhatCannotBeTranslatedIsNamed(t *testing.T) {
	t.Parallel()
	for _, c := range obstacles {
		if _, written, err := translate(translators[c[0]], translators[c[1]], c[2], ""); err == nil || !strings.Contains(err.Error(), c[3]) {
			t.Errorf("%s: got %s and the error %v, want one with %q", c[2], written, err, c[3])
		}
	}
}

func TestAnAnswerIsHeldToTheClientsSettings(t *testing.T) {
	t.Parallel()
	called := func(name, arguments string) model.Part {
		return model.Part{Call: &model.Call{Name: name, Arguments: arguments}}
	}
	const anyJSON = `{` + greeting + `,"response_format":{"type":"json_object"}}`
	for _, c := range []struct {
		from, body string
		parts      []model.Part
		path, want string
	}{
		{"responses", codingAgent, []model.Part{called("run", `{"input":"ls"}`), called("team__wait", "")},
			"output.#.[type,namespace,name,input,arguments]", `[["custom_tool_call","functions","run","ls"],["function_call","team","wait","{}"]]`},
		{"responses", codingAgent, []model.Part{called("run", `{"command":"ls"}`)}, "", `must be an object with the text "input"`},
		{"chat", chatSettings, []model.Part{called("b", "{}"), called("b", "{}")}, "choices.0.message.tool_calls.#", "1"},
		{"chat", anyJSON, wire.TextPart("```json\n{}\n```"), "choices.0.message.content", `"{}"`},
		{"chat", anyJSON, wire.TextPart("Here it is."), "", "must be JSON"},
		{"chat", `{` + greeting + `}`, []model.Part{{Media: &model.Media{Type: "image/png"}}}, "", "cannot carry"},
	} {
		p, err := export(translators[c.from], c.body)
		if err != nil {
			t.Fatal(err)
		}
		reply := wire.NewReply("m")
		if err = p.Complete(reply, &model.Answer{Parts: c.parts}); err != nil && (c.path != "" || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("got the error %v, want %s", err, c.want)
		} else if got := gjson.Get(translators[c.from].WriteReply(reply), c.path).Raw; err == nil && got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
