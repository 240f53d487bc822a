package cli

import "github.com/spf13/cobra"

func (a *app) approveCommand() *cobra.Command {
	r := &recorder{app: a}
	return r.withFlags(&cobra.Command{
		Use:   "approve ID STEP",
		Short: "Allow one call that awaits approval",
		Long:  "Allow one call that awaits approval. The call is made when the run is resumed.",
		Args:  operands("ID", "STEP"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, runID, step := asUser(cmd.Context()), args[0], args[1]
			return r.record(ctx, runID, "Step "+step+" is approved.", func(e *engine) error { return e.Approve(ctx, runID, step) })
		},
	})
}
