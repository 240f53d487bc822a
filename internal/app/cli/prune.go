package cli

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/elapsed"
)

func (a *app) pruneCommand() *cobra.Command {
	var age string
	var options belay.PruneOptions
	cmd := &cobra.Command{
		Use:   "prune --older-than AGE",
		Short: "Delete finished runs that have not changed for some time",
		Long: `Delete the runs that succeeded, failed or were cancelled at least AGE ago, and
print their ids. A run stays while it has a write in doubt, or its session has
a run that must stay. Each leaves its once_by reservations, and a tombstone that
keeps its id from being used again. A damaged run goes once it has succeeded or
been cancelled.`,
		Example: "  belay prune --older-than 30d --dry-run",
		Args:    operands(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.OlderThan, err = parseAge(age); err != nil {
				return err
			}
			return a.withExistingStore(cmd.Context(), func(e *engine) error {
				report, err := e.Prune(cmd.Context(), options)
				if report == nil {
					return err
				}
				return cmp.Or(err, a.printPruned(report, options.DryRun))
			})
		},
	}
	cmd.Flags().StringVar(&age, "older-than", "", "how long ago a run must have ended: an `AGE` such as 30d, 2w or 12h")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "only say what would be deleted")
	return cmd
}

func (a *app) printPruned(report *belay.PruneReport, dryRun bool) error {
	if a.json {
		return a.out.printJSON(report)
	}
	for _, id := range report.Pruned {
		a.out.printf("%s\n", harmless(id))
	}
	a.printKept(report.Kept)
	verb := "Pruned"
	if dryRun {
		verb = "Would prune"
	}
	a.err.printf("%s %s.\n", verb, plural(len(report.Pruned), "run"))
	return nil
}

func (a *app) printKept(runs []belay.KeptRun) {
	for _, kept := range runs {
		a.err.printf("%s %s\n", a.err.paint(yellow, "kept"), oneLine(kept.RunID+": "+a.secrets.Known(kept.Reason)))
	}
}

func parseAge(text string) (time.Duration, error) {
	if text == "" {
		return 0, usagef("--older-than is missing; give an age such as 30d, or 0 for every finished run")
	}
	age, err := elapsed.Parse(text)
	if err != nil {
		return 0, usagef("--older-than %q is not an age; give a number and a unit (s, m for minutes, h, d or w), such as 30d", shorten(text, 40))
	}
	return age, nil
}
