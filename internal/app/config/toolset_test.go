package config

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/route"
)

// echoServer is an MCP server whose tools answer with its name and their arguments.
type echoServer struct {
	url  string
	down atomic.Bool
	// before, if set, runs at each request.
	before func()
}

func serve(t *testing.T, name string, tools ...string) *echoServer {
	server := sdk.NewServer(&sdk.Implementation{Name: name}, nil)
	for _, tool := range tools {
		server.AddTool(&sdk.Tool{
			Name: tool, Description: "From " + name + ".", Annotations: &sdk.ToolAnnotations{ReadOnlyHint: tool == "find"},
			InputSchema: json.RawMessage(`{"type":"object","properties":{"id":{},"key":{},"unit":{}},"required":["id","key"]}`),
		}, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: name + " " + string(req.Params.Arguments)}}}, nil
		})
	}
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: true})
	e := new(echoServer)
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if e.before != nil {
			e.before()
		}
		if e.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(listener.Close)
	e.url = listener.URL
	return e
}

func servers(a, b *echoServer) string {
	return fmt.Sprintf("%smcpServers:\n  a: {url: %q, trust_annotations: true}\n  b: {url: %q}\n", oneModel, a.url, b.url)
}

// offered lists an agent's MCP tools as a new process would.
func offered(t *testing.T, text string, store journal.Store) (map[string]*belay.Tool, error) {
	t.Helper()
	setup := build(t, text)
	setup.Names = store
	list, err := setup.Agent().Toolsets[0].Tools(t.Context())
	tools := map[string]*belay.Tool{}
	for _, tool := range list {
		tools[tool.Name] = tool
	}
	return tools, err
}

func namesOf(tools map[string]*belay.Tool) string {
	return strings.Join(slices.Sorted(maps.Keys(tools)), " ")
}

func call(t *testing.T, tool *belay.Tool, arguments string) string {
	t.Helper()
	result, err := tool.Routes[0].Call(t.Context(), route.Call{Arguments: json.RawMessage(arguments), Key: "k1"})
	if err != nil {
		t.Fatal(err)
	}
	return result.Text
}

func TestNamesDoNotShiftWhenAServerIsDown(t *testing.T) {
	t.Parallel()
	a, b := serve(t, "a", "find", "pay"), serve(t, "b", "find", "mail")
	text := servers(a, b) + "tools: {a_find: {approve: true}}"
	list := func(store journal.Store, bDown bool, want string) map[string]*belay.Tool {
		t.Helper()
		b.down.Store(bDown)
		tools, err := offered(t, text, store)
		same(t, "names", namesOf(tools), want)
		same(t, "failed", err != nil, bDown)
		return tools
	}
	store := journal.NewMemory()
	list(store, false, "a_find b_find mail pay")
	list(store, true, "a_find pay")

	store = journal.NewMemory()
	list(store, true, "find pay")
	tools := list(store, false, "b_find find mail pay")
	same(t, "who answers", call(t, tools["find"], "{}"), "a {}")
	same(t, "who needs approval", []bool{tools["find"].NeedsApproval != nil, tools["b_find"].NeedsApproval != nil}, []bool{true, false})
}

func TestServersAreListedAtOnce(t *testing.T) {
	t.Parallel()
	a, b := serve(t, "a", "pay"), serve(t, "b", "mail")
	var both sync.WaitGroup
	both.Add(2)
	a.before = sync.OnceFunc(func() { both.Done(); both.Wait() })
	b.before = sync.OnceFunc(func() { both.Done(); both.Wait() })
	tools, err := offered(t, servers(a, b), nil)
	same(t, "tools", fmt.Sprint(namesOf(tools), err), "mail pay<nil>")
}

func TestPolicies(t *testing.T) {
	t.Parallel()
	a, b := serve(t, "a", "find", "pay", "files.write"), serve(t, "b", "find")
	tools, err := offered(t, servers(a, b)+`tools:
  find: {required: true}
  pay: {effect: keyed, key_arg: key}
  files.write: {approve: true}
`, nil)
	if err != nil {
		t.Fatal(err)
	}
	same(t, "trusted", []any{tools["a_find"].Effect, tools["a_find"].Required}, []any{belay.Read, true})
	same(t, "untrusted", []any{tools["b_find"].Effect, tools["b_find"].ReadOnlyHint, tools["b_find"].Required}, []any{belay.Write, true, true})
	same(t, "approval", tools["files_write"].NeedsApproval != nil, true)
	same(t, "keyed call", call(t, tools["pay"], `{"id":1}`), `a {"id":1,"key":"k1"}`)
	same(t, "the model is asked for the key", strings.Contains(string(tools["pay"].Parameters), "key"), false)
}

