package contender

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	_ "github.com/dbos-inc/dbos-transact-golang/dbos/driver/sqlite" // DBOS's own driver for sqlite: URLs.

	"github.com/belay/belay/bench/faults/task"
	"github.com/belay/belay/model"
)

// openDBOS makes each run a workflow and each call a step, with DBOS's own retries and
// its default backoff. The model hears of bad arguments, and of a step out of attempts.
// No conductor is configured, so DBOS talks to its database alone.
func openDBOS(ctx context.Context, c *clients) (Contender, error) {
	root, err := dbos.NewContext(ctx, dbos.Config{AppName: "faults", ApplicationVersion: "1",
		DatabaseURL: "sqlite:" + filepath.Join(c.Dir, "dbos.db"), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	// DBOS recovers workflows by itself, so any that this process did not start is in doubt.
	var fresh sync.Map
	fulfil := func(ctx dbos.Context, run int) (Outcome, error) { //nolint:unparam // DBOS fixes the signature.
		_, started := fresh.LoadAndDelete(run)
		e := newErrand(c, Job{Run: run, Redelivered: !started})
		call := func(call model.Call) (string, error) { return step(ctx, call.Name, e.call, call) }
		answer, err := loop{
			tell: true,
			ask:  func(request *model.Request) (*model.Answer, error) { return step(ctx, "model", e.ask, request) },
			call: call, refund: call,
		}.converse(run)
		return judge(run, answer, err), nil
	}
	dbos.RegisterWorkflow(root, fulfil, dbos.WithWorkflowName("fulfil"))
	if err := dbos.Launch(root); err != nil {
		return nil, err
	}
	return func(_ context.Context, job Job) (Outcome, error) {
		if !job.Redelivered {
			fresh.Store(job.Run, true)
		}
		handle, err := dbos.RunWorkflow(root, fulfil, job.Run, dbos.WithWorkflowID(task.Order(job.Run)))
		if err != nil {
			return Outcome{}, err
		}
		return handle.GetResult()
	}, nil
}

func step[In, Out any](ctx dbos.Context, name string, try func(context.Context, int, In) (Out, error), in In) (Out, error) {
	attempt := -1
	return dbos.RunAsStep(ctx, func(ctx context.Context) (Out, error) {
		attempt++
		return try(ctx, attempt, in)
	}, dbos.WithStepName(name), dbos.WithStepMaxRetries(attempts-1), dbos.WithStepRetryPredicate(retryable))
}
