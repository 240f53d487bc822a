package config

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/belay/belay"
	"github.com/belay/belay/route"
)

const oneModel = "models: [{provider: openai, model: m, base_url: 'http://127.0.0.1:1/v1'}]\n"

// environment takes names and values in turn.
func environment(pairs ...string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		for pair := range slices.Chunk(pairs, 2) {
			if pair[0] == name {
				return pair[1], true
			}
		}
		return "", false
	}
}

func load(t *testing.T, text string, env ...string) *File {
	t.Helper()
	file, err := read([]byte(text), "belay.yaml", t.TempDir(), environment(env...))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func tryBuild(text string, env ...string) (*Setup, error) {
	file, err := read([]byte(text), "belay.yaml", os.TempDir(), environment(env...))
	if err != nil {
		return nil, err
	}
	return file.Build()
}

func build(t *testing.T, text string, env ...string) *Setup {
	t.Helper()
	setup, err := tryBuild(text, env...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(setup.Close)
	return setup
}

func wantInvalid(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !errors.Is(err, ErrInvalid) {
		t.Fatalf("got %v, want an invalid configuration", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q is missing from: %v", part, err)
		}
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func staticResult(t *testing.T, tool *belay.Tool) string {
	t.Helper()
	result, err := tool.Routes[len(tool.Routes)-1].Call(t.Context(), route.Call{})
	if err != nil {
		t.Fatal(err)
	}
	return result.Text
}

func TestEverySettingReachesTheAgent(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	setup := build(t, string(text), "PAY_TOKEN", "pay-token-1")
	agent, inner := setup.Agents[0], setup.Agents[1]
	same(t, "retry", agent.Retry, belay.Retry{Attempts: 2, Base: 10 * time.Millisecond, Cap: time.Second, MaxWait: belay.None})
	same(t, "limits", agent.Limits, belay.Limits{Turns: 9, Corrections: belay.None, TotalCorrections: 4, Crashes: 2, Tries: 3, Tokens: 100000, Time: 36 * time.Hour})
	same(t, "model limits", fmt.Sprint(agent.Models[0].Info().Limits), "{1m0s 20s 10 2}")
	same(t, "guidance", fmt.Sprint(agent.Reflect, len(agent.ReflectModels), agent.Interpreter != nil, agent.Lessons), "step1 true true")
	same(t, "output", string(agent.Output), `{"type":"object","required":["paid"]}`)
	same(t, "state", setup.State, any(json.RawMessage(`{"paid":[]}`)))
	same(t, "handoff", agent.Handoffs[0] == inner && inner.Handoffs[0] == agent, true)
	same(t, "inherited retry", inner.Retry, agent.Retry)
	same(t, "inherited limits", inner.Limits, belay.Limits{Turns: 3, Corrections: belay.None, TotalCorrections: 4})
	same(t, "inherited model", inner.Models[0].Info().ID, agent.Models[0].Info().ID)

	charge := *agent.Tools[1]
	same(t, "routes", len(charge.Routes), 5)
	for _, r := range charge.Routes {
		same(t, r.Info().ID+" carries the key", r.Info().CarriesKey, true)
	}
	same(t, "MCP limits", charge.Routes[0].Info().Limits, route.Limits{Rate: 5, Concurrency: 3})
	same(t, "found", []bool{charge.FoundWhen(`{"status":"paid"}`), charge.FoundWhen(`{"status":"open"}`)}, []bool{true, false})
	same(t, "hooks", []bool{charge.Check != nil, charge.NeedsApproval != nil, len(charge.ErrorWhen) == 1, len(charge.Guardrails) == 1}, []bool{true, true, true, true})
	charge.Routes, charge.Check, charge.FoundWhen, charge.NeedsApproval, charge.ErrorWhen, charge.Guardrails, charge.Parameters = nil, nil, nil, nil, nil, nil, nil
	same(t, "tool", charge, belay.Tool{
		Name: "charge", Description: "Charge an invoice.", Effect: belay.Keyed, Timeout: 5 * time.Second, Retry: belay.Retry{Attempts: 6},
		OnExhausted: belay.ExhaustedEscalate, SettleAfter: belay.None, KeyTTL: 30 * 24 * time.Hour, OnRepeat: belay.RepeatNever,
		OnceBy: []string{"invoice"}, Corrections: 1, Required: true, Sequential: true,
	})
	same(t, "agent's description", agent.Tools[0].Description, "Audits invoices.")
}

// A field that is added to the library must get a key too.
func TestTheLibrarysFieldsHaveKeys(t *testing.T) {
	t.Parallel()
	for library, spec := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[belay.Agent]():   reflect.TypeFor[fileSpec](),
		reflect.TypeFor[belay.Tool]():    reflect.TypeFor[toolSpec](),
		reflect.TypeFor[belay.Retry]():   reflect.TypeFor[retrySpec](),
		reflect.TypeFor[belay.Limits]():  reflect.TypeFor[limitsSpec](),
		reflect.TypeFor[belay.Breaker](): reflect.TypeFor[breakerSpec](),
	} {
		for field := range library.Fields() {
			named := func(key string) bool {
				return strings.EqualFold(separators.Replace(key), field.Name) || key == "approve" && strings.Contains(field.Name, "Approval") ||
					key == "tools" && field.Name == "HostedReads" || key == "sequential" && field.Name == "Concurrent"
			}
			fromServer := library == reflect.TypeFor[belay.Tool]() && (field.Name == "OutputSchema" || field.Name == "Instructions")
			if field.IsExported() && !fromServer && !slices.Contains([]string{"Name", "Toolsets", "Undeclared", "Flow"}, field.Name) && !slices.ContainsFunc(keysOf(spec), named) {
				t.Errorf("%s.%s has no key", library, field.Name)
			}
		}
	}
}

func TestMistakesNameTheLineAndTheFix(t *testing.T) {
	t.Parallel()
	const post = "routes: [{http: {url: 'http://127.0.0.1:1/'}}]"
	for text, want := range map[string][]string{
		"limits:\n  corretcions: 2":                                      {":3:", `"corretcions"`, `did you mean "corrections"`},
		"attempts: 2":                                                    {":2:", "belongs under", "retry"},
		"limits:\n  store: x":                                            {":3:", "at the top level"},
		"mcp_servers: {}":                                                {":2:", `"mcpServers"`},
		"banana: 1":                                                      {":2:", "nearest valid key", "instructions"},
		"name: a\nname: b":                                               {":3:", "duplicate", "line 2"},
		"retry:\n  base: 250":                                            {":3:", "needs a unit"},
		"retry: {cap: -1s}":                                              {":2:", "negative"},
		"retry: {attempts: -1}":                                          {":2:", "retry.attempts", "from 1"},
		"retry: {attempts: 0}":                                           {":2:", "from 1"},
		"limits: {turns: 2.5}":                                           {":2:", "whole number"},
		"limits: [1]":                                                    {":2:", "expected a mapping"},
		"handoffs: other":                                                {":2:", "expected a list"},
		"lessons:":                                                       {":2:", "no value", "true or false"},
		"reflect: steps":                                                 {":2:", `did you mean "step"`},
		"name: my agent":                                                 {":2:", "letters"},
		"\ninstructions: ${NOPE}":                                        {":3:", "NOPE", "not set"},
		"instructions: ${input:key}":                                     {":2:", "$${"},
		"secrets: ['${TOKEN}']":                                          {":2:", "name alone"},
		"output: {type: objekt}":                                         {":2:", "output"},
		"handoffs: [audti]\nagents: {audit: {}}":                         {":2:", `did you mean "audit"`},
		"input_guardrails: [{must_match: '('}]":                          {":2:", "RE2"},
		"input_guardrails: [{message: no}]":                              {":2:", "must_match"},
		"tools:\n  t:\n    approve: true":                                {":3:", "no mcpServers"},
		"tools:\n  t:\n    aprove: true":                                 {":4:", `"approve"`},
		"tools:\n  t:\n    routes: [{htpp: {}}]":                         {":4:", `did you mean "http"`},
		"tools:\n  t:\n    routes: [{http: {}}]":                         {":4:", `"url" is missing`},
		"tools:\n  t:\n    routes: [{http: {url: nowhere}}]":             {":4:", "http"},
		"tools:\n  t:\n    routes: [{command: ls -l}]":                   {":4:", "as a list"},
		"tools:\n  t:\n    routes: [{mcp: {server: pay}}]":               {":4:", `no MCP server "pay"`, "mcpServers"},
		"tools:\n  t:\n    routes: [{agent: nobody}]":                    {":4:", `no agent "nobody"`},
		"tools:\n  t:\n    routes: [{static: {result: x}}]":              {":3:", "tools.t"},
		"tools:\n  t:\n    routes: [{agent: a, http: {}}]":               {":4:", "exactly one"},
		"tools:\n  t:\n    " + post + "\n    parameters: {type: objekt}": {":5:", "parameters"},
		"tools:\n  t:\n    " + post + "\n    check: {http: {url: 'https://x.example/{di}'}}\n    parameters: {properties: {id: {}}}": {":5:", `did you mean "id"`},
		"tools:\n  t:\n    " + post + "\n    once_by: [di]\n    parameters: {properties: {id: {}}}":                                  {":5:", `did you mean "id"`},
		"mcpServers: {s: {command: x}}\ntools:\n  t: {effect: keyed}":                                                                {":4:", "key_arg"},
		"mcpServers:\n  s: {url: 'http://h', trustAnnotations: true}":                                                                {":3:", `"trust_annotations"`},
		"mcpServers:\n  s: {command: x, approve: true}":                                                                              {":3:", "under tools"},
		"mcpServers:\n  s: {command: x, dissbled: true}":                                                                             {":3:", `"disabled"`},
		"mcpServers:\n  s: {url: 'ws://h', type: websocket}":                                                                         {":3:", "stdio, http or sse"},
		"agents: {a: {limits: {tokens: 5}}}":                                                                                         {":2:", "top level"},
		"retry:\n\tbase: 1s":                                                                                                         {":3:", "tabs"},
		"retry: {base: ${BASE}}":                                                                                                     {":2:", "quotes"},
		"instructions: *gone":                                                                                                        {":2:", "anchor"},
		"name: a\n---\nname: b":                                                                                                      {":4:", "second document"},
		"name: caf\xe9":                                                                                                              {":2:", "UTF-8"},
	} {
		t.Run(text, func(t *testing.T) {
			t.Parallel()
			_, err := tryBuild(oneModel + text + "\n")
			wantInvalid(t, err, append(want, "belay.yaml:")...)
		})
	}
}

func TestEveryFormReadsTheSame(t *testing.T) {
	t.Parallel()
	const yaml = oneModel + `# A comment.
instructions: |
  Be brief.
  é 😀 a/b
reflect: off
tools:
  rate:
    effect: read
    parameters: {properties: {n: {maximum: 12345678901234567890123, multipleOf: 0.10}}}
    routes:
      - static: {result: {rate: 1.070000000000000000001, big: -1e400, zip: "01234"}}
`
	const anchored = oneModel + `x-read: &read {effect: read, poll: true}
x-fields: &fields {properties: {n: {maximum: 12345678901234567890123, multipleOf: 0.10}}}
instructions: "Be brief.\né 😀 a/b\n"
reflect: false
tools:
  rate:
    poll: false
    <<: [*read, {effect: write}]
    parameters: *fields
    routes: [{static: {result: {rate: 1.070000000000000000001, big: -1e400, zip: 01234}}}]
`
	const tabbed = "{\n\t\"models\":\t[{\"provider\":\"openai\",\"model\":\"m\",\"base_url\":\"http:\\/\\/127.0.0.1:1/v1\"}],\n\t" +
		`"instructions": "Be brief.\n\u00e9 \ud83d\ude00 a\/b\n", "reflect": "off", "tools": {"rate": {"effect": "read",` + "\n\t\t" +
		`"parameters": {"properties": {"n": {"maximum": 12345678901234567890123, "multipleOf": 0.10}}},` + "\n\t\t" +
		`"routes": [{"static": {"result": {"rate": 1.070000000000000000001, "big": -1e400, "zip": "01234"}}}]}}}`
	asUTF16 := func(text string, order binary.AppendByteOrder) string {
		var out []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			out = order.AppendUint16(out, unit)
		}
		return string(out)
	}
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	for name, text := range map[string]string{
		"YAML": yaml, "anchors": anchored, "JSON": tabbed, "JSON with a comment": "# A comment.\n" + tabbed,
		"JSON with its own comments": "// One.\n" + strings.TrimSuffix(tabbed, "}") + ", /* Two. */ }",
		"BOM":                        "\uFEFF" + yaml, "CRLF": crlf(yaml), "JSON with BOM and CRLF": "\uFEFF" + crlf(tabbed),
		"document markers": "%YAML 1.2\n---\n" + yaml + "...\n",
		"UTF-16LE":         asUTF16("\uFEFF"+crlf(yaml), binary.LittleEndian),
		"UTF-16BE":         asUTF16("\uFEFF"+yaml, binary.BigEndian),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			agent := build(t, text).Agent()
			tool := agent.Tools[0]
			same(t, "agent", []any{agent.Instructions, agent.Reflect, tool.Effect, tool.Poll}, []any{"Be brief.\né 😀 a/b\n", belay.ReflectOff, belay.Read, false})
			same(t, "schema", string(tool.Parameters), `{"properties":{"n":{"maximum":12345678901234567890123,"multipleOf":0.10}}}`)
			same(t, "result", staticResult(t, tool), `{"rate":1.070000000000000000001,"big":-1e400,"zip":"01234"}`)
		})
	}
}

