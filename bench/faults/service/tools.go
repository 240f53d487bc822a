package service

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/bench/faults/task"
)

const invalidArguments = "Invalid arguments: the required property 'order' is missing or names no order."

// result is what a tool returns. A write's holds the number of its effect.
func result(run, index, receipt int) []byte {
	text := fmt.Appendf(nil, `{"order":%q,`, task.Order(run))
	if receipt > 0 {
		text = fmt.Appendf(text, `"id":"%d-%d-%d",`, run, index, receipt)
	}
	return append(append(text, task.Calls[index].Reply...), '}')
}

// parse reads a REST call, and answers it if it is wrong. Such a call draws no fault,
// so that a contender that catches bad arguments itself meets the same ones.
func (h *host) parse(w http.ResponseWriter, r *http.Request, body []byte) (run, index int, ok bool) {
	index = task.Index(r.PathValue("name"))
	run, ok = task.RunOf(gjson.GetBytes(body, "order").Str)
	if ok = ok && index >= 0; !ok && !h.turnsAway(w, r) {
		refuse(w, http.StatusBadRequest, invalidArguments)
	}
	return run, index, ok
}

func (h *host) serveTool(w http.ResponseWriter, r *http.Request, body []byte) {
	if run, index, ok := h.parse(w, r, body); ok {
		f, receipt := h.receive(run, call{tool, index}, r.Header.Get("Idempotency-Key"))
		if h.ledger.declines(run, index) && f.worked() {
			decline(w, r, f)
			return
		}
		deliver(w, r, f, jsonType, result(run, index, receipt))
	}
}

// decline refuses a shipment. A fault that would have spoilt the reply loses it.
func decline(w http.ResponseWriter, r *http.Request, f fault) {
	switch f {
	case none:
		refuse(w, http.StatusUnprocessableEntity, task.Declined)
	case cutStream:
		deliver(w, r, lostReply, "", nil)
	default:
		deliver(w, r, f, "", nil)
	}
}

func (h *host) serveCheck(w http.ResponseWriter, r *http.Request, body []byte) {
	if run, index, ok := h.parse(w, r, body); ok {
		f, receipt := h.receive(run, call{check, index}, "")
		deliverFinding(w, r, f, run, index, receipt)
	}
}

func (h *host) serveAudit(w http.ResponseWriter, r *http.Request, body []byte) {
	if run, index, ok := h.parse(w, r, body); ok {
		deliverFinding(w, r, none, run, index, h.ledger.audit(run, index))
	}
}

func deliverFinding(w http.ResponseWriter, r *http.Request, f fault, run, index, receipt int) {
	if f == none && receipt == 0 {
		refuse(w, http.StatusNotFound, "Not found.")
		return
	}
	deliver(w, r, f, jsonType, result(run, index, receipt))
}

// resultKey passes the ledger's answer to the MCP server's handler.
type resultKey struct{}

func newMCPHandler() *mcp.StreamableHTTPHandler {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"},
		&mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	for _, t := range task.Tools {
		server.AddTool(&mcp.Tool{Name: t.Name, Description: t.Description, InputSchema: task.Parameters},
			func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				text, ok := ctx.Value(resultKey{}).(string)
				if !ok {
					text = invalidArguments
				}
				return &mcp.CallToolResult{IsError: !ok, Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
			})
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
}

// serveMCP puts the faults between the client and the SDK's server, where a proxy's would be.
func (h *host) serveMCP(w http.ResponseWriter, r *http.Request, body []byte) {
	r.Body = io.NopCloser(bytes.NewReader(body))
	params := gjson.GetBytes(body, "params")
	index := task.Index(params.Get("name").Str)
	run, ok := task.RunOf(params.Get("arguments.order").Str)
	if !ok || index < 0 {
		if !h.turnsAway(w, r) {
			h.mcp.ServeHTTP(w, r)
		}
		return
	}
	f, receipt := h.receive(run, call{tool, index}, params.Get("arguments."+task.KeyArg).Str)
	reply := httptest.NewRecorder()
	if f.worked() {
		h.mcp.ServeHTTP(reply, r.WithContext(context.WithValue(r.Context(), resultKey{}, string(result(run, index, receipt)))))
	}
	deliver(w, r, f, jsonType, reply.Body.Bytes())
}
