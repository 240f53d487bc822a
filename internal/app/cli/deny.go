package cli

import "github.com/spf13/cobra"

func (a *app) denyCommand() *cobra.Command {
	var reason string
	r := &recorder{app: a}
	cmd := &cobra.Command{
		Use:   "deny ID STEP",
		Short: "Refuse one call that awaits approval",
		Long:  "Refuse one call that awaits approval, decline a question, or give up an escalated\ncall. The model is told when the run is resumed. To deny an undo leaves its\nwrite standing.",
		Args:  operands("ID", "STEP"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, runID, step := asUser(cmd.Context()), args[0], args[1]
			return r.record(ctx, runID, "Step "+step+" is denied.", func(e *engine) error { return e.Deny(ctx, runID, step, reason) })
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "tell the model why, in `TEXT`")
	return r.withFlags(cmd)
}
