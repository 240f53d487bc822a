package sdktest

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/google/go-cmp/cmp"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"

	"github.com/belay/belay/internal/wire"
	wireanthropic "github.com/belay/belay/internal/wire/anthropic"
	wirechat "github.com/belay/belay/internal/wire/chat"
	wiregemini "github.com/belay/belay/internal/wire/gemini"
	wireresponses "github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stream(t *testing.T, name string) []byte {
	data, err := os.ReadFile("../testdata/" + name + ".sse")
	check(t, err)
	return data
}

func serve(t *testing.T, stream []byte) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = w.Write(stream)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func read(format *wire.Format, stream []byte) (*model.Answer, error) {
	for chunk, err := range format.Read(bytes.NewReader(stream), nil) {
		if chunk.Answer != nil || err != nil {
			return chunk.Answer, err
		}
	}
	return nil, nil
}

func decoded(t *testing.T, data []byte) (value any) {
	check(t, json.Unmarshal(data, &value))
	return value
}

// reading is what both sides make of a stream.
type reading struct {
	Text   string
	Calls  []model.Call
	Blocks []any
	Usage  model.Usage
}

func chatUsage(u openai.CompletionUsage) model.Usage {
	return model.Usage{InputTokens: int(u.PromptTokens), OutputTokens: int(u.CompletionTokens), CachedTokens: int(u.PromptTokensDetails.CachedTokens),
		CacheWriteTokens: int(u.PromptTokensDetails.CacheWriteTokens), ReasoningTokens: int(u.CompletionTokensDetails.ReasoningTokens)}
}

func responsesUsage(u responses.ResponseUsage) model.Usage {
	return model.Usage{InputTokens: int(u.InputTokens), OutputTokens: int(u.OutputTokens), CachedTokens: int(u.InputTokensDetails.CachedTokens),
		CacheWriteTokens: int(u.InputTokensDetails.CacheWriteTokens), ReasoningTokens: int(u.OutputTokensDetails.ReasoningTokens)}
}

func anthropicUsage(u anthropic.Usage) model.Usage {
	return model.Usage{InputTokens: int(u.InputTokens + u.CacheCreationInputTokens + u.CacheReadInputTokens), OutputTokens: int(u.OutputTokens),
		CachedTokens: int(u.CacheReadInputTokens), CacheWriteTokens: int(u.CacheCreationInputTokens), ReasoningTokens: int(u.OutputTokensDetails.ThinkingTokens)}
}

func geminiUsage(u *genai.GenerateContentResponseUsageMetadata) model.Usage {
	return model.Usage{InputTokens: int(u.PromptTokenCount), OutputTokens: int(u.CandidatesTokenCount + u.ThoughtsTokenCount),
		CachedTokens: int(u.CachedContentTokenCount), ReasoningTokens: int(u.ThoughtsTokenCount)}
}

func ours(t *testing.T, format *wire.Format, name string) reading {
	answer, err := read(format, stream(t, name))
	check(t, err)
	r := reading{Text: model.Text(answer.Parts), Calls: model.Calls(answer.Parts), Usage: answer.Usage}
	for _, part := range answer.Parts {
		if part.Text == "" && part.Call == nil {
			r.Blocks = append(r.Blocks, decoded(t, part.Opaque))
		}
	}
	return r
}

func agree(t *testing.T, sdk, ours any) {
	t.Helper()
	if diff := cmp.Diff(sdk, ours); diff != "" {
		t.Errorf("(-SDK +ours)\n%s", diff)
	}
}

func openaiClient(t *testing.T, stream []byte) *openai.Client {
	return new(openai.NewClient(option.WithBaseURL(serve(t, stream)), option.WithAPIKey("none"), option.WithMaxRetries(0)))
}

func TestChatAnswer(t *testing.T) {
	t.Parallel()
	events := openaiClient(t, stream(t, "chat")).Chat.Completions.NewStreaming(t.Context(), openai.ChatCompletionNewParams{})
	var all openai.ChatCompletionAccumulator
	for events.Next() {
		all.AddChunk(events.Current())
	}
	check(t, events.Err())
	message := all.Choices[0].Message
	sdk := reading{Text: message.Content, Usage: chatUsage(all.Usage)}
	for _, call := range message.ToolCalls {
		sdk.Calls = append(sdk.Calls, model.Call{ID: call.ID, Name: call.Function.Name, Arguments: call.Function.Arguments})
	}
	got := ours(t, wirechat.Format, "chat")
	got.Blocks = nil // Only other servers send reasoning in this format.
	agree(t, sdk, got)
}

