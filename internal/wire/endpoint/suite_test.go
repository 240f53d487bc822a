package endpoint_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
	"github.com/belay/belay/model/gemini"
	"github.com/belay/belay/model/openai"
)

const (
	key       = "test-key-0123456789"
	arguments = `{"invoice":"17","cents":9007199254740993}`

	badGoogleKey = `{"error":{"code":400,"message":"API key not valid.","status":"INVALID_ARGUMENT","details":[{"reason":"API_KEY_INVALID"}]}}`
)

type provider struct {
	name, fixture, model string
	new                  func(model.Config) (model.Model, error)
	// check is the provider at its strictest.
	check     func(*validator, gjson.Result)
	keyHeader string
	// noCalls is a path in the request, and what NoCalls puts there.
	noCalls [2]string
	// errorEvent reports an overload in mid-stream.
	errorEvent string
}

var (
	chat = provider{"openai", "chat", "m", openai.Chat, (*validator).chat, "Authorization", [2]string{"tool_choice", "none"},
		`data: {"error":{"code":503,"message":"Overloaded"}}`}
	responses = provider{"openai-responses", "responses", "m", openai.Responses, (*validator).responses, "Authorization", [2]string{"tool_choice", "none"},
		`data: {"type":"error","code":"server_error","message":"Overloaded"}`}
	claude = provider{"anthropic", "anthropic", "m", anthropic.New, (*validator).anthropic, "X-Api-Key", [2]string{"tool_choice.type", "none"},
		"event: error\n" + `data: {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`}
	google = provider{"gemini", "gemini", "m", gemini.New, (*validator).gemini, "X-Goog-Api-Key", [2]string{"toolConfig.functionCallingConfig.mode", "NONE"},
		`{"error":{"code":503,"status":"UNAVAILABLE","message":"Overloaded"}}`}

	providers = []provider{chat, responses, claude, google}
)

