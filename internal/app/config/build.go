package config

import (
	"cmp"
	"encoding/json"
	"io"
	"net/url"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/notify"
	"github.com/belay/belay/route/rest"
)

const defaultAgentName = "agent"

// Setup is what a file describes. Building it starts nothing, and connects only to fetch an OpenAPI document.
type Setup struct {
	// Agents holds the outermost agent, then those that it can reach.
	Agents  []*belay.Agent
	Servers []*Server
	// State is the initial state, or nil.
	State any
	// Alerts is nil if the file asks for none.
	Alerts *notify.Config
	// Remarks name what is allowed but has no effect.
	Remarks []string
	// LeftOut names the operations that are included, but can't be tools.
	LeftOut []string
	// Unenforced names, for a gateway, the safeguards that do not hold for its clients.
	Unenforced []string
	// Declared holds, for a gateway, what each entry without routes states. One
	// that no MCP tool answers to describes a tool inside the client.
	Declared map[string]*belay.Tool
	// OnDiverge and Extras are the gateway's settings on_diverge and gateway_rules.
	OnDiverge string
	Extras    turn.Extras
	// Upstreams are the base URLs that a gateway's clients may name.
	Upstreams []*url.URL
	// Fallbacks holds, for a gateway, the models to try after each that a client names.
	Fallbacks map[string][]model.Model
	// ClientLimits bound each request to a model that a gateway's client brings.
	ClientLimits model.Limits
	// ClientPrices holds the prices of such models, by their names.
	ClientPrices map[string]model.Price

	// Names keeps the names under which several servers' tools were offered.
	// Without it they can change when a server is down.
	Names journal.Store
	// OnInvalid is told of a mistake that shows only once servers have listed
	// their tools. Those tools are withheld in any case.
	OnInvalid func(error)
	// OnDeclared is told once of each entry that turns out to describe a tool
	// inside the client, when the agent's tools are listed.
	OnDeclared func(remark string)

	file    string
	built   *builder
	closers []io.Closer
	// origins maps a toolID to where that tool's effect came from.
	origins sync.Map
	// remarked holds what OnDeclared has been told.
	remarked sync.Map
}

type toolID struct{ agent, tool string }

// Agent returns the outermost agent.
func (s *Setup) Agent() *belay.Agent { return s.Agents[0] }

// EffectOrigin says where the effect of an agent's tool came from.
func (s *Setup) EffectOrigin(agent, tool string) string {
	origin, _ := s.origins.Load(toolID{agent, tool})
	text, _ := origin.(string)
	return text
}

// Close ends the servers and connections that were used.
func (s *Setup) Close() {
	var closing sync.WaitGroup
	for _, closer := range s.closers {
		closing.Go(func() { _ = closer.Close() })
	}
	closing.Wait()
}

type builder struct {
	*File
	setup    *Setup
	problems problems
	remarks  problems
	servers  map[string]*Server
	agents   map[string]*belay.Agent
	reached  map[string]bool
	apis     map[string]*api
	// entries holds each agent's entries under tools, with those for its operations.
	entries map[*agentSpec]map[string]*toolSpec
	// clients holds each OAuth client once, and headerArgs the arguments that each route puts in headers.
	clients    map[string]*rest.OAuth2
	headerArgs map[*httpSpec][]string
	// checks run once every agent is whole, since agents can refer to each other.
	checks []func()
}

// Build checks the whole file and makes its agents. Close the result.
func (f *File) Build() (*Setup, error) { return f.buildInto(&Setup{file: f.name}) }

// RunnableAgent names the agent whose runs the file can start and continue. It is empty if the file has no models.
func (f *File) RunnableAgent() string {
	if len(f.spec.Models) == 0 {
		return ""
	}
	return cmp.Or(f.spec.Name, defaultAgentName)
}

func (f *File) buildInto(setup *Setup) (*Setup, error) {
	if err := f.problems.in(f.name); err != nil {
		return nil, err
	}
	b := &builder{
		File: f, setup: setup, remarks: slices.Clone(f.ignored),
		servers: map[string]*Server{}, agents: map[string]*belay.Agent{}, reached: map[string]bool{},
		apis: map[string]*api{}, entries: map[*agentSpec]map[string]*toolSpec{}, clients: map[string]*rest.OAuth2{}, headerArgs: map[*httpSpec][]string{},
	}
	setup.built = b
	b.build()
	if err := b.problems.in(f.name); err != nil {
		b.setup.Close()
		return nil, err
	}
	for _, remark := range b.remarks {
		b.setup.Remarks = append(b.setup.Remarks, remark.in(f.name))
	}
	return b.setup, nil
}

