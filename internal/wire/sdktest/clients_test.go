package sdktest

import (
	"encoding/json"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"

	"github.com/belay/belay/model"
)

// A loop is a program written with a vendor's SDK. Each call of it asks for one answer, and
// puts that into the history together with this result for each of its calls.
type loop func(result string) reading

const task = "Charge invoice 17."

var toolNames = []string{"charge", "look"}

func openaiAt(url string) *openai.Client {
	return new(openai.NewClient(option.WithBaseURL(url+"/v1"), option.WithAPIKey("none"), option.WithMaxRetries(0)))
}

func chatLoop(t *testing.T, url string, streamed bool) loop {
	client := openaiAt(url).Chat.Completions
	params := openai.ChatCompletionNewParams{Model: "own", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(task)}}
	for _, name := range toolNames {
		params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: name}))
	}
	ask := func() (*openai.ChatCompletion, error) {
		if !streamed {
			return client.New(t.Context(), params)
		}
		params.StreamOptions.IncludeUsage = openai.Bool(true)
		var all openai.ChatCompletionAccumulator
		events := client.NewStreaming(t.Context(), params)
		for events.Next() {
			if !all.AddChunk(events.Current()) {
				t.Errorf("the SDK rejects %s", events.Current().RawJSON())
			}
		}
		return &all.ChatCompletion, events.Err()
	}
	return func(result string) reading {
		completion, err := ask()
		check(t, err)
		message := completion.Choices[0].Message
		got := reading{Text: message.Content, Usage: chatUsage(completion.Usage)}
		params.Messages = append(params.Messages, message.ToParam())
		for _, call := range message.ToolCalls {
			got.Calls = append(got.Calls, model.Call{Name: call.Function.Name, Arguments: call.Function.Arguments})
			params.Messages = append(params.Messages, openai.ToolMessage(result, call.ID))
		}
		return got
	}
}

func responsesLoop(t *testing.T, url string, streamed bool) loop {
	client := openaiAt(url).Responses
	params := responses.ResponseNewParams{Model: "own", Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(task)}}
	for _, name := range toolNames {
		params.Tools = append(params.Tools, responses.ToolUnionParam{OfFunction: &responses.FunctionToolParam{Name: name}})
	}
	ask := func() *responses.Response {
		if !streamed {
			response, err := client.New(t.Context(), params)
			check(t, err)
			return response
		}
		var all responses.ResponseAccumulator
		events, deltas := client.NewStreaming(t.Context(), params), ""
		for events.Next() {
			var event responses.ResponsesServerEventUnion
			check(t, json.Unmarshal([]byte(events.Current().RawJSON()), &event))
			if check(t, all.AddEvent(event)); event.Type == "response.output_text.delta" {
				deltas += events.Current().AsResponseOutputTextDelta().Delta
			}
		}
		check(t, events.Err())
		response, err := all.ReconstructedResponse()
		check(t, err)
		agree(t, response.OutputText(), deltas)
		return response
	}
	return func(result string) reading {
		response := ask()
		got := reading{Text: response.OutputText(), Usage: responsesUsage(response.Usage)}
		// The history is left to the provider, as it usually is with this API.
		params.PreviousResponseID, params.Input = openai.String(response.ID), responses.ResponseNewParamsInputUnion{}
		for _, item := range response.Output {
			if call, ok := item.AsAny().(responses.ResponseFunctionToolCall); ok {
				got.Calls = append(got.Calls, model.Call{Name: call.Name, Arguments: call.Arguments})
				var output responses.ResponseInputItemUnionParam
				check(t, json.Unmarshal(encoded(t, map[string]string{"type": "function_call_output", "call_id": call.CallID, "output": result}), &output))
				params.Input.OfInputItemList = append(params.Input.OfInputItemList, output)
			}
		}
		return got
	}
}

func anthropicLoop(t *testing.T, url string, streamed bool) loop {
	client := anthropic.NewClient(anthropicoption.WithBaseURL(url), anthropicoption.WithAPIKey("none"), anthropicoption.WithMaxRetries(0)).Messages
	params := anthropic.MessageNewParams{Model: "own", MaxTokens: 1024, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(task))}}
	for _, name := range toolNames {
		params.Tools = append(params.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{Name: name}})
	}
	ask := func() (*anthropic.Message, error) {
		if !streamed {
			return client.New(t.Context(), params)
		}
		var all anthropic.Message
		events := client.NewStreaming(t.Context(), params)
		for events.Next() {
			check(t, all.Accumulate(events.Current()))
		}
		return &all, events.Err()
	}
	return func(result string) reading {
		message, err := ask()
		check(t, err)
		counts := message.Usage
		got := reading{Usage: anthropicUsage(counts)}
		var results []anthropic.ContentBlockParamUnion
		for _, block := range message.Content {
			if got.Text += block.Text; block.Type == "tool_use" {
				got.Calls = append(got.Calls, model.Call{Name: block.Name, Arguments: string(block.Input)})
				results = append(results, anthropic.NewToolResultBlock(block.ID, result, false))
			}
		}
		params.Messages = append(params.Messages, message.ToParam(), anthropic.NewUserMessage(results...))
		return got
	}
}

func geminiLoop(t *testing.T, url string, streamed bool) loop {
	client, err := genai.NewClient(t.Context(), &genai.ClientConfig{Backend: genai.BackendGeminiAPI, APIKey: "none", HTTPOptions: genai.HTTPOptions{BaseURL: url}})
	check(t, err)
	tool := new(genai.Tool)
	for _, name := range toolNames {
		tool.FunctionDeclarations = append(tool.FunctionDeclarations, &genai.FunctionDeclaration{Name: name, Parameters: &genai.Schema{Type: genai.TypeObject}})
	}
	chat, err := client.Chats.Create(t.Context(), "own", &genai.GenerateContentConfig{Tools: []*genai.Tool{tool}}, nil)
	check(t, err)
	next := []*genai.Part{{Text: task}}
	return func(result string) (got reading) {
		answers := chat.SendStream(t.Context(), next...)
		if sent := next; !streamed {
			answers = func(yield func(*genai.GenerateContentResponse, error) bool) { yield(chat.Send(t.Context(), sent...)) }
		}
		next = nil
		for chunk, err := range answers {
			if check(t, err); chunk.UsageMetadata != nil {
				got.Usage = geminiUsage(chunk.UsageMetadata)
			}
			for _, part := range chunk.Candidates[0].Content.Parts {
				if call := part.FunctionCall; call != nil {
					got.Calls = append(got.Calls, model.Call{Name: call.Name, Arguments: string(encoded(t, call.Args))})
					next = append(next, genai.NewPartFromFunctionResponse(call.Name, map[string]any{"output": result}))
				} else if !part.Thought {
					got.Text += part.Text
				}
			}
		}
		return got
	}
}
