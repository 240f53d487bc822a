package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/elapsed"
	"github.com/belay/belay/internal/lists"
)

func (a *app) statsCommand() *cobra.Command {
	var since string
	var filter belay.StatsFilter
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Sum up failures, recoveries and costs, for each tool and model",
		Long: `Sum up the journals in the store, for each tool and model.

  FAILURES     attempts that failed; their classes are listed below the row
  RECOVERED    of the calls that had a failure, those that succeeded in the end,
               or whose tool did later in the run
  MEDIAN, P95  the time from a call's first failure to that success
  SPENT        tokens of diagnoses, and of turns that follow a correction
  SAVED        tokens of answers that were replayed from the journal
  PREVENTED    writes that were not made a second time

With a price on a model, its cost is listed below its row, and in the total.`,
		Example: "  belay stats --since 24h --agent billing",
		Args:    operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("since") {
				age, err := elapsed.Parse(since)
				if err != nil || age == 0 {
					return usagef("--since %q is not an age; give a number and a unit (s, m for minutes, h, d or w), such as 24h", shorten(since, 40))
				}
				filter.Since = time.Now().Add(-age)
			}
			if filter.Limit < 1 {
				return usagef("--limit must be at least 1")
			}
			return a.withStore(cmd.Context(), func(e *engine) error {
				stats, err := e.Stats(cmd.Context(), filter)
				if err != nil {
					return err
				}
				a.warnOfGaps(stats, filter.Limit)
				switch {
				case a.json:
					return a.out.printJSON(stats)
				case stats.Runs > 0:
					statsView{a.out, stats}.print()
				case filter.Agent != "" || since != "":
					a.err.printf("No runs in %s match; belay runs lists them all.\n", oneLine(e.where.Address))
				default:
					a.err.printf("No runs to sum up in %s. Start one with belay run, or name another store with --store.\n", oneLine(e.where.Address))
				}
				return nil
			})
		},
	}
	cmd.Flags().StringVar(&since, "since", "", "count only what happened within an `AGE` such as 24h, 7d or 2w")
	cmd.Flags().StringVar(&filter.Agent, "agent", "", "count only runs of the agent `NAME`")
	cmd.Flags().IntVar(&filter.Limit, "limit", 10_000, "read at most the newest `N` runs")
	return cmd
}

func (a *app) warnOfGaps(stats *belay.Stats, maxRuns int) {
	if stats.Truncated {
		a.warn(fmt.Sprintf("more runs match than the newest %d; narrow --since, or raise --limit", maxRuns))
	}
	if n := len(stats.Unreadable); n > 0 {
		a.err.printf("%s %s could not be read; for why, try %s\n", a.err.paint(yellow, "warning:"), plural(n, "run"), a.command("show", stats.Unreadable[:1]))
	}
}

// statsColumns is the most that a line of stats takes, however wide the screen is.
const statsColumns = 100

type statsView struct {
	out *screen
	*belay.Stats
}

func (v statsView) print() {
	v.out.columns = min(v.out.columns, statsColumns)
	crashes := ""
	if v.Crashes > 0 {
		crashes = "; crashes or takeovers: " + strconv.Itoa(v.Crashes)
	}
	v.out.paragraph("", bold, fmt.Sprintf("%s since %s: %s%s", plural(v.Runs, "run"), clock(v.Since), counts(v.Statuses), crashes), 0)
	v.printRows("TOOL", v.Tools, "PREVENTED", func(row *belay.StatsRow) int { return row.RepeatsPrevented })
	v.printRows("MODEL", v.Models, "SAVED", func(row *belay.StatsRow) int { return row.SavedTokens })

	total := v.Total
	recovered := "nothing to recover from"
	switch ended := total.Recovered + total.Unrecovered; {
	case total.Recovered > 0:
		recovered = fmt.Sprintf("%d of %s with a failure, in %s at the median and %s at p95", total.Recovered, plural(ended, "call"),
			millis(total.RecoveryMedianMS), millis(total.RecoveryP95MS))
	case ended > 0:
		recovered = "0 of " + plural(ended, "call") + " with a failure"
	case total.Recovering > 0:
		recovered = "none yet"
	}
	v.out.printf("\n")
	v.out.paragraph("recovered  ", plain, join("; ", recovered, some(total.Recovering, "still recovering")), 0)
	v.out.paragraph("tokens     ", plain, fmt.Sprintf("%d used, of which %d spent on recovery; %d saved by replay",
		total.Usage.InputTokens+total.Usage.OutputTokens, total.RecoveryTokens, total.SavedTokens), 0)
	if u := total.Usage; u.CachedTokens+u.CacheWriteTokens+u.ReasoningTokens > 0 {
		v.out.paragraph("           ", plain, tokensOf(u), 0)
	}
	v.out.paragraph("cost       ", plain, costOf(total.Cost), 0)
	v.out.paragraph("repeats    ", plain, join(": ", fmt.Sprint(total.RepeatsPrevented, " prevented"), counts(total.PreventedBy)), 0)
}

