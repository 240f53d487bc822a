package formats

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// secret stands in a call's arguments, so the stores hold it masked.
const secret = "card-4242-4242"

// world is a process on a store, and the services that its runs reach. The
// fixtures' runs were made with these agents, so they must stay as they are.
type world struct {
	*testing.T
	*belay.Runtime
	store journal.Store

	mu sync.Mutex
	// ledger has a line for each call that reached a service, and keys the last key
	// that each line came with.
	ledger []string
	keys   map[string]string
}

func newWorld(t *testing.T, store journal.Store, sealKeys ...string) *world {
	rt, err := belay.New(belay.Config{Store: store, Secrets: []string{secret}, SealKeys: sealKeys})
	must(t, err)
	return &world{T: t, Runtime: rt, store: store, keys: map[string]string{}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w *world) serve(ctx context.Context, line string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ledger, w.keys[line] = append(w.ledger, line), belay.Key(ctx)
	return "receipt for " + line
}

type order struct {
	Invoice string `json:"invoice"`
	Card    string `json:"card,omitempty"`
}

func (w *world) tool(name string, effect belay.Effect) *belay.Tool {
	tool := belay.NewTool(name, "Act on an invoice.", effect, func(ctx context.Context, in order) (string, error) {
		count, err := belay.State[int](ctx)
		if err != nil {
			return "", err
		}
		*count++
		return w.serve(ctx, strings.TrimSpace(name+" "+in.Invoice+" "+in.Card)), nil
	})
	tool.KeyTTL = 100 * 365 * 24 * time.Hour
	return tool
}

func (w *world) agent(replies ...belaytest.Reply) *belay.Agent {
	settle, refund := w.tool("settle", belay.Write), w.tool("refund", belay.Write)
	settle.OnceBy, refund.NeedsApproval = []string{"invoice"}, belay.Always
	return &belay.Agent{
		Name:   "billing",
		Models: []model.Model{belaytest.Turns(append(replies, belaytest.Say("Done."))...)},
		Tools:  []*belay.Tool{w.tool("charge", belay.Write), w.tool("transfer", belay.Keyed), settle, refund},
		Retry:  belay.Retry{Attempts: 2, Base: time.Millisecond},
	}
}

func call(tool, invoice string) belaytest.Reply { return belaytest.Call(tool, order{Invoice: invoice}) }

// plots are what the model does in each run.
var plots = map[string][]belaytest.Reply{
	"finished":  {belaytest.Call("settle", `{"invoice": 1}`), call("settle", "1")},
	"unknown":   {call("charge", "2")},
	"approval":  {belaytest.Call("refund", order{Invoice: "3", Card: secret})},
	"half-done": {call("charge", "4"), call("charge", "4"), call("charge", "5")},
	"in-flight": {call("transfer", "6")},
	"failed":    {call("charge", "7")},
	"cancelled": {call("refund", "8")},
	"pruned":    {call("settle", "9")},
}

func input(id string) belay.Input {
	in := belay.Input{RunID: id, Prompt: "Deal with the invoice for «" + id + "»."}
	if id == "finished" {
		in.Session = "books"
	}
	return in
}

// run makes or continues one of the plots.
func (w *world) run(id string) (*belay.Result, error) {
	return w.Runtime.Run(w.Context(), w.agent(plots[id]...), input(id))
}

func (w *world) flow() (*belay.Result, error) {
	return w.RunFlow(w.Context(), &belay.Agent{Name: "billing"}, belay.Input{RunID: "flow"}, func(ctx context.Context, flow *belay.Flow) (out string, err error) {
		for _, cents := range []float64{10.5, 11} {
			receipt, err := belay.Do(ctx, flow, belay.Task{Name: "pay", Effect: belay.Write}, map[string]any{"cents": cents, "to": "Zoë"},
				func(ctx context.Context, _ map[string]any) (string, error) {
					return w.serve(ctx, fmt.Sprint("pay ", cents)), nil
				})
			if err != nil {
				return "", err
			}
			out += receipt + ";"
		}
		return out, nil
	})
}

// These are a program's requests before and after it has run a tool of its own.
const (
	chatStart  = `{"model": "m", "tools": [{"type": "function", "function": {"name": "charge"}}], "messages": [{"role": "user", "content": "Charge."}`
	chatCall   = `{"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": {"name": "charge", "arguments": "{}"}}]}`
	chatFirst  = chatStart + `]}`
	chatSecond = chatStart + `, ` + chatCall + `, {"role": "tool", "tool_call_id": "call_1", "content": "receipt"}]}`
)

// chat sends a request through a gateway. Its model charges unless it sees a receipt.
func (w *world) chat(request string, modelIsUp bool) string {
	provider := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		message, finish := chatCall, "tool_calls"
		if strings.Contains(string(body), "receipt") {
			message, finish = `{"role": "assistant", "content": "Done."}`, "stop"
		}
		if !modelIsUp {
			rw.WriteHeader(http.StatusInternalServerError)
			return
		}
		rw.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(rw, `{"id": "c", "object": "chat.completion", "choices": [{"index": 0, "message": %s, "finish_reason": %q}]}`, message, finish)
	}))
	defer provider.Close()
	g, err := gateway.New(gateway.Config{Runtime: w.Runtime, OpenAIBaseURL: provider.URL,
		Agent: &belay.Agent{Name: "billing", Retry: belay.Retry{Attempts: 1}}})
	must(w.T, err)
	defer g.Shutdown()
	reply, post := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/runs/gateway/v1/chat/completions", strings.NewReader(request))
	post.Header.Set("Content-Type", "application/json")
	g.ServeHTTP(reply, post)
	return reply.Body.String()
}

