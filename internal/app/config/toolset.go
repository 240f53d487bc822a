package config

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/mcp"
)

// toolset is the part of an agent's tools that depends on MCP servers.
type toolset struct {
	setup *Setup
	agent string
	// offering are the agent's own servers, whose tools it is offered.
	offering []*Server
	// partial is set if another of them is disabled.
	partial bool
	// declares is set if an entry that fits no MCP tool describes one in the client.
	declares bool
	// policies are the entries without routes, and routed those with MCP routes.
	policies, routed []*toolEntry
	// undos are the MCP tools that the entries' undos call.
	undos []source
}

// source is a route to an MCP tool.
type source struct {
	server *Server
	tool   string
	spec   *mcpSpec
}

// missingFrom reports a tool that its server has answered without.
func (s source) missingFrom(listed listings) *problem {
	tools, answered := listed[s.server]
	if !answered || slices.ContainsFunc(tools, func(tool *belay.Tool) bool { return s.server.names(tool, s.tool) }) {
		return nil
	}
	return s.spec.at("tool").errorf("the MCP server %q has no tool %q; %s", s.server.Name, clip(s.tool), adviseOnName(s.tool, toolNames(tools), "remove this route"))
}

func toolNames(tools []*belay.Tool) []string {
	return lists.Map(tools, func(tool *belay.Tool) string { return tool.Name })
}

// listings holds the tools of each server that answered.
type listings map[*Server][]*belay.Tool

// Tools implements [belay.Toolset]. If the file names a tool that no server has,
// it returns none: the one that was meant would go without its policy.
func (t *toolset) Tools(ctx context.Context) ([]*belay.Tool, error) {
	listed, failures := t.list(ctx)
	offers, err := t.offers(ctx, listed)
	if err != nil {
		return nil, err
	}
	var tools []*belay.Tool
	var mistakes, doubts problems
	for _, entry := range t.routed {
		if tool := entry.complete(listed, &mistakes, &doubts); tool != nil {
			tools = append(tools, tool)
		}
	}
	for _, s := range t.undos {
		doubts.addAny(s.missingFrom(listed))
	}
	var unmatched []*toolEntry
	for _, entry := range t.policies {
		matched, p := t.assign(entry, offers)
		if mistakes.addAny(p); !matched && !entry.hosted {
			unmatched = append(unmatched, entry)
		}
	}
	var missing turn.MissingTools
	for _, entry := range unmatched {
		switch {
		case t.declares:
			t.leaveToClient(entry, offers, len(failures) == 0)
		case len(failures) == 0 && !t.partial:
			mistakes.addAny(unmatchedPolicy(entry, offers))
		default: // A server that is down may yet have the tool.
			doubts.addAny(unmatchedPolicy(entry, offers))
			if entry.tool.MustCall && len(failures) > 0 {
				missing.Names = append(missing.Names, entry.name)
			}
		}
	}
	for _, o := range offers {
		if !o.withheld {
			tools = append(tools, t.offered(o, &mistakes))
		}
	}
	if err := mistakes.in(t.setup.file); err != nil {
		if t.setup.OnInvalid != nil {
			t.setup.OnInvalid(err)
		}
		return nil, err
	}
	for _, doubt := range doubts {
		failures = append(failures, errors.New(doubt.in(t.setup.file)))
	}
	if len(missing.Names) > 0 {
		failures = append(failures, &missing)
	}
	return tools, errors.Join(failures...)
}

// Servers returns those whose resources and prompts a gateway passes on.
func (t *toolset) Servers() []*mcp.Server {
	return lists.Map(t.offering, func(s *Server) *mcp.Server { return s.Server })
}

// list asks the servers, all at once.
func (t *toolset) list(ctx context.Context) (listings, []error) {
	servers := slices.Clone(t.offering)
	for _, entry := range t.routed {
		for _, s := range entry.sources {
			if entry.borrows() && !slices.Contains(servers, s.server) {
				servers = append(servers, s.server)
			}
		}
	}
	tools, errs := make([][]*belay.Tool, len(servers)), make([]error, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() { tools[i], errs[i] = server.Tools(ctx) })
	}
	asking.Wait()
	listed := listings{}
	for i, server := range servers {
		if errs[i] == nil {
			listed[server] = tools[i]
		}
	}
	return listed, slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// offer is a server's tool, with the name and the policy under which the model gets it.
