package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	core "github.com/belay/belay/internal/engine"
)

func (a *app) resumeCommand() *cobra.Command {
	var in belay.Input
	var options runOptions
	cmd := &cobra.Command{
		Use:   "resume ID",
		Short: "Continue a run that has stopped, or try a failed one again",
		Args:  operands("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			in.RunID = args[0]
			if in.Force {
				// Whatever keeps the run from being read is left for drive to explain.
				if run, err := a.lookUp(cmd.Context(), in.RunID); err == nil && run.Door == belay.DoorGateway && run.Status == belay.StatusFailed {
					return a.grantTry(cmd.Context(), in.RunID)
				}
			}
			return a.drive(cmd.Context(), in, options)
		},
	}
	cmd.Flags().BoolVar(&in.Force, "force", false, "grant one more try past limits.tries")
	options.register(cmd)
	return cmd
}

// grantTry lets the program of a gateway run be started again. That needs no configuration, as belay exec needs none.
func (a *app) grantTry(ctx context.Context, runID string) error {
	return a.withStore(ctx, func(e *engine) error {
		if err := (*core.Engine)(e.Runtime).GrantTry(asUser(ctx), runID); err != nil {
			return err
		}
		run, err := e.Show(ctx, runID)
		if err != nil {
			return err
		} else if a.json {
			return a.out.printJSON(run.Result)
		}
		a.err.printf("Run %s has been granted another try.\n", oneLine(runID))
		a.printAdvice(a.err, &run.Result, a.nextOf(ctx, e, run))
		return nil
	})
}
