package mcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/mcp"
)

var anyObject = json.RawMessage(`{"type":"object"}`)

func form(message string) *sdk.ElicitParams {
	return &sdk.ElicitParams{Message: message, RequestedSchema: json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`)}
}

// desk is a server with the one tool "pay", and a runtime whose scripted model calls it once.
type desk struct {
	*testing.T
	server  *mcp.Server
	runtime *belay.Runtime
	tool    *belay.Tool
	agent   *belay.Agent
	paid    atomic.Int32
}

func newDesk(t *testing.T, transport string, pay func(context.Context, *desk, *sdk.CallToolRequest) (*sdk.CallToolResult, error)) *desk {
	t.Helper()
	d := &desk{T: t}
	server := sdk.NewServer(&sdk.Implementation{Name: "pay"}, nil)
	server.AddTool(&sdk.Tool{Name: "pay", InputSchema: anyObject}, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return pay(ctx, d, req)
	})
	d.server = connect(t, over(t, transport, server))
	d.tool = &belay.Tool{Name: "pay", Effect: belay.Write, Routes: []route.Route{d.server.Route("pay")}}
	// The model's answer is all that it was told.
	script := belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply {
		if len(req.Messages) == 1 {
			return belaytest.Call("pay", struct{}{})
		}
		return belaytest.Say(belaytest.Transcript(req))
	})
	d.agent = &belay.Agent{Name: "desk", Models: []model.Model{script}, Tools: []*belay.Tool{d.tool}}
	var err error
	d.runtime, err = belay.New(belay.Config{Store: journal.NewMemory()})
	d.ok(err)
	return d
}

func over(t *testing.T, transport string, server *sdk.Server) mcp.Config {
	t.Helper()
	get := func(*http.Request) *sdk.Server { return server }
	return mcp.Config{SSE: transport == "sse", URL: serve(t, func() http.Handler {
		if transport == "sse" {
			return sdk.NewSSEHandler(get, nil)
		}
		return sdk.NewStreamableHTTPHandler(get, &sdk.StreamableHTTPOptions{Stateless: transport == "http stateless", JSONResponse: transport == "http json"})
	}).url}
}

// lookup returns a check that finds a receipt once there has been a payment.
func (d *desk) lookup() route.Route {
	d.tool.SettleAfter = belay.None
	return belay.NewTool("lookup", "", belay.Read, func(context.Context, struct{}) (string, error) {
		return strings.Repeat("rcpt-1", int(d.paid.Load())), nil
	}).Routes[0]
}

func (d *desk) ok(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *desk) run() *belay.Result {
	d.Helper()
	result, err := d.runtime.Run(d.Context(), d.agent, belay.Input{RunID: "r", Prompt: "Pay."})
	if result == nil {
		d.Fatal(err)
	}
	return result
}

func (d *desk) pausesFor(kind belay.PendingKind, mentions ...string) {
	d.Helper()
	result := d.run()
	if len(result.Pending) != 1 || result.Pending[0].Kind != kind {
		d.Fatalf("%s with %+v, want a pause for %s: %s", result.Status, result.Pending, kind, result.Output)
	}
	mention(d.T, result.Pending[0].Reason, mentions...)
}

func (d *desk) answer(text string) {
	d.Helper()
	d.ok(d.runtime.Answer(d.Context(), "r", "1.0", text))
}

func (d *desk) ends(told string, paid int32) {
	d.Helper()
	result := d.run()
	if mention(d.T, result.Output, told); d.paid.Load() != paid {
		d.Errorf("%d payments, want %d", d.paid.Load(), paid)
	}
}

func mention(t *testing.T, text string, mentions ...string) {
	t.Helper()
	for _, want := range mentions {
		if !strings.Contains(text, want) {
			t.Errorf("%q does not mention %q", text, want)
		}
	}
}

func TestInputRequiredIsPutToAPersonOneQuestionAtATime(t *testing.T) {
	t.Parallel()
	var states []string
	d := newDesk(t, "http stateless", func(_ context.Context, d *desk, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		switch states = append(states, req.Params.RequestState); req.Params.RequestState {
		case "":
			return &sdk.CallToolResult{RequestState: "busy", InputRequests: sdk.InputRequestMap{}}, nil
		case "busy":
			return &sdk.CallToolResult{RequestState: "asked", InputRequests: sdk.InputRequestMap{
				"a": form("How much?"), "b": &sdk.ElicitParams{Mode: "url", Message: "Sign.", URL: "https://bank.example/sign"}}}, nil
		case "asked":
			return &sdk.CallToolResult{RequestState: fmt.Sprint("again ", len(req.Params.InputResponses)), InputRequests: sdk.InputRequestMap{"a": form("How much?")}}, nil
		}
		d.paid.Add(1)
		return text(fmt.Sprint("paid ", req.Params.InputResponses["a"].(*sdk.ElicitResult).Content["n"])), nil
	})
	d.pausesFor(belay.PendingQuestion, "How much?")
	d.answer(`{"n":-1}`)
	d.pausesFor(belay.PendingQuestion, "https://bank.example/sign")
	d.answer("done")
	d.pausesFor(belay.PendingQuestion, "How much?")
	d.answer(`{"n":5}`)
	d.ends("paid 5", 1)
	if got := strings.Join(states, ","); got != ",busy,asked,again 2" {
		t.Errorf("the server was sent the states %q", got)
	}
}

func TestAStateThatHasExpiredRestartsAWriteOnlyIfAPersonSaysSo(t *testing.T) {
	t.Parallel()
	for _, effect := range []belay.Effect{belay.Write, belay.Read} {
		starts := 0
		d := newDesk(t, "http stateless", func(_ context.Context, d *desk, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			switch req.Params.RequestState {
			case "":
				starts++
				return &sdk.CallToolResult{RequestState: fmt.Sprint(starts), InputRequests: sdk.InputRequestMap{"a": form("How much?")}}, nil
			case "1":
				return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "Invalid or expired requestState"}
			}
			d.paid.Add(1)
			return text("paid"), nil
		})
		d.tool.Effect = effect
		d.pausesFor(belay.PendingQuestion)
		if d.answer(`{"n":5}`); effect == belay.Write {
			d.pausesFor(belay.PendingQuestion, "done twice")
			d.answer(`{"send_again":true}`)
		}
		d.ends("paid", 1)
	}
}

func askThenPay(ctx context.Context, d *desk, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	answer, err := req.Session.Elicit(ctx, form("How much?"))
	if err != nil {
		return nil, err
	}
	d.paid.Add(1)
	return text(fmt.Sprint("paid ", answer.Content["n"])), nil
}

func TestAQuestionInMidCallGivesTheCallUpAndSaysSo(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"http", "sse"} {
		d := newDesk(t, transport, askThenPay)
		d.pausesFor(belay.PendingQuestion, "How much?", "done twice")
		d.answer(`{"n":5}`)
		d.ends("paid 5", 1)
	}
	d := newDesk(t, "http", askThenPay)
	d.pausesFor(belay.PendingQuestion)
	d.ok(d.runtime.Deny(t.Context(), "r", "1.0", ""))
	d.ends("was not finished", 0)
}

func TestAWriteThatMayHaveBeenMadeWithoutItsAnswerIsSettledFirst(t *testing.T) {
	t.Parallel()
	t.Run("it goes on with a default", func(t *testing.T) {
		d := newDesk(t, "http", func(ctx context.Context, d *desk, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			_, _ = req.Session.Elicit(ctx, form("A tip?"))
			d.paid.Add(1)
			return text("paid with no tip"), nil
		})
		d.pausesFor(belay.PendingUnknown, "A tip?", "paid with no tip")
		d.ok(d.runtime.ResolveDone(t.Context(), "r", "1.0", "rcpt-1"))
		d.ends("rcpt-1", 1)
	})
	t.Run("it stops without an error", func(t *testing.T) {
		d := newDesk(t, "http", func(ctx context.Context, d *desk, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			if result, err := askThenPay(ctx, d, req); err == nil {
				return result, nil
			}
			return text("not confirmed"), nil
		})
		d.pausesFor(belay.PendingUnknown, "not confirmed")
		d.ok(d.runtime.ResolveNotRun(t.Context(), "r", "1.0", 0))
		d.pausesFor(belay.PendingQuestion, "How much?")
		d.answer(`{"n":5}`)
		d.ends("paid 5", 1)
	})
	t.Run("it asks again after it has paid", func(t *testing.T) {
		d := newDesk(t, "http", func(ctx context.Context, d *desk, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			_, err := askThenPay(ctx, d, req)
			if err == nil {
				_, err = req.Session.Elicit(ctx, form("How many receipts?"))
			}
			return nil, err
		})
		d.pausesFor(belay.PendingQuestion)
		d.answer(`{"n":5}`)
		d.pausesFor(belay.PendingUnknown, "How many receipts?")
	})
	t.Run("its check finds it", func(t *testing.T) {
		d := newDesk(t, "http", func(ctx context.Context, d *desk, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			d.paid.Add(1)
			_, err := req.Session.Elicit(ctx, form("How many receipts?"))
			return nil, err
		})
		d.tool.Check = d.lookup()
		d.ends("rcpt-1", 1)
	})
}

func TestAnAnswerGoesOnlyToTheQuestionThatWasAsked(t *testing.T) {
	t.Parallel()
	price := 0
	d := newDesk(t, "http", func(ctx context.Context, _ *desk, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		price += 5
		if _, err := req.Session.Elicit(ctx, form(fmt.Sprintf("How many at $%d?", price))); err != nil {
			return nil, err
		}
		return text("paid"), nil
	})
	d.pausesFor(belay.PendingQuestion, "$5")
	d.answer(`{"n":1}`)
	d.pausesFor(belay.PendingQuestion, "$10")
}

func TestAQuestionOnASharedStreamIsNotTakenForAnotherCalls(t *testing.T) {
	t.Parallel()
	began, release := make(chan struct{}), make(chan struct{})
	d := newDesk(t, "sse", func(ctx context.Context, d *desk, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		if string(req.Params.Arguments) != "{}" {
			return askThenPay(ctx, d, req)
		}
		close(began)
		<-release
		return text("other"), nil
	})
	other := begin(t.Context(), d.server.Route("pay"))
	<-began
	call := route.Call{Arguments: []byte(`{"asks":true}`)}
	_, err := d.server.Route("pay").Call(t.Context(), call)
	question, asks := errors.AsType[*route.Question](err)
	if close(release); !asks {
		t.Fatalf("error = %v, want a question", err)
	}
	call.Answers = []route.Answer{{Question: *question, Text: `{"n":5}`}}
	if result, err := d.server.Route("pay").Call(t.Context(), call); result.Text != "paid 5" {
		t.Errorf("got %q, %v", result.Text, err)
	}
	d.ok(<-other)
}

// inProcess is an HTTP transport to a server that answers each tools/call with what call returns.
type inProcess func(request gjson.Result) answer

func (call inProcess) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
	}
	switch request := gjson.ParseBytes(body); request.Get("method").Str {
	case "server/discover":
		result(`{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`).write(w, request)
	case "tools/list":
		result(`{"tools":[{"name":"pay","inputSchema":{"type":"object"}}]}`).write(w, request)
	default:
		call(request).write(w, request)
	}
	return w.Result(), nil
}

func TestAStateAloneGoesBackWithinABoundAndLeavesADoubt(t *testing.T) {
	t.Parallel()
	half := result(`{"resultType":"input_required","requestState":"half"}`)
	for _, test := range []struct {
		then  answer
		class failure.Class
		calls int
	}{{half, failure.Permanent, 50}, {answer{429, "text/plain", "slow down"}, failure.RateLimited, 2}} {
		synctest.Test(t, func(t *testing.T) {
			calls := 0
			server := connect(t, mcp.Config{URL: "http://127.0.0.1/mcp", HTTPClient: &http.Client{Transport: inProcess(func(request gjson.Result) answer {
				if calls++; request.Get("params.requestState").Str == "half" {
					return test.then
				}
				return half
			})}})
			if wantFailure(t, <-begin(t.Context(), server.Route("pay")), test.class, unknown); calls != test.calls {
				t.Errorf("%d calls, want %d", calls, test.calls)
			}
		})
	}
}
