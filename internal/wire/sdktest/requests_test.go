package sdktest

import (
	"bytes"
	"encoding/json"
	"strconv"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/google/go-cmp/cmp"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"

	"github.com/belay/belay/internal/wire"
	wireanthropic "github.com/belay/belay/internal/wire/anthropic"
	wirechat "github.com/belay/belay/internal/wire/chat"
	wiregemini "github.com/belay/belay/internal/wire/gemini"
	wireresponses "github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

func encoded(t *testing.T, value any) []byte {
	data, err := json.Marshal(value)
	check(t, err)
	return data
}

// request writes a history with every kind of part: media, and an answer with
// calls from another model and then from the origin.
func request(t *testing.T, format *wire.Format, name, origin string) []byte {
	media := []model.Media{{Type: "image/png", Data: []byte("pixels")}, {Type: "application/pdf", Data: []byte("pages")}}
	req := &model.Request{
		Instructions: "Settle invoices.",
		Messages:     []model.Message{{Role: model.User, Parts: []model.Part{{Text: "Charge this."}, {Media: &media[0]}, {Media: &media[1]}}}},
		Tools: []model.Tool{
			{Name: "charge", Description: "Charge an invoice.", Parameters: json.RawMessage(`{"type":"object","properties":{"cents":{"type":"integer"}},"required":["cents"]}`)},
			{Name: "look"},
		},
		NoCalls: true,
	}
	for _, origin := range []string{"another", origin} {
		answer, err := read(format, stream(t, name))
		check(t, err)
		for i, part := range answer.Parts {
			if part.Call != nil && part.Call.ID == "" {
				part.Call.ID = strconv.Itoa(i)
			}
		}
		calls := model.Calls(answer.Parts)
		req.Messages = append(req.Messages,
			model.Message{Role: model.Assistant, Origin: origin, Parts: answer.Parts},
			model.Message{Role: model.ToolResults, Parts: []model.Part{
				{Result: &model.Result{CallID: calls[0].ID, Name: calls[0].Name, Text: "receipt", Media: media}},
				{Result: &model.Result{CallID: calls[1].ID, Name: calls[1].Name, Text: "down", IsError: true}},
			}},
			model.Message{Role: model.User, Parts: []model.Part{{Text: "A note."}}})
	}
	body, err := format.Request(wire.Target{ID: "me", Model: "m"}, req)
	check(t, err)
	return body
}

// survives checks that nothing is lost on the way through the SDK's type. An
// amendment decodes what the SDK can't by itself.
func survives[Params any](t *testing.T, body []byte, amendments ...func(*Params)) {
	t.Helper()
	lost := func(body []byte) string {
		var params Params
		check(t, json.Unmarshal(body, &params))
		for _, amend := range amendments {
			amend(&params)
		}
		sent := decoded(t, body).(map[string]any)
		delete(sent, "stream") // The SDKs add it as they send.
		return cmp.Diff(sent, decoded(t, encoded(t, params)))
	}
	if diff := lost(body); diff != "" {
		t.Errorf("(-ours +SDK)\n%s", diff)
	}
	if lost(bytes.Replace(body, []byte(`"role":`), []byte(`"unknown":1,"role":`), 1)) == "" {
		t.Error("the SDK keeps unknown fields, so this test shows nothing")
	}
}

func TestChatRequest(t *testing.T) {
	t.Parallel()
	// The opaque fields of this format are other servers', which the SDK lacks.
	survives[openai.ChatCompletionNewParams](t, request(t, wirechat.Format, "chat", "another"))
}

func TestResponsesRequest(t *testing.T) {
	t.Parallel()
	body := request(t, wireresponses.Format, "responses", "me")
	var sent struct{ Input []json.RawMessage }
	check(t, json.Unmarshal(body, &sent))
	// Three of the SDK's types are called "message", and it always picks the first.
	survives(t, body, func(params *responses.ResponseNewParams) {
		for i, item := range sent.Input {
			if bytes.Contains(item, []byte(`"output_text"`)) {
				var message responses.ResponseOutputMessageParam
				check(t, json.Unmarshal(item, &message))
				params.Input.OfInputItemList[i] = responses.ResponseInputItemUnionParam{OfOutputMessage: &message}
			}
		}
	})
}

func TestAnthropicRequest(t *testing.T) {
	t.Parallel()
	survives[anthropic.MessageNewParams](t, request(t, wireanthropic.Format, "anthropic", "me"))
}

func TestGeminiRequest(t *testing.T) {
	t.Parallel()
	type params struct {
		Contents          []*genai.Content  `json:"contents"`
		SystemInstruction *genai.Content    `json:"systemInstruction"`
		Tools             []*genai.Tool     `json:"tools"`
		ToolConfig        *genai.ToolConfig `json:"toolConfig"`
	}
	body := request(t, wiregemini.Format, "gemini", "me")
	// The API reads both alphabets of base64, and the SDK only one.
	body = bytes.ReplaceAll(body, []byte("skip_thought_signature_validator"), []byte("skip/thought/signature/validator"))
	// The SDK leaves out empty arguments.
	survives[params](t, bytes.ReplaceAll(body, []byte(`"args":{},`), nil))
}
