package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/route"
)

const (
	sessionHeader  = "Mcp-Session-Id"
	revisionHeader = "Mcp-Protocol-Version"
	// statefulRevision is the last revision of MCP with a handshake.
	statefulRevision = "2025-11-25"
	// maxLogLevels is for how many clients a gateway remembers the level of logging.
	maxLogLevels = 1024
)

// mcpHandler offers the gateway's tools. No request depends on an earlier one, so either revision of
// the protocol can reach any gateway with any request.
func (g *Gateway) mcpHandler() func(http.ResponseWriter, *http.Request, string) {
	type serverKey struct{}
	levels, _ := lru.New[string, string](maxLogLevels)
	handler := mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		server, _ := r.Context().Value(serverKey{}).(*mcp.Server)
		return server
	}, &mcp.StreamableHTTPOptions{Stateless: true, MaxRequestBodyBytes: maxBody,
		DisableLocalhostProtection: true}) // The server in front checks the host, by its own settings.

	return func(w http.ResponseWriter, r *http.Request, runID string) {
		g.host.HeardMCP(runID)
		// A session id only tells clients apart, for their levels of logging. Any gateway accepts any id.
		session := r.Header.Get(sessionHeader)
		client := schema.Digest(runID, session)
		switch {
		case session == "" && r.Header.Get(revisionHeader) <= statefulRevision:
			w.Header().Set(sessionHeader, rand.Text())
		case session != "" && r.Method == http.MethodDelete:
			levels.Remove(client)
			w.WriteHeader(http.StatusNoContent)
			return
		}
		server := mcp.NewServer(&mcp.Implementation{Name: "belay", Version: "1"}, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{}})
		server.AddReceivingMiddleware(g.passThrough, keepLogLevel(levels, client), g.offer(server, runID, r))
		handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), serverKey{}, server)))
	}
}

// passThrough offers what the agent's servers have besides tools.
func (g *Gateway) passThrough(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if result, err := g.fromServers(ctx, req); result != nil || err != nil {
			return result, err
		}
		result, err := next(ctx, method, req)
		switch hello := result.(type) {
		case *mcp.InitializeResult:
			if err == nil {
				hello.Capabilities, hello.Instructions = g.introduce(ctx)
			}
		case *mcp.DiscoverResult:
			if err == nil {
				hello.Capabilities, hello.Instructions = g.introduce(ctx)
			}
		}
		return result, err
	}
}

// keepLogLevel applies to each call the level that its client has last set, which the older
// revision keeps in a session. The newer one sends it with each request.
//
//nolint:staticcheck // Logs are deprecated, and servers still send them.
func keepLogLevel(levels *lru.Cache[string, string], client string) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			switch req := req.(type) {
			case *mcp.ServerRequest[*mcp.SetLoggingLevelParams]:
				if level := string(req.Params.Level); len(level) <= len("emergency") {
					levels.Add(client, level)
				}
			case *mcp.CallToolRequest:
				if level, ok := levels.Get(client); ok {
					_, _ = next(ctx, "logging/setLevel", &mcp.ServerRequest[*mcp.SetLoggingLevelParams]{
						Session: req.Session, Params: &mcp.SetLoggingLevelParams{Level: mcp.LoggingLevel(level)}})
				}
			}
			return next(ctx, method, req)
		}
	}
}

// offer adds the tools when a request needs them, and not for a handshake.
func (g *Gateway) offer(server *mcp.Server, runID string, r *http.Request) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if !strings.HasPrefix(method, "tools/") {
				return next(ctx, method, req)
			}
			tools := g.tools()
			call, isCall := req.(*mcp.CallToolRequest)
			if !isCall || named(tools, call.Params.Name) == nil {
				tools = g.currentTools(ctx)
			}
			if isCall { // One without routes can still be replayed.
				tools = []*belay.Tool{cmp.Or(named(tools, call.Params.Name), &belay.Tool{Name: call.Params.Name})}
			}
			for _, tool := range tools {
				server.AddTool(g.describe(tool), func(ctx context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					ctx = tracecontext.From(ctx, func(field string) string {
						value, _ := call.Params.Meta[field].(string)
						return value
					})
					tenancy, _ := engine.TenancyOf(r.Context())
					ctx = engine.WithTenancy(ctx, tenancy)
					overheard, passed := g.overhear(ctx, call, tool)
					defer passed()
					step, err := g.call(ctx, runID, overheard, call.Params.Arguments)
					if err != nil {
						return mcpFailure(err), nil
					}
					return g.mcpResult(tool, step, r.Header.Get(revisionHeader)), nil
				})
			}
			return next(ctx, method, req)
		}
	}
}

func (g *Gateway) describe(tool *belay.Tool) *mcp.Tool {
	masker := g.masker
	parameters := map[string]json.RawMessage{}
	_ = json.Unmarshal([]byte(masker.Known(string(tool.Parameters))), &parameters) // Without any, it takes any object.
	parameters["type"] = json.RawMessage(`"object"`)
	if parameters["properties"] == nil {
		parameters["properties"] = json.RawMessage(`{}`)
	}
	described := &mcp.Tool{Name: tool.Name, Description: masker.Known(tool.Description), InputSchema: parameters,
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: tool.Effect == belay.Read, IdempotentHint: tool.Effect == belay.Read || tool.Effect == belay.Idempotent}}
	if output := masker.Known(string(tool.OutputSchema)); outputSchemaOf(tool) != nil && json.Valid([]byte(output)) {
		described.OutputSchema = json.RawMessage(output)
	}
	return described
}

// call replays, joins or makes the call of a slot. It goes on if the client leaves.
func (g *Gateway) call(ctx context.Context, runID string, tool *belay.Tool, arguments json.RawMessage) (state.Step, error) {
	noSlot := "the MCP URL names no run; use /runs/ID/mcp, with the id that the model's base URL has"
	var about route.RunInfo
	if runID != "" {
		r, err := g.host.Enter(ctx, runID)
		if err != nil {
			return state.Step{}, err
		}
		defer r.Leave()
		if about, err = r.About(), r.Forward(); err != nil {
			return state.Step{}, err
		}
		fits, err := matching(r, arguments, leeway{})
		if err != nil {
			return state.Step{}, err
		}
		slot := r.ClaimSlot(func(s state.Step) bool {
			if len(tool.Routes) == 0 {
				return s.Result != nil && engine.AnswersTo(tool.Name, s.Tool) && fits(s)
			}
			own := r.OwnTool(s.Tool) // A call of refund_charge is no slot for charge.
			return own != nil && own.Name == tool.Name && fits(s)
		})
		if slot.InFlight && slot.Claimed() {
			return slot, refusef("step %s is being made inside the agent", slot.ID)
		}
		if slot.Begun() {
			return r.Call(slot.ID, tool)
		}
		noSlot = fmt.Sprintf("the model has not asked for it with these arguments in run %q; "+
			"pass its arguments on unchanged, and send its requests through this gateway under the same run id", runID)
	}
	if len(tool.Routes) == 0 {
		return state.Step{}, refusef("there is no tool named %.100q, or its server is down", tool.Name)
	}
	return g.host.CallAlone(ctx, about, tool, string(arguments), noSlot)
}