func TestJSONMistakesNameTheLine(t *testing.T) {
	t.Parallel()
	_, err := tryBuild("{\n\t\"limits\": {\n\t\t\"corretcions\": 2\n\t}\n}")
	wantInvalid(t, err, "belay.yaml:3:")
	_, err = tryBuild("{\"name\": \"a\",\n\"name\": \"b\"}")
	wantInvalid(t, err, "belay.yaml:2:", "duplicate")
}

func TestVariables(t *testing.T) {
	t.Parallel()
	env := []string{"A", "one", "EMPTY", "", "YAML", "x\nname: evil # ${A}", "N", "7", "WAIT", "2s", "ON", "true"}
	for text, want := range map[string]string{
		"${A} ${env:A}":               "one one",
		"${NOPE:-a b}|${EMPTY:-d}":    "a b|d",
		"[${EMPTY}${NOPE:-}]":         "[]",
		"${NOPE:-/{id}/${A}}":         "/{id}/one",
		"$${A} $A $$ {name} {$key} $": "${A} $A $$ {name} {$key} $",
		"${YAML}":                     "x\nname: evil # ${A}",
	} {
		same(t, text, build(t, oneModel+"instructions: '"+text+"'", env...).Agent().Instructions, want)
	}
	agent := build(t, oneModel+`retry: {attempts: "${N}", base: "${WAIT}"}
lessons: ${ON}
output:
  $ref: "#/$defs/a"
  $defs:
    a:
      maximum: ${N}
      title: "${N}"
`, env...).Agent()
	same(t, "typed values", []any{agent.Retry, agent.Lessons}, []any{belay.Retry{Attempts: 7, Base: 2 * time.Second}, true})
	same(t, "schema", string(agent.Output), `{"$ref":"#/$defs/a","$defs":{"a":{"maximum":7,"title":"7"}}}`)

	_, err := tryBuild(oneModel+"retry: {attempts: '${KEY}'}", "KEY", "hunter2-hunter2")
	if wantInvalid(t, err, "${KEY}"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a variable's value is in: %v", err)
	}
}

