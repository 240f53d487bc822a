package cli

import (
	"encoding/json"

	"github.com/spf13/cobra"
)

func (a *app) releaseCommand() *cobra.Command {
	var scope string
	cmd := &cobra.Command{
		Use:   "release TOOL JSON",
		Short: "Free a once_by value, so that its write can be made again",
		Long: `Free a once_by value, so that the tool can succeed with it once more. This is for
a write that was taken back outside Belay; it sends nothing. JSON is an object
with exactly the tool's once_by arguments, and - reads it from stdin.`,
		Example: `  belay release charge '{"invoice": "17"}' --scope acme`,
		Args:    operands("TOOL", "JSON"),
		RunE: func(cmd *cobra.Command, args []string) error {
			values, err := a.textOrStdin(args[1])
			if err != nil {
				return err
			}
			return a.withStore(cmd.Context(), func(e *engine) error {
				if err := e.ReleaseOnce(asUser(cmd.Context()), scope, args[0], json.RawMessage(values)); err != nil {
					return err
				}
				if a.json {
					return a.out.printJSON(map[string]any{"tool": args[0], "scope": scope, "released": true})
				}
				a.err.printf("The value is free, so the next call of %s with it will be sent.\n", oneLine(args[0]))
				return nil
			})
		},
	}
	cmd.Flags().StringVar(&scope, "scope", "", "free the value in the scope `NAME`")
	return cmd
}
