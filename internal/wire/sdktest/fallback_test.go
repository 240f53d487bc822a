package sdktest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
	"github.com/tidwall/gjson"
	"google.golang.org/genai"

	"github.com/belay/belay"
	"github.com/belay/belay/gateway"
	"github.com/belay/belay/internal/wire"
	wireanthropic "github.com/belay/belay/internal/wire/anthropic"
	wirechat "github.com/belay/belay/internal/wire/chat"
	wiregemini "github.com/belay/belay/internal/wire/gemini"
	wireresponses "github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	modelanthropic "github.com/belay/belay/model/anthropic"
	modelgemini "github.com/belay/belay/model/gemini"
	modelopenai "github.com/belay/belay/model/openai"
)

// api is one format, with its vendor's client and a scripted provider's last answer.
type api struct {
	name   string
	format *wire.Format
	model  func(model.Config) (model.Model, error)
	loop   func(t *testing.T, url string, streamed bool) loop
	done   string
}

var apis = []api{
	{"chat", wirechat.Format, modelopenai.Chat, chatLoop,
		`{"id":"c","choices":[{"index":0,"message":{"role":"assistant","content":"Done."},"finish_reason":"stop"}]}`},
	{"responses", wireresponses.Format, modelopenai.Responses, responsesLoop,
		`{"id":"resp_done","status":"completed","output":[{"type":"message","id":"msg_done","role":"assistant","content":[{"type":"output_text","text":"Done."}]}]}`},
	{"anthropic", wireanthropic.Format, modelanthropic.New, anthropicLoop,
		`{"type":"message","role":"assistant","content":[{"type":"text","text":"Done."}],"stop_reason":"end_turn"}`},
	{"gemini", wiregemini.Format, modelgemini.New, geminiLoop,
		`{"candidates":[{"content":{"role":"model","parts":[{"text":"Done."}]},"finishReason":"STOP"}]}`},
}

// withoutSearch takes the place of Anthropic's answer in testdata, whose web search no other provider could be shown.
const withoutSearch = `{"type":"message","role":"assistant","stop_reason":"tool_use","content":[{"type":"thinking","thinking":"Hm.","signature":"Native"},
	{"type":"tool_use","id":"toolu_a","name":"charge","input":{"invoice":"17"}},{"type":"tool_use","id":"toolu_b","name":"look","input":{}}]}`

// scripted is a provider that takes steps: "calls" gives the answer in testdata, "done" a final one, and "down" fails.
type scripted struct {
	mu       sync.Mutex
	requests []string
}

// start returns the provider's model. Its reasoning and signatures bear the tag in place of the word "opaque".
func (p *scripted) start(t *testing.T, of api, name, tag string, steps ...string) model.Model {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.requests = append(p.requests, string(body))
		ending := ".json"
		if gjson.GetBytes(body, "stream").Bool() || r.URL.Query().Has("alt") {
			ending = ".sse"
		}
		switch steps[min(len(p.requests), len(steps))-1] {
		case "calls":
			answer, _ := os.ReadFile("../testdata/" + of.name + ending)
			serial := fmt.Sprint(name, len(p.requests)) // OpenAI never repeats the id of a response or an item.
			_, _ = strings.NewReplacer("opaque", tag, `"resp_`, `"resp_`+serial, `"rs_`, `"rs_`+serial, `"msg_`, `"msg_`+serial).WriteString(w, string(answer))
		case "no search":
			_, _ = io.WriteString(w, withoutSearch)
		case "done":
			_, _ = io.WriteString(w, of.done)
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	m, err := of.model(model.Config{Model: name, BaseURL: server.URL})
	check(t, err)
	return m
}

func (p *scripted) last() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests[len(p.requests)-1]
}

