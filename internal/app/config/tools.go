package config

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/model"
)

// The origins of an effect that do not name a server.
const (
	originFile    = "stated in the configuration"
	originDefault = "the default"
	originWait    = "a wait changes nothing"
	originAgent   = "its agent's tools have their own"
)

// addTools gives an agent the tools that the file describes in full, and a
// toolset for those that depend on what an MCP server lists.
func (b *builder) addTools(agent *belay.Agent, spec *agentSpec) {
	set := &toolset{setup: b.setup, agent: agent.Name, declares: b.servesClients(agent)}
	for _, name := range sortedKeys(spec.Servers) {
		if server := b.servers[name]; server.Server != nil {
			set.offering = append(set.offering, server)
		} else {
			set.partial = true
		}
	}
	b.entries[spec] = b.withOperations(agent, spec)
	for _, name := range sortedKeys(b.entries[spec]) {
		entry := &toolEntry{name: name, spec: b.entries[spec][name]}
		b.policy(entry)
		set.undos = append(set.undos, b.undoSources(entry.spec.Undo)...)
		if len(entry.spec.Routes) == 0 {
			if entry.tool.Effect == belay.Read {
				agent.HostedReads = append(agent.HostedReads, name)
			}
			if entry.hosted = isHosted(agent, name); entry.hosted && !set.declares && len(spec.Servers) == 0 {
				continue
			}
			if set.declares {
				b.declareTool(entry)
			} else {
				b.checkPolicy(entry, len(spec.Servers) > 0)
			}
			set.policies = append(set.policies, entry)
			continue
		}
		b.addRoutes(entry)
		if len(entry.sources) > 0 {
			set.routed = append(set.routed, entry)
		}
		if !entry.borrows() {
			agent.Tools = append(agent.Tools, entry.tool)
		}
		b.setup.origins.Store(toolID{agent.Name, name}, entry.origin)
	}
	if len(set.offering)+len(set.routed) > 0 || set.declares && len(set.policies) > 0 {
		agent.Toolsets = []belay.Toolset{set}
	}
}

// isHosted reports whether the provider of one of an agent's models runs a tool of this name.
func isHosted(agent *belay.Agent, name string) bool {
	return slices.ContainsFunc(agent.Models, func(m model.Model) bool { return m != nil && slices.Contains(m.Info().HostedTools, name) })
}

// toolEntry is an entry under tools.
type toolEntry struct {
	name string
	spec *toolSpec
	// tool holds what the entry states.
	tool   *belay.Tool
	origin string
	// sources are its routes to MCP tools.
	sources []source
	// hosted is set if a model's provider runs a tool of this name, so that no MCP server need have it.
	hosted bool
}

// borrows reports whether the tool takes its description or its parameters from
// a server.
func (e *toolEntry) borrows() bool {
	return len(e.sources) > 0 && (e.tool.Description == "" || e.tool.Parameters == nil)
}

// policy fills in all of an entry's tool but its routes.
func (b *builder) policy(entry *toolEntry) {
	spec := entry.spec
	tool := &belay.Tool{
		Name: entry.name, Description: spec.Description, Effect: belay.Effect(spec.Effect),
		Parameters: b.schema(spec.Parameters, spec.at("parameters")),
		Timeout:    time.Duration(spec.Timeout), Retry: spec.Retry.over(belay.Retry{}),
		ErrorWhen: spec.rules(), OnExhausted: belay.Exhausted(spec.OnExhausted), OnPermanent: belay.Exhausted(spec.OnPermanent),
		SettleAfter: time.Duration(spec.SettleAfter), KeyTTL: time.Duration(spec.KeyTTL),
		OnRepeat: belay.Repeat(spec.OnRepeat), OnceBy: spec.OnceBy, ReadOnlyHint: spec.ReadOnlyHint, Poll: spec.Poll,
		Corrections: int(spec.Corrections), Required: spec.Required, MustCall: spec.MustCall, Sequential: spec.Sequential, KeepTokens: spec.KeepTokens,
	}
	tool.Concurrent = spec.has("sequential") && !spec.Sequential
	entry.tool = tool
	tool.NeedsApproval, tool.ApprovalExpires = b.approval(&spec.Approve, tool.Parameters), time.Duration(spec.Approve.Expires)
	tool.Guardrails = lists.Map(spec.Guardrails, func(guard *toolGuardSpec) belay.Guardrail { return b.toolGuardrail(guard, tool.Parameters) })
	for _, argument := range spec.OnceBy {
		b.problems.addAny(unknownArgument(argument, tool.Parameters, spec.at("once_by")))
	}
	for _, r := range append(slices.Clip(spec.Routes), spec.Check) {
		b.checkPlaceholders(r, tool.Parameters, false)
		// A retry and a check must find the state as the first attempt did.
		tool.Sequential = tool.Sequential || r.usesState()
		b.checkOperation(r, tool.Parameters, r != spec.Check)
	}
	if spec.Check != nil {
		tool.Check = b.route(spec.Check, "")
	}
	tool.FoundWhen, tool.Undo = spec.FoundWhen.finder(), b.undo(spec.Undo, tool.Parameters)
}

