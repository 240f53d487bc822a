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

// openBelay describes the tools, and leaves retries, breakers and limits at their
// defaults. A run that fails gets no second try.
func openBelay(ctx context.Context, c *clients) (Contender, error) {
	store, err := sqlite.Open(ctx, filepath.Join(c.Dir, "belay.db"))
	if err != nil {
		return nil, err
	}
	rt, err := belay.New(belay.Config{Store: store})
	if err != nil {
		return nil, err
	}
	agent := &belay.Agent{Name: "shop", Instructions: task.Instructions, Models: c.models}
	for i, t := range task.Tools {
		tool := &belay.Tool{Name: t.Name, Description: t.Description, Parameters: task.Parameters,
			Effect: belay.Read, Routes: c.tools[i].routes, Timeout: task.Timeout}
		if t.Write {
			tool.Effect, tool.Check, tool.SettleAfter = belay.Write, c.tools[i].check, task.SettleAfter
			if c.Keys {
				tool.Effect = belay.Keyed
			}
		}
		agent.Tools = append(agent.Tools, tool)
	}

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
			switch {
			case err == nil:
				outcome = judge(job.Run, result.Output, nil)
			case result != nil && result.Status == belay.StatusPaused:
				outcome = Outcome{Run: job.Run, Status: Paused, Reason: result.Reason}
			case result != nil && result.Status == belay.StatusFailed:
				outcome = Outcome{Run: job.Run, Status: Failed, Reason: result.Reason}
			default:
				return Outcome{}, err
			}
			outcome.Settled = settled
			return outcome, nil
		}
	}, nil
}

// settle does an operator's job: it looks each write in doubt up in the services' books.
func settle(ctx context.Context, rt *belay.Runtime, c *clients, paused *belay.PausedError) error {
	for _, p := range paused.Pending {
		if p.Kind != belay.PendingUnknown {
			return paused
		}
		found, err := c.tools[task.Index(p.Tool)].audit.Call(ctx, route.Call{Arguments: json.RawMessage(p.Arguments)})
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
