package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
)

// maxQuoted bounds the arguments and errors that a warning quotes.
const maxQuoted = 500

func resultOf(run *state.Run) *belaytype.Result {
	result := &belaytype.Result{
		RunID:       run.ID,
		Agent:       run.Start.Agent,
		Door:        belaytype.Door(run.Start.Door),
		Session:     run.Start.Session,
		Scope:       run.Start.Scope,
		Metadata:    maps.Clone(run.Start.Metadata),
		UndoFrom:    run.UndoFrom,
		Undoing:     run.Undoing(),
		Status:      belaytype.Status(run.Status),
		Output:      run.Output,
		Reason:      run.Reason,
		Degraded:    lists.Map(run.Degraded(), problemOf),
		Unrecovered: lists.Map(run.Unrecovered(), problemOf),
		Pending:     pendingOf(run),
		Warnings:    append([]string{}, run.Warnings...),
		Usage:       run.Usage,
		Cost:        costOf(run),
		Try:         run.Try,
		Corrections: run.Corrections(),
	}
	result.Undone, result.Standing = undoneOf(run)
	result.UndoCutShort = run.Undoing() && run.Status == event.StatusCancelled && run.Rewound == nil && !run.UndoEnded
	result.OutOfTries = run.Tries > 0 && turn.OutOfTries(run, belaytype.Limits{Tries: run.Tries}) != ""
	result.Stopped = run.Status == event.StatusFailed && run.Start.Door == event.Gateway && run.Tripped != ""
	if from := run.Start.Rewind; from != nil {
		result.RewoundFrom = from.From
		for _, s := range run.LeftOvers() {
			if run.Ended() && !run.Undoing() && !s.Failed() {
				result.Warnings = append(result.Warnings, fmt.Sprintf("step %s, %s(%s), was made before the rewind, and still stands",
					s.ID, s.Tool, mask.Cut(s.Arguments.Text, maxQuoted)))
			}
		}
	}
	if to := run.Rewound; to != nil {
		result.RewoundTo = to.To
	} else if run.UndoFrom != "" {
		result.NewRunID = run.Successor
	}
	for _, s := range run.LeftUnmade() {
		result.Warnings = append(result.Warnings, fmt.Sprintf("step %s, %s(%s), failed and was not made again: %s",
			s.ID, s.Tool, mask.Cut(s.Arguments.Text, maxQuoted), mask.Cut(s.Result.Text, maxQuoted)))
	}
	if result.Status == belaytype.StatusPaused && !run.Exited {
		result.Reason = pauseReason(result.Pending)
	}
	if run.State != nil && json.Valid([]byte(run.State.Text)) {
		result.State = json.RawMessage(run.State.Text)
	}
	return result
}

func pendingOf(run *state.Run) []belaytype.Pending { return describeHeld(run, run.Pending()) }

// describeHeld says what each of the steps waits for.
func describeHeld(run *state.Run, steps []state.Step) []belaytype.Pending {
	list := []belaytype.Pending{}
	for _, step := range steps {
		hold := step.Blocker()
		pending := belaytype.Pending{Step: step.ID, Tool: step.Tool, Kind: belaytype.PendingKind(hold.Kind), Reason: hold.Reason, Attempts: step.Attempts, Until: hold.Until, HasRun: step.Result != nil,
			Signal: hold.Name, Editable: isEditable(step), Undoes: step.Undoes(), Cause: belaytype.PendingCause(hold.Cause), Decisions: run.Decided(step.ID).Count}
		if asked := step.Heard().Questions; hold.Kind == event.ForAnswer && len(asked) > 0 {
			pending.Schema = string(asked[len(asked)-1].Schema)
		}
		if step.Tool != "" {
			pending.Arguments, pending.Key = step.Arguments.Text, run.Key(step.ID)
		}
		list = append(list, pending)
	}
	return list
}

// pauseReason sums up what a run is paused on.
func pauseReason(list []belaytype.Pending) string {
	if len(list) == 0 {
		return "it is ready to go on"
	}
	p := list[0]
	name := fmt.Sprintf("step %s (%s)", p.Step, cmp.Or(p.Tool, "model"))
	reason := map[belaytype.PendingKind]string{
		belaytype.PendingUnknown:   name + " may or may not have run: ",
		belaytype.PendingApproval:  name + " awaits approval: ",
		belaytype.PendingWaiting:   name + " waits until " + p.Until.Format(time.RFC3339) + ": ",
		belaytype.PendingSignal:    name + " waits: ",
		belaytype.PendingQuestion:  name + " asks: ",
		belaytype.PendingEscalated: name + " needs a person: ",
		belaytype.PendingProgram:   name + " waits for its program: ",
	}[p.Kind] + p.Reason
	if len(list) > 1 {
		reason += fmt.Sprintf(" (and %d more)", len(list)-1)
	}
	return reason
}

func problemOf(step state.Step) belaytype.Problem {
	problem := belaytype.Problem{Step: step.ID, Tool: step.Tool}
	switch {
	case step.Result == nil:
		problem.Message = step.GaveUp
	case step.Result.Outcome == event.Degraded:
		problem.Message = "answered by " + step.Result.Route
	default:
		problem.Message = step.Result.Text
	}
	return problem
}

// ErrorOf returns the error that goes with a run's status.
func ErrorOf(r *belaytype.Result) error {
	switch r.Status {
	case belaytype.StatusPaused:
		return &belaytype.PausedError{RunID: r.RunID, Reason: r.Reason, Pending: r.Pending}
	case belaytype.StatusFailed:
		return &belaytype.FailedError{RunID: r.RunID, Reason: r.Reason}
	case belaytype.StatusCancelled:
		if r.RewoundTo != "" {
			return fmt.Errorf("run %q was %w by a rewind, and goes on as run %q", r.RunID, refuse.ErrCancelled, r.RewoundTo)
		}
		return fmt.Errorf("run %q was %w", r.RunID, refuse.ErrCancelled)
	}
	return nil
}

// IsOutcome reports whether an error only says what the run's result says too.
func IsOutcome(err error) bool {
	_, paused := errors.AsType[*belaytype.PausedError](err)
	_, failed := errors.AsType[*belaytype.FailedError](err)
	return paused || failed || errors.Is(err, refuse.ErrCancelled)
}

// HasEnded reports whether a run of this status is neither running nor paused.
func HasEnded(status belaytype.Status) bool {
	return status != belaytype.StatusRunning && status != belaytype.StatusPaused
}
