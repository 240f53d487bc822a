package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/route/internal/content"
)

// errSessionOver is the cause of a failure whose request was not accepted
// because its session had ended.
var errSessionOver = errors.New("the session has ended")

// errRejected has the code by which the SDK tells the failure of one request
// from that of its connection.
var errRejected = &jsonrpc.Error{Code: -32005, Message: "rejected by transport"}

// exchange records what became of a request below the SDK, which reports
// neither whether a request left nor the digits of a number in its result.
type exchange struct {
	rules []failure.Rule
	// call is set for a tool call.
	call *sending

	mu       sync.Mutex
	sent     bool
	sendErr  error
	response *jsonrpc.Response
}

type exchangeKey struct{}

func (x *exchange) attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, exchangeKey{}, x)
}

func exchangeOf(ctx context.Context) *exchange {
	if x, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		return x
	}
	return new(exchange)
}

func (x *exchange) record(change func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	change()
}

// outcome returns the result of the latest request as the server wrote it. err
// is what the SDK made of that request.
func (x *exchange) outcome(ctx context.Context, err error) (json.RawMessage, *failure.Error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case x.response != nil && x.response.Error == nil:
		return x.response.Result, nil
	case x.response != nil:
		return nil, x.classify(x.response)
	case x.sendErr != nil:
		return nil, lost(x.sendErr)
	case x.sent:
		return nil, lost(err)
	case ctx.Err() != nil:
		return nil, unsent(ctx.Err())
	}
	return nil, unsent(errSessionOver)
}

func (x *exchange) classify(response *jsonrpc.Response) *failure.Error {
	cause, ok := errors.AsType[*jsonrpc.Error](response.Error)
	if !ok {
		return lost(response.Error)
	}
	body, err := jsonrpc.EncodeMessage(response)
	if err != nil {
		return lost(err)
	}
	failed := failure.Classify(content.Response(body), x.rules...)
	if failed == nil {
		// There is no result to return, whatever a rule says.
		failed = &failure.Error{Class: failure.Permanent, Guessed: true, Message: cause.Message}
	}
	// An error that no rule knows may be a handler's crash in mid-work.
	failed.NotRun = failed.NotRun && !failed.Guessed
	failed.Err = cause
	return failed
}

func unsent(cause error) *failure.Error {
	return &failure.Error{Class: failure.Transient, Rule: "mcp-unsent", NotRun: true, Err: cause}
}

// lost returns the failure in err, or else one with an unknown outcome.
func lost(err error) *failure.Error {
	if failed, ok := errors.AsType[*failure.Error](err); ok {
		return new(*failed)
	}
	return &failure.Error{Class: failure.Transient, Rule: "mcp-no-reply", Err: fmt.Errorf("no usable reply: %w", httpx.WithoutURL(err))}
}

// tap lies between the SDK and a link to the server, and fills in exchanges.
type tap struct {
	sdk.Connection
	inbound *inbound
	awaited sync.Map // jsonrpc.ID to *exchange
}

func (t *tap) Connect(context.Context) (sdk.Connection, error) { return t, nil }

func (t *tap) Write(ctx context.Context, message jsonrpc.Message) error {
	x := new(exchange)
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if request.Method == "tools/list" {
			request.Params = bytes.Replace(request.Params, []byte(emptyCursor), nil, 1)
		}
		x = exchangeOf(ctx)
		x.record(func() { x.sent, x.sendErr, x.response = true, nil, nil })
		t.awaited.Store(request.ID, x)
		context.AfterFunc(ctx, func() { t.awaited.Delete(request.ID) })
	}
	if err := t.Connection.Write(ctx, message); err != nil {
		if err == io.EOF { //nolint:errorlint // Bare, it is how the older transport declines to write.
			err = unsent(errSessionOver)
		}
		x.record(func() { x.sendErr = err })
		return fmt.Errorf("%w: %w", errRejected, err)
	}
	return nil
}

// Read gives the SDK only responses.
func (t *tap) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		message, err := t.Connection.Read(ctx)
		switch message := message.(type) {
		case *jsonrpc.Request:
			t.inbound.handle(message)
			continue
		case *jsonrpc.Response:
			if awaited, ok := t.awaited.LoadAndDelete(message.ID); ok {
				x := awaited.(*exchange)
				x.record(func() { x.response = message })
			}
		}
		return message, err
	}
}

// output quotes the end of what a program has printed, to follow a message.
func (t *tap) output() string {
	if t == nil {
		return ""
	}
	if program, ok := t.Connection.(*process); ok {
		if text := program.printed.String(); text != "" {
			return "; it last printed:\n" + text
		}
	}
	return ""
}
