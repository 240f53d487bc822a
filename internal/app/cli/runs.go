package cli

import (
	"context"
	"iter"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

func (a *app) runsCommand() *cobra.Command {
	var filter belay.RunFilter
	var metadata metadataFlag
	var limit uint
	cmd := &cobra.Command{
		Use:   "runs",
		Short: "List runs, newest first",
		Example: `  belay runs --status paused
  belay runs --search "invoice 17"`,
		Args: operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !slices.Contains([]belay.Status{"", belay.StatusRunning, belay.StatusPaused, belay.StatusSucceeded, belay.StatusFailed, belay.StatusCancelled}, filter.Status) {
				return usagef("%q is not a status; write running, paused, succeeded, failed or cancelled", filter.Status)
			}
			return a.withStore(cmd.Context(), func(e *engine) error {
				runs := []belay.RunSummary{}
				for run, err := range runsWith(cmd.Context(), e, filter, metadata) {
					if err != nil {
						return err
					}
					if runs = append(runs, run); uint(len(runs)) == limit {
						break
					}
				}
				return printList(a, e, "runs", runs, []string{"ID", "AGENT", "STATUS", "STARTED", "UPDATED", "PROMPT"}, func(run belay.RunSummary) []string {
					return []string{run.RunID, run.Agent, string(run.Status), clock(run.Created), clock(run.Updated), promptCell(run)}
				})
			})
		},
	}
	cmd.Flags().StringVar(&filter.Search, "search", "", "list only runs whose id, prompts, writes, scope, session or metadata hold `TEXT`, in any case")
	cmd.Flags().StringVar((*string)(&filter.Status), "status", "", "list only runs with this `STATUS`")
	cmd.Flags().StringVar(&filter.Agent, "agent", "", "list only runs of the agent `NAME`")
	cmd.Flags().StringVar(&filter.Scope, "scope", "", "list only runs of the scope `NAME`")
	cmd.Flags().StringVar(&filter.Session, "session", "", "list only runs of the session `ID`")
	cmd.Flags().Var(&metadata, "metadata", "list only runs whose metadata has `KEY=VALUE`; may be repeated")
	cmd.Flags().UintVarP(&limit, "limit", "n", 0, "list at most `N` runs")
	return cmd
}

// promptCell is what the table shows of a run's prompt. JSON has more of it.
func promptCell(run belay.RunSummary) string {
	const width = 48
	switch prompt := []rune(run.Prompt); {
	case run.Unreadable != "":
		return "(its journal cannot be read)"
	case len(prompt) > width:
		return string(prompt[:width-1]) + "…"
	}
	return run.Prompt
}

// runsWith yields the runs that pass a filter and have all the metadata. A filter takes
// only one pair, so each pair gets a search of its own.
func runsWith(ctx context.Context, e *engine, filter belay.RunFilter, metadata map[string]string) iter.Seq2[belay.RunSummary, error] {
	if len(metadata) == 0 {
		return e.Runs(ctx, filter)
	}
	return func(yield func(belay.RunSummary, error) bool) {
		matches := map[string]int{}
		for filter.MetadataKey, filter.MetadataValue = range metadata {
			for run, err := range e.Runs(ctx, filter) {
				if matches[run.RunID]++; (err != nil || matches[run.RunID] == len(metadata)) && !yield(run, err) {
					return
				}
			}
		}
	}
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