func (b *builder) build() {
	names := sortedKeys(b.spec.Agents)
	outer := b.declare(cmp.Or(b.spec.Name, defaultAgentName), b.spec.at("name"))
	for _, name := range names {
		b.declare(name, b.spec.Agents[name].place)
	}
	for _, spec := range b.File.agents() {
		for _, name := range sortedKeys(spec.Servers) {
			b.addServer(name, spec.Servers[name])
		}
		for _, name := range sortedKeys(spec.APIs) {
			b.addAPI(name, spec.APIs[name])
		}
	}
	if len(b.spec.Models) == 0 && !b.servesClients(outer) {
		b.problems.add(b.spec.at("models"), "there is no model, which only serve and exec can do without; add one, as in models: [{provider: openai-responses, model: gpt-6.2-sol}]")
	}
	outer.OnFailure = belay.OnFailure(b.spec.OnFailure)
	b.configure(outer, &b.spec.agentSpec, &belay.Agent{})
	for _, name := range names {
		b.configure(b.agents[name], b.spec.Agents[name], outer)
	}
	for _, name := range names {
		if !b.reached[name] {
			b.remarks.add(b.spec.Agents[name].place, "nothing uses this agent; name it under handoffs, or in a tool's routes as {agent: %s}", name)
		}
	}
	if stated(b.spec.State) {
		b.setup.State = b.spec.State
	}
	b.setup.Alerts = b.alerts()
	b.fallbacks()
	for _, check := range b.checks {
		if len(b.problems) == 0 {
			check()
		}
	}
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func (b *builder) checkName(name string, at place) {
	if !validName.MatchString(name) {
		b.problems.add(at, "%q can't be a name; use 1 to 64 letters, digits, underscores and hyphens", clip(name))
	}
}

func (b *builder) declare(name string, at place) *belay.Agent {
	b.checkName(name, at)
	if b.agents[name] != nil {
		b.problems.add(at, "the outermost agent has this name; choose another")
	}
	agent := &belay.Agent{Name: name}
	b.agents[name] = agent
	b.setup.Agents = append(b.setup.Agents, agent)
	return agent
}

// agent returns the agent that is referred to at a place, or nil.
func (b *builder) agent(name string, at place) *belay.Agent {
	if b.agents[name] == nil {
		b.problems.add(at, "there is no agent %q; %s", clip(name), adviseOnName(name, sortedKeys(b.spec.Agents), "add it under agents"))
	}
	b.reached[name] = true
	return b.agents[name]
}

func (b *builder) configure(agent *belay.Agent, spec *agentSpec, outer *belay.Agent) {
	agent.Description, agent.Instructions = spec.Description, b.instructions(spec)
	if agent.Models = lists.Map(spec.Models, b.model); len(spec.Models) == 0 {
		agent.Models = outer.Models
	}
	agent.Retry, agent.Limits = spec.Retry.over(outer.Retry), spec.Limits.over(outer.Limits)
	agent.Reflect, agent.ReflectModels, agent.Lessons = belay.Reflect(spec.Reflect), lists.Map(spec.ReflectModels, b.model), spec.Lessons
	if len(spec.ReflectModels) > 0 && agent.Reflect != belay.ReflectStep {
		b.remarks.add(spec.at("reflect_models"), "these are used only with reflect: step")
	}
	if spec.Interpreter != nil {
		agent.Interpreter = b.model(spec.Interpreter)
	}
	if agent.Output = b.schema(spec.Output, spec.at("output")); spec != &b.spec.agentSpec {
		for _, key := range []string{"tokens", "cost", "time", "crashes", "tries"} {
			if spec.Limits.has(key) {
				b.problems.add(spec.Limits.at(key), "this limit covers the whole run; move it to the top level's limits")
			}
		}
	}
	agent.InputGuardrails = lists.Map(spec.InputGuardrails, func(guard *guardrailSpec) belay.Guardrail { return b.guardrail(guard, "the prompt") })
	agent.OutputGuardrails = lists.Map(spec.OutputGuardrails, func(guard *guardrailSpec) belay.Guardrail { return b.guardrail(guard, "the answer") })
	agent.Handoffs = lists.Map(spec.Handoffs, func(name string) *belay.Agent { return b.agent(name, spec.at("handoffs")) })
	b.addTools(agent, spec)
	b.checks = append(b.checks, func() {
		if err := b.validate(agent); err != nil {
			b.problems.add(spec.place, "%v", err)
		}
	})
}

func (r retrySpec) over(base belay.Retry) belay.Retry {
	return belay.Retry{
		Attempts: cmp.Or(int(r.Attempts), base.Attempts),
		Base:     cmp.Or(time.Duration(r.Base), base.Base),
		Cap:      cmp.Or(time.Duration(r.Cap), base.Cap),
		MaxWait:  cmp.Or(time.Duration(r.MaxWait), base.MaxWait),
	}
}

func (l limitsSpec) over(base belay.Limits) belay.Limits {
	return belay.Limits{
		Turns:            cmp.Or(int(l.Turns), base.Turns),
		Corrections:      cmp.Or(int(l.Corrections), base.Corrections),
		TotalCorrections: cmp.Or(int(l.TotalCorrections), base.TotalCorrections),
		Crashes:          int(l.Crashes),
		Tries:            int(l.Tries),
		Tokens:           int(l.Tokens),
		Cost:             float64(l.Cost),
		Time:             time.Duration(l.Time),
	}
}

func stated(value rawJSON) bool { return len(value) > 0 && string(value) != "null" }

// schema checks a JSON Schema, and returns nil for one that was left out.
func (b *builder) schema(value rawJSON, at place) json.RawMessage {
	if !stated(value) {
		return nil
	}
	if value[0] != '{' {
		b.problems.add(at, "expected a JSON Schema, such as {type: object, properties: {id: {type: string}}}")
	} else if _, err := schema.Compile(value); err != nil {
		b.problems.add(at, "%v", err)
	}
	return value
}
