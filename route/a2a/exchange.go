package a2a

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
)

// exchange is the HTTP transport of one request. It keeps the response, of which
// the SDK would drop the headers, an error's body and a number's last digits.
type exchange struct {
	agent    *agent
	response failure.Response
}

func (x *exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set(sdk.SvcParamVersion, string(sdk.Version))
	maps.Copy(req.Header, x.agent.header)
	if query := x.agent.url.RawQuery; req.URL.RawQuery == "" {
		req.URL.RawQuery = query
	} else if query != "" && query != req.URL.RawQuery {
		req.URL.RawQuery += "&" + query
	}
	resp, err := x.agent.client.Transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	body, err := httpx.ReadBody(resp)
	if err != nil && resp.StatusCode < http.StatusMultipleChoices {
		return nil, err
	}
	x.response = failure.Response{From: failure.Tool, Status: resp.StatusCode, Header: resp.Header, Body: body}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

// ask makes one request of the agent, and returns its result as it was written.
func (a *agent) ask(ctx context.Context, rules []failure.Rule, request func(a2aclient.Transport, *endpoint) error) (gjson.Result, *failure.Error) {
	to, failed := a.locate(ctx)
	if failed != nil {
		return gjson.Result{}, failed
	}
	if err := ctx.Err(); err != nil {
		return gjson.Result{}, allowFallback(&failure.Error{Rule: "a2a-unsent", Err: err})
	}
	x := &exchange{agent: a}
	client := httpx.Through(a.client, x)
	transport, root := a2aclient.NewJSONRPCTransport(to.url.String(), client), "result"
	if to.rest {
		transport, root = a2aclient.NewRESTTransport(to.url, client), "@this"
	}
	if err := request(transport, to); err != nil {
		if failed = x.classify(err, rules); failed.Class == failure.Transient {
			a.endpoint.Store(nil) // the agent may have moved
		}
		return gjson.Result{}, failed
	}
	return gjson.GetBytes(x.response.Body, root), nil
}

func (a *agent) sendMessage(ctx context.Context, message *sdk.Message, rules []failure.Rule) (answer, *failure.Error) {
	var got answer
	raw, failed := a.ask(ctx, rules, func(transport a2aclient.Transport, to *endpoint) error {
		result, err := transport.SendMessage(ctx, nil, &sdk.SendMessageRequest{
			Tenant: to.tenant, Message: message, Config: &sdk.SendMessageConfig{ReturnImmediately: true},
		})
		got.task, _ = result.(*sdk.Task)
		got.message, _ = result.(*sdk.Message)
		if err == nil && got.message == nil && (got.task == nil || got.task.ID == "") {
			return errors.New("it names no task")
		}
		return err
	})
	if got.raw = raw.Get("task"); got.task == nil {
		got.raw = raw.Get("message")
	}
	return got, failed
}

func (a *agent) getTask(ctx context.Context, id sdk.TaskID, rules []failure.Rule) (answer, *failure.Error) {
	var task *sdk.Task
	raw, failed := a.ask(ctx, rules, func(transport a2aclient.Transport, to *endpoint) (err error) {
		task, err = transport.GetTask(ctx, nil, &sdk.GetTaskRequest{Tenant: to.tenant, ID: id})
		if err == nil && (task == nil || task.ID != id) {
			return errors.New("it is not the task that was asked for")
		}
		return err
	})
	return answer{task: task, raw: raw}, failed
}
