package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/app/server"
)

func (a *app) rewindCommand() *cobra.Command {
	var step, newID string
	var undo bool
	var options runOptions
	cmd := &cobra.Command{
		Use:   "rewind ID --to STEP",
		Short: "Make a new run that redoes this one from a step",
		Long: `Close a run, and make a new one that has its history up to a step. Resuming the
new run makes that step and all later ones anew, with today's configuration.
If the run was made through the gateway, start its program with the new id.

The writes that the old run made from that step on still stand, and Belay guards
against repeating them. With --undo they are taken back first. If that pauses,
the exit code is 3, and the same command goes on once the pause is settled.`,
		Example: `  belay rewind order-17 --to 3 --run-id order-17b`,
		Args:    operands("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, runID := cmd.Context(), args[0]
			if step == "" {
				return usagef("--to STEP is missing; %s lists the steps", a.command("show", args))
			}
			again := append([]string{"--to", step, "--undo"}, options.cluster.given()...)
			if newID != "" {
				again = append(again, "--run-id", newID)
			}
			if undo {
				goal := &undoGoal{runID: runID, from: step, newID: newID, again: a.command("rewind", args, again...)}
				if err := a.pursue(ctx, goal, options); err != nil {
					return err
				}
			}
			newID = cmp.Or(newID, server.NewRunID())
			r := &recorder{app: a, cluster: options.cluster}
			return r.record(ctx, newID, "Run "+runID+" is closed, and run "+newID+" takes its place from step "+step+".", func(e *engine) error {
				_, err := e.Rewind(asUser(ctx), runID, step, newID)
				return err
			})
		},
	}
	cmd.Flags().StringVar(&step, "to", "", "make `STEP` and all later ones anew")
	cmd.Flags().StringVar(&newID, "run-id", "", "name the new run `ID`")
	cmd.Flags().BoolVar(&undo, "undo", false, "first take back the writes from that step on")
	options.registerQuietly(cmd)
	return cmd
}