func TestSecrets(t *testing.T) {
	t.Parallel()
	file := load(t, `secrets: [PIN, UNSET, NAMED_PATH]
store: postgres://u:store-password@h/db
models:
  - {provider: openai, model: "${MODEL}", api_key: literal-api-key, headers: {X-Org: "org ${ORG}", X-Short: "${SHORT}"}}
  - {provider: openai, model: m, api_key: ollama}
  - {provider: anthropic, model: m}
  - {provider: openai, model: m, api_key: "${UNSET}"}
mcpServers:
  a: {command: x, args: ["${MODEL}"], env: {A: "${ENV}", B: "${DIR}", C: "${SLASH}", D: "${UNSET:-a-default-value}"}}
  b: {url: "https://${HOST}/${MODEL}?key=${QUERY}&plain=written-here"}
  c: {url: "${WHOLE}"}
`, "PIN", "123", "NAMED_PATH", "/named/path", "MODEL", "a-long-model", "ORG", "org-value\n", "SHORT", "1234567",
		"ANTHROPIC_API_KEY", "usual-key-1", "OPENAI_API_KEY", "never-used-key", "ENV", "env-value", "DIR", "/var/lib/data",
		"SLASH", "/k3Jd9aPq1Zx8Lw2Vb7N+c4Ty", "HOST", "pay.example", "QUERY", "query-value", "WHOLE", "https://h/long-path?v=1&sig=a%2Fsignature")
	same(t, "secrets", file.Runtime().Secrets, []string{
		"/k3Jd9aPq1Zx8Lw2Vb7N+c4Ty", "/named/path", "123", "a%2Fsignature", "a/signature", "env-value", "literal-api-key",
		"org-value", "query-value", "store-password", "usual-key-1",
	})
}