// wantStatus takes what Run returns.
func (w *world) wantStatus(want belay.Status) func(*belay.Result, error) *belay.Result {
	return func(result *belay.Result, err error) *belay.Result {
		w.Helper()
		if result == nil || result.Status != want {
			w.Fatalf("got %+v and error %v, want a run that is %s", result, err, want)
		}
		return result
	}
}

func (w *world) wantError(want error) func(*belay.Result, error) {
	return func(_ *belay.Result, err error) {
		w.Helper()
		if !errors.Is(err, want) {
			w.Fatalf("got error %v, want %v", err, want)
		}
	}
}

// scoped is a client's scope with two steps. If it dies, that is after the second has reached its service.
func (w *world) scoped(dies bool) (*belay.Result, error) {
	g, err := gateway.New(gateway.Config{Runtime: w.Runtime, Agent: &belay.Agent{Name: "billing"}})
	must(w.T, err)
	defer g.Shutdown()
	start := fmt.Sprint("dies=", dies)
	post := func(path, body string) gjson.Result {
		reply, req := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/runs/scoped/"+path, strings.NewReader(body))
		req.Header.Set("Belay-Start", start)
		g.ServeHTTP(reply, req)
		return gjson.Parse(reply.Body.String())
	}
	return g.RunScope(w.Context(), belay.Input{RunID: "scoped"}, start, func(route.RunInfo) error {
		for _, invoice := range []string{"12", "13"} {
			grant := post("claim", `{"tool": "ship", "effect": "keyed", "occurrence": 1, "arguments": {"invoice": `+invoice+`, "card": "`+secret+`"},
				"policy": {"attempts": 3, "base_ms": 1, "key_ttl_ms": 3153600000000, "once_by": ["invoice"], "fallbacks": ["by_post"]}}`)
			if grant.Get("result").Str == "shipped" && grant.Get("memo").Raw == "[1]" {
				continue
			}
			w.ledger, w.keys["ship "+invoice] = append(w.ledger, "ship "+invoice), grant.Get("key").Str
			if dies && invoice == "13" {
				return errors.New("killed")
			}
			post("report", `{"step": `+grant.Get("step").Raw+`, "attempt": `+grant.Get("attempt").Raw+`, "result": "shipped", "memo": [1]}`)
		}
		return nil
	})
}
