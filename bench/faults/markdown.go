package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/bench/faults/contender"
	"github.com/belay/belay/bench/faults/task"
)

var titles = map[string]string{
	contender.NoRetry:    "No retry",
	contender.RetryRun:   "Retry the run",
	contender.FeedErrors: "Errors fed to the model",
	contender.DBOS:       "DBOS steps",
	contender.Belay:      "Belay",
	contender.Gateway:    "Unmodified agent, Belay's gateway",
}

// page is Markdown in the making.
type page struct{ strings.Builder }

func (p *page) paragraph(format string, args ...any) {
	if p.Len() > 0 {
		p.WriteByte('\n')
	}
	fmt.Fprintf(p, format+"\n", args...)
}

func (p *page) table(headings ...any) {
	p.WriteByte('\n')
	p.row(headings...)
	p.WriteString(strings.Repeat("|---", len(headings)) + "|\n")
}

func (p *page) row(cells ...any) {
	for _, cell := range cells {
		fmt.Fprintf(p, "| %v ", cell)
	}
	p.WriteString("|\n")
}

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "NO"
}

// over shows a figure only if there was something to take it over.
func over[T int | int64](count int, figure T) any {
	if count == 0 {
		return "–"
	}
	return figure
}

func (r *report) markdown() string {
	var p page
	p.paragraph("%d runs for each contender and case, seed %d. The model is scripted.", r.Runs, r.Seed)
	if !r.Checks {
		p.paragraph("No contender could look a write up.")
	}
	for _, c := range r.cases() {
		names := slices.DeleteFunc(slices.Clone(contender.Names), func(name string) bool { return c.scores[name] == nil })
		p.paragraph("### %s (scripted model)", c.name)
		p.table("", "Completed", "Of them refunded", "Paused", "Failed", "Duplicated", "Lost", "Recovery, median ms", "p95 ms", "Sent while down", "Tokens", "Per completed run")
		for _, name := range names {
			s := c.scores[name]
			p.row(titles[name], s.Completed, s.Refunded, s.Paused, s.Failed, s.Duplicates, s.Lost,
				over(s.Recoveries, s.RecoveryMedian), over(s.Recoveries, s.RecoveryP95), s.WhileDown, s.Tokens, over(s.Completed, s.PerCompleted))
		}
		p.table("", "Requests", "Faults", "Recoveries", "Kills", "Runs that met a kill", "Tokens per completed run that met none", "Completed run, median ms")
		for _, name := range names {
			s := c.scores[name]
			p.row(titles[name], s.Requests, s.Faults, s.Recoveries, s.Kills, s.Interrupted, over(s.PerUnkilled, s.PerUnkilled), over(s.Completed, s.RunMedian))
		}
		for _, name := range []string{contender.Belay, contender.Gateway} {
			if s := c.scores[name]; s != nil {
				p.reasons(titles[name], s)
			}
		}
	}
	if len(r.Targets) > 0 {
		p.paragraph("### Belay's targets (scripted model)")
		p.table("Target", "Measured", "Holds")
		for _, t := range r.Targets {
			p.row(t.Name, t.Measured, yesNo(t.Holds))
		}
	}
	p.paragraph("It took %.0f s, at %.1f runs a second. Workers answered pings within %d ms (p95) and %d ms at worst, against a timeout of %v.",
		r.Seconds, r.RunsPerSecond, r.LagP95, r.LagMax, task.Timeout)
	if r.LagMax >= task.Timeout.Milliseconds()/2 {
		p.paragraph("The machine stalled for long enough to cause timeouts of its own. Run again when it is quiet.")
	}
	return p.String()
}

func (p *page) reasons(title string, s *score) {
	if len(s.Reasons) == 0 {
		return
	}
	p.table(title+": why a run was not completed", "Runs")
	for _, reason := range slices.Sorted(maps.Keys(s.Reasons)) {
		p.row(reason, s.Reasons[reason])
	}
}

func (r *soakReport) markdown() string {
	var p page
	p.paragraph("One Belay process on SQLite for %.0f s, with %d runs in flight, used %.1f%% of a core. The model is scripted.",
		r.Seconds, soakInFlight, r.CPUPercent)
	p.table("Completed", "Failed", "Pauses settled", "Duplicated", "Lost")
	p.row(r.Belay.Completed, r.Belay.Failed, r.Settled, r.Belay.Duplicates, r.Belay.Lost)
	p.table("Median of the samples", "Second quarter", "Last quarter", "Growth allowed", "Flat")
	for _, t := range r.Trends {
		p.row(t.title, t.Early, t.Late, t.Allowed, yesNo(t.Flat))
	}
	p.reasons(titles[contender.Belay], r.Belay)
	return p.String()
}
