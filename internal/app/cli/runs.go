package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/server"
	core "github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/search"
	"github.com/belay/belay/internal/lists"
)

func (a *app) runsCommand() *cobra.Command {
	var query search.Query
	var limit uint
	cmd := &cobra.Command{
		Use:   "runs",
		Short: "List runs, newest first",
		Example: `  belay runs --status paused
  belay runs --search "invoice 17"`,
		Args: operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if query.Status != "" && !slices.Contains(server.Statuses, belay.Status(query.Status)) {
				return usagef("%q is not a status; write running, paused, succeeded, failed or cancelled", query.Status)
			}
			return a.withStore(cmd.Context(), func(e *engine) error {
				runs := []belay.RunSummary{}
				for run, err := range (*core.Engine)(e.Runtime).Search(cmd.Context(), query) {
					if err != nil {
						return err
					}
					if !run.Matches {
						continue
					}
					if runs = append(runs, run.Summary()); uint(len(runs)) == limit {
						break
					}
				}
				return printList(a, e, "runs", runs, []string{"ID", "AGENT", "STATUS", "STARTED", "UPDATED", "PROMPT"}, func(run belay.RunSummary) []string {
					return []string{run.RunID, run.Agent, string(run.Status), clock(run.Created), clock(run.Updated), promptCell(run)}
				})
			})
		},
	}
	cmd.Flags().StringVar(&query.Text, "search", "", "list only runs whose id, prompts, writes, scope, session or metadata hold `TEXT`, in any case")
	cmd.Flags().StringVar(&query.Status, "status", "", "list only runs with this `STATUS`")
	cmd.Flags().StringVar(&query.Label, "agent", "", "list only runs of the agent `NAME`")
	cmd.Flags().StringVar(&query.Scope, "scope", "", "list only runs of the scope `NAME`")
	cmd.Flags().StringVar(&query.Session, "session", "", "list only runs of the session `ID`")
	cmd.Flags().Var((*metadataFlag)(&query.Metadata), "metadata", "list only runs whose metadata has `KEY=VALUE`; may be repeated")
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

// printList prints items as a JSON array or as a table.
func printList[T any](a *app, e *engine, what string, items []T, header []string, row func(T) []string) error {
	switch {
	case a.json:
		return a.out.printJSON(append([]T{}, items...))
	case len(items) == 0:
		a.err.printf("No %s to list in %s.\n", what, oneLine(e.where.Address))
		return nil
	}
	a.out.table(header, lists.Map(items, row))
	return nil
}