type offer struct {
	server *Server
	tool   *belay.Tool
	name   string
	policy *toolEntry
	// withheld marks a tool that the model must not reach by this way.
	withheld bool
}

func (t *toolset) offers(ctx context.Context, listed listings) ([]*offer, error) {
	var offers []*offer
	var refs []toolRef
	var servers []string
	for _, server := range t.offering {
		servers = append(servers, server.Name)
		for _, tool := range listed[server] {
			if server.includes(tool) {
				offers = append(offers, &offer{server: server, tool: tool, withheld: server.among(server.routed, tool)})
				refs = append(refs, toolRef{server.Name, tool.Name})
			}
		}
	}
	names, err := nameTools(ctx, t.setup.Names, servers, refs)
	if err != nil {
		return nil, fmt.Errorf("cannot keep the names of MCP tools: %w", err)
	}
	for i, o := range offers {
		o.name = names[refs[i]]
	}
	return offers, nil
}

// assign gives a policy to each tool that it names: by the tool's own name, or
// with its server's as a prefix.
func (t *toolset) assign(policy *toolEntry, offers []*offer) (matched bool, p *problem) {
	matching := func(matches func(*offer) bool) []*offer {
		return slices.DeleteFunc(slices.Clone(offers), func(o *offer) bool { return !matches(o) })
	}
	named := matching(func(o *offer) bool { return o.name == policy.name || o.server.names(o.tool, policy.name) })
	if len(named) == 0 {
		named = matching(func(o *offer) bool { return toolRef{o.server.Name, o.tool.Name}.prefixed() == policy.name })
	}
	at := policy.spec.place
	for _, o := range named {
		if o.policy != nil {
			return true, at.errorf("tools.%s also sets the policy of %s; keep one entry for each tool", o.policy.name, o.name)
		}
		o.policy = policy
	}
	if len(named) > 0 && !slices.ContainsFunc(named, func(o *offer) bool { return !o.server.among(o.server.routed, o.tool) }) {
		return true, at.errorf("another tool routes to this one, so it is not offered by itself; set the policy on that tool")
	}
	return len(named) > 0, nil
}

// unmatchedPolicy describes a policy that names no tool, and withholds the tool that it
// may have been meant for.
func unmatchedPolicy(policy *toolEntry, offers []*offer) *problem {
	at, names := policy.spec.place, offeredNames(offers)
	if near, ok := nearest(policy.name, names); ok {
		offers[slices.Index(names, near)].withheld = true
		return at.errorf("no MCP server that answered has this tool; did you mean %q? It is withheld, or it would go without this policy", near)
	}
	return at.errorf("no MCP server that answered has this tool, so this policy applies to nothing; %s", adviseOnName(policy.name, names, "give the entry routes"))
}

func offeredNames(offers []*offer) []string {
	return lists.Map(offers, func(o *offer) string { return o.name })
}

// offered returns a server's tool under its name and its policy.
func (t *toolset) offered(o *offer, mistakes *problems) *belay.Tool {
	tool, origin := *o.tool, o.server.effectOrigin(o.tool)
	tool.Name = o.name
	if o.policy != nil {
		spec := o.policy.spec
		mapping := route.Mapping{KeyArg: spec.KeyArg}
		keyed, _ := route.Map(o.tool.Routes[0], mapping) // Only renaming and fixing can be wrong.
		tool = *o.policy.tool
		tool.Name, tool.Routes = o.name, []route.Route{keyed}
		if tool.Effect != "" {
			origin = originFile
		} else if tool.Effect = o.tool.Effect; !spec.has("read_only_hint") {
			tool.ReadOnlyHint = o.tool.ReadOnlyHint
		}
		if spec.KeyArg != "" {
			mistakes.addAny(unknownArgument(spec.KeyArg, o.tool.Parameters, spec.at("key_arg")))
		}
		o.policy.borrow(&tool, o.tool, mapping, mistakes)
	}
	o.server.order(&tool)
	t.setup.origins.LoadOrStore(toolID{t.agent, o.name}, origin)
	return &tool
}

