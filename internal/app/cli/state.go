package cli

import (
	"encoding/json"

	"github.com/spf13/cobra"
)

func (a *app) stateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "state SESSION",
		Short: "Print a session's state as JSON",
		Args:  operands("SESSION"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withStore(cmd.Context(), func(e *engine) error {
				var state json.RawMessage
				if err := e.SessionState(cmd.Context(), args[0], &state); err != nil {
					return err
				}
				return a.out.printJSON(state)
			})
		},
	}
}
