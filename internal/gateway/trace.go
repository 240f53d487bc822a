package gateway

import (
	"cmp"
	"context"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/spans"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// programTrace is the span from [Gateway.Begin] to [Gateway.End], with its context.
type programTrace struct {
	ctx  context.Context
	span *spans.Span
}

// UnderProgram returns ctx under the span of the program's run, if it has one. So are
// the requests that name no span themselves.
func (g *Gateway) UnderProgram(ctx context.Context) context.Context {
	if trace := g.trace.Load(); trace != nil {
		return tracecontext.Over(ctx, trace.ctx)
	}
	return ctx
}

func (g *Gateway) endTrace(result *belay.Result, err error) {
	trace := g.trace.Load()
	if trace == nil {
		return
	}
	if result != nil {
		trace.span.Record(&event.Event{Type: event.Ended, Status: event.Status(result.Status), Output: result.Output, Reason: result.Reason})
		trace.span.RunCost(result.Cost)
	}
	trace.span.End(err)
}

// outline returns the text, calls and results of the request, for a span that holds content.
func (m *relay) outline() *model.Request {
	req := &model.Request{Instructions: m.req.System + textOf(gjson.Get(m.req.Body, "system")) + textOf(gjson.Get(m.req.Body, "instructions"))}
	req.Tools = lists.Map(m.req.Tools, func(name string) model.Tool { return model.Tool{Name: name} })
	for _, item := range m.items {
		message := model.Message{Role: model.Role(gjson.Get(item.Raw, "role").Str), Parts: []model.Part{{Text: itemText(item)}}}
		switch {
		case item.Role == wire.Result:
			message = model.Message{Role: model.ToolResults, Parts: []model.Part{{Result: &model.Result{CallID: item.Calls[0], Text: item.Text}}}}
		case item.Role == wire.User:
			message = model.Message{Role: model.User, Parts: []model.Part{{Text: item.Text}}}
		case item.Role == wire.Assistant:
			message.Role = model.Assistant
			for _, id := range item.Calls {
				call := m.CallByID(id)
				message.Parts = append(message.Parts, model.Part{Call: &model.Call{ID: id, Name: call.Tool, Arguments: call.Arguments.Text}})
			}
		case message.Role == "":
			continue
		}
		req.Messages = append(req.Messages, message)
	}
	return req
}

// itemText returns the text of an item that is neither a user's message nor a result.
func itemText(item wire.Item) string {
	return cmp.Or(item.Text, textOf(gjson.Get(item.Raw, "content")))
}

// textOf reads content that is a string or a list of blocks.
func textOf(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var text strings.Builder
	for _, block := range content.Array() {
		text.WriteString(block.Get("text").Str)
	}
	return text.String()
}
