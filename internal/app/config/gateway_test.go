package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/turn"
)

// forGateway builds text for a gateway, lists its tools twice, and returns the
// names that are offered with the remarks that were made.
func forGateway(t *testing.T, text string) (setup *Setup, offered string, remarks []string) {
	t.Helper()
	setup, err := load(t, text).BuildGateway()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(setup.Close)
	setup.OnDeclared = func(remark string) { remarks = append(remarks, remark) }
	for range 2 {
		tools, err := setup.Agent().Toolsets[0].Tools(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, tool := range tools {
			names = append(names, tool.Name)
		}
		offered = strings.Join(slices.Sorted(slices.Values(names)), " ")
	}
	return setup, offered, remarks
}

func TestAGatewayNeedsNoModelAndDeclaresTheClientsTools(t *testing.T) {
	t.Parallel()
	const text = "tools:\n  look: {effect: read}\n  pay.charge: {effect: keyed, approve: true}\n"
	setup, offered, remarks := forGateway(t, text)
	same(t, "declared", slices.Sorted(maps.Keys(setup.Declared)), []string{"look", "pay.charge"})
	same(t, "policy", []any{setup.Declared["look"].Effect, setup.Declared["pay.charge"].NeedsApproval != nil}, []any{belay.Read, true})
	same(t, "offered", offered, "")
	same(t, "remarks", remarks, []string{
		"belay.yaml:2: tools.look: this declares a tool inside the client",
		"belay.yaml:3: tools.pay.charge: this declares a tool inside the client",
	})
	_, err := tryBuild(text)
	wantInvalid(t, err, "no model", "no mcpServers")
}

func TestADeclarationThatResemblesAnMCPTool(t *testing.T) {
	t.Parallel()
	both := servers(serve(t, "a", "charge"), serve(t, "b", "mail"))
	for entries, want := range map[string]struct{ offered, remark string }{
		"look: {effect: read}, mail: {poll: true}": {"charge mail", "since no MCP server has it"},
		"chrage: {poll: true}":                     {"charge mail", `did you mean the MCP tool "charge"?`},
		"chrage: {approve: true}":                  {"mail", "such as charge: {}"},
		"charges: {approve: true}, charge: {}":     {"charge mail", "since no MCP server has it"},
	} {
		_, offered, remarks := forGateway(t, both+"tools: {"+entries+"}")
		if offered != want.offered || len(remarks) != 1 || !strings.HasSuffix(remarks[0], want.remark) {
			t.Errorf("%s: got %q and %q, want %+v", entries, offered, remarks, want)
		}
	}
}

func TestAGatewayStillChecksWhatItCan(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"tools: {t: {effect: read, once_by: [id]}}":                   "once_by is for a write",
		"tools: {t: {found_when: {path: a, equals: 1}}}":              "needs a check",
		"tools: {t: {routes: [{agent: a}]}}\nagents: {a: {}}":         `agent "a": it has no model`,
		oneModel + "handoffs: [a]\nagents: {a: {tools: {inner: {}}}}": "no mcpServers",
	} {
		_, err := load(t, text).BuildGateway()
		wantInvalid(t, err, want)
	}
	setup, err := load(t, servers(serve(t, "a", "charge"), serve(t, "b"))+"tools: {charge: {effect: keyed}}").BuildGateway()
	if err != nil {
		t.Fatal(err)
	}
	defer setup.Close()
	_, err = setup.Agent().Toolsets[0].Tools(t.Context())
	wantInvalid(t, err, "key_arg")
}

func TestABlankConfiguration(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	setup, err := Blank(dir).BuildGateway()
	if err != nil {
		t.Fatal(err)
	}
	store, err := Blank(dir).Store()
	same(t, "defaults", []any{setup.Agent().Name, store.Path, err}, []any{"agent", filepath.Join(dir, ".belay", "belay.db"), nil})
}

func TestAGatewaySaysWhichSafeguardsItLeavesOut(t *testing.T) {
	t.Parallel()
	setup, _, _ := forGateway(t, "input_guardrails: [{must_not_match: x}]\noutput: {type: object}\ntools:\n  pay: {required: true}\n  look: {effect: read}\n")
	said := func(rule string) string {
		return ": this is not enforced on a program that uses the gateway; add " + rule + " to gateway_rules, or have the program check it"
	}
	same(t, "remarks", setup.Unenforced, []string{"belay.yaml:1: input_guardrails" + said("guardrails"), "belay.yaml:2: output" + said("output"), "belay.yaml:4: tools.pay.required" + said("required")})
}

func TestGatewayRulesTurnSafeguardsOn(t *testing.T) {
	t.Parallel()
	setup, _, _ := forGateway(t, "gateway_rules: [loops, output]\non_diverge: ask\noutput: {type: object}\ntools: {look: {effect: read}}\n")
	same(t, "settings", []any{setup.Extras, setup.OnDiverge, len(setup.Unenforced)}, []any{turn.Extras{Loops: true, Output: true}, "ask", 0})
}

func TestUpstreamsAreBaseURLs(t *testing.T) {
	t.Parallel()
	setup, _, _ := forGateway(t, "upstreams: [HTTPS://Models.Example/api/v1/]\ntools: {look: {effect: read}}\n")
	same(t, "upstreams", fmt.Sprint(setup.Upstreams), "[https://models.example/api/v1]")
	for entry, want := range map[string]string{"models.example": "http or https URL", `"https://models.example/v1?a=1"`: "a query", "null": "no value"} {
		_, err := load(t, "upstreams: ["+entry+"]").BuildGateway()
		wantInvalid(t, err, "upstreams[0]", want)
	}
}
