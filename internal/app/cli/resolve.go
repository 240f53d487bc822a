package cli

import "github.com/spf13/cobra"

func (a *app) resolveCommand() *cobra.Command {
	var result string
	var notRun bool
	var attempts int
	r := &recorder{app: a}
	cmd := &cobra.Command{
		Use:   "resolve ID STEP (--done RESULT | --not-run)",
		Short: "Say whether a call with an unknown outcome ran",
		Long: `Say whether a call with an unknown outcome ran, or settle an escalated one.
Check with the service first: after --not-run, resuming sends the call again.
If the run has been cancelled, resolving only corrects its record.

For an undo, such as step 2.0.undo, --done says that the write has been taken
back, and --not-run has the undo sent.`,
		Example: `  belay resolve invoice-17 1.0 --done '{"receipt": "r-204"}'`,
		Args:    operands("ID", "STEP"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, runID, step := asUser(cmd.Context()), args[0], args[1]
			if notRun == cmd.Flags().Changed("done") {
				return usagef("give either --done RESULT, if the call ran, or --not-run, if it did not")
			}
			if !notRun && cmd.Flags().Changed("attempts") {
				return usagef("--attempts goes with --not-run")
			}
			if notRun {
				return r.record(ctx, runID, "Step "+step+" is recorded as not run.", func(e *engine) error {
					return e.ResolveNotRun(ctx, runID, step, attempts)
				})
			}
			if result == "--not-run" {
				return usagef("--done took --not-run as its RESULT; give only one of them")
			}
			result, err := a.textOrStdin(result)
			if err != nil {
				return err
			}
			return r.record(ctx, runID, "Step "+step+" is recorded as done.", func(e *engine) error { return e.ResolveDone(ctx, runID, step, result) })
		},
	}
	cmd.Flags().StringVar(&result, "done", "", "it ran, and the model is given `RESULT` (- reads stdin)")
	cmd.Flags().BoolVar(&notRun, "not-run", false, "it did not run, and may be sent again")
	cmd.Flags().IntVar(&attempts, "attempts", 0, "with --not-run, refuse unless the call has had just `N` attempts, those that you have checked")
	return r.withFlags(cmd)
}