func TestResponsesAnswer(t *testing.T) {
	t.Parallel()
	events := openaiClient(t, stream(t, "responses")).Responses.NewStreaming(t.Context(), responses.ResponseNewParams{})
	var all responses.ResponseAccumulator
	for events.Next() {
		var event responses.ResponsesServerEventUnion
		check(t, json.Unmarshal([]byte(events.Current().RawJSON()), &event))
		check(t, all.AddEvent(event))
	}
	check(t, events.Err())
	response, err := all.ReconstructedResponse()
	check(t, err)
	sdk := reading{Text: response.OutputText(), Usage: responsesUsage(response.Usage)}
	for _, item := range response.Output {
		switch item := item.AsAny().(type) {
		case responses.ResponseFunctionToolCall:
			sdk.Calls = append(sdk.Calls, model.Call{ID: item.CallID, Name: item.Name, Arguments: item.Arguments})
		case responses.ResponseReasoningItem:
			sdk.Blocks = append(sdk.Blocks, decoded(t, []byte(item.RawJSON())))
		}
	}
	agree(t, sdk, ours(t, wireresponses.Format, "responses"))
}

func TestAnthropicAnswer(t *testing.T) {
	t.Parallel()
	client := anthropic.NewClient(anthropicoption.WithBaseURL(serve(t, stream(t, "anthropic"))), anthropicoption.WithAPIKey("none"), anthropicoption.WithMaxRetries(0))
	events := client.Messages.NewStreaming(t.Context(), anthropic.MessageNewParams{})
	var all anthropic.Message
	for events.Next() {
		check(t, all.Accumulate(events.Current()))
	}
	check(t, events.Err())
	sdk := reading{Usage: anthropicUsage(all.Usage)}
	for _, block := range all.Content {
		switch block.Type {
		case "text":
			sdk.Text += block.Text
		case "tool_use":
			sdk.Calls = append(sdk.Calls, model.Call{ID: block.ID, Name: block.Name, Arguments: string(block.Input)})
		default:
			sdk.Blocks = append(sdk.Blocks, decoded(t, []byte(block.RawJSON())))
		}
	}
	agree(t, sdk, ours(t, wireanthropic.Format, "anthropic"))
}

func readWithGenai(t *testing.T, stream []byte) (sdk reading) {
	client, err := genai.NewClient(t.Context(), &genai.ClientConfig{
		Backend: genai.BackendGeminiAPI, APIKey: "none", HTTPOptions: genai.HTTPOptions{BaseURL: serve(t, stream)},
	})
	check(t, err)
	for chunk, err := range client.Models.GenerateContentStream(t.Context(), "m", genai.Text("go"), nil) {
		check(t, err)
		counts := chunk.UsageMetadata
		sdk.Usage = geminiUsage(counts)
		for _, part := range chunk.Candidates[0].Content.Parts {
			switch call := part.FunctionCall; {
			case call != nil:
				sdk.Calls = append(sdk.Calls, model.Call{ID: call.ID, Name: call.Name, Arguments: string(encoded(t, call.Args))})
			case part.Thought:
				sdk.Blocks = append(sdk.Blocks, decoded(t, encoded(t, part)))
			default:
				sdk.Text += part.Text
			}
		}
	}
	return sdk
}

func TestGeminiAnswer(t *testing.T) {
	t.Parallel()
	got := ours(t, wiregemini.Format, "gemini")
	for i, call := range got.Calls { // The SDK rounds numbers and sorts keys.
		got.Calls[i].Arguments = string(encoded(t, decoded(t, []byte(call.Arguments))))
	}
	agree(t, readWithGenai(t, stream(t, "gemini")), got)
}

// Once this fails, the SDK may be fit to replace our codec.
func TestGenaiRoundsNumbersAndAcceptsACutStream(t *testing.T) {
	t.Parallel()
	whole := stream(t, "gemini")
	cut := whole[:bytes.LastIndex(whole, []byte("data:"))]
	if got := readWithGenai(t, cut).Calls[0].Arguments; got != `{"cents":9007199254740992,"invoice":"17"}` {
		t.Errorf("the SDK read the arguments as %s", got)
	}
	if _, err := read(wiregemini.Format, cut); err == nil {
		t.Error("we took a cut stream for an answer")
	}
}
