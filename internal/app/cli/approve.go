package cli

import (
	"encoding/json"

	"github.com/spf13/cobra"
)

func (a *app) approveCommand() *cobra.Command {
	var arguments string
	r := &recorder{app: a}
	cmd := &cobra.Command{
		Use:   "approve ID STEP",
		Short: "Allow one call that awaits approval",
		Long:  "Allow one call that awaits approval. The call is made when the run is resumed.",
		Args:  operands("ID", "STEP"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, runID, step := asUser(cmd.Context()), args[0], args[1]
			if arguments == "" {
				return r.record(ctx, runID, "Step "+step+" is approved.", func(e *engine) error { return e.Approve(ctx, runID, step) })
			}
			arguments, err := a.textOrStdin(arguments)
			if err != nil {
				return err
			}
			done := "Step " + step + " is approved with your arguments. If they fail the tool's schema or guardrails, the run asks again."
			return r.record(ctx, runID, done, func(e *engine) error { return e.ApproveWith(ctx, runID, step, json.RawMessage(arguments)) })
		},
	}
	cmd.Flags().StringVar(&arguments, "arguments", "", "replace all the call's arguments with `JSON` (- reads stdin)")
	return r.withFlags(cmd)
}