func eachProvider(t *testing.T, test func(*testing.T, provider)) {
	t.Parallel()
	for _, p := range providers {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

func (p provider) reply(t *testing.T, extension string) string {
	data, err := os.ReadFile("../testdata/" + p.fixture + extension)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// half returns the first half of the events in the provider's stream.
func (p provider) half(t *testing.T) string {
	events := strings.SplitAfter(p.reply(t, ".sse"), "\n\n")
	return strings.Join(events[:len(events)/2], "")
}

// server records what it is sent.
type server struct {
	*httptest.Server
	mu       sync.Mutex
	requests []request
}

type request struct {
	*http.Request
	body gjson.Result
}

func serve(t *testing.T, handle http.HandlerFunc) *server {
	s := &server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		s.requests = append(s.requests, request{r.Clone(context.Background()), gjson.ParseBytes(body)})
		s.mu.Unlock()
		handle(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func respond(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// only returns the one request since the last call.
func (s *server) only(t *testing.T) request {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.requests) != 1 {
		t.Fatalf("the server got %d requests, want 1", len(s.requests))
	}
	r := s.requests[0]
	s.requests = nil
	return r
}

func (p provider) open(t *testing.T, config model.Config) model.Model {
	t.Helper()
	config.Model = p.model
	m, err := p.new(config)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func (p provider) at(t *testing.T, s *server) model.Model {
	return p.open(t, model.Config{BaseURL: s.URL + "/v1", APIKey: key})
}

func prompt() *model.Request {
	return &model.Request{
		Instructions: "Settle invoices.",
		Messages:     []model.Message{{Role: model.User, Parts: []model.Part{{Text: "Charge invoice 17."}}}},
		Tools: []model.Tool{
			{Name: "charge", Description: "Charge an invoice.", Parameters: json.RawMessage(`{"type":"object","properties":{"cents":{"type":"integer"}}}`)},
			{Name: "look"},
		},
	}
}

func ask(t *testing.T, m model.Model, req *model.Request) (text string, answer *model.Answer, failed *failure.Error) {
	t.Helper()
	for chunk, err := range m.Stream(t.Context(), req) {
		if err != nil && !errors.As(err, &failed) {
			t.Fatalf("unclassified error: %v", err)
		}
		text += chunk.Text
		answer = chunk.Answer
	}
	if (answer == nil) == (failed == nil) {
		t.Fatalf("got answer %v and error %v", answer, failed)
	}
	return text, answer, failed
}

func TestAnswers(t *testing.T) {
	eachProvider(t, func(t *testing.T, p provider) {
		for _, form := range []string{".sse", ".json"} {
			s := serve(t, respond(http.StatusOK, p.reply(t, form)))
			text, answer, err := ask(t, p.at(t, s), prompt())
			if err != nil {
				t.Fatal(form, err)
			}
			if want := "Charging €5 now."; text != want || model.Text(answer.Parts) != want {
				t.Errorf("%s: streamed %q and answered %q", form, text, model.Text(answer.Parts))
			}
			want := []model.Call{{Name: "charge", Arguments: arguments}, {Name: "look", Arguments: "{}"}}
			if diff := cmp.Diff(want, model.Calls(answer.Parts), cmpopts.IgnoreFields(model.Call{}, "ID")); diff != "" {
				t.Error(form, diff)
			}
			if answer.Usage.InputTokens != 30 || answer.Usage.OutputTokens != 12 || answer.Finish != model.Complete {
				t.Errorf("%s: usage %+v, finish %q", form, answer.Usage, answer.Finish)
			}
			if r := s.only(t); !strings.HasSuffix(r.Header.Get(p.keyHeader), key) || !strings.Contains(r.body.Raw, "Settle invoices.") {
				t.Errorf("the key or the instructions are missing: %v %s", r.Header, r.body)
			}
		}
	})
}

func TestSettingsReachTheServer(t *testing.T) {
	eachProvider(t, func(t *testing.T, p provider) {
		s := httptest.NewUnstartedServer(nil)
		recorder := serve(t, respond(http.StatusOK, p.reply(t, ".sse")))
		s.Config.Handler = recorder.Config.Handler
		s.StartTLS() // Only the server's own client trusts it.
		t.Cleanup(s.Close)
		m := p.open(t, model.Config{
			BaseURL:    s.URL,
			HTTPClient: s.Client(),
			Headers:    map[string]string{"x-team": "billing"},
			Options:    map[string]any{"seed": json.Number("9007199254740993"), "tool_choice": "auto", "tools": []any{map[string]any{"type": "search"}}},
		})
		req := prompt()
		req.NoCalls = true
		if _, _, err := ask(t, m, req); err != nil {
			t.Fatal(err)
		}
		r := recorder.only(t)
		if r.Header.Get("X-Team") != "billing" || r.Header[p.keyHeader] != nil {
			t.Errorf("headers: %v", r.Header)
		}
		tools := r.body.Get("tools").Raw
		if r.body.Get("seed").Raw != "9007199254740993" || r.body.Get(p.noCalls[0]).Str != p.noCalls[1] ||
			!strings.Contains(tools, `"search"`) || !strings.Contains(tools, `"charge"`) {
			t.Errorf("body: %s", r.body)
		}
	})
}

func TestFailuresAreReportedAndNotRetried(t *testing.T) {
	eachProvider(t, func(t *testing.T, p provider) {
		drop := func(after string) http.HandlerFunc {
			return func(w http.ResponseWriter, _ *http.Request) {
				if after != "" {
					_, _ = io.WriteString(w, after)
					w.(http.Flusher).Flush()
				}
				panic(http.ErrAbortHandler)
			}
		}
		for _, c := range []struct {
			name   string
			handle http.HandlerFunc
			// class is empty where it is for package failure to choose.
			class   failure.Class
			message string
		}{
			{"an outage", respond(500, `{"error":{"message":"Try later."}}`), failure.Transient, "Try later."},
			{"an outage without a body", respond(502, ""), failure.Transient, "502"},
			{"a rate limit", respond(429, `{"error":{"message":"Slow down."}}`), failure.RateLimited, "Slow down."},
			{"a wrong key", respond(401, `{"error":{"message":"No."}}`), failure.Auth, "check that api_key"},
			{"a wrong key as 400", respond(400, badGoogleKey), failure.Auth, "check that api_key"},
			{"overflow in mid-stream", respond(200, p.half(t)+`data: {"error":{"code":"context_length_exceeded","message":"Too long."}}`), failure.ContextOverflow, "Too long."},
			{"an unknown model", respond(404, `{"error":{"message":"The model m does not exist."}}`), "", `check that model "m"`},
			{"a wrong path", respond(404, "404 page not found"), "", "base_url"},
			{"a redirect", respond(307, ""), "", "base_url"},
			{"a web page", respond(200, "<html><body>Welcome</body></html>"), "", "base_url"},
			{"other JSON", respond(200, `{"hello":"world"}`), failure.Transient, "base_url"},
			{"an error as 200", respond(200, `{"error":{"message":"Overloaded"}}`), "", "Overloaded"},
			{"no body", respond(200, ""), failure.Transient, "end marker"},
			{"a clean cut", respond(200, p.half(t)), failure.Transient, "end marker"},
			{"an error event", respond(200, p.half(t)+p.errorEvent+"\n\n"), failure.Transient, "Overloaded"},
			{"a drop", drop(""), failure.Transient, ""},
			{"a drop in mid-stream", drop(p.half(t)), failure.Transient, "broke off"},
		} {
			s := serve(t, c.handle)
			_, _, err := ask(t, p.open(t, model.Config{BaseURL: s.URL + "?sig=" + key, APIKey: key}), prompt())
			if err == nil || c.class != "" && err.Class != c.class || !strings.Contains(err.Error(), c.message) || strings.Contains(err.Error(), key) {
				t.Errorf("%s: got %#v", c.name, err)
			}
			s.only(t)
		}
	})
}

func TestStoppingClosesTheConnection(t *testing.T) {
	eachProvider(t, func(t *testing.T, p provider) {
		half, closed := p.half(t), make(chan struct{})
		m := p.at(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, half)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			closed <- struct{}{}
		}))
		m.Stream(t.Context(), prompt())(func(model.Chunk, error) bool { return false })
		<-closed

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var last error
		for _, last = range m.Stream(ctx, prompt()) {
			cancel()
		}
		<-closed
		if !errors.Is(last, context.Canceled) {
			t.Errorf("got %v, want the context's error", last)
		}
	})
}

func TestPing(t *testing.T) {
	eachProvider(t, func(t *testing.T, p provider) {
		ping := func(s *server) error {
			return p.at(t, s).(interface{ Ping(context.Context) error }).Ping(t.Context())
		}
		for status, want := range map[int]string{200: "", 404: "", 405: "", 501: "", 401: "api_key", 503: "503"} {
			s := serve(t, respond(status, ""))
			if err := ping(s); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("status %d: got %v", status, err)
			}
			if r := s.only(t); r.Method != http.MethodGet || r.URL.Path != "/v1/models" || r.Header.Get(p.keyHeader) == "" {
				t.Errorf("sent %s %s %v", r.Method, r.URL, r.Header)
			}
		}
		if err := ping(serve(t, respond(400, badGoogleKey))); err == nil {
			t.Error("a wrong key was taken for a missing list")
		}
		if err := ping(serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })); err == nil {
			t.Error("a server that hangs up was taken for a live one")
		}
	})
}
