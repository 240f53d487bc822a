package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/config"
)

func init() { contribute((*app).workerCommand) }

func (a *app) workerCommand() *cobra.Command {
	var c cluster
	var concurrency int
	cmd := &cobra.Command{
		Use:   "worker --temporal ADDRESS",
		Short: "Work on the runs that Temporal hands out",
		Long: `Work on the configured agent's runs as Temporal hands them out. All workers,
and the commands that submit runs and decide on them, must share one store.

Ctrl-C or SIGTERM lets writes in flight finish, and leaves the runs to other
workers. A second one stops at once.`,
		Example: "  belay worker --temporal 127.0.0.1:7233 --store postgres://belay@db/belay",
		Args:    operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch err := c.complete(a); {
			case err != nil:
				return err
			case c.address == "":
				return usagef("--temporal is missing; give Temporal's address, or set BELAY_TEMPORAL")
			case concurrency < 1 || concurrency > maxConcurrency:
				return usagef("--concurrency must be from 1 to %d", maxConcurrency)
			}
			return a.untilSignalled(cmd.Context(), func(ctx context.Context) error { return a.work(ctx, &c, concurrency) })
		},
	}
	c.register(cmd, "take runs")
	cmd.Flags().IntVar(&concurrency, "concurrency", 100, "work on at most `N` runs at a time")
	return cmd
}

const maxConcurrency = 10000

// untilSignalled runs work. The first signal ends its context, and the second
// abandons it.
func (a *app) untilSignalled(ctx context.Context, work func(context.Context) error) error {
	signals, ignore := listenForSignals()
	defer ignore()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return supervise(inBackground(func() error { return work(ctx) }), signals, stop, func(abandoned bool) {
		if abandoned {
			a.err.printf("Stopped at once. Other workers will find out what became of writes in flight.\n")
		} else {
			a.err.printf("Stopping. Writes in flight are finishing first; Ctrl-C again stops at once.\n")
		}
	})
}

func (a *app) work(ctx context.Context, c *cluster, concurrency int) error {
	p, err := a.project()
	if err != nil {
		return err
	}
	defer p.Close()
	e, err := a.openForWork(ctx, p, true)
	if err != nil {
		return err
	}
	defer e.close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	p.Names, p.OnInvalid = e.store, stop

	fleet, err := c.join(ctx, a, e, a.err)
	if err != nil {
		return err
	}
	defer fleet.Client.Close()
	fleet.Concurrency = concurrency
	agent := p.Agent()
	a.err.printf("%s\n", oneLine("Working for agent "+agent.Name+" on the task queue "+cmp.Or(c.taskQueue, "belay-"+agent.Name)+", with the store "+e.where.Address))
	err = fleet.Work(ctx, agent)
	if cause := context.Cause(ctx); errors.Is(cause, config.ErrInvalid) {
		return cause
	}
	return err
}
