package mcp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/mcp"
)

func TestDataBesideATextReachesTheModelAndTheUndo(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "http", func(_ context.Context, d *desk, _ *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		d.paid.Add(1)
		result := text("Paid, as rcpt-1.")
		result.StructuredContent = map[string]any{"receipt": "rcpt-1", "fee": 30}
		return result, nil
	})
	undo := new(recorder)
	d.tool.Undo = &belay.Undo{Route: undo}
	d.ends("Paid, as rcpt-1.\n{\"fee\":30}", 1)
	d.ok(d.runtime.Undo(t.Context(), "r"))
	if d.run(); undo.call.Undone != `{"fee":30,"receipt":"rcpt-1"}` {
		t.Errorf("the undo got %q", undo.call.Undone)
	}
}

type recorder struct{ call route.Call }

func (*recorder) Info() route.Info { return route.Info{ID: "recorder"} }

func (r *recorder) Call(_ context.Context, call route.Call) (route.Result, error) {
	r.call = call
	return route.Result{Text: "done"}, nil
}

func TestAServersInstructionsAreGivenOnce(t *testing.T) {
	t.Parallel()
	server := sdk.NewServer(&sdk.Implementation{Name: "pay"}, &sdk.ServerOptions{Instructions: "Amounts are in cents."})
	for _, name := range []string{"pay", "refund"} {
		server.AddTool(&sdk.Tool{Name: name, InputSchema: anyObject}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) { return text("ok"), nil })
	}
	for _, want := range []int{1, 0} {
		d, config := newDesk(t, "http", nil), over(t, "http", server)
		config.NoInstructions = want == 0
		d.agent.Instructions, d.agent.Tools, d.agent.Toolsets = "Be brief.", nil, []belay.Toolset{connect(t, config)}
		d.run()
		if got := d.agent.Models[0].(*belaytest.Model).Requests()[0].Instructions; !strings.HasPrefix(got, "Be brief.") || strings.Count(got, "in cents") != want {
			t.Errorf("instructions = %q", got)
		}
	}
}

func TestAVagueErrorOfAWriteIsPutToItsCheck(t *testing.T) {
	t.Parallel()
	for paid, told := range []string{"Error: Failed to create the payment", "rcpt-1"} {
		calls := 0
		d := newDesk(t, "http", func(_ context.Context, d *desk, _ *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			calls++
			d.paid.Add(int32(paid))
			result := text("Failed to create the payment")
			result.IsError = true
			return result, nil
		})
		d.tool.Check = d.lookup()
		if d.ends(told, int32(paid)); calls != 1 {
			t.Errorf("%d calls, want 1", calls)
		}
	}
}

func TestNotRunNamesStatusesAndCodes(t *testing.T) {
	t.Parallel()
	for code, a := range map[int]answer{
		502:    {502, "text/plain", "bad gateway"},
		-32603: {200, "application/json", `{"jsonrpc":"2.0","id":$ID,"error":{"code":-32603,"message":"oops"}}`},
	} {
		f, _ := answering(t, a)
		for listed, want := range map[int]bool{code: notRun, 504: unknown} {
			r, err := f.RouteWith("charge", mcp.RouteConfig{NotRun: []int{listed}})
			if err != nil {
				t.Fatal(err)
			}
			wantFailure(t, <-begin(t.Context(), r), failure.Transient, want)
		}
	}
	if _, err := mcp.New(mcp.Config{Name: "pay", Command: "x", NotRun: []int{200}}); err == nil {
		t.Error("a 200 was accepted as proof")
	}
}

func TestAFloodOfPingsGetsFewRepliesAtATime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var replies atomic.Int32
		deaf := make(chan struct{})
		server := connect(t, mcp.Config{URL: "http://127.0.0.1/mcp", HTTPClient: &http.Client{Transport: inProcess(func(request gjson.Result) answer {
			if !request.Get("method").Exists() {
				replies.Add(1)
				<-deaf
				return answer{202, "text/plain", ""}
			}
			var stream strings.Builder
			for i := range 2000 {
				fmt.Fprintf(&stream, "data: {\"jsonrpc\":\"2.0\",\"id\":\"p%d\",\"method\":\"ping\"}\n\n", i)
			}
			return answer{200, "text/event-stream", stream.String() + "data: " + result(`{"content":[]}`).body + "\n\n"}
		})}})
		err := <-begin(t.Context(), server.Route("pay"))
		synctest.Wait()
		if err != nil || replies.Load() != 16 {
			t.Errorf("%d replies were on their way, want 16; the call: %v", replies.Load(), err)
		}
		close(deaf)
		if synctest.Wait(); replies.Load() < 1024 || replies.Load() > 1024+16 {
			t.Errorf("%d replies in all, want those that had room to wait", replies.Load())
		}
	})
}

func TestOnlyRequestsThatChangeNothingPassBesideTheRoutes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "http")
	_, err := f.Request(t.Context(), "tools/call", []byte(`{"name":"charge"}`))
	if _, ok := errors.AsType[*failure.Error](err); !ok || f.calls.count("charge") > 0 {
		t.Errorf("error = %v, after %d charges", err, f.calls.count("charge"))
	}
}
