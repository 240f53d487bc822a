package cli

import "github.com/spf13/cobra"

func (a *app) answerCommand() *cobra.Command {
	r := &recorder{app: a}
	return r.withFlags(&cobra.Command{
		Use:     "answer ID STEP TEXT",
		Short:   "Answer a run's question",
		Long:    "Answer a run's question. A TEXT of - is read from stdin. To decline, use deny.",
		Example: `  belay answer order-17 2.0 "Ship it to the office."`,
		Args:    operands("ID", "STEP", "TEXT"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, runID, step := asUser(cmd.Context()), args[0], args[1]
			answer, err := a.textOrStdin(args[2])
			if err != nil {
				return err
			} else if answer == "" {
				return usagef("stdin is empty; send the answer, or decline with %s", a.command("deny", args[:2]))
			}
			return r.record(ctx, runID, "The answer to step "+step+" is recorded.", func(e *engine) error { return e.Answer(ctx, runID, step, answer) })
		},
	})
}