func TestTheUsualKeyGoesOnlyToItsProvider(t *testing.T) {
	t.Parallel()
	for base, want := range map[string]bool{
		"": true, "https://api.openai.com/v1/": true,
		"http://api.openai.com/v1": false, "https://api.openai.com.example/v1": false, "http://127.0.0.1:1/v1": false,
	} {
		agent := build(t, fmt.Sprintf("models: [{provider: openai, model: m, base_url: %q}]", base), "OPENAI_API_KEY", "the-usual-key").Agent()
		same(t, base, slices.Contains(agent.Models[0].Info().Secrets, "the-usual-key"), want)
	}
	_, err := tryBuild("\nmodels: [{provider: gemini, model: m}]")
	wantInvalid(t, err, ":2:", "GEMINI_API_KEY")
}

func TestStores(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"name: a": ".belay/belay.db", "store: sqlite:a/b.db": "a/b.db", "store: b.db": "b.db", "store: sqlite://b.db": "b.db",
		"state: 1\nmodels: [{api_key: '${UNSET}', wrong: 1}]": ".belay/belay.db",
	} {
		file := load(t, text)
		store, err := file.Store()
		if err != nil || store.Path != filepath.Join(file.dir, want) || !store.Missing() {
			t.Errorf("%s: got %+v, %v", text, store, err)
		}
	}
	if store, err := load(t, `store: "memory:"`).Store(); err != nil || !store.Volatile {
		t.Errorf("memory: got %+v, %v", store, err)
	}
	for text, want := range map[string]string{
		"store: ${UNSET}": "UNSET", "stroe: b.db": `"store"`, "store: memory": "colon", "store: ''": "no path",
		"store: mysql://u:hunter2@h/db": "no mysql store",
	} {
		_, err := load(t, text).Store()
		if wantInvalid(t, err, ":1:", want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a password is in: %v", err)
		}
	}
}

func TestGuardrails(t *testing.T) {
	t.Parallel()
	agent := build(t, oneModel+`input_guardrails: [{must_not_match: (?i)secret, message: not that, tripwire: true}]
tools:
  t:
    routes: [{command: [x]}]
    guardrails: [{must_not_match: "rm <"}, {argument: to, must_match: '@example\.com$'}]
`).Agent()
	input, whole, one := agent.InputGuardrails[0], agent.Tools[0].Guardrails[0], agent.Tools[0].Guardrails[1]
	same(t, "tripwire", input(t.Context(), "A Secret"), belay.Stop(errors.New("not that")))
	for i, c := range []struct {
		guard belay.Guardrail
		text  string
		pass  bool
	}{
		{input, "fine", true}, {whole, `{"a": "ls"}`, true}, {whole, `{"a": ["\u0072m \u003c"]}`, false},
		{one, `{"to": "a@example.com"}`, true}, {one, `{"to": "a@evil.test", "cc": "a@example.com"}`, false}, {one, `{}`, false},
	} {
		same(t, fmt.Sprint("case ", i), c.guard(t.Context(), c.text) == nil, c.pass)
	}
}
