package cli

import (
	"github.com/spf13/cobra"

	"github.com/belay/belay"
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
			return a.drive(cmd.Context(), in, options)
		},
	}
	cmd.Flags().BoolVar(&in.Force, "force", false, "grant one more try past limits.tries")
	options.register(cmd)
	return cmd
}
