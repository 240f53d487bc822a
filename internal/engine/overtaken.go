package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
)

// Two people may decide on one step. The second must hear that their decision was not recorded, and whose was.

type decisionsKey struct{}

// AfterDecisions has a decision that is made with ctx refused, unless its step has had just so many
// before. A step may wait again after a decision, and what was meant for the first wait must not end the second.
func AfterDecisions(ctx context.Context, seen int) context.Context {
	return context.WithValue(ctx, decisionsKey{}, seen)
}

// checkNotOvertaken refuses a decision on a step that somebody else has already decided on.
func checkNotOvertaken(ctx context.Context, run *state.Run, decision *event.Event) error {
	s, last := run.Step(decision.Step), run.Decided(decision.Step)
	seen, told := ctx.Value(decisionsKey{}).(int)
	// A write that has been sent since may come to be in doubt, and can then be resolved.
	waits := s.Hold != nil || s.MayHaveRun() && decision.Type == event.Resolved
	switch {
	case last.Count == 0:
	case !waits:
		return overtaken(run, decision.Step)
	case told && seen != last.Count:
		return refuse.Usagef("step %s of run %q waits anew: it %s", decision.Step, run.ID, alreadyDecided(last))
	}
	return nil
}

// overtaken is the refusal of a decision on a step that waits no longer. It is nil if no person is the cause of that.
func overtaken(run *state.Run, stepID string) error {
	subject, last := fmt.Sprintf("in run %q, it", run.ID), run.Decided(stepID)
	if last.Count == 0 && run.Begun(stepID) && run.Step(stepID).Result == nil {
		subject, last = fmt.Sprintf("run %q", run.ID), run.Decided("")
	}
	if last.Count == 0 {
		return nil
	}
	return refuse.Usagef("step %q is not pending: %s %s", stepID, subject, alreadyDecided(last))
}

// alreadyDecided says who has decided what, and when.
func alreadyDecided(last state.Decision) string {
	var what, words string
	switch last.Type {
	case event.Resolved:
		what = "resolved as " + last.Reason
	case event.Approved:
		what = "approved"
		if last.Reason != "" {
			what += " " + last.Reason
		}
	case event.Declined, event.Answered:
		if what = string(last.Type); last.Reason != "" {
			words = fmt.Sprintf(" (%q)", mask.Cut(last.Reason, maxQuoted))
		}
	case event.UndoAsked:
		what = "marked for undoing"
	default:
		what = string(last.Type)
	}
	if last.Source != "" {
		what += " by " + last.Source
	}
	return fmt.Sprintf("was already %s at %s UTC%s; this decision was not recorded", what, last.At.UTC().Format(time.DateTime), words)
}