// complete checks an entry's MCP routes. If its tool borrows from a server, it
// returns the tool, with what could be had.
func (e *toolEntry) complete(listed listings, mistakes, doubts *problems) *belay.Tool {
	tool, borrowed := *e.tool, false
	for _, s := range e.sources {
		tools, answered := listed[s.server]
		i := slices.IndexFunc(tools, func(tool *belay.Tool) bool { return s.server.names(tool, s.tool) })
		if i >= 0 && !borrowed && e.borrows() {
			e.borrow(&tool, tools[i], s.spec.mapping(), mistakes)
			borrowed = true
		}
		if i >= 0 || !answered {
			continue
		}
		// A tool that a server has withdrawn is only a failed route.
		report := doubts
		if _, misspelt := nearest(s.tool, toolNames(tools)); misspelt || len(tool.Routes) == 1 {
			report = mistakes
		}
		report.addAny(s.missingFrom(listed))
	}
	if !e.borrows() {
		return nil
	}
	return &tool
}

// borrow describes tool as its server does, and checks the entry against that.
func (e *toolEntry) borrow(tool, from *belay.Tool, mapping route.Mapping, mistakes *problems) {
	describe(tool, &belay.Tool{Description: from.Description, Parameters: unmapped(from.Parameters, mapping)})
	if len(tool.Routes) == 1 { // Another route's results may have another form.
		tool.OutputSchema = from.OutputSchema
	}
	if len(e.sources) == 0 || tool.Name == from.Name { // They speak of the tool by its own name.
		tool.Instructions = from.Instructions
	}
	for _, argument := range e.spec.OnceBy {
		mistakes.addAny(unknownArgument(argument, tool.Parameters, e.spec.at("once_by")))
	}
	for _, guard := range e.spec.Guardrails {
		if guard.Argument != "" {
			mistakes.addAny(unknownArgument(guard.Argument, tool.Parameters, guard.at("argument")))
		}
	}
	for _, condition := range e.spec.Approve.When {
		mistakes.addAny(condition.unknownIn(tool.Parameters))
	}
	// A schema that the server got wrong is not the file's mistake.
	stated := *tool
	stated.Parameters = e.tool.Parameters
	if err := stated.Validate(); err != nil {
		mistakes.add(e.spec.place, "%v", err)
	}
}

// unmapped turns a service's schema into that of the arguments before mapping.
func unmapped(parameters json.RawMessage, mapping route.Mapping) json.RawMessage {
	var schema, properties map[string]json.RawMessage
	if len(mapping.Rename)+len(mapping.Set)+len(mapping.KeyArg) == 0 ||
		json.Unmarshal(parameters, &schema) != nil || json.Unmarshal(schema["properties"], &properties) != nil {
		return parameters
	}
	// ours returns the model's name for an argument, if the model supplies it.
	ours := func(name string) (string, bool) {
		supplied := name != mapping.KeyArg && mapping.Set[name] == nil
		for from, to := range mapping.Rename {
			if to == name {
				return from, supplied
			}
		}
		return name, supplied && mapping.Rename[name] == ""
	}
	kept := map[string]json.RawMessage{}
	for name, property := range properties {
		if name, ok := ours(name); ok {
			kept[name] = property
		}
	}
	var required []string
	_ = json.Unmarshal(schema["required"], &required)
	stillRequired := []string{}
	for _, name := range required {
		if name, ok := ours(name); ok {
			stillRequired = append(stillRequired, name)
		}
	}
	schema["properties"], schema["required"] = json.RawMessage(plainJSON(kept)), json.RawMessage(plainJSON(stillRequired))
	return json.RawMessage(plainJSON(schema))
}
