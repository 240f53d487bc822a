package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/route"
)

const (
	// maxSending is how many replies to a server's requests may be on their way, and maxWaiting how many may wait
	// behind those. Pings have as many again, so that a flood of them crowds out nothing else.
	maxSending, maxWaiting = 16, 1024
	replyTimeout           = 10 * time.Second
	maxRequestID           = 1 << 10
)

// inbound handles the requests and notifications of a server. The SDK would start a goroutine
// for each request and queue each notification, without bound.
type inbound struct {
	link           sdk.Connection
	onToolsChanged func()

	mu             sync.Mutex
	pings, replies outbox
	// calls holds the tool calls in flight, by their numbers.
	calls map[int64]*sending
	// count numbers both calls and questions.
	count int64
}

func newInbound(link sdk.Connection, onToolsChanged func()) *inbound {
	return &inbound{link: link, onToolsChanged: onToolsChanged, calls: map[int64]*sending{}}
}

// track notes a call as in flight, until done is called.
func (in *inbound) track(s *sending) (done func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.count++
	s.number, in.calls[in.count] = in.count, s
	return func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		delete(in.calls, s.number)
	}
}

// handle does not block, since responses wait behind it.
func (in *inbound) handle(request *jsonrpc.Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case request.Method == "notifications/tools/list_changed":
		in.onToolsChanged()
	case request.Method == "notifications/progress":
		in.progress(gjson.ParseBytes(request.Params))
	case request.Method == "notifications/message":
		in.log(request)
	case !request.IsCall():
	case request.Method == "ping":
		in.reply(&in.pings, &jsonrpc.Response{ID: request.ID, Result: json.RawMessage("{}")})
	case request.Method == elicitMethod:
		in.reply(&in.replies, in.elicit(request))
	default:
		in.reply(&in.replies, &jsonrpc.Response{ID: request.ID, Error: &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "the client does not support this"}})
	}
}

func (in *inbound) progress(params gjson.Result) {
	if s := in.calls[params.Get("progressToken").Int()]; s != nil && s.call.Progress != nil {
		s.call.Progress(route.Progress{Done: params.Get("progress").Num, Total: params.Get("total").Num, Message: s.server.hide(params.Get("message").Str)})
	}
}

// log drops a message that may belong to several calls, because they may be those of different tenants.
func (in *inbound) log(request *jsonrpc.Request) {
	if calls, _ := in.sources(request); len(calls) == 1 && calls[0].call.Log != nil {
		params := gjson.Parse(calls[0].server.hide(string(request.Params)))
		calls[0].call.Log(route.Log{Level: params.Get("level").Str, Logger: params.Get("logger").Str, Data: json.RawMessage(params.Get("data").Raw)})
	}
}

// sources returns the calls that a message may belong to. Only a call's own stream says which one it is.
func (in *inbound) sources(request *jsonrpc.Request) (calls []*sending, onOwnStream bool) {
	x, onOwnStream := request.Extra.(*exchange)
	switch {
	case !onOwnStream:
		return slices.Collect(maps.Values(in.calls)), false
	case x.call != nil && in.calls[x.call.number] != nil:
		return []*sending{x.call}, true
	}
	return nil, true
}

// elicit gives a server the answer that a person has left for its question, or else an error.
//
// The action "cancel" would say that the person has dismissed the question, and many servers
// go on with a default after it. An error stops most of them where they are.
func (in *inbound) elicit(request *jsonrpc.Request) *jsonrpc.Response {
	in.count++
	asked := &interruption{refusal: fmt.Sprintf("the question cannot be answered during this call (Belay's question %d)", in.count)}
	if json.Unmarshal(request.Params, &asked.elicitation) != nil {
		return &jsonrpc.Response{ID: request.ID, Error: &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "this is no elicitation"}}
	}
	calls, onOwnStream := in.sources(request)
	asked.onOwnStream, asked.ambiguous = onOwnStream, len(calls) > 1
	for _, call := range calls {
		if answer := call.interrupt(asked); answer != nil {
			return &jsonrpc.Response{ID: request.ID, Result: answer}
		}
	}
	return &jsonrpc.Response{ID: request.ID, Error: &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: asked.refusal}}
}

// outbox holds replies that have yet to be sent.
type outbox struct {
	waiting []*jsonrpc.Response
	senders int
}

// reply queues a response if there is room. A server that asks faster than it listens goes without.
func (in *inbound) reply(box *outbox, response *jsonrpc.Response) {
	if id, _ := response.ID.Raw().(string); len(id) > maxRequestID || len(box.waiting) >= maxWaiting {
		return
	}
	if box.waiting = append(box.waiting, response); box.senders < maxSending {
		box.senders++
		go in.empty(box)
	}
}

func (in *inbound) empty(box *outbox) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(box.waiting) > 0 {
		response := box.waiting[0]
		box.waiting = box.waiting[1:]
		in.mu.Unlock()
		ctx, cancel := context.WithTimeout(context.Background(), replyTimeout)
		_ = in.link.Write(ctx, response)
		cancel()
		in.mu.Lock()
	}
	box.senders--
}
