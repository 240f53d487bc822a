package a2a_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/a2a"
)

func TestWhatIsSent(t *testing.T) {
	t.Parallel()
	eachBinding(t, func(t *testing.T, binding sdk.TransportProtocol) {
		a := newAgent(t, binding, charge)
		r := newRoute(t, a2a.Config{URL: a.URL})
		var ids []string
		for i, test := range []struct{ key, arguments, parts string }{
			{"k1", `{"message":"Charge 17."}`, `[{"text":"Charge 17."}]`},
			{"k1", `{"amount":12345678901234567890.10,"message":"x"}`, `[{"data":{"amount":12345678901234567890.10,"message":"x"}}]`},
			{"k2", `{"message":null}`, `[{"data":{"message":null}}]`},
		} {
			expect(t, ending(r.Call(t.Context(), route.Call{Key: test.key, Arguments: []byte(test.arguments)})), "ok: charged")
			sent := gjson.Parse(a.bodies[i])
			if params := sent.Get("params"); params.Exists() {
				sent = params
			}
			if sent.Get("message.parts").Raw != test.parts || !sent.Get("configuration.returnImmediately").Bool() {
				t.Errorf("sent %s, want the parts %s", sent, test.parts)
			}
			ids = append(ids, sent.Get("message.messageId").Str)
		}
		if ids[0] != ids[1] || ids[0] == ids[2] {
			t.Errorf("the keys k1, k1 and k2 gave the ids %v", ids)
		}
		// The SDK's server drops no repeat, as the package's doc says.
		if n := a.messages.Load(); n != 3 {
			t.Errorf("the agent worked on %d messages, want 3", n)
		}
	})
}

func TestArtifactsBecomeTheResult(t *testing.T) {
	t.Parallel()
	eachBinding(t, func(t *testing.T, binding sdk.TransportProtocol) {
		a := newAgent(t, binding, func(x *a2asrv.ExecutorContext) []sdk.Event {
			return []sdk.Event{
				sdk.NewArtifactEvent(x, sdk.NewTextPart("char"), sdk.NewTextPart("ged")),
				sdk.NewArtifactEvent(x, sdk.NewDataPart(map[string]any{"id": int64(9007199254740993)}),
					sdk.NewRawPart([]byte("\x89PNG\r\n\x1a\n")), sdk.NewFileURLPart("https://pay.example/17.pdf", "application/pdf")),
				end(x, sdk.TaskStateCompleted, "done"),
			}
		})
		r := newRoute(t, a2a.Config{URL: a.URL})
		result, err := r.Call(t.Context(), route.Call{})
		expect(t, ending(result, err), "ok: charged\n{\"id\":9007199254740993}\n…https://pay.example/17.pdf")
		if len(result.Media) != 1 || result.Media[0].Type != "image/png" {
			t.Errorf("media = %v", result.Media)
		}
		rule := failure.Rule{Class: failure.Transient, When: func(r failure.Response) bool { return strings.HasPrefix(string(r.Body), "charged") }}
		expect(t, ending(r.Call(t.Context(), route.Call{Rules: []failure.Rule{rule}})), "permanent, unknown")
	})
}

func TestEveryStateThatIsNoSuccess(t *testing.T) {
	t.Parallel()
	eachBinding(t, func(t *testing.T, binding sdk.TransportProtocol) {
		for state, want := range map[sdk.TaskState]string{
			sdk.TaskStateRejected:      "refused, not run: …was rejected: why",
			sdk.TaskStateFailed:        "permanent, unknown: …failed: why",
			sdk.TaskStateCanceled:      "permanent, unknown: …was cancelled: why",
			sdk.TaskStateInputRequired: "invalid_request, unknown: …needs more input: why",
			sdk.TaskStateAuthRequired:  "auth, unknown: …needs authorization: why",
		} {
			a := newAgent(t, binding, func(x *a2asrv.ExecutorContext) []sdk.Event { return []sdk.Event{end(x, state, "why")} })
			expect(t, ending(newRoute(t, a2a.Config{URL: a.URL}).Call(t.Context(), route.Call{})), want)
		}
	})
}

