package contender

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"

	"github.com/belay/belay"
	"github.com/belay/belay/bench/faults/task"
	"github.com/belay/belay/route"
	"github.com/belay/belay/store/sqlite"
)

// openBelay runs the agent in Belay's own loop. A run that fails gets no second try.
func openBelay(ctx context.Context, c *clients) (Contender, error) {
	rt, err := openRuntime(ctx, c)
	if err != nil {
		return nil, err
	}
	agent := describe(c)
	return func(ctx context.Context, job Job) (Outcome, error) {
		for settled := 0; ; settled++ {
			result, err := rt.Run(ctx, agent, belay.Input{RunID: task.Order(job.Run), Prompt: task.Prompt(job.Run)})
			if paused, ok := errors.AsType[*belay.PausedError](err); ok && c.Settle {
				if err := settle(ctx, rt, c, paused); err != nil {
					return Outcome{}, err
				}
				continue
			}
			var outcome Outcome
			if err == nil {
				outcome = judge(job.Run, result.Output, nil)
			} else {
				outcome, err = judgeUnfinished(job.Run, result, err)
			}
			outcome.Settled = settled
			return outcome, err
		}
	}, nil
}

func openRuntime(ctx context.Context, c *clients) (*belay.Runtime, error) {
	store, err := sqlite.Open(ctx, filepath.Join(c.Dir, "belay.db"))
	if err != nil {
		return nil, err
	}
	return belay.New(belay.Config{Store: store})
}

// describe tells Belay of the models and tools, and leaves retries, breakers and limits at their defaults.
func describe(c *clients) *belay.Agent {
	write := belay.Write
	if c.Keys {
		write = belay.Keyed
	}
	agent := &belay.Agent{Name: "shop", Instructions: task.Instructions, Models: c.models, OnFailure: belay.FailureUndo}
	for i, t := range task.Tools {
		tool := &belay.Tool{Name: t.Name, Description: t.Description, Parameters: task.Parameters,
			Effect: belay.Read, Routes: c.tools[i].routes, Timeout: task.Timeout}
		if t.Write {
			tool.Effect, tool.Check, tool.SettleAfter = write, c.tools[i].check, task.SettleAfter
		}
		agent.Tools = append(agent.Tools, tool)
	}
	refund := c.tools[task.Refund]
	agent.Tools[task.Charge].Undo = &belay.Undo{Route: refund.routes[0], Effect: write, Check: refund.check}
	agent.Tools[task.Ship].Required = true
	return agent
}

// judgeUnfinished reads the end of a run that has not succeeded.
func judgeUnfinished(run int, result *belay.Result, err error) (Outcome, error) {
	switch {
	case result == nil:
	case result.Status == belay.StatusCancelled && len(result.Undone) > 0:
		return Outcome{Run: run, Status: Done}, nil
	case result.Status == belay.StatusPaused:
		return Outcome{Run: run, Status: Paused, Reason: result.Reason}, nil
	case result.Status == belay.StatusFailed, result.Status == belay.StatusCancelled:
		return Outcome{Run: run, Status: Failed, Reason: result.Reason}, nil
	}
	return Outcome{}, err
}

// settle does an operator's job: it looks each write that a run has paused on up in the services' books.
func settle(ctx context.Context, rt *belay.Runtime, c *clients, paused *belay.PausedError) error {
	for _, p := range paused.Pending {
		tool := task.Index(p.Tool)
		if p.Undoes != "" {
			tool = task.Refund
		} else if p.Kind != belay.PendingUnknown {
			return paused
		}
		found, err := c.tools[tool].audit.Call(ctx, route.Call{Arguments: json.RawMessage(p.Arguments)})
		switch {
		case err == nil:
			err = rt.ResolveDone(ctx, paused.RunID, p.Step, found.Text)
		case notFound(err):
			err = rt.ResolveNotRun(ctx, paused.RunID, p.Step, p.Attempts)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
