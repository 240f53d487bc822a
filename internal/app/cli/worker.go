package cli

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/internal/app/server"
)

type workerOptions struct {
	server.Config
	tokenFile   string
	concurrency int
}

func (a *app) workerCommand() *cobra.Command {
	var c cluster
	var o workerOptions
	cmd := &cobra.Command{
		Use:   "worker --temporal ADDRESS",
		Short: "Work on the runs that Temporal hands out",
		Long: `Work on the configured agent's runs as Temporal hands them out. All workers,
and the commands that submit runs and decide on them, must share one store.

Ctrl-C or SIGTERM lets writes in flight finish, and leaves the runs to other
workers. A second one stops at once.

With --listen it serves /metrics and /healthz. An address that is not on
loopback needs a token, from BELAY_TOKEN, --token-file or tokens in belay.yaml.`,
		Example: "  belay worker --temporal 127.0.0.1:7233 --store postgres://belay@db/belay",
		Args:    operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch err := c.complete(a); {
			case err != nil:
				return err
			case c.address == "":
				return usagef("--temporal is missing; give Temporal's address, or set BELAY_TEMPORAL")
			case o.concurrency < 1 || o.concurrency > maxConcurrency:
				return usagef("--concurrency must be from 1 to %d", maxConcurrency)
			case o.Address == "" && slices.ContainsFunc([]string{"listen", "token-file", "allow-host"}, cmd.Flags().Changed):
				return usagef("there is no address to serve metrics on; give --listen HOST:PORT")
			}
			return supervise(cmd.Context(), func(ctx context.Context) error { return a.work(ctx, &c, o) }, a.announceStop)
		},
	}
	c.register(cmd, "take runs")
	flags := cmd.Flags()
	flags.IntVar(&o.concurrency, "concurrency", 100, "work on at most `N` runs at a time")
	flags.StringVar(&o.Address, "listen", "", "serve /metrics and /healthz on `ADDR`")
	flags.StringVar(&o.tokenFile, "token-file", "", "require for /metrics the token in `FILE`, not the one in BELAY_TOKEN")
	flags.StringSliceVar(&o.AllowHosts, "allow-host", nil, "also answer to the host `NAME`; may be repeated")
	return cmd
}

const maxConcurrency = 10000

func (a *app) announceStop(abandoned bool) {
	if abandoned {
		a.err.printf("Stopped at once. Other workers will find out what became of writes in flight.\n")
	} else {
		a.err.printf("Stopping. Writes in flight are finishing first; Ctrl-C again stops at once.\n")
	}
}

func (a *app) work(ctx context.Context, c *cluster, o workerOptions) error {
	p, err := a.project()
	if err != nil {
		return err
	}
	defer p.Close()
	var scrapes *server.Server
	if o.Address != "" {
		if o.Token, err = a.token(o.tokenFile); err != nil {
			return err
		}
		a.secrets.Add(o.Token)
		p.settings.Secrets = append(p.settings.Secrets, o.Token)
		if scrapes, err = a.listenForScrapes(o.Config, p.file); err != nil {
			return err
		}
		defer scrapes.Shutdown(func() {})
	}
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
	fleet.Concurrency = o.concurrency
	if scrapes != nil {
		routes := http.NewServeMux()
		routes.Handle("GET /metrics", server.Metrics(a.metricsHandler(e), refuseInText))
		go func() {
			// The runs matter more than their metrics, and a probe of health will notice.
			if err := scrapes.Serve(routes); err != nil {
				a.note("cannot go on serving metrics: " + err.Error())
			}
		}()
		a.err.printf("Metrics are at %s/metrics\n", scrapes.URL())
	}
	agent := p.Agent()
	a.err.printf("%s\n", oneLine("Working for agent "+agent.Name+" on the task queue "+cmp.Or(c.taskQueue, "belay-"+agent.Name)+", with the store "+e.where.Address))
	err = fleet.Work(ctx, agent)
	if cause := context.Cause(ctx); errors.Is(cause, config.ErrInvalid) {
		return cause
	}
	return err
}