func TestATaskOutlastsItsCallerAndAnOutageAndIsStartedOnce(t *testing.T) {
	t.Parallel()
	eachBinding(t, func(t *testing.T, binding sdk.TransportProtocol) {
		release := make(chan struct{})
		a := newAgent(t, binding, func(x *a2asrv.ExecutorContext) []sdk.Event { <-release; return charge(x) })
		var handle string
		ctx, cancel := context.WithCancel(t.Context())
		first := route.Call{SaveHandle: func(id string) error { handle = id; cancel(); return nil }}
		expect(t, ending(newRoute(t, a2a.Config{URL: a.URL}).Call(ctx, first)), "transient, unknown: …has not ended")

		// As after a restart, the route is new and has only the handle.
		r, again := newRoute(t, a2a.Config{URL: a.URL}), route.Call{Handle: handle}
		for _, everything := range []bool{true, false} {
			for status, want := range map[int]string{0: "transient", 429: "rate_limited", 401: "auth", 404: "transient"} {
				a.intercept(func(w http.ResponseWriter, r *http.Request, _ string) bool {
					if !everything && r.URL.Path == a2asrv.WellKnownAgentCardPath {
						return false
					}
					return reply(w, status, "")
				})
				expect(t, ending(newRoute(t, a2a.Config{URL: a.URL}).Call(t.Context(), again)), want+", unknown: …"+handle)
			}
		}
		a.front.Store(nil)
		close(release)
		expect(t, ending(r.Call(t.Context(), again)), "ok: charged")
		expect(t, ending(r.Call(t.Context(), route.Call{Handle: "forgotten"})), "permanent, unknown: …forgotten")
		a.Close()
		expect(t, ending(r.Call(t.Context(), again)), "transient, unknown")
		if len(a.bodies) != 1 || a.messages.Load() != 1 {
			t.Errorf("the agent was sent %d messages, want 1", len(a.bodies))
		}
	})
}

// reply answers a request, or drops its connection if status is 0.
func reply(w http.ResponseWriter, status int, body string) bool {
	if status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
	return true
}

func TestAnswersToAMessage(t *testing.T) {
	t.Parallel()
	rpc := func(member string) string { return `{"jsonrpc":"2.0","id":"1",` + member + `}` }
	for _, test := range []struct {
		status     int
		body, want string
	}{
		{200, rpc(`"result":{"message":{"messageId":"m","role":"ROLE_AGENT","parts":[{"data":{"n":1.10}}]}}`), `ok: {"n":1.10}`},
		{200, rpc(`"result":{"task":{"id":"t","status":{"state":"TASK_STATE_COMPLETED"},"history":[{"role":"ROLE_AGENT","parts":[{"text":"paid"}]}]}}`), "ok: paid"},
		{200, rpc(`"result":{"task":{"id":"t","status":{"state":"TASK_STATE_REJECTED"},"artifacts":[{"parts":[{"text":"half"}]}]}}`), "refused, unknown"},
		{200, rpc(`"result":{"task":{"id":"t","status":{"state":"TASK_STATE_WORKING"}}}`), "transient, unknown: …disk full"},
		{200, rpc(`"result":{"task":{}}`), "transient, unknown"},
		{200, rpc(`"result":null`), "transient, unknown"},
		{200, rpc(`"error":{"code":-32602,"message":"no amount"}`), "invalid_request, not run: …no amount"},
		{200, rpc(`"error":{"code":-32601,"message":"what?"}`), "transient, not run: …A2A 1.x"},
		{200, rpc(`"error":{"code":-32603,"message":"oops"}`), "transient, unknown: …oops"},
		{200, `{"jsonrpc":"2.0","res`, "transient, unknown"},
		{200, strings.Repeat(" ", httpx.MaxBody+1), "permanent, unknown: …16 MiB"},
		{0, "", "transient, unknown"},
		{500, "boom", "transient, unknown: …boom"},
		{429, "", "rate_limited, not run"},
		{404, "", "transient, not run: …check the url"},
	} {
		a := newAgent(t, sdk.TransportProtocolJSONRPC, charge)
		a.intercept(func(w http.ResponseWriter, _ *http.Request, body string) bool {
			return isSend(body) && reply(w, test.status, test.body)
		})
		call := route.Call{SaveHandle: func(string) error { return errors.New("disk full") }}
		expect(t, ending(newRoute(t, a2a.Config{URL: a.URL}).Call(t.Context(), call)), test.want)
		if a.Close(); len(a.bodies) != 1 {
			t.Errorf("%s: the agent was sent %d messages", test.want, len(a.bodies))
		}
	}
}

