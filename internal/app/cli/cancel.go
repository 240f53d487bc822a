package cli

import "github.com/spf13/cobra"

func (a *app) cancelCommand() *cobra.Command {
	var undo bool
	r := &recorder{app: a}
	cmd := &cobra.Command{
		Use:   "cancel ID",
		Short: "End a run for good; a write in flight still finishes",
		Args:  operands("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, runID := asUser(cmd.Context()), args[0]
			if !undo {
				return r.record(ctx, runID, "Run "+runID+" is cancelled.", func(e *engine) error { return e.Cancel(ctx, runID) })
			}
			// The run must stop even if the configuration that could undo it is broken.
			if err := a.withStore(ctx, func(e *engine) error { return e.Undo(ctx, runID) }); err != nil {
				return err
			}
			a.err.printf("Run %s starts no further step.\n", oneLine(runID))
			return a.undo(ctx, runID, runOptions{cluster: r.cluster})
		},
	}
	cmd.Flags().BoolVar(&undo, "undo", false, "also take back its writes, as the command undo does")
	return r.withFlags(cmd)
}
