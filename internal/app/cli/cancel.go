package cli

import "github.com/spf13/cobra"

func (a *app) cancelCommand() *cobra.Command {
	r := &recorder{app: a}
	return r.withFlags(&cobra.Command{
		Use:   "cancel ID",
		Short: "End a run for good; a write in flight still finishes",
		Args:  operands("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, runID := asUser(cmd.Context()), args[0]
			return r.record(ctx, runID, "Run "+runID+" is cancelled.", func(e *engine) error { return e.Cancel(ctx, runID) })
		},
	})
}