func TestACardABaseOrAnEndpoint(t *testing.T) {
	t.Parallel()
	eachBinding(t, func(t *testing.T, binding sdk.TransportProtocol) {
		a := newAgent(t, binding, charge)
		a.intercept(func(w http.ResponseWriter, r *http.Request, _ string) bool {
			return (r.Header.Get("Authorization") != "Bearer the-token" || r.URL.RawQuery != "key=the-query") && reply(w, 401, "")
		})
		signed := func(path string) pingable {
			return newRoute(t, a2a.Config{URL: a.URL + path + "?key=the-query", Headers: map[string]string{"authorization": "Bearer the-token"}})
		}
		for i, path := range []string{"", "/", a2asrv.WellKnownAgentCardPath, "/JSONRPC"} {
			r := signed(path)
			if err := r.Ping(t.Context()); err != nil || int(a.messages.Load()) != i {
				t.Errorf("Ping at %q: %v", path, err)
			}
			expect(t, ending(r.Call(t.Context(), route.Call{})), "ok: charged")
			if info := r.Info(); info.ID != "a2a:"+a.URL+path || !slices.Equal(info.Secrets, []string{"the-query", "the-token"}) {
				t.Errorf("info = %+v", info)
			}
		}
		expect(t, ending(signed("/absent.json").Call(t.Context(), route.Call{})), "transient, not run: …card")
		expect(t, ending(route.Result{}, signed("/absent").Ping(t.Context())), "transient, not run: …check the url")
		expect(t, ending(route.Result{}, newRoute(t, a2a.Config{URL: a.URL}).Ping(t.Context())), "auth, not run")
		a.Close()
		got := ending(signed("").Call(t.Context(), route.Call{}))
		if expect(t, got, "transient, not run"); strings.Contains(got, "the-query") {
			t.Errorf("the query shows in %q", got)
		}
	})
}

func TestCredentialsDoNotFollowACard(t *testing.T) {
	t.Parallel()
	a := newAgent(t, sdk.TransportProtocolJSONRPC, charge)
	directory := httptest.NewServer(cardFor(a.URL+"/JSONRPC", sdk.TransportProtocolJSONRPC))
	defer directory.Close()
	for _, config := range []a2a.Config{
		{URL: directory.URL, Headers: map[string]string{"X-Api-Key": "secret"}},
		{URL: directory.URL, HTTPClient: directory.Client()},
		{URL: directory.URL + "?key=secret"},
	} {
		expect(t, ending(newRoute(t, config).Call(t.Context(), route.Call{})), "auth, not run: …"+a.URL)
	}
	if a.messages.Load() != 0 {
		t.Error("the other host was sent a message")
	}
	expect(t, ending(newRoute(t, a2a.Config{URL: directory.URL}).Call(t.Context(), route.Call{})), "ok: charged")
}

func TestAnOlderAgentIsNamedAsSuch(t *testing.T) {
	t.Parallel()
	a := newAgent(t, sdk.TransportProtocolJSONRPC, charge)
	a.intercept(func(w http.ResponseWriter, _ *http.Request, _ string) bool {
		return reply(w, 200, `{"protocolVersion":"0.3.0","url":"/JSONRPC"}`)
	})
	expect(t, ending(newRoute(t, a2a.Config{URL: a.URL}).Call(t.Context(), route.Call{})), "transient, not run: …upgrade")
}

func TestBadConfigurationsAreRefused(t *testing.T) {
	t.Parallel()
	for _, config := range []a2a.Config{
		{}, {URL: "pay.example/?key=hunter2"}, {URL: "file:///card.json"},
		{URL: "https://pay.example", Headers: map[string]string{"Authorization": "hunter2\nx"}},
	} {
		if _, err := a2a.New(config); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: error = %v", config, err)
		}
	}
}
