package cli

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/app/demo"
)

func (a *app) demoCommand() *cobra.Command {
	var actor, serve bool
	var address string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch an agent survive an outage, a mistake and a kill -9, and undo a charge",
		Long: `Put the same four faults to an agent under Belay and to one under a plain loop,
and compare what a payment service booked for each. The model is scripted and
the service is local: it needs no key, network or configuration, and leaves
nothing behind. The exit code is 1 if Belay's ledger is wrong.

With --serve it then leaves the web inspector open on the demo's runs, one of
which waits for your decision, until Ctrl-C.`,
		Args: operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if actor {
				return demo.Act(cmd.Context(), a.env.Stdin)
			}
			if a.file != "" || a.store != "" {
				return usagef("the demo has an agent and a temporary store of its own; leave out --file and --store")
			}
			if !serve && cmd.Flag("listen").Changed {
				return usagef("--listen is for the inspector; add --serve")
			} else if !serve {
				return a.demo(cmd.Context(), nil)
			}
			at, err := a.listenForDemo(address)
			if err != nil {
				return err
			}
			defer at.Shutdown(func() {})
			return a.demo(cmd.Context(), at)
		},
	}
	cmd.Flags().BoolVar(&serve, "serve", false, "leave the inspector open on the demo's runs")
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:0", "serve on `ADDR`; port 0 picks a free one")
	cmd.Flags().BoolVar(&actor, "actor", false, "be the demo's child process")
	cmd.Flag("actor").Hidden = true
	return cmd
}

// demo plays the demo, and then serves its runs if it has a site.
func (a *app) demo(ctx context.Context, at *demoSite) error {
	view := demo.View{Out: a.out, Colour: a.out.colour}
	if a.json {
		view.Out = io.Discard
	}
	err := demo.Perform(ctx, view, []string{"demo", "--actor"}, func(ctx context.Context, stage *demo.Stage, report *demo.Report) error {
		if !a.json {
			a.out.printf("\nFor an agent of your own, with a real model: %s\n", a.out.paint(bold, "belay init"))
		}
		switch {
		case at != nil && report.Correct:
			return a.serveDemo(ctx, at, stage, report)
		case a.json:
			return a.out.printJSON(report)
		}
		return nil
	})
	if errors.Is(err, demo.ErrInterrupted) {
		return exitCode(exitInterrupted)
	}
	return err
}
