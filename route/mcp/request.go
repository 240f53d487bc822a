package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/mask"
)

const maxInstructions = 16 << 10

// errTapped stands in for a result that the tap has, and the SDK is not to keep.
var errTapped = errors.New("the result is in its exchange")

// About is what a server says of itself when it connects.
type About struct {
	// Instructions tell a model how to use the server. They are cut to 16 KiB.
	Instructions string
	// These say what it offers besides tools.
	Resources, Prompts, Completions, Logging bool
}

// About returns what the server says of itself, and connects first if need be. It is for programs that
// relay the server, as the gateway does.
func (s *Server) About(ctx context.Context) (About, error) {
	c, failed := s.session(ctx)
	if failed != nil {
		return About{}, failed
	}
	return c.about(), nil
}

// Name returns [Config.Name].
func (s *Server) Name() string { return s.config.Name }

func (c *session) about() (about About) {
	hello := c.client.InitializeResult()
	if !c.server.config.NoInstructions {
		about.Instructions = mask.Cut(c.server.hide(strings.TrimSpace(hello.Instructions)), maxInstructions)
	}
	if offers := hello.Capabilities; offers != nil {
		about.Resources, about.Prompts = offers.Resources != nil, offers.Prompts != nil
		about.Completions, about.Logging = offers.Completions != nil, offers.Logging != nil //nolint:staticcheck // Servers still log.
	}
	return about
}

// Request makes a request that changes nothing, and returns its result with the server's own credentials masked.
// The method is resources/list, resources/templates/list, resources/read, prompts/list, prompts/get or
// completion/complete. The error is a [*failure.Error], which wraps the server's JSON-RPC error if it sent one.
//
// Like [Server.About], it is for programs that relay the server. Nothing is journaled or retried.
func (s *Server) Request(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	send := requests[method]
	if send == nil {
		return nil, s.notRun(failure.InvalidRequest, nil, "is not sent %.100q; call a tool through its route", method)
	}
	var result json.RawMessage
	err := s.use(ctx, func(c *session) (failed *failure.Error) {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		x := new(exchange)
		err := send(x.attach(ctx), c.client, params)
		if unfit, ok := err.(unfitParams); ok { //nolint:errorlint // It is never wrapped.
			return s.notRun(failure.InvalidRequest, unfit, "is not sent %s: %v", method, unfit)
		}
		if result, failed = x.outcome(ctx, err); failed != nil {
			failed.Message = s.say("failed: %v", failed)
		} else if gjson.GetBytes(result, "resultType").Str == "input_required" {
			failed = s.notRun(failure.Permanent, nil, "needs more input for %s, which only the call of a tool can be given", method)
		}
		return failed
	})
	if err != nil {
		return nil, err
	}
	return json.RawMessage(s.hide(string(result))), nil
}

type request func(context.Context, *sdk.ClientSession, json.RawMessage) error

var requests = map[string]request{
	"resources/list":           through((*sdk.ClientSession).ListResources),
	"resources/templates/list": through((*sdk.ClientSession).ListResourceTemplates),
	"resources/read":           through((*sdk.ClientSession).ReadResource),
	"prompts/list":             through((*sdk.ClientSession).ListPrompts),
	"prompts/get":              through((*sdk.ClientSession).GetPrompt),
	"completion/complete":      through((*sdk.ClientSession).Complete),
}

type unfitParams struct{ error }

func through[Params, Result any](send func(*sdk.ClientSession, context.Context, *Params) (Result, error)) request {
	return func(ctx context.Context, client *sdk.ClientSession, raw json.RawMessage) error {
		params := new(Params)
		if len(raw) > 0 {
			if err := json.Unmarshal(raw, params); err != nil {
				return unfitParams{fmt.Errorf("its parameters do not fit: %w", err)}
			}
		}
		_, err := send(client, ctx, params)
		return err
	}
}

// uncached stops the SDK from caching results. The tap would not see a cached one.
func uncached(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, req)
		if listed, ok := result.(*sdk.ListToolsResult); ok && listed != nil {
			listed.TTLMs = 0 // The SDK needs the tools, for the arguments that go into headers.
		} else if err == nil && requests[method] != nil {
			return nil, errTapped
		}
		return result, err
	}
}
