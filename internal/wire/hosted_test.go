package wire_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/gemini"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

func TestHostedTools(t *testing.T) {
	t.Parallel()
	const (
		approval = `{"type":"mcp_approval_response","approval_request_id":"r","approve":true}`
		servers  = `"mcp_servers":[{"name":"pay"}]`
		openAI   = "api.openai.com"
	)
	mcp := func(more string) string { return `"tools":[{"type":"mcp","server_label":"pay"` + more + `}]` }
	never, always := `,"require_approval":"never"`, `,"require_approval":"always"`
	for _, c := range []struct{ name, host, fields, want string }{
		{"a server", openAI, mcp(never), "pay"},
		{"listed tools", openAI, mcp(never + `,"allowed_tools":["refund","charge"]`), "charge refund"},
		{"a filter", openAI, mcp(never + `,"allowed_tools":{"tool_names":["charge"]}`), "charge"},
		{"an empty list", openAI, mcp(never + `,"allowed_tools":[]`), "pay"},
		{"only reads", openAI, mcp(never + `,"allowed_tools":{"read_only":true}`), ""},
		{"a connector", "", `"tools":[{"type":"mcp","connector_id":"connector_gmail"}]`, "connector_gmail"},
		{"no label", "", `"tools":[{"type":"mcp","server_url":"https://pay.example/?key=k"}]`, "mcp"},
		{"no calls", openAI, mcp(never) + `,"tool_choice":"none"`, ""},
		{"approval needed", "", mcp(always), ""},
		{"approval needed by default", openAI, mcp(""), ""},
		{"another server's default", "localhost", mcp(""), "pay"},
		{"a server without approvals", "api.x.ai", mcp(always), "pay"},
		{"each tool needs approval", "", mcp(`,"allowed_tools":["a"],"require_approval":{"always":{"tool_names":["a"]}}`), ""},
		{"one tool does not", "", mcp(`,"allowed_tools":["a","b"],"require_approval":{"always":{"tool_names":["a"]}}`), "a b"},
		{"some never do", openAI, mcp(`,"require_approval":{"never":{"tool_names":["a"]}}`), "pay"},
		{"approved", "", mcp(always) + `,"input":[` + approval + `]`, "pay"},
		{"denied", "", mcp(always) + `,"input":[` + strings.Replace(approval, "true", "false", 1) + `]`, ""},
		{"an approval that was used", "", mcp(always) + `,"input":[` + approval + `,{"type":"mcp_call","approval_request_id":"r"}]`, ""},
		{"harmless tools", "", `"tools":[{"type":"web_search"},{"type":"file_search"},{"type":"code_interpreter"},{"type":"image_generation"},` +
			`{"type":"tool_search"},{"type":"function","name":"a"},{"type":"web_fetch_20250910"},{"googleSearch":{}},{"type":"shell"}]`, ""},
		{"a sandbox with a network", "", `"tools":[{"type":"shell","environment":{"network_policy":{"type":"allowlist"}}}]`, "shell"},

		{"Anthropic's server", "", servers + `,"tools":[{"type":"mcp_toolset","mcp_server_name":"pay"}]`, "pay"},
		{"its allowed tools", "", `"mcp_servers":[{"name":"pay","tool_configuration":{"allowed_tools":["charge"]}}]`, "charge"},
		{"disabled", "", `"mcp_servers":[{"name":"pay","tool_configuration":{"enabled":false}}]`, ""},
		{"a toolset's list", "", servers + `,"tools":[{"type":"mcp_toolset","mcp_server_name":"pay","default_config":{"enabled":false},` +
			`"configs":{"charge":{"enabled":true},"refund":{}}}]`, "charge"},
		{"no calls for Anthropic", "", servers + `,"tool_choice":{"type":"none"}`, ""},

		{"Gemini's servers", "", `"tools":[{"mcpServers":[{"name":"pay"}]},{"mcp_servers":[{"name":"mail"}]}]`, "mail pay"},
	} {
		if got := strings.Join(wire.HostedTools("{"+c.fields+"}", c.host), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestNoCallsStopsHostedTools(t *testing.T) {
	t.Parallel()
	const mcp = `{"tools":[{"type":"mcp","require_approval":"never"}],"tool_choice":"required"}`
	for f, options := range map[*wire.Format]string{
		chat.Format:      mcp,
		responses.Format: mcp,
		anthropic.Format: `{"mcp_servers":[{"name":"pay"}]}`,
		gemini.Format:    `{"tools":[{"mcpServers":[{"name":"pay"}]}]}`,
	} {
		var to wire.Target
		if err := json.Unmarshal([]byte(options), &to.Options); err != nil {
			t.Fatal(err)
		}
		for _, tools := range [][]model.Tool{nil, {{Name: "a"}}} {
			for _, noCalls := range []bool{true, false} {
				body, err := f.Request(to, &model.Request{Tools: tools, NoCalls: noCalls})
				if hosted := wire.HostedTools(string(body), ""); err != nil || (len(hosted) == 0) != noCalls {
					t.Errorf("%s, NoCalls %t: %v (%v) may run in %s", f.Name, noCalls, hosted, err, body)
				}
			}
		}
	}
}
