package cli

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

func (a *app) signalCommand() *cobra.Command {
	var signal belay.Signal
	r := &recorder{app: a}
	cmd := &cobra.Command{
		Use:   "signal ID NAME [JSON]",
		Short: "Send a signal to a run",
		Long: `Store a signal for a run. Its value becomes the result of the run's next wait for
that name, even if the wait begins only later. A JSON of - is read from stdin,
and the default is null.`,
		Example: `  belay signal order-17 paid '{"receipt": "r-204"}' --id evt_81`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 2 {
				return operands("ID", "NAME", "JSON")(cmd, args)
			}
			return operands("ID", "NAME")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, runID := asUser(cmd.Context()), args[0]
			if signal.Name = args[1]; len(args) > 2 {
				value, err := a.textOrStdin(args[2])
				if err != nil {
					return err
				} else if value == "" {
					return usagef("stdin is empty; send JSON, or leave the - out for a signal without a value")
				}
				signal.Value = json.RawMessage(value)
			}
			done := fmt.Sprintf("The signal %q is stored.", signal.Name)
			if signal.ID != "" {
				done = fmt.Sprintf("The signal %q is stored once under the id %q, with the value that came first.", signal.Name, signal.ID)
			}
			return r.record(ctx, runID, done, func(e *engine) error { return e.SendSignal(ctx, runID, signal) })
		},
	}
	cmd.Flags().StringVar(&signal.ID, "id", "", "store the signal only once, however often it is sent with this `ID`")
	return r.withFlags(cmd)
}
