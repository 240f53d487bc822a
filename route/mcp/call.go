package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route"
)

// Route returns the route to one tool, named either as the server names it or
// as [Server.Tools] does. The route has a Ping method, which also checks that
// the server offers the tool.
func (s *Server) Route(tool string) route.Route { return &toolRoute{server: s, tool: tool} }

// RouteConfig holds what one route may have of its own.
type RouteConfig struct {
	// NotRun adds to [Config.NotRun].
	NotRun []int
	// Limits override those of [Config.Limits] that they set.
	Limits route.Limits
}

// RouteWith is [Server.Route] with settings.
func (s *Server) RouteWith(tool string, config RouteConfig) (route.Route, error) {
	if err := checkNotRun(config.NotRun); err != nil {
		return nil, err
	}
	config.NotRun = slices.Clone(config.NotRun)
	return &toolRoute{server: s, tool: tool, own: config}, nil
}

func checkNotRun(codes []int) error {
	for _, code := range codes {
		if code >= 0 && (code < 400 || code > 599) {
			return fmt.Errorf("not_run has %d; list HTTP statuses from 400 to 599, and JSON-RPC codes below zero", code)
		}
	}
	return nil
}

type toolRoute struct {
	server *Server
	tool   string
	own    RouteConfig
}

// provesNotRun reports whether the configuration says of a failure's status or code that the call has had no effect.
func (r *toolRoute) provesNotRun(failed *failure.Error) bool {
	code := failed.Status
	if refusal, ok := errors.AsType[*jsonrpc.Error](failed); ok && refusal.Code < 0 {
		code = int(refusal.Code)
	}
	return slices.Contains(r.own.NotRun, code) || slices.Contains(r.server.config.NotRun, code)
}

func (r *toolRoute) Info() route.Info {
	s := r.server
	return route.Info{
		ID:      fmt.Sprintf("mcp:%s/%s@%s", s.config.Name, r.tool, s.fingerprint),
		Server:  "mcp:" + s.config.Name + "@" + s.fingerprint,
		Secrets: slices.Concat(s.secrets, s.tokens.first()),
		Limits: route.Limits{Rate: cmp.Or(r.own.Limits.Rate, s.config.Limits.Rate),
			Concurrency: cmp.Or(r.own.Limits.Concurrency, s.config.Limits.Concurrency)},
		ReportsProgress: true,
	}
}

func (r *toolRoute) Ping(ctx context.Context) error {
	return r.server.use(ctx, func(c *session) *failure.Error {
		c.forgetTools()
		_, failed := r.name(ctx, c)
		return failed
	})
}

func (r *toolRoute) Call(ctx context.Context, call route.Call) (route.Result, error) {
	if len(call.Arguments) == 0 {
		call.Arguments = json.RawMessage("{}")
	}
	if !json.Valid(call.Arguments) {
		return route.Result{}, placeholder.Reject("the arguments are not valid JSON")
	}
	if call.Mask != nil {
		defer func() {
			for _, secret := range r.server.tokens.seen() {
				call.Mask(secret)
			}
		}()
	}
	return newDialogue(r, call).run(ctx)
}

// name returns the server's name for the tool.
func (r *toolRoute) name(ctx context.Context, c *session) (string, *failure.Error) {
	for range 2 {
		listed, failed := c.tools(ctx)
		if failed != nil {
			return "", failed
		}
		if name, ok := listed.names[r.tool]; ok {
			return name, nil
		}
		c.forgetTools() // not every server announces a new tool
	}
	return "", r.server.notRun(failure.Permanent, nil, "has no tool named %q; check the name against the tools that it lists", r.tool)
}