// printRows prints a table, with what went wrong under each row. A name that is too
// long for its column gets a line of its own.
func (v statsView) printRows(kind string, rows []belay.StatsRow, last string, lastOf func(*belay.StatsRow) int) {
	if len(rows) == 0 {
		return
	}
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "CALLS\tATTEMPTS\tFAILURES\tRECOVERED\tMEDIAN\tP95\tSPENT\t%s\t\n", last)
	for _, row := range rows {
		rate, median, p95 := "-", "-", "-"
		if ended := row.Recovered + row.Unrecovered; ended > 0 {
			rate = fmt.Sprintf("%d%%", 100*row.Recovered/ended) // Rounded down, so that 100% is all.
		}
		if row.Recovered > 0 {
			median, p95 = millis(row.RecoveryMedianMS), millis(row.RecoveryP95MS)
		}
		fmt.Fprintf(table, "%d\t%d\t%d\t%s\t%s\t%s\t%d\t%d\t\n",
			row.Calls, row.Attempts, row.Failures, rate, median, p95, row.RecoveryTokens, lastOf(&row))
	}
	_ = table.Flush() // Writing to a builder cannot fail.
	figures := strings.Split(aligned.String(), "\n")
	room, width := v.out.columns-len(figures[0]), len(kind)
	for _, row := range rows {
		if n := widthOf(oneLine(row.Name)); n <= room {
			width = max(width, n)
		}
	}

	v.out.printf("\n%s\n", v.out.paint(dim, pad(kind, width)+figures[0]))
	for i, row := range rows {
		name := shorten(row.Name, v.out.columns)
		if widthOf(name) > width {
			v.out.printf("%s\n", name)
			name = ""
		}
		v.out.printf("%s%s\n", pad(name, width), figures[i+1])
		v.out.paragraph("  ", yellow, join("; ", counts(row.Classes), some(row.Corrections, "corrected"), some(row.Degraded, "degraded"),
			some(row.Unrecovered, "unrecovered"), some(row.Recovering, "still recovering"), some(row.Repaired, "repaired"), some(row.Undone, "undone")), 0)
		v.out.paragraph("  ", plain, v.costOfRow(kind, row.Cost), 0)
	}
}

// costOfRow points out a model without a price only if another has one.
func (v statsView) costOfRow(kind string, cost *belay.Cost) string {
	switch {
	case kind == "MODEL" && cost == nil && v.Total.Cost != nil:
		return "no price"
	case cost == nil:
		return ""
	case kind == "TOOL":
		return "cost of its failures: " + spentOf(cost)
	}
	return "cost: " + costOf(cost)
}

// counts lists how many there are of each word, the most first.
func counts[Word ~string](of map[Word]int) string {
	words := slices.SortedFunc(maps.Keys(of), func(a, b Word) int { return cmp.Or(of[b]-of[a], cmp.Compare(a, b)) })
	return strings.Join(lists.Map(words, func(word Word) string { return some(of[word], string(word)) }), ", ")
}

// some is empty if there are none.
func some(n int, what string) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n, " ", what)
}

func millis(ms int64) string { return span(time.Duration(ms) * time.Millisecond) }
