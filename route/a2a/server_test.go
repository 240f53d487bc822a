package a2a_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/a2a"
)

var bindings = []sdk.TransportProtocol{sdk.TransportProtocolJSONRPC, sdk.TransportProtocolHTTPJSON}

// work returns the events that follow the start of a task.
type work func(*a2asrv.ExecutorContext) []sdk.Event

// agent is a server made with the SDK. It counts the messages that reach it.
type agent struct {
	*httptest.Server
	messages atomic.Int32
	// front, if set, answers in the agent's place when it returns true.
	front atomic.Pointer[func(w http.ResponseWriter, r *http.Request, body string) bool]

	mu     sync.Mutex
	bodies []string
}

func newAgent(t *testing.T, binding sdk.TransportProtocol, do work) *agent {
	t.Helper()
	a := new(agent)
	handler := a2asrv.NewHandler(a2asrv.AgentExecutorFunc(func(_ context.Context, x *a2asrv.ExecutorContext) iter.Seq2[sdk.Event, error] {
		return func(yield func(sdk.Event, error) bool) {
			a.messages.Add(1)
			yield(sdk.NewSubmittedTask(x, x.Message), nil)
			for _, event := range do(x) {
				yield(event, nil)
			}
		}
	}), a2asrv.WithLogger(slog.New(slog.DiscardHandler)))

	mux := http.NewServeMux()
	a.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if isSend(string(body)) {
			a.mu.Lock()
			a.bodies = append(a.bodies, string(body))
			a.mu.Unlock()
		}
		if front := a.front.Load(); front == nil || !(*front)(w, r, string(body)) {
			mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(a.Close)
	mux.Handle("/JSONRPC", a2asrv.NewJSONRPCHandler(handler))
	mux.Handle("/HTTP+JSON/", http.StripPrefix("/HTTP+JSON", a2asrv.NewRESTHandler(handler)))
	mux.Handle(a2asrv.WellKnownAgentCardPath, cardFor(a.URL+"/"+string(binding), binding))
	return a
}

func isSend(body string) bool { return strings.Contains(body, `"messageId"`) }

func (a *agent) intercept(front func(http.ResponseWriter, *http.Request, string) bool) {
	a.front.Store(&front)
}

func cardFor(address string, binding sdk.TransportProtocol) http.Handler {
	return a2asrv.NewStaticAgentCardHandler(&sdk.AgentCard{Name: "payments", SupportedInterfaces: []*sdk.AgentInterface{
		sdk.NewAgentInterface("pay.example:443", sdk.TransportProtocolGRPC),
		sdk.NewAgentInterface(address, binding),
	}})
}

func eachBinding(t *testing.T, test func(*testing.T, sdk.TransportProtocol)) {
	t.Helper()
	for _, binding := range bindings {
		t.Run(string(binding), func(t *testing.T) {
			t.Parallel()
			test(t, binding)
		})
	}
}

func end(x *a2asrv.ExecutorContext, state sdk.TaskState, words string) sdk.Event {
	return sdk.NewStatusUpdateEvent(x, state, sdk.NewMessage(sdk.MessageRoleAgent, sdk.NewTextPart(words)))
}

func charge(x *a2asrv.ExecutorContext) []sdk.Event {
	return []sdk.Event{end(x, sdk.TaskStateCompleted, "charged")}
}

type pingable interface {
	route.Route
	Ping(context.Context) error
}

func newRoute(t *testing.T, config a2a.Config) pingable {
	t.Helper()
	r, err := a2a.New(config)
	withPing, ok := r.(pingable)
	if !ok {
		t.Fatal("no route with a Ping method:", err)
	}
	return withPing
}

// ending describes how a call ended, such as "transient, not run: words".
func ending(result route.Result, err error) string {
	if err == nil {
		return "ok: " + result.Text
	}
	failed, delivery := failure.FromError(err), "unknown"
	if failed.NotRun {
		delivery = "not run"
	}
	if failed.Status == http.StatusNotFound {
		delivery += ", absent"
	}
	return fmt.Sprintf("%s, %s: %v", failed.Class, delivery, failed)
}

// expect checks an ending against want, in which "…" stands for any text.
func expect(t *testing.T, got, want string) {
	t.Helper()
	start, mention, _ := strings.Cut(want, "…")
	if !strings.HasPrefix(got, start) || !strings.Contains(got, mention) {
		t.Errorf("got  %.500s\nwant %s", got, want)
	}
}
