package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/route"
)

// Undoing a run takes back its writes, the last to finish first. The request is an event, after which
// no forward step starts. Whoever owns the run next makes one step for each write, named after that
// write, through the executor. So an undo has its own key, attempts and doubt, and survives a crash.

// Undo implements the methods Undo and UndoFrom of belay.Runtime.
func (eng *Engine) Undo(ctx context.Context, runID, from string) error {
	errAsked := errors.New("it has been asked for")
	err := eng.post(ctx, runID, func(run *state.Run) error {
		if err := checkUndoable(run, from); err != nil {
			return err
		}
		underWay := run.Undoing() && !run.Ended()
		switch {
		case underWay && (run.UndoFrom == from || run.UndoFrom == ""), run.Undoing() && run.Final() && len(run.ToUndo(from))+len(run.Unsettled()) == 0:
			return errAsked
		case underWay && from != "":
			return refuse.Usagef("run %q is being undone from step %s; let that finish first", runID, run.UndoFrom)
		}
		return nil
	}, &event.Event{Type: event.UndoAsked, From: from})
	if errors.Is(err, errAsked) {
		return nil
	}
	if err != nil {
		return err
	}
	return eng.checkNotPruned(ctx, runID) // A prune may have been about to delete the log.
}

func checkUndoable(run *state.Run, from string) error {
	switch {
	case run.Rewound != nil:
		return refuse.Usagef("run %q has been rewound, and run %q has taken over its writes; undo that one", run.ID, run.Rewound.To)
	case from != "":
		later := run.ToUndo(from)
		slices.Reverse(later)
		return cmp.Or(checkRewindable(run, from), checkUndoneAlone(run, from, later))
	}
	return nil
}

// undoing reports whether this owner's work is to undo the run.
func (o *owner) undoing() bool { return o.undoAsked > 0 }

// finder returns a step that a run has made as a call, whose definition is nil if its tool is gone.
type finder func(context.Context, state.Step) *turn.Call

// unwind takes the undoing of a run as far as it can go.
func (o *owner) unwind(ctx context.Context, find finder) error {
	var errs []error
	for _, s := range step.View(o.log, (*state.Run).Unsettled) {
		if !s.IsUndo() {
			errs = append(errs, o.abandon(ctx, find(ctx, s)))
		}
	}
	if err := gravest(errs); err != nil {
		return err
	}
	for _, write := range step.View(o.log, func(run *state.Run) []state.Step { return run.ToUndo(run.UndoFrom) }) {
		if err := o.takeBack(ctx, find(ctx, write)); err != nil {
			return err
		}
	}
	if err := o.warnOfUnknowns(ctx, find); err != nil {
		return err
	}
	return o.warnOfBorrowed(ctx)
}

// abandon finds out whether a write has run, by its check or from a person. It is not sent again, even
// under its key, since that could make the very write that is to be undone.
func (o *owner) abandon(ctx context.Context, c *turn.Call) error {
	if c.Definition == nil || c.Unreadable != nil {
		c.Definition = lostTool(c.Tool)
	}
	spec := o.specOf(c, o.agent)
	spec.Policy.Abandoned = true
	return o.x.Run(ctx, spec)
}

// takeBack makes the undo step of one call.
func (o *owner) takeBack(ctx context.Context, c *turn.Call) error {
	id := state.UndoID(c.ID)
	if err := o.x.Begin(id, &event.Call{Tool: c.Tool, Arguments: c.Arguments.Text, Spots: c.Arguments.Spots}); err != nil {
		return err
	}
	action, reason := planFor(c)
	undo := o.log.Step(id)
	switch {
	case undo.MayHaveRun() && action != belaytype.UndoSend:
		return o.x.Run(ctx, o.specOf(&turn.Call{Step: undo, Definition: lostTool(c.Tool)}, o.agent))
	case action == belaytype.UndoNothing:
		return o.x.Finish(ctx, id, &event.Result{Outcome: event.Skipped, Code: event.NothingToUndo, Sealed: mask.Sealed{Text: reason}})
	case action == belaytype.UndoLeave:
		return o.x.Finish(ctx, id, &event.Result{Outcome: event.Skipped, Sealed: mask.Sealed{Text: reason}})
	}

	// From here on, other runs wait for the outcome before they use the write's once_by value.
	taker, err := o.reopenReservation(ctx, c)
	if err != nil {
		return err
	}
	result, unreadable := o.x.Unseal(c.Result.Sealed)
	result = c.Result.Rich.ForCode(result)
	var obstacles []string
	if action == belaytype.UndoEscalate {
		obstacles = append(obstacles, reason)
	} else if unreadable != nil && !undo.MayHaveRun() {
		obstacles = append(obstacles, "its result can no longer be read as it was: "+unreadable.Error())
	}
	if !undo.Overruled && !undo.MayHaveRun() || obstacles != nil {
		if taker != "" {
			obstacles = append(obstacles, takenBy(taker))
		}
		// A placeholder in a route finds out for itself.
		if action == belaytype.UndoSend && isFunc(c.Definition.Undo.Route) && c.Result.Hides() && mask.HasPlaceholder(result) {
			obstacles = append(obstacles, "a value in its result was masked, and its undo may need that value")
		}
	}
	if obstacles == nil {
		return o.x.Run(ctx, o.undoSpec(c, undo, result))
	}
	hold := event.Hold{Kind: event.Escalated, Reason: fmt.Sprintf("step %s cannot be undone without you: %s", c.ID, strings.Join(obstacles, "; and "))}
	if c.Definition != nil && c.Definition.Undo == nil {
		hold.Cause = event.NoUndo
	}
	return o.x.Hold(undo, hold)
}

func isFunc(r route.Route) bool {
	_, ok := r.(FuncRoute)
	return ok || step.InClient(r)
}

func takenBy(run string) string {
	if run == ForgottenRun {
		return "a run that has since been forgotten has used its result through once_by"
	}
	return fmt.Sprintf("run %q has used its result through once_by, and relies on it", run)
}

// planFor says what undoing does about a call that has changed something, going by its tool alone.
func planFor(c *turn.Call) (belaytype.UndoAction, string) {
	tool, wrote := c.Definition, c.Intent != nil && !c.Intent.Repeatable
	switch {
	case tool != nil && tool.Undo != nil && tool.Undo.Route == nil:
		return belaytype.UndoNothing, "there is nothing to take back"
	case tool != nil && tool.Undo != nil && c.Unreadable != nil:
		return belaytype.UndoEscalate, c.Unreadable.Error()
	case tool != nil && tool.Undo != nil:
		return belaytype.UndoSend, tool.Undo.Route.Info().ID
	case tool != nil && tool.ReadOnlyHint:
		return belaytype.UndoLeave, "it claims to change nothing, and has no undo"
	case tool == nil && wrote:
		return belaytype.UndoEscalate, "its tool or its code is no longer there to say how"
	case wrote || tool != nil && tool.Effect.Writes():
		return belaytype.UndoEscalate, "it has no undo"
	}
	return belaytype.UndoLeave, "it is idempotent, and has no undo"
}

// undoSpec says how to make an undo. It is a tool of its own, with the timing of the one that it undoes.
func (o *owner) undoSpec(c *turn.Call, undo state.Step, result string) *step.Spec {
	tool := belaytype.UndoTool(c.Definition)
	tool.ErrorWhen = append(slices.Clip(tool.ErrorWhen), failedUndo(result))
	spec := o.specWith(&turn.Call{Step: undo, Definition: tool, Input: c.Input}, o.agent, result, c.Result.Found)
	spec.Policy.Undo = true
	return spec
}
