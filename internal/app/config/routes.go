package config

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/a2a"
	"github.com/belay/belay/route/command"
	"github.com/belay/belay/route/grpc"
	"github.com/belay/belay/route/mcp"
)

// route builds one of a tool's routes, or a check or an undo if tool is empty. After a
// problem it may return nil.
func (b *builder) route(spec *routeSpec, tool string) route.Route {
	if wait, ok := b.wait(spec); ok {
		return wait
	}
	switch {
	case spec.HTTP != nil:
		return b.httpRoute(spec.HTTP)
	case spec.OpenAPI != nil:
		return b.operationRoute(spec)
	case spec.MCP != nil:
		return b.service(&spec.MCP.serviceSpec, b.mcpRoute(spec.MCP, tool), nil)
	case spec.GRPC != nil:
		return b.grpcRoute(spec.GRPC)
	case spec.A2A != nil:
		s := spec.A2A
		r, err := a2a.New(a2a.Config{URL: s.URL, Headers: s.Headers, Limits: s.limits()})
		return b.service(&s.serviceSpec, r, err)
	case spec.Command != nil:
		s := spec.Command
		r, err := command.New(command.Config{Command: s.Command, Dir: b.beside(s.Dir), Env: s.Env, AllPlaceholders: s.AllPlaceholders,
			NotRun: ints(s.NotRun), Limits: s.limits()})
		return b.service(&s.serviceSpec, r, err)
	case spec.Agent != nil:
		if agent := b.agent(spec.Agent.Name, spec.Agent.place); agent != nil {
			return agent.Route()
		}
		return nil
	}
	// Text is the result as it stands. Anything else is given as JSON.
	result := string(spec.Static.Result)
	if result[0] == '"' {
		_ = json.Unmarshal(spec.Static.Result, &result)
	}
	return route.Static(result)
}

// service finishes a route that an adapter has made, or failed to.
func (b *builder) service(spec *serviceSpec, r route.Route, err error) route.Route {
	if err == nil {
		r, err = route.Map(r, spec.mapping())
	}
	if err != nil {
		b.problems.add(spec.place, "%v", err)
		return nil
	}
	return r
}

func (s *serviceSpec) mapping() route.Mapping {
	return route.Mapping{Only: s.Args.only(), Rename: s.Args.Rename, Set: s.Args.Set, AllPlaceholders: s.AllPlaceholders, KeyArg: s.KeyArg, SetState: s.SetState}
}

// only is nil if all arguments are passed on.
func (a *argsSpec) only() []string {
	if !a.has("only") {
		return nil
	}
	return append([]string{}, a.Only...)
}

func (p paceSpec) limits() route.Limits {
	return route.Limits{Rate: float64(p.Rate), Concurrency: int(p.Concurrency)}
}

func (b *builder) grpcRoute(spec *grpcSpec) route.Route {
	config := grpc.Config{Address: spec.Address, Method: spec.Method, Plaintext: spec.Plaintext, Metadata: spec.Metadata, KeyHeader: spec.KeyHeader, Limits: spec.limits()}
	if spec.DescriptorSet != "" {
		config.DescriptorSet = b.beside(spec.DescriptorSet)
	}
	r, err := grpc.New(config)
	if err == nil {
		b.setup.closers = append(b.setup.closers, r)
	}
	return b.service(&spec.serviceSpec, r, err)
}

func (b *builder) mcpRoute(spec *mcpSpec, tool string) route.Route {
	switch server := b.servers[spec.Server]; {
	case server == nil:
		b.problems.add(spec.at("server"), "there is no MCP server %q; %s", clip(spec.Server), adviseOnName(spec.Server, sortedKeys(b.servers), "add it under mcpServers"))
	case server.Server == nil:
		b.problems.add(spec.at("server"), "the MCP server %q is disabled; enable it, or remove this route", spec.Server)
	case spec.Tool == "" && tool == "":
		b.problems.add(spec.place, `"tool" is missing; name the server's tool that is to be called`)
	default:
		r, _ := server.RouteWith(cmp.Or(spec.Tool, tool), mcp.RouteConfig{NotRun: ints(spec.NotRun), Limits: spec.limits()}) // The codes have been checked.
		return r
	}
	return nil
}

// paced is a route whose own limits override those of its API.
type paced struct {
	route.Route
	limits route.Limits
}

func (p paced) Info() route.Info {
	info := p.Route.Info()
	info.Limits = route.Limits{Rate: cmp.Or(p.limits.Rate, info.Limits.Rate), Concurrency: cmp.Or(p.limits.Concurrency, info.Limits.Concurrency)}
	return info
}

func (p paced) Ping(ctx context.Context) error {
	return p.Route.(route.Pinger).Ping(ctx)
}

func ints[T ~int](numbers []T) []int {
	return lists.Map(numbers, func(n T) int { return int(n) })
}
