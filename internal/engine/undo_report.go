package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/journal"
)

// This file says what an undoing has taken back, and what it has not.

// warnOfUnknowns lists the calls that may have changed something, and that are not undone because
// they never had a result.
func (o *owner) warnOfUnknowns(ctx context.Context, find finder) error {
	crashed := step.View(o.log, (*state.Run).HasCrashed)
	for _, s := range step.View(o.log, (*state.Run).Steps) {
		var doubt string
		switch {
		case s.IsUndo() || o.insideAgent(s.ID):
		case s.Tool == "" && s.Intent != nil && s.Result != nil:
			doubt = "the provider may have run tools that write during this request"
		case s.Failed() && s.Result.Changed:
			doubt = "it reported an error, which does not prove that it had no effect"
		case s.Tool != "" && (s.Result == nil && s.Hold == nil && crashed || s.Unsure && (s.Result == nil || s.Result.Outcome != event.Succeeded)):
			if tool := find(ctx, s).Definition; tool != nil && tool.Effect == belaytype.Idempotent {
				doubt = mayBeMade
			}
		}
		if doubt != "" {
			if err := o.warnNotUndone(s.ID, doubt); err != nil {
				return err
			}
		}
	}
	return nil
}

// warnOfBorrowed lists the calls that were given the result of another run's write through once_by. Only
// that run can take the write back.
func (o *owner) warnOfBorrowed(ctx context.Context) error {
	for _, s := range step.View(o.log, func(run *state.Run) []state.Step {
		return slices.DeleteFunc(run.Steps(), func(s state.Step) bool {
			return s.Result == nil || s.Result.Once == "" || s.Result.Outcome != event.Skipped || run.UndoFrom != "" && run.Precedes(s, run.UndoFrom)
		})
	}) {
		records, err := step.ReadAll[Reservation](ctx, o.store, journal.Log{Kind: ReservationKind, Name: s.Result.Once})
		if err != nil {
			return err
		}
		// A value that was freed has had several writes, and the call has the result of one of them.
		i := slices.IndexFunc(records, func(r Reservation) bool { return r.Result != nil && r.Result.Text == s.Result.Text })
		why := "it only got the result of another run's write, through once_by"
		switch {
		case i >= 0 && records[i].Nonce == o.x.Nonce:
			continue
		case i >= 0:
			why = fmt.Sprintf("it only got the result of step %s of run %q, through once_by; that write is undone with that run", records[i].Step, records[i].Run)
		}
		if err := o.warnNotUndone(s.ID, why); err != nil {
			return err
		}
	}
	return nil
}

const mayBeMade = "it is idempotent and had no result, so it may have been made"

func (o *owner) warnNotUndone(id, why string) error {
	return o.warn(fmt.Sprintf("step %s was not undone: %s", id, why))
}

// undoneReason says how the undoing of a run has ended.
func undoneReason(run *state.Run) string {
	undone, standing := undoneOf(run)
	reason := "it was undone"
	if len(undone) == 0 {
		reason = "no call of it was undone"
	}
	if run.UndoFrom != "" {
		reason += " from step " + run.UndoFrom + " on"
	}
	switch {
	case len(undone) > 0 && len(standing) > 0:
		reason += fmt.Sprintf(", but for %d of its calls", len(standing))
	case len(standing) > 0:
		reason += fmt.Sprintf(", with %d left standing", len(standing))
	case len(undone) == 0:
		reason += ", since it had none to take back"
	}
	if run.UndoCause != "" {
		reason += ", after it had failed: " + run.UndoCause
	}
	return reason
}

// undoneOf lists the calls that have been taken back, and those that undoing has left standing.
func undoneOf(run *state.Run) (undone, standing []belaytype.Problem) {
	undone = []belaytype.Problem{}
	for _, undo := range run.Undos() {
		listed := belaytype.Problem{Step: undo.Undoes(), Tool: undo.Tool, Message: mask.Cut(undo.Result.Text, maxQuoted)}
		switch result := undo.Result; {
		case result.Outcome == event.Succeeded:
			if listed.Message == "null" { // A client's function has returned nothing.
				listed.Message = ""
			}
			undone = append(undone, listed)
		case result.Outcome == event.Denied:
			listed.Message = "a person has left it standing" + colon(listed.Message)
			fallthrough
		case result.Code != event.NothingToUndo:
			standing = append(standing, listed)
		}
	}
	if run.Undoing() && run.Ended() && run.Rewound == nil {
		for _, write := range run.ToUndo(run.UndoFrom) {
			if !run.Step(state.UndoID(write.ID)).MayHaveRun() { // That one is pending.
				standing = append(standing, belaytype.Problem{Step: write.ID, Tool: write.Tool, Message: "the run has ended before it was undone"})
			}
		}
	}
	return undone, standing
}

func colon(text string) string {
	if text == "" {
		return ""
	}
	return ": " + text
}
