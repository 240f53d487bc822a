package contender

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/belay/belay/bench/faults/task"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// The budget and the pace are Belay's defaults.
const (
	attemptsPerRoute = 4
	attempts         = 2 * attemptsPerRoute
	backoffBase      = 250 * time.Millisecond
)

// errand is one run in one process, for the contenders other than Belay. Its methods
// make one attempt. Attempts count from 0 and take the routes in turn, which gets past
// an outage at once.
type errand struct {
	*clients
	run int
	// doubted marks the writes that may have run without this process hearing of it.
	doubted [len(task.Tools) + 1]bool
	// settles is when the last write that timed out is sure to show in its check.
	settles time.Time
}

func newErrand(c *clients, job Job) *errand {
	e := &errand{clients: c, run: job.Run}
	for i := range e.doubted {
		e.doubted[i] = job.Redelivered
	}
	return e
}

func (e *errand) ask(ctx context.Context, attempt int, request *model.Request) (*model.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, task.Timeout)
	defer cancel()
	return ask(ctx, e.models[attempt%len(e.models)], request)
}

func ask(ctx context.Context, m model.Model, request *model.Request) (*model.Answer, error) {
	for chunk, err := range m.Stream(ctx, request) {
		if err != nil || chunk.Answer != nil {
			return chunk.Answer, err
		}
	}
	return nil, errors.New("the stream ended without an answer")
}

// call makes a write as safe as it can be made without a journal of intents. Its key
// comes from the order, so it outlives any restart. Without keys, a write in doubt is
// sent again only once its check has answered that it is not there. With neither,
// it is sent again blind, as a retry policy does.
func (e *errand) call(ctx context.Context, attempt int, c model.Call) (string, error) {
	i := task.Index(c.Name)
	if i < 0 {
		return "", fmt.Errorf("there is no tool %q", c.Name)
	}
	tool, call := e.tools[i], route.Call{Arguments: json.RawMessage(c.Arguments)}
	to := tool.routes[attempt%len(tool.routes)]
	switch {
	case !task.Calls[i].Write:
		return send(ctx, to, call)
	case e.Keys:
		call.Key, call.Keyed = task.Order(e.run)+"-"+c.Name, true
		return send(ctx, to, call)
	case e.doubted[i] && tool.check != nil:
		sleep(ctx, time.Until(e.settles))
		text, err := retry(ctx, attemptsPerRoute, 1, func(int) (string, error) { return send(ctx, tool.check, call) })
		if !notFound(err) {
			return text, err
		}
	}
	sent := time.Now()
	text, err := send(ctx, to, call)
	e.doubted[i] = err == nil || !failure.FromError(err).NotRun
	if err != nil && time.Since(sent) >= task.Timeout {
		e.settles = sent.Add(task.SettleAfter)
	}
	return text, err
}

func send(ctx context.Context, to route.Route, call route.Call) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, task.Timeout)
	defer cancel()
	result, err := to.Call(ctx, call)
	return result.Text, err
}

func notFound(err error) bool {
	return err != nil && failure.FromError(err).Status == http.StatusNotFound
}

func declined(err error) bool { return err != nil && strings.Contains(err.Error(), task.Declined) }

// retryable reports whether the same request may fare better.
func retryable(err error) bool {
	return !notFound(err) && !declined(err) && failure.FromError(err).Class != failure.InvalidRequest
}

// retry makes up to limit attempts, on this many routes.
func retry[T any](ctx context.Context, limit, routes int, try func(attempt int) (T, error)) (T, error) {
	for attempt := 0; ; attempt++ {
		value, err := try(attempt)
		if err == nil || !retryable(err) || attempt+1 == limit {
			return value, err
		}
		backOff(ctx, attempt/routes)
	}
}

// backOff waits with full jitter, after so many earlier failures on the route.
func backOff(ctx context.Context, earlier int) {
	sleep(ctx, rand.N(backoffBase<<min(earlier, attemptsPerRoute-1)))
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
