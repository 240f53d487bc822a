package wire

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// HostedTools returns [model.Info.HostedTools] for the body of a request that is sent
// to host. It looks for the shapes of all formats in any body, because compatible
// servers borrow them from one another.
func HostedTools(body, host string) []string {
	request := gjson.Parse(body)
	if choice := request.Get("tool_choice"); cmp.Or(choice.Str, choice.Get("type").Str) == "none" {
		return nil
	}
	var names []string
	tools := request.Get("tools")
	for server := range Elements(request.Get("mcp_servers")) {
		names = append(names, anthropicServerTools(server, tools)...)
	}
	for tool := range Elements(tools) {
		switch kind := tool.Get("type").Str; kind {
		case "mcp", "connector":
			names = append(names, openAIServerTools(tool, request, host)...)
		case "shell", "code_interpreter":
			// A sandbox that may reach the network can write to whatever it reaches.
			if policy := cmp.Or(tool.Get("environment.network_policy.type").Str, tool.Get("container.network_policy.type").Str); policy != "" && policy != "disabled" {
				names = append(names, kind)
			}
		}
		// Gemini takes either spelling.
		for _, server := range slices.Concat(tool.Get("mcpServers").Array(), tool.Get("mcp_servers").Array()) {
			names = append(names, cmp.Or(server.Get("name").Str, unnamedServer))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// unnamedServer stands for a server that has no label. Its URL could hold a secret.
const unnamedServer = "mcp"

// anthropicServerTools names what one of mcp_servers may run. The server's own
// configuration can narrow that, and so can an mcp_toolset among the tools.
func anthropicServerTools(server, tools gjson.Result) []string {
	name, config := server.Get("name").Str, server.Get("tool_configuration")
	if config.Get("enabled").Type == gjson.False {
		return nil
	}
	if allowed := StringList(config.Get("allowed_tools")); len(allowed) > 0 {
		return allowed
	}
	for toolset := range Elements(tools) {
		if toolset.Get("mcp_server_name").Str == name && toolset.Get("default_config.enabled").Type == gjson.False {
			var enabled []string
			for tool, config := range toolset.Get("configs").Map() {
				if config.Get("enabled").Bool() {
					enabled = append(enabled, tool)
				}
			}
			return enabled
		}
	}
	return []string{cmp.Or(name, unnamedServer)}
}

// openAIServerTools names what a tool of type "mcp" may run during this request.
func openAIServerTools(server, request gjson.Result, host string) []string {
	allowed := server.Get("allowed_tools")
	if allowed.Get("read_only").Bool() {
		return nil
	}
	names := slices.Concat(StringList(allowed), StringList(allowed.Get("tool_names")))
	if needApproval(names, server.Get("require_approval"), host) && !holdsApproval(request.Get("input")) {
		return nil
	}
	if len(names) > 0 {
		return names
	}
	return []string{cmp.Or(server.Get("server_label").Str, server.Get("connector_id").Str, unnamedServer)}
}

// needApproval reports whether each of a server's calls waits for an approval. An
// empty list of names stands for all of the server's tools.
func needApproval(names []string, setting gjson.Result, host string) bool {
	switch {
	case host == "api.x.ai": // It does not support the setting.
		return false
	case setting.Type == gjson.Null: // OpenAI asks by default, but other servers need not.
		return host == "api.openai.com" || strings.HasSuffix(host, ".openai.azure.com")
	case setting.IsObject() && !setting.Get("always.read_only").Exists() && !Present(setting.Get("never")):
		always := StringList(setting.Get("always.tool_names"))
		return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(always, name) })
	}
	return setting.Str == "always"
}

// holdsApproval reports whether a history approves a call that has not been made yet.
func holdsApproval(input gjson.Result) bool {
	open := map[string]bool{}
	for item := range Elements(input) {
		switch id := item.Get("approval_request_id").Str; item.Get("type").Str {
		case "mcp_approval_response":
			if item.Get("approve").Bool() {
				open[id] = true
			}
		case "mcp_call":
			delete(open, id)
		}
	}
	return len(open) > 0
}
