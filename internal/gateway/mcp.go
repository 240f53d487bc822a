package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// mcpHandler offers the gateway's tools. It keeps no sessions, so either revision of
// the protocol can reach any gateway with any request.
func (g *Gateway) mcpHandler() func(http.ResponseWriter, *http.Request, string) {
	type serverKey struct{}
	handler := mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		server, _ := r.Context().Value(serverKey{}).(*mcp.Server)
		return server
	}, &mcp.StreamableHTTPOptions{Stateless: true, MaxRequestBodyBytes: maxBody,
		DisableLocalhostProtection: true}) // The server in front checks the host, by its own settings.

	return func(w http.ResponseWriter, r *http.Request, runID string) {
		g.host.HeardMCP(runID)
		server := mcp.NewServer(&mcp.Implementation{Name: "belay", Version: "1"},
			&mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
		server.AddReceivingMiddleware(g.offer(server, runID, r.Header))
		handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), serverKey{}, server)))
	}
}

// offer adds the tools when a request needs them, and not for a handshake.
func (g *Gateway) offer(server *mcp.Server, runID string, header http.Header) mcp.Middleware {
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
					tenancy, _ := g.tenancyOf(header) // It has been checked.
					ctx = engine.WithTenancy(ctx, tenancy)
					return g.mcpResult(g.call(ctx, runID, tool, call.Params.Arguments)), nil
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
	return &mcp.Tool{Name: tool.Name, Description: masker.Known(tool.Description), InputSchema: parameters,
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: tool.Effect == belay.Read, IdempotentHint: tool.Effect == belay.Read || tool.Effect == belay.Idempotent}}
}

// call replays, joins or makes the call of a slot. It goes on if the client leaves.
func (g *Gateway) call(ctx context.Context, runID string, tool *belay.Tool, arguments json.RawMessage) (state.Step, error) {
	noSlot := "the MCP URL names no run; use /runs/ID/mcp, with the id that the model's base URL has"
	var about route.Run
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

// mcpResult reports every failure as isError, whose text reaches the model in all clients.
func (g *Gateway) mcpResult(call state.Step, err error) *mcp.CallToolResult {
	var result *model.Result
	if err == nil {
		result = g.word(call)
	} else {
		_, _, message := describe(err)
		result = &model.Result{Text: "belay: " + message, IsError: true}
	}
	content := []mcp.Content{&mcp.TextContent{Text: result.Text}}
	for _, media := range result.Media {
		switch kind, _, _ := strings.Cut(media.Type, "/"); kind {
		case "image":
			content = append(content, &mcp.ImageContent{MIMEType: media.Type, Data: media.Data})
		case "audio":
			content = append(content, &mcp.AudioContent{MIMEType: media.Type, Data: media.Data})
		default:
			content = append(content, &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "belay:result", MIMEType: media.Type, Blob: media.Data}})
		}
	}
	return &mcp.CallToolResult{Content: content, IsError: result.IsError}
}