func serveGateway(t *testing.T, own, spare model.Model) string {
	// One failure opens the breaker. The fallback's later answers are then first attempts, which stream as they are written.
	runtime, err := belay.New(belay.Config{Store: journal.NewMemory(), Breaker: belay.Breaker{Failures: 1, Cooldown: time.Hour}})
	check(t, err)
	var reads []*belay.Tool
	for _, name := range toolNames {
		reads = append(reads, &belay.Tool{Name: name, Effect: belay.Read})
	}
	g, err := gateway.New(gateway.Config{Runtime: runtime, Declared: reads, Fallbacks: map[string][]model.Model{"own": {spare}},
		Agent: &belay.Agent{Name: "agent", Models: []model.Model{own}, Retry: belay.Retry{Attempts: 1}}})
	check(t, err)
	server := httptest.NewServer(g)
	t.Cleanup(func() {
		server.Close()
		check(t, g.Close())
	})
	return server.URL + "/runs/r"
}

// common leaves of a reading what every SDK keeps. Google's rounds numbers and sorts keys. Its format has
// no count of the tokens written to a cache, and OpenAI's SDK drops that count from a stream.
func (r reading) common(t *testing.T) reading {
	r.Blocks, r.Usage.CacheWriteTokens = nil, 0
	for i, call := range r.Calls {
		if call.Arguments == "" {
			call.Arguments = "{}"
		}
		r.Calls[i] = model.Call{Name: call.Name, Arguments: string(encoded(t, decoded(t, []byte(call.Arguments))))}
	}
	return r
}

func TestALoopChangesProviderMidway(t *testing.T) {
	t.Parallel()
	for _, client := range apis {
		for _, other := range apis {
			for _, streamed := range []bool{false, true} {
				t.Run(fmt.Sprint(client.name, " on ", other.name, "/stream=", streamed), func(t *testing.T) {
					t.Parallel()
					var own, spare scripted
					first := "calls"
					if client.name == "anthropic" {
						first = "no search"
					}
					turn := client.loop(t, serveGateway(t, own.start(t, client, "own", "Native", first, "down"),
						spare.start(t, other, "spare", "Backup", "calls", "calls", "done")), streamed)

					agree(t, len(turn("first-result").Calls), 2)
					for _, result := range []string{"second-result", "third-result"} {
						agree(t, turn(result).common(t), ours(t, other.format, other.name).common(t))
					}
					agree(t, turn("").Text, "Done.")

					sent := spare.last()
					for text, want := range map[string]int{task: 1, "first-result": 2, "second-result": 2, "third-result": 2, "Native": 0} {
						if got := strings.Count(sent, text); got != want {
							t.Errorf("%q is there %d times, want %d, in %s", text, got, want, sent)
						}
					}
					// OpenAI's own SDK drops the reasoning that other servers add to its format.
					if !strings.Contains(sent, "Backup") && (client.name != "chat" || other.name != "chat") {
						t.Errorf("the fallback has not got its own reasoning back in %s", sent)
					}
				})
			}
		}
	}
}

// translated writes a request with every setting that all formats have.
func translated(t *testing.T, to wire.Dialect) []byte {
	req, err := wire.Parse(wirechat.Dialect, `{"messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"Go."}],"max_tokens":100,
		"tools":[{"type":"function","function":{"name":"charge"}},{"type":"function","function":{"name":"look"}}],
		"tool_choice":"required","parallel_tool_calls":false,
		"response_format":{"type":"json_schema","json_schema":{"name":"bill","schema":{"type":"object","properties":{"cents":{"type":"integer"}}}}}}`)
	check(t, err)
	p, err := wire.Export(wirechat.Dialect, req.Body, req.Items)
	check(t, err)
	return encoded(t, p.Writer(to)(wire.Target{Model: "m"}, &p.Request))
}

func TestTranslatedSettings(t *testing.T) {
	t.Parallel()
	survives[openai.ChatCompletionNewParams](t, translated(t, wirechat.Dialect))
	survives[responses.ResponseNewParams](t, translated(t, wireresponses.Dialect))
	survives[anthropic.MessageNewParams](t, translated(t, wireanthropic.Dialect))
	survives[struct {
		Contents          []*genai.Content        `json:"contents"`
		SystemInstruction *genai.Content          `json:"systemInstruction"`
		Tools             []*genai.Tool           `json:"tools"`
		ToolConfig        *genai.ToolConfig       `json:"toolConfig"`
		GenerationConfig  *genai.GenerationConfig `json:"generationConfig"`
	}](t, translated(t, wiregemini.Dialect))
}
