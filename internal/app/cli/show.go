package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/advice"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/model"
)

func (a *app) showCommand() *cobra.Command {
	var full bool
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Print a run's steps, their attempts, and what is pending",
		Args:  operands("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withStore(cmd.Context(), func(e *engine) error {
				timeline, err := e.Show(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				next := a.nextOf(cmd.Context(), e, timeline)
				if a.json {
					return a.out.printJSON(advice.Shown{Timeline: timeline, Next: next})
				}
				timelineView{screen: a.out, Timeline: timeline, full: full}.print()
				a.printAdvice(a.out, &timeline.Result, next)
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&full, "full", false, "do not shorten arguments, results and errors")
	return cmd
}

type timelineView struct {
	*screen
	*belay.Timeline
	full               bool
	idWidth, nameWidth int
}

func (v timelineView) print() {
	v.printHead()
	slices.SortStableFunc(v.Steps, func(a, b belay.Step) int { return v.undoneAt(&a).Compare(v.undoneAt(&b)) })
	for _, step := range v.Steps {
		v.idWidth, v.nameWidth = max(v.idWidth, widthOf(step.ID)), max(v.nameWidth, widthOf(nameOf(&step)))
	}
	// A mark goes before the first attempt that started after it.
	marks := slices.DeleteFunc(slices.Clone(v.Marks), func(m belay.Mark) bool { return m.Kind == belay.MarkSucceeded })
	if len(marks) > 0 && marks[0].Kind == belay.MarkResumed { // Nothing had stopped the run, which was submitted or rewound.
		marks[0].Kind = "taken up"
	}
	marksUpTo := func(t time.Time) {
		for ; len(marks) > 0 && !marks[0].At.After(t); marks = marks[1:] {
			v.printMark(marks[0])
		}
	}
	if len(v.Steps)+len(marks) > 0 {
		v.printf("\n")
	}
	for n, step := range v.Steps {
		if len(step.Attempts) > 0 {
			marksUpTo(step.Attempts[0].Started)
		}
		v.printStep(&step)
		if step.Edited {
			v.detail(v.indent(), dim, "a person gave these arguments")
		}
		if step.Copied {
			v.detail(v.indent(), dim, "made before the rewind")
		}
		for i, attempt := range step.Attempts {
			if i > 0 {
				marksUpTo(attempt.Started)
			}
			v.printAttempt(&attempt, step.Tool != "")
		}
		marksUpTo(v.settledAt(n))
		if last := len(step.Attempts) - 1; step.Tool != "" && (last < 0 || step.Text != step.Attempts[last].Message) {
			v.detail(v.indent()+"= ", plain, step.Text)
		}
		v.detail(v.indent()+"diagnosis: ", plain, step.Diagnosis)
	}
	for _, mark := range marks {
		v.printMark(mark)
	}
	if len(v.Pending) == 0 && len(v.Degraded)+len(v.Unrecovered) > 0 {
		v.printf("\n")
		printCaveats(v.screen, &v.Result)
	}
	if len(v.Undone)+len(v.Standing) > 0 {
		v.printf("\n")
		printUndos(v.screen, &v.Result)
	}
	for _, warning := range v.Warnings {
		// A warning that was journaled as such has been printed among the marks.
		if !slices.ContainsFunc(v.Marks, func(m belay.Mark) bool { return m.Reason == warning }) {
			v.detail("warning: ", yellow, warning)
		}
	}
}

// undoneAt puts the undos after all other steps, in the order in which they were made. It is zero for any other step.
func (v timelineView) undoneAt(step *belay.Step) time.Time {
	if step.Kind != belay.KindUndo {
		return time.Time{}
	}
	if len(step.Attempts) > 0 {
		return step.Attempts[0].Started
	}
	if i := slices.IndexFunc(v.Marks, func(m belay.Mark) bool { return m.Step == step.ID }); i >= 0 {
		return v.Marks[i].At
	}
	return v.Updated
}

// settledAt returns when a person gave the nth step its result, unless a later
// step had started by then.
func (v timelineView) settledAt(n int) (at time.Time) {
	for _, m := range v.Marks {
		if m.Step == v.Steps[n].ID && (m.Kind == belay.MarkResolved || m.Kind == belay.MarkDenied || m.Kind == belay.MarkAnswered) {
			at = m.At
		}
	}
	startedBefore := func(s belay.Step) bool { return len(s.Attempts) > 0 && s.Attempts[0].Started.Before(at) }
	if at.IsZero() || slices.ContainsFunc(v.Steps[n+1:], startedBefore) {
		return time.Time{}
	}
	return at
}

func (v timelineView) printHead() {
	v.printf("%s  %s\n", v.paint(bold, oneLine(v.RunID)), v.paint(colourOf(v.Status), oneLine(string(v.Status))))
	lead := "reason  "
	for part := range strings.SplitAfterSeq(v.Reason, ";\n") { // A failure has a part for each route.
		v.paragraph(lead, plain, part, 0)
		lead = pad("", len(lead))
	}
	metadata := lists.Map(slices.Sorted(maps.Keys(v.Metadata)), func(key string) string { return key + "=" + v.Metadata[key] })
	for _, field := range [][2]string{
		{"prompt", v.Prompt},
		{"output", v.Output},
		{"agent", v.Agent},
		{"session", v.Session},
		{"scope", v.Scope},
		{"meta", strings.Join(metadata, ", ")},
		{"redoes", v.RewoundFrom},
		{"started", fmt.Sprintf("%s, last active %s later", clock(v.Created), span(v.Updated.Sub(v.Created)))},
		{"used", fmt.Sprintf("try %d, %s, %s", v.Try, plural(v.Corrections, "correction"), tokensOf(v.Usage))},
	} {
		if field[1] != "" {
			v.printf("%s %s\n", pad(field[0], 7), v.fit(field[1], 8))
		}
	}
	v.paragraph("cost    ", plain, costOf(v.Cost), 0)
}

func (v timelineView) indent() string { return pad("", v.idWidth+2) }

// fit puts text on a line of which some columns are used.
func (v timelineView) fit(text string, used int) string {
	if v.full {
		return oneLine(text)
	}
	return shorten(text, max(v.columns-used, 20))
}

func (v timelineView) detail(prefix string, c colour, text string) {
	if v.full {
		v.paragraph(prefix, c, text, 0)
	} else {
		v.paragraph(prefix, c, text, briefLines)
	}
}

func (v timelineView) printStep(step *belay.Step) {
	text, status := step.Arguments, oneLine(string(step.Status))
	if step.Tool == "" {
		text = step.Text
	}
	line := fmt.Sprintf("%s  %s  %s%s  %s", pad(oneLine(step.ID), v.idWidth), v.paint(bold, pad(nameOf(step), v.nameWidth)),
		v.paint(colourOf(status), status), pad("", 10-len(status)), v.fit(text, v.idWidth+v.nameWidth+16))
	v.printf("%s\n", strings.TrimRight(line, " "))
}

func (v timelineView) printAttempt(a *belay.Attempt, isTool bool) {
	var took, delivery string
	if !a.Ended.IsZero() {
		took = span(a.Ended.Sub(a.Started))
	}
	if a.QueuedMS > 0 {
		took = join(", ", took, "queued for "+millis(a.QueuedMS))
	}
	if a.Usage != (model.Usage{}) {
		took = join(", ", took, tokensOf(a.Usage))
	}
	if a.Cost != nil {
		took = join(", ", took, "cost "+spentOf(a.Cost))
	}
	// Whether a model request arrived matters only if it has paused the run, for its provider's tools.
	if !a.Check && (isTool || a.Decision == belay.DecisionPause && a.Delivery == belay.DeliveryUnknown) {
		delivery = map[belay.Delivery]string{belay.DeliveryNotRun: "(not run)", belay.DeliveryUnknown: "(may have run)"}[a.Delivery]
	}
	v.printf("%s· %s\n", v.indent(), join("  ", join(" ", v.paint(colourOf(a.Class), verdict(a)), delivery, sequel(a)), oneLine(a.Route), v.paint(dim, took)))
	v.detail(v.indent()+"  ", dim, a.Message)
}

func (v timelineView) printMark(m belay.Mark) {
	if m.Step != "" {
		m.Step = "step " + m.Step
	}
	if m.Source != "" {
		m.Source = "by " + m.Source
	}
	kind := oneLine(string(m.Kind))
	if m.Takeover {
		kind, m.Reason = "taken over", "its owner stopped renewing the lease, and may still be alive"
	}
	prefix := v.indent() + "-- " + kind
	v.printf("%s %s\n", v.paint(colourOf(m.Kind), prefix), v.paint(dim, v.fit(join(", ", "at "+m.At.Local().Format(time.TimeOnly), m.Step, m.Source, m.Reason), widthOf(prefix)+1)))
}
