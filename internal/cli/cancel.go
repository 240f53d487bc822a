package cli

import "github.com/spf13/cobra"

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cancel ID",
		Short: "End a run for good; a write in flight still finishes",
		Args:  operands("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, runID := cmd.Context(), args[0]
			return a.record(ctx, runID, "Run "+runID+" is cancelled.", func(e *engine) error { return e.Cancel(ctx, runID) })
		},
	}
}
