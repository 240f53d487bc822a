package contender

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/bench/faults/task"
	"github.com/belay/belay/gateway"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/openai"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/mcp"
)

// openGateway puts an unmodified agent behind the gateway, which is told what Belay's own loop is. The two
// share a process, so a kill ends both. An agent that fails is started again, as often as in retryRun.
func openGateway(ctx context.Context, c *clients) (Contender, error) {
	rt, err := openRuntime(ctx, c)
	if err != nil {
		return nil, err
	}
	g, err := gateway.New(gateway.Config{Runtime: rt, Agent: describe(c)})
	if err != nil {
		return nil, err
	}
	server := httptest.NewServer(g)
	llm, err := openai.Chat(model.Config{Model: "scripted", BaseURL: c.Primary + "/v1", HTTPClient: &http.Client{Transport: g}})
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, job Job) (Outcome, error) {
		id := task.Order(job.Run)
		for start := 1; ; start++ {
			result, err := g.Run(ctx, id, func(ctx context.Context) error { return unmodified(ctx, llm, server.URL+"/runs/"+id+"/mcp", job.Run) })
			paused, isPaused := errors.AsType[*belay.PausedError](err)
			switch {
			case err == nil:
				return Outcome{Run: job.Run, Status: Done}, nil
			case result == nil && isPaused: // It had paused before a kill.
				return Outcome{Run: job.Run, Status: Paused, Reason: paused.Reason}, nil
			case result == nil || result.Status != belay.StatusFailed || start == attempts:
				return judgeUnfinished(job.Run, result, err)
			}
		}
	}, nil
}

// unmodified is an agent with one model and one MCP server. It has no retries, keys, checks or
// refund of its own, and fails unless the order is fulfilled.
func unmodified(ctx context.Context, llm model.Model, mcpURL string, run int) error {
	tools, err := mcp.New(mcp.Config{Name: "shop", URL: mcpURL})
	if err != nil {
		return err
	}
	defer tools.Close()
	answer, err := loop{
		tell: true,
		ask:  func(request *model.Request) (*model.Answer, error) { return ask(ctx, llm, request) },
		call: func(call model.Call) (string, error) {
			result, err := tools.Route(call.Name).Call(ctx, route.Call{Arguments: json.RawMessage(call.Arguments)})
			return result.Text, err
		},
	}.converse(run)
	if err == nil && !strings.HasPrefix(answer, task.Done) {
		return errors.New("the model said: " + answer)
	}
	return err
}