func TestAMisspeltNameNeverLeavesAToolWithoutItsPolicy(t *testing.T) {
	t.Parallel()
	a, b := serve(t, "a", "charge"), serve(t, "b", "mail")
	for entry, want := range map[string]string{
		"chrage: {approve: true}": `did you mean "charge"`,
		"bill: {approve: true, routes: [{mcp: {server: a, tool: chrage}}, {command: [x]}]}": `did you mean "charge"`,
		"charge: {once_by: [di]}":                          `did you mean "id"`,
		"charge: {approve: true}, a_charge: {poll: false}": "one entry",
	} {
		tools, err := offered(t, servers(a, b)+"tools: {"+entry+"}", nil)
		wantInvalid(t, err, ":5:", want)
		same(t, "tools", namesOf(tools), "")
	}
	b.down.Store(true)
	tools, err := offered(t, servers(a, b)+"tools: {chrage: {approve: true}}", nil)
	if namesOf(tools) != "" || err == nil || !strings.Contains(err.Error(), "chrage") {
		t.Errorf("with a server down, got %q and %v", namesOf(tools), err)
	}
}

func TestARoutedToolBorrowsFromItsServerAndIsNotOfferedRaw(t *testing.T) {
	t.Parallel()
	a, b := serve(t, "a", "pay.charge", "find"), serve(t, "b", "mail", "wipe")
	text := strings.TrimSuffix(servers(a, b), "}\n") + `, disabledTools: [wipe]}
tools:
  bill:
    approve: true
    routes:
      - mcp: {server: a, tool: pay.charge, key_arg: key, args: {rename: {invoice: id}, set: {unit: 10000000000000000001}}}
      - command: [x]
`
	tools, err := offered(t, text, nil)
	if err != nil {
		t.Fatal(err)
	}
	bill := tools["bill"]
	same(t, "names", namesOf(tools), "bill find mail")
	same(t, "borrowed", bill.Description+string(bill.Parameters), `From a.{"properties":{"invoice":{}},"required":["invoice"],"type":"object"}`)
	same(t, "call", call(t, bill, `{"invoice":"17"}`), `a {"id":"17","key":"k1","unit":10000000000000000001}`)

	a.down.Store(true)
	tools, _ = offered(t, text, nil)
	same(t, "names with the server down", namesOf(tools), "bill mail")
}

func TestAnyEntryDeclaresATool(t *testing.T) {
	t.Parallel()
	a, b := serve(t, "a", "pay", "press"), serve(t, "b", "mail")
	tools, err := offered(t, servers(a, b)+"tools: {pay: {}, send: {routes: [{mcp: {server: b, tool: mail}}]}}", nil)
	if err != nil {
		t.Fatal(err)
	}
	same(t, "undeclared", []bool{tools["press"].Undeclared, tools["pay"].Undeclared, tools["send"].Undeclared}, []bool{true, false, false})
}

func TestSequentialOnAServerOrATool(t *testing.T) {
	t.Parallel()
	a, b := serve(t, "a", "edit", "pay", "ping"), serve(t, "b", "mail", "post", "lock")
	tools, err := offered(t, fmt.Sprintf(`%smcpServers:
  a: {url: %q}
  b: {url: %q, sequential: false}
tools:
  pay: {key_arg: key}
  ping: {sequential: false}
  lock: {sequential: true}
  send: {routes: [{mcp: {server: b, tool: post}}]}
`, oneModel, a.url, b.url), nil)
	if err != nil {
		t.Fatal(err)
	}
	for name, tool := range tools {
		same(t, name+" is concurrent", tool.Concurrent, name == "ping" || name == "mail" || name == "send")
		same(t, name+" is sequential", tool.Sequential, name == "lock")
		server := tool.Routes[0].Info().Server
		same(t, name+" is on the server of edit", server == tools["edit"].Routes[0].Info().Server, name == "edit" || name == "pay" || name == "ping")
	}
}

func TestAToolThatMustBeCalledIsMissedWhileItsServerIsDown(t *testing.T) {
	t.Parallel()
	a := serve(t, "a", "pay")
	a.down.Store(true)
	_, err := offered(t, servers(a, serve(t, "b", "find"))+"tools: {pay: {must_call: true}}", journal.NewMemory())
	missing, _ := errors.AsType[*turn.MissingTools](err)
	same(t, "the missing tools", missing, &turn.MissingTools{Names: []string{"pay"}})
}
