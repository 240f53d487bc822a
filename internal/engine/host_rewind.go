package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// The program of a gateway run that is rewound is started with the new run's id. To that start the copied
// history is the work of an earlier one, so it is replayed or taken past it as after a crash.

// excludeProgram keeps the program of a gateway run from starting, until the lease is released.
func (eng *Engine) excludeProgram(ctx context.Context, runID string) (*lease.Held, error) {
	held, err := lease.Try(ctx, eng.store, ProgramLog(runID))
	if errors.Is(err, journal.ErrHeld) {
		return nil, refuse.Busyf("the program of run %q is at work; rewind the run when that has ended", runID)
	}
	return held, err
}

// keptOfTurn returns what the new run takes over of an event that says how a turn before the cut was asked
// for or served, or nil. The calls that are to be made anew have not been handed out there.
func (c *cut) keptOfTurn(e *event.Event) *event.Event {
	serving := e.Serving
	if serving == nil || len(serving.Calls) == 0 {
		return e
	}
	serving.Calls = slices.DeleteFunc(serving.Calls, func(i int) bool { return !c.run.Precedes(c.run.Step(state.CallID(e.Step, i)), c.step) })
	if serving.Behind = nil; len(serving.Calls) == 0 {
		return nil
	}
	return e
}

func isOfTurn(e *event.Event) bool {
	return e.Type == event.Requested || e.Type == event.Served || e.Type == event.Forwarded || e.Type == event.Withheld
}

// renameStart keeps any start of the new run from being taken for the one that an event came from. Both
// may be unknown, and a program may give its starts the same names in every run.
func renameStart(e *event.Event) {
	const prefix = "rewound "
	if e.Request != nil {
		e.Request.Start = prefix + strings.TrimPrefix(e.Request.Start, prefix)
	}
	if e.Claim != nil && e.Claim.Start != "" {
		e.Claim.Start = prefix + strings.TrimPrefix(e.Claim.Start, prefix)
	}
}

// reasonToRedo says why a person may want a left-over write made again, or is empty. To give the program
// that write's result would pass over all that the program did inside it.
func (c *cut) reasonToRedo(write state.Step) string {
	if write.IsLeftOver() {
		return write.Result.Warning
	}
	// Standalone steps often overlap by chance, and a client replays those that were inside another.
	if target := c.run.Step(c.step); (!target.Standalone() || !write.Standalone()) && c.run.MayEnclose(write, target) {
		return fmt.Sprintf("step %s, to which the run was rewound, may have been made inside that call", c.step)
	}
	if inner := firstInside(c.run, write, c.undone); inner != "" {
		return fmt.Sprintf("step %s, which has been undone, may have been made inside that call", inner)
	}
	return ""
}

// firstInside returns the first of some steps that may have been made inside a call, or "". They are in
// the order in which they finished.
func firstInside(run *state.Run, call state.Step, steps []state.Step) string {
	from, _ := slices.BinarySearchFunc(steps, call.Asked, func(s state.Step, asked int) int { return s.Done - asked })
	for _, s := range steps[from:] {
		if s.Done > call.Done {
			break
		}
		if run.MayEnclose(call, s) {
			return s.ID
		}
	}
	return ""
}

// checkUndoneAlone refuses to go back to a call if an earlier call of its answer, which would stay in the
// history, may have made one of the writes that are taken back.
func checkUndoneAlone(run *state.Run, stepID string, takenBack []state.Step) error {
	for _, call := range run.Turn(state.TurnOf(stepID)).Calls {
		if inner := firstInside(run, call, takenBack); inner != "" && run.Precedes(call, stepID) {
			return refuse.Usagef("step %s of run %q may have been made inside step %s (%s), whose result would stay in the history; "+
				"to have it undone, go back to step %[3]s or further", inner, run.ID, call.ID, call.Tool)
		}
	}
	return nil
}

// keepClaim adds to the event of a left-over write what its client needs, to replay it or to undo it.
func keepClaim(e *event.Event, write state.Step) {
	e.Claim = &event.Claim{Name: write.Claim.Name, Effect: write.Claim.Effect, Policy: write.Claim.Policy}
	e.Result.Memo, e.Result.Code = write.Result.Memo, write.Result.Code
	if e.Intent != nil && write.Intent != nil {
		e.Intent.Claim = write.Intent.Claim
	}
}

// meetLeftOver is [owner.takeLeftOver] for a model's call, which may not come back once it is served. It reports
// whether the call equals a left-over write that is still untaken. If not, the rules for any other request hold.
func (q *Request) meetLeftOver(id string) (met bool, err error) {
	if !q.rewound {
		return false, nil
	}
	defer q.Lock(id)()
	q.takingLeftOver.Lock()
	defer q.takingLeftOver.Unlock()
	call := q.Step(id)
	left := View(q.HostedRun, func(run *state.Run) state.Step {
		for _, id := range run.Gateway.EqualWrites[state.SignatureOf(call)] {
			if write := run.Step(id); isUntaken(run, write) {
				return write
			}
		}
		return state.Step{}
	})
	if !left.Begun() || call.Result != nil || call.Served > 0 {
		return false, nil
	}
	return true, q.takeLeftOver(q.ctx, call, left)
}

// noteAfter adds the left-over writes to the note of a new turn, if that follows one from before the rewind.
// The caller holds placing.
func (q *Request) noteAfter(place *event.Place) {
	if View(q.HostedRun, func(run *state.Run) bool { return run.IsCopied(run.Step(place.After).Asked) }) {
		writes := slices.DeleteFunc(q.leftOvers(), func(write state.Step) bool { return !write.IsLeftOver() })
		place.Note = strings.TrimSpace(place.Note + "\n\n" + q.noteOf(writes))
	}
}

// guardRewound is [owner.guardLeftOvers] for a standalone step. It returns why the step needs approval, if it does.
func (r *HostedRun) guardRewound(ctx context.Context, c *turn.Call) (diverges string, err error) {
	if !r.rewound || !c.Standalone() {
		return "", nil
	}
	spec := &step.Spec{Call: new(event.Call)} // Code has asked for it, and it has begun.
	err = r.guardLeftOvers(ctx, c, spec, c.Digest)
	return spec.Diverges, err
}
