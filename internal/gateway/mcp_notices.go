package gateway

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/route"
)

const (
	// maxNotices is how many reports of progress and log messages wait for a client. Further ones are
	// dropped, because a slow client must not hold up a connection that others share.
	maxNotices = 256
	maxNotice  = 64 << 10
)

// notices passes on to a client what an MCP server says during one call.
type notices struct {
	request *mcp.CallToolRequest
	masker  *mask.Masker
	waiting chan func(context.Context)
	// done is the latest progress, which may only rise, also when the call is sent again.
	done float64
}

// overhear returns a copy of a tool whose progress and logs go to the client. The function passed returns
// once they have all gone, so that the result comes last.
func (g *Gateway) overhear(ctx context.Context, request *mcp.CallToolRequest, tool *belay.Tool) (_ *belay.Tool, passed func()) {
	n := &notices{request: request, masker: g.masker, waiting: make(chan func(context.Context), maxNotices), done: math.Inf(-1)}
	tool = new(*tool)
	tool.Routes = slices.Clone(tool.Routes)
	for i, r := range tool.Routes {
		if strings.HasPrefix(r.Info().Server, "mcp:") {
			tool.Routes[i] = overheard{r, n}
		}
	}
	over, gone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(gone)
		for !isClosed(over) || len(n.waiting) > 0 {
			select {
			case send := <-n.waiting:
				send(ctx)
			case <-over:
			}
		}
	}()
	return tool, func() {
		close(over)
		<-gone
	}
}

func (n *notices) queue(send func(context.Context)) {
	select {
	case n.waiting <- send:
	default:
	}
}

func (n *notices) progress(p route.Progress) {
	token := n.request.Params.GetProgressToken()
	if token == nil || len(p.Message) > maxNotice {
		return
	}
	n.queue(func(ctx context.Context) {
		if p.Done > n.done {
			n.done = p.Done
			_ = n.request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: p.Done, Total: p.Total, Message: n.masker.All(p.Message)})
		}
	})
}

//nolint:staticcheck // Logs are deprecated, and servers still send them.
func (n *notices) log(l route.Log) {
	if len(l.Level)+len(l.Logger)+len(l.Data) > maxNotice {
		return
	}
	n.queue(func(ctx context.Context) {
		masked := n.masker.All(string(l.Data))
		params := &mcp.LoggingMessageParams{Level: mcp.LoggingLevel(l.Level), Logger: n.masker.All(l.Logger), Data: masked}
		if json.Valid([]byte(masked)) {
			params.Data = json.RawMessage(masked)
		}
		_ = n.request.Session.Log(ctx, params)
	})
}

// overheard is a route whose notices are passed on.
type overheard struct {
	route.Route
	notices *notices
}

func (o overheard) Call(ctx context.Context, call route.Call) (route.Result, error) {
	extend := call.Progress
	call.Log, call.Progress = o.notices.log, func(p route.Progress) {
		if o.notices.progress(p); extend != nil {
			extend(p)
		}
	}
	return o.Route.Call(ctx, call)
}