func (b *builder) checkPolicy(entry *toolEntry, hasServers bool) {
	switch spec := entry.spec; {
	case !hasServers:
		b.problems.add(spec.place, "an entry without routes sets the policy of an MCP tool, but this agent has no mcpServers; add routes, or the server. Only serve and exec take it for a tool inside a client")
	case entry.tool.Effect == belay.Keyed && spec.KeyArg == "":
		b.problems.add(spec.at("effect"), "MCP has no place for a key; add key_arg with the argument in which the server takes one, or use effect: write")
	}
}

// addRoutes gives an entry's tool its routes, and the defaults that follow from them.
func (b *builder) addRoutes(entry *toolEntry) {
	spec, tool := entry.spec, entry.tool
	b.checkName(entry.name, spec.place)
	if spec.KeyArg != "" {
		b.problems.add(spec.at("key_arg"), "a tool with routes names key_arg on each route that needs it; move it there")
	}
	var agents []*belay.Agent
	for _, r := range spec.Routes {
		if r.MCP != nil {
			if server := b.servers[r.MCP.Server]; server != nil && server.Server == nil {
				b.remarks.add(r.place, "this route is left out, since its server is disabled")
				continue
			} else if server != nil {
				entry.sources = append(entry.sources, source{server, cmp.Or(r.MCP.Tool, entry.name), r.MCP})
				server.routed = append(server.routed, cmp.Or(r.MCP.Tool, entry.name))
			}
		}
		if r.Agent != nil {
			agents = append(agents, b.agents[r.Agent.Name])
		}
		tool.Routes = append(tool.Routes, b.route(r, entry.name))
	}
	if len(entry.sources) > 0 {
		entry.sources[0].server.order(tool)
	}
	wait, waits := turn.WaitOf(tool)
	if waits {
		b.describeWait(entry, wait)
	}
	switch {
	case len(tool.Routes) == 0:
		b.problems.add(spec.at("routes"), "every route leads to a disabled server; enable one, or remove the tool")
	case tool.Effect != "":
		entry.origin = cmp.Or(spec.effectOrigin, originFile)
	case waits:
		tool.Effect, entry.origin = belay.Read, originWait
	case len(agents) == len(tool.Routes):
		entry.origin = originAgent
	default:
		tool.Effect, entry.origin = belay.Write, originDefault
	}
	b.checks = slices.Insert(b.checks, 0, func() {
		if len(agents) > 0 {
			describe(tool, agents[0].Tool())
		}
		if err := tool.Validate(); err != nil {
			b.problems.add(spec.place, "%v", err)
		}
	})
}

// describe fills in what tool lacks of a description and parameters.
func describe(tool, from *belay.Tool) {
	tool.Description = cmp.Or(tool.Description, from.Description)
	if tool.Parameters == nil {
		tool.Parameters = from.Parameters
	}
}

func (t *toolSpec) rules() []failure.Rule { return lists.Map(t.ErrorWhen, (*ruleSpec).build) }

func (r *ruleSpec) build() failure.Rule { return r.rule(failure.Class(r.Class)) }

// finder returns the test as a [belay.Tool.FoundWhen], or nil if there is no test.
func (t *testSpec) finder() func(string) bool {
	if t == nil {
		return nil
	}
	found := t.rule(failure.OK).When
	return func(result string) bool {
		return found(failure.Response{From: failure.Tool, Status: http.StatusOK, Body: []byte(result)})
	}
}

func (t *testSpec) rule(class failure.Class) failure.Rule {
	return failure.Equals(t.Path, t.Equals, class)
}

// unknownArgument reports a name that is missing from a schema's properties, if
// the schema lists them all in one place.
func unknownArgument(name string, parameters json.RawMessage, at place) *problem {
	var schema struct {
		Properties                                map[string]json.RawMessage
		AllOf, AnyOf, OneOf, AdditionalProperties any
	}
	if json.Unmarshal(parameters, &schema) != nil || len(schema.Properties) == 0 || schema.Properties[name] != nil ||
		schema.AllOf != nil || schema.AnyOf != nil || schema.OneOf != nil ||
		schema.AdditionalProperties != nil && schema.AdditionalProperties != false {
		return nil
	}
	names := sortedKeys(schema.Properties)
	return at.errorf("the tool has no argument %q; %s", clip(name), adviseOnName(name, names, "add it to parameters"))
}
