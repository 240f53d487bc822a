package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

func (a *app) forgetCommand() *cobra.Command {
	var options belay.ForgetOptions
	cmd := &cobra.Command{
		Use:   "forget [ID]",
		Short: "Erase a run, a session or a scope, and every copy of it",
		Long: `Erase a run, a session or a scope, with the copies in reservations, lessons and
alerts, and print the ids of the runs. Other runs that hold a copy are erased
too: those on either side of a rewind, those that took its result through
once_by, and the later runs of its session. --dry-run lists them.

Ids and once_by values stay as digests, and still cannot run again. A run stays
if prune would keep it, or one that holds a copy; the exit code is then 2. If
the command is cut short, repeat it.`,
		Example: "  belay forget invoice-17 --dry-run\n  belay forget --scope acme",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && options.Session+options.Scope != "" {
				return nil
			}
			return operands("ID, --session or --scope")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				options.RunID = args[0]
			}
			return a.withExistingStore(cmd.Context(), func(e *engine) error {
				report, err := e.Forget(cmd.Context(), options)
				if report == nil {
					return err
				}
				if errors.Is(err, belay.ErrBusy) { // The report says why.
					return cmp.Or(a.printForgotten(report, options.DryRun), error(exitCode(exitUsage)))
				}
				if err != nil && len(report.Forgotten) == 0 {
					return err
				}
				return cmp.Or(err, a.printForgotten(report, options.DryRun))
			})
		},
	}
	cmd.Flags().StringVar(&options.Session, "session", "", "erase the runs of the session `ID`")
	cmd.Flags().StringVar(&options.Scope, "scope", "", "erase the runs of the scope `NAME`")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "only say what would be erased")
	return cmd
}

func (a *app) printForgotten(report *belay.ForgetReport, dryRun bool) error {
	if a.json {
		return a.out.printJSON(report)
	}
	for _, run := range report.Forgotten {
		if a.out.printf("%s\n", harmless(run.RunID)); run.Reason != "" {
			a.err.printf("  %s\n", a.err.paint(dim, oneLine(run.RunID+": "+run.Reason)))
		}
	}
	a.printKept(report.Kept)
	var places []string
	for _, place := range []struct {
		n    int
		name string
	}{{report.Sessions, "session"}, {report.Reservations, "reservation"}, {report.Lessons, "lesson"}, {report.Alerts, "alert"}} {
		if place.n > 0 {
			places = append(places, plural(place.n, place.name))
		}
	}
	summary := fmt.Sprintf("%s %s", map[bool]string{false: "Forgot", true: "Would forget"}[dryRun], plural(len(report.Forgotten), "run"))
	switch {
	case len(places) > 0:
		summary += ", with the copies in " + strings.Join(places, ", ")
	case len(report.Forgotten)+len(report.Kept) == 0:
		summary += ": the store holds nothing under that name"
	}
	a.err.printf("%s.\n", summary)
	return nil
}
