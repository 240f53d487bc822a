package config

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/route"
)

const payRoute = "routes: [{http: {url: 'http://127.0.0.1:1/pay'}}]"

func toolOf(t *testing.T, entry string) *belay.Tool {
	t.Helper()
	return build(t, oneModel+"tools: {t: {"+entry+"}}").Agent().Tools[0]
}

func TestAnUndoHasItsOwnPolicy(t *testing.T) {
	t.Parallel()
	same(t, "on_failure", build(t, oneModel+"on_failure: undo").Agent().OnFailure, belay.FailureUndo)
	same(t, "none", toolOf(t, payRoute+", undo: none").Undo, belay.NothingToUndo())
	tool := toolOf(t, payRoute+`, on_permanent: escalate, undo: {http: {url: "http://127.0.0.1:1/refunds/{$result.id}"}, effect: keyed,
  check: {http: {method: GET, url: "http://127.0.0.1:1/pay/{$result.id}"}}, found_when: {path: refunded, equals: true}}`)
	undo := belaytype.UndoTool(tool)
	same(t, "policy", []any{tool.OnPermanent, undo.Effect, undo.Check.Info().ID}, []any{belay.ExhaustedEscalate, belay.Keyed, "GET http://127.0.0.1:1/pay/{$result.id}"})
	same(t, "found", []bool{undo.FoundWhen(`{"refunded":true}`), undo.FoundWhen(`{"refunded":false}`)}, []bool{true, false})
}

func TestAnMCPToolUndoesAnother(t *testing.T) {
	t.Parallel()
	text := servers(serve(t, "a", "pay", "refund"), serve(t, "b"))
	tools, err := offered(t, text+`tools: {pay: {undo: {mcp: {server: a, tool: refund}, args: {only: [unit], set: {id: "{$result.id}", key: "for {$run}"}}}}}`, journal.NewMemory())
	if err != nil {
		t.Fatal(err)
	}
	got, err := tools["pay"].Undo.Route.Call(t.Context(), route.Call{Arguments: json.RawMessage(`{"unit":"EUR","note":"x"}`), Undone: `{"id":7}`, Run: route.RunInfo{ID: "r1"}})
	same(t, "sent", []any{got.Text, err}, []any{`a {"id":7,"key":"for r1","unit":"EUR"}`, nil})

	_, err = offered(t, text+`tools: {pay: {undo: {mcp: {server: a, tool: refnud}}}}`, journal.NewMemory())
	same(t, "a misspelt undo", err.Error(), `belay.yaml:5: tools.pay.undo.mcp.tool: the MCP server "a" has no tool "refnud"; did you mean "refund"?`)
}

func TestWaitsBringTheirDefaults(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	for text, want := range map[string]route.Wait{
		"sleep: 3d":                         {Kind: route.Sleep, Duration: 3 * day},
		"sleep: {max: 1w}":                  {Kind: route.Sleep, Timeout: 7 * day},
		"signal: paid":                      {Kind: route.Signal, Name: "paid"},
		"signal: {name: paid, timeout: 3d}": {Kind: route.Signal, Name: "paid", Timeout: 3 * day},
		"ask: 'Ship it?', timeout: 1d":      {Kind: route.Ask, Question: "Ship it?", Timeout: day},
		"ask: {}":                           {Kind: route.Ask},
	} {
		tool := toolOf(t, "routes: [{"+text+"}]")
		same(t, text, []any{tool.Routes[0], tool.Effect, tool.Parameters, tool.Description != ""}, []any{want, belay.Read, belay.WaitTool("", "", want).Parameters, true})
	}
}

func TestApprovalIsAskedForUnlessItsConditionIsKnownToBeFalse(t *testing.T) {
	t.Parallel()
	for when, calls := range map[string]map[string]bool{
		"{path: cents, above: 10_000}": {`{"cents":10000}`: false, `{"cents":1e4}`: false, `{"cents":10000.00000000000000001}`: true,
			`{"cents":"5"}`: true, `{}`: true, `{"cents":null}`: true, `{"cents":5,"Cents":99999}`: true, `{"cents":5,"cents":99999}`: true},
		"{path: live, equals: true}":                          {`{"live":true}`: true, `{"live":false}`: false, `{"live":"true"}`: true},
		"{path: 'items[1].unit', not_equals: EUR}":            {`{"items":[{},{"unit":"EUR"}]}`: false, `{"items":[{},{"unit":"USD"}]}`: true, `{"items":[]}`: true},
		"[{path: to, matches: '^ceo@'}, {path: n, below: 0}]": {`{"to":"\u0063eo@x","n":1}`: true, `{"to":"a@x","n":-1}`: true, `{"to":"a@x","n":0}`: false},
	} {
		tool := toolOf(t, payRoute+", approve: {expires: 1h, when: "+when+"}")
		same(t, "expiry", tool.ApprovalExpires, time.Hour)
		for arguments, want := range calls {
			same(t, when+" of "+arguments, tool.NeedsApproval(t.Context(), json.RawMessage(arguments)), want)
		}
	}
	same(t, "no condition", toolOf(t, payRoute+", approve: {expires: 1h}").NeedsApproval(t.Context(), json.RawMessage(`{}`)), true)
	same(t, "false", toolOf(t, payRoute+", approve: false").NeedsApproval == nil, true)
}

func TestMistakesInUndosWaitsAndApprovals(t *testing.T) {
	t.Parallel()
	const pay = payRoute + ", parameters: {type: object, properties: {cents: {}}}, "
	for entry, want := range map[string]string{
		pay + "undo: refund": "or none if",
		pay + "undo: ":       "or none if",
		pay + "undo: [{http: {url: 'http://x/'}}]":                                    "the one route",
		pay + "undo: {static: {result: ok}}":                                          "must reach the service",
		pay + "undo: {http: {url: 'http://x/'}, effect: read}":                        "idempotent, keyed or write",
		pay + "undo: {http: {url: 'http://x/{$reslt.id}'}}":                           "{$reslt.id} is no placeholder",
		pay + "undo: {http: {url: 'http://x/{cnets}'}}":                               `did you mean "cents"`,
		pay + "undo: {http: {url: 'http://x/{cents}'}, args: {only: []}}":             `needs the argument "cents"`,
		pay + "undo: {command: [sh, -c, 'refund {$result.id}']}":                      "as code",
		pay + "undo: {mcp: {server: gone, tool: x}}":                                  `no MCP server "gone"`,
		pay + "effect: read, undo: none":                                              "changes something",
		pay + "check: {http: {url: 'http://x/{$result.id}', all_placeholders: true}}": "only in an undo",
		pay + "approve: {when: {path: cnets, above: 1}}":                              `did you mean "cents"`,
		pay + "approve: {when: {path: cents}}":                                        "needs a test",
		pay + "approve: {when: []}":                                                   "write a condition",
		pay + "approve: {when: 'cents > 5'}":                                          "write a condition",
		pay + "approve: {when: {path: cents, above: lots}}":                           "write a number",
		pay + "approve: {when: {path: cents, above: 100, below: 0}}":                  "list of two",
		"routes: [{signal: {}}]":                                                      `"name" is missing`,
		"routes: [{sleep: 3}]":                                                        "needs a unit",
		"routes: [{signal: paid}], timeout: 3d":                                       "move it into the route",
		"routes: [{signal: paid}], effect: write":                                     "its effect must be read",
		"routes: [{http: {url: 'http://x/'}}, {signal: paid}], effect: read":          "its only route",
	} {
		_, err := tryBuild(oneModel + "tools:\n  t: {" + entry + "}")
		wantInvalid(t, err, "belay.yaml:3: tools.t", want)
	}
}
