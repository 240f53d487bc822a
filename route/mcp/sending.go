package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/tracecontext"
)

// maxRefused is how many unanswered questions one request keeps track of.
const maxRefused = 16

// sending is one tools/call request. While it is in flight, the lock of its [inbound] guards it.
type sending struct {
	*dialogue
	number int64
	// refused holds the questions that may have come from this request, and got no answer.
	refused []*interruption
	// answered is set once the server has been given an answer during this request.
	answered bool
}

// interrupt returns the answer to a question in mid-call, or else notes the question.
func (s *sending) interrupt(asked *interruption) json.RawMessage {
	if !s.mayAsk() {
		return nil
	}
	// A server that goes on after one refusal must not be given a yes for what it does next.
	if !asked.ambiguous && !slices.ContainsFunc(s.refused, func(earlier *interruption) bool { return !earlier.ambiguous }) {
		if answer := s.unused.take(asked.elicitation); answer != nil {
			s.answered = true
			return answer
		}
	}
	if len(s.refused) < maxRefused {
		s.refused = append(s.refused, asked)
	}
	return nil
}

// send returns the result as the server wrote it.
func (s *sending) send(ctx context.Context) (result json.RawMessage, failed *failure.Error) {
	attempted := false
	err := s.server.use(ctx, func(c *session) *failure.Error {
		name, failed := s.name(ctx, c)
		if failed != nil {
			return failed
		}
		result, failed = s.sendOn(ctx, c, name)
		attempted = failed == nil || !errors.Is(failed, errSessionOver)
		return failed
	})
	if failed = failure.FromError(err); failed != nil && !attempted {
		return nil, httpx.AllowFallback(failed)
	}
	if failed != nil && s.provesNotRun(failed) {
		failed.NotRun = true
	}
	return result, failed
}

func (s *sending) sendOn(ctx context.Context, c *session, name string) (json.RawMessage, *failure.Error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	seats := int64(1)
	if s.alone { // Otherwise its answer could go to the equal question of another call.
		seats = allSeats
	}
	if err := c.seats.Acquire(ctx, seats); err != nil {
		return nil, unsent(err)
	}
	defer c.seats.Release(seats)
	if s.call.Log != nil {
		c.askForLogs(ctx)
	}
	defer c.link.inbound.track(s)()

	x := &exchange{rules: s.call.Rules, call: s}
	_, err := c.client.CallTool(x.attach(ctx), s.params(ctx, c, name))
	result, failed := x.outcome(ctx, err)
	if failed != nil && failed.Message == "" {
		failed.Message = c.server.say("failed: %v%s", failed, c.link.output())
		if ctx.Err() == nil {
			// The server may be gone. The next call finds out by listing its
			// tools, which is safe to fail, unlike a call.
			c.forgetTools()
		}
	}
	return result, failed
}

func (s *sending) params(ctx context.Context, c *session, name string) *sdk.CallToolParams {
	params := &sdk.CallToolParams{Meta: sdk.Meta{}, Name: name, Arguments: s.call.Arguments}
	// A server prefers _meta to a header, so this leaves out what the configured headers say.
	for field, value := range tracecontext.Fields(ctx, func(field string) bool { return s.server.header.Values(field) != nil }) {
		params.Meta[field] = value
	}
	if s.call.Progress != nil {
		params.SetProgressToken(s.number)
	}
	if c.stateless() && s.call.Log != nil && c.about().Logging {
		params.Meta[sdk.MetaKeyLogLevel] = allLogs //nolint:staticcheck // Servers still log.
	}
	if c.stateless() && s.mayAsk() {
		// Only here does the page that a server names outlast the request, so only here is one asked for.
		params.Meta[sdk.MetaKeyClientCapabilities] = json.RawMessage(`{"elicitation":{"form":{},"url":{}}}`)
	}
	if s.round == nil {
		return params
	}
	params.RequestState, params.InputResponses = s.round.State, sdk.InputResponseMap{}
	for key, raw := range s.round.Responses {
		response := &sdk.ElicitResult{Action: "accept"}
		_ = schema.Unmarshal(raw, response) // The server checks the content.
		params.InputResponses[key] = response
	}
	return params
}
