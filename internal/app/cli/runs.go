package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

func (a *app) runsCommand() *cobra.Command {
	var filter belay.RunFilter
	var limit uint
	cmd := &cobra.Command{
		Use:   "runs",
		Short: "List runs, newest first",
		Args:  operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !slices.Contains([]belay.Status{"", belay.StatusRunning, belay.StatusPaused, belay.StatusSucceeded, belay.StatusFailed, belay.StatusCancelled}, filter.Status) {
				return usagef("%q is not a status; write running, paused, succeeded, failed or cancelled", filter.Status)
			}
			return a.withStore(cmd.Context(), func(e *engine) error {
				runs := []belay.RunSummary{}
				for run, err := range e.Runs(cmd.Context(), filter) {
					if err != nil {
						return err
					}
					if runs = append(runs, run); uint(len(runs)) == limit {
						break
					}
				}
				return printList(a, e, "runs", runs, []string{"ID", "AGENT", "STATUS", "STARTED", "UPDATED"}, func(run belay.RunSummary) []string {
					return []string{run.RunID, run.Agent, string(run.Status), clock(run.Created), clock(run.Updated)}
				})
			})
		},
	}
	cmd.Flags().StringVar((*string)(&filter.Status), "status", "", "list only runs with this `STATUS`")
	cmd.Flags().StringVar(&filter.Agent, "agent", "", "list only runs of the agent `NAME`")
	cmd.Flags().UintVarP(&limit, "limit", "n", 0, "list at most `N` runs")
	return cmd
}

// printList prints items as a JSON array or as a table.
func printList[T any](a *app, e *engine, what string, items []T, header []string, row func(T) []string) error {
	switch {
	case a.json:
		return a.out.printJSON(append([]T{}, items...))
	case len(items) == 0:
		a.err.printf("No %s to list in %s.\n", what, oneLine(e.where.Address))
		return nil
	}
	rows := make([][]string, len(items))
	for i, item := range items {
		rows[i] = row(item)
	}
	a.out.table(header, rows)
	return nil
}
