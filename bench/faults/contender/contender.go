// Package contender holds the ways of doing the task that are compared.
//
// All use the same clients, Belay's adapters, which send once and never retry. So
// their requests are the same bytes, each is told as well as any other what went wrong,
// and they differ only in what they do about it.
package contender

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/bench/faults/task"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/openai"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/mcp"
	"github.com/belay/belay/route/rest"
)

// The contenders' names.
const (
	NoRetry    = "no_retry"
	RetryRun   = "retry_run"
	FeedErrors = "feed_errors"
	DBOS       = "dbos"
	Belay      = "belay"
	Gateway    = "gateway"
)

// Names lists the contenders.
var Names = []string{NoRetry, RetryRun, FeedErrors, DBOS, Belay, Gateway}

// Config says who is to work, and where.
type Config struct {
	Name string
	// Primary and Fallback are the hosts' URLs.
	Primary, Fallback string
	// Keys says that the services honour idempotency keys.
	Keys bool
	// NoChecks withholds the services' way to look a write up.
	NoChecks bool
	// Dir survives a kill, and holds the contender's database if it has one.
	Dir string
	// Settle has Belay's pauses settled from the services' books, as an operator would.
	Settle bool
}

// Job is one delivery of a run. Like a queue, the harness delivers a run again if the
// worker dies before it has reported.
type Job struct {
	Run         int
	Redelivered bool
}

// Status is how a contender says that a run has ended. An order that it has refunded is done.
type Status string

// The statuses.
const (
	Done   Status = "done"
	Paused Status = "paused"
	Failed Status = "failed"
)

// Outcome is a contender's own word on a run.
type Outcome struct {
	Run    int
	Status Status
	Reason string
	// Settled counts the pauses that were settled on the way.
	Settled int
}

// Contender takes a run as far as it can. It is safe for concurrent use. An error is
// trouble with the benchmark, and no outcome of the run.
type Contender func(context.Context, Job) (Outcome, error)

// Open readies a contender. There is no closing it: it lasts until its process is killed.
func Open(ctx context.Context, config Config) (Contender, error) {
	c, err := dial(config)
	if err != nil {
		return nil, err
	}
	switch config.Name {
	case NoRetry:
		return plain(c, noRetry), nil
	case RetryRun:
		return plain(c, retryRun), nil
	case FeedErrors:
		return plain(c, feedErrors), nil
	case DBOS:
		return openDBOS(ctx, c)
	case Belay:
		return openBelay(ctx, c)
	case Gateway:
		return openGateway(ctx, c)
	}
	return nil, fmt.Errorf("there is no contender %q; choose among %v", config.Name, Names)
}

// judge reads a run's final answer, or the error that ended it or its refund.
func judge(run int, answer string, err error) Outcome {
	switch {
	case err != nil:
		return Outcome{Run: run, Status: Failed, Reason: err.Error()}
	case !strings.HasPrefix(answer, task.Done) && !strings.HasPrefix(answer, task.Unshipped):
		return Outcome{Run: run, Status: Failed, Reason: "the model said: " + answer}
	}
	return Outcome{Run: run, Status: Done}
}

// clients are the ways to the services, the primary first.
type clients struct {
	Config
	models []model.Model
	tools  [len(task.Tools) + 1]struct { // By their place in [task.Calls].
		routes       []route.Route
		check, audit route.Route
	}
}

func dial(config Config) (*clients, error) {
	c := &clients{Config: config}
	server, err := mcp.New(mcp.Config{Name: "shop", URL: config.Primary + "/mcp"})
	if err != nil {
		return nil, err
	}
	var errs []error
	for _, host := range []string{config.Primary, config.Fallback} {
		m, err := openai.Chat(model.Config{Model: "scripted", BaseURL: host + "/v1", Limits: model.Limits{Timeout: task.Timeout}})
		c.models, errs = append(c.models, m), append(errs, err)
	}
	post := func(url string) route.Route {
		r, err := rest.New(rest.Config{URL: url})
		errs = append(errs, err)
		return r
	}
	for i, t := range task.Calls {
		var primary route.Route
		switch {
		case !t.MCP:
			primary = post(config.Primary + "/tools/" + t.Name)
		case t.Write && config.Keys:
			primary, _ = route.Map(server.Route(t.Name), route.Mapping{KeyArg: task.KeyArg})
		default:
			primary = server.Route(t.Name)
		}
		c.tools[i].routes = []route.Route{primary, post(config.Fallback + "/tools/" + t.Name)}
		if i == task.Refund { // An undo of Belay's has one route, so everybody's has.
			c.tools[i].routes = c.tools[i].routes[1:]
		}
		if t.Write && !config.NoChecks {
			c.tools[i].check, c.tools[i].audit = post(config.Fallback+"/checks/"+t.Name), post(config.Fallback+"/audit/"+t.Name)
		}
	}
	return c, errors.Join(errs...)
}
