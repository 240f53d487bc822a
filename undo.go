package belay

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/route"
)

// UndoWith makes an [Undo] of a Go function, which gets the input and the result of the call that it is to
// take back. The name identifies it in the journal. See [NewTool] for the errors that fn may return.
func UndoWith[In, Out any](name string, fn func(context.Context, In, Out) error) *Undo {
	return &Undo{Route: engine.FuncRoute{Name: name, Func: func(ctx context.Context, call route.Call) (route.Result, error) {
		var in In
		if err := schema.Unmarshal(call.Arguments, &in); err != nil {
			return route.Result{}, Fail(fmt.Errorf("the call's input cannot be read as %T: %w", in, err))
		}
		out, err := decodeResult[Out](call.Undone)
		if err != nil {
			return route.Result{}, Fail(fmt.Errorf("the call's result cannot be read as %T: %w", out, err))
		}
		return route.Result{}, fn(ctx, in, out)
	}}}
}

// NothingToUndo returns the [Undo] of a call that leaves nothing to take back, such as one that writes to a log.
func NothingToUndo() *Undo { return new(Undo) }

// Undo asks for a run's writes to be taken back, whether the run is still going, has failed or has
// succeeded. From then on it starts no other step. Like the other decisions Undo only records: run the
// run again to carry it out, or leave that to [Runtime.Work].
//
// The writes are undone one by one, the last to finish first, and each undo is a durable write of its own.
// The run pauses for a person while a write is in doubt, and at one that cannot be undone. There,
// [Runtime.ResolveDone] says that it has been undone by hand, [Runtime.ResolveNotRun] sends the undo, and
// [Runtime.Deny] leaves the write standing. The run ends as cancelled, with [Result.Undone] and [Result.Standing].
func (rt *Runtime) Undo(ctx context.Context, runID string) error {
	return rt.engine().Undo(ctx, runID, "")
}

// UndoFrom is [Runtime.Undo] for only the writes from a step on. A [Runtime.Rewind] to that step
// can then make them anew.
func (rt *Runtime) UndoFrom(ctx context.Context, runID, stepID string) error {
	if stepID == "" {
		return refuse.Usagef("the step to undo from is empty")
	}
	return rt.engine().Undo(ctx, runID, stepID)
}

// PlanUndo lists what undoing a run would do, in that order, and changes nothing. If fromStep is not
// empty, it plans a [Runtime.UndoFrom]. For the steps of a flow it goes by what their code had said when
// they were made, and the agent may then be nil.
func (rt *Runtime) PlanUndo(ctx context.Context, agent *Agent, runID, fromStep string) ([]PlannedUndo, error) {
	return rt.engine().PlanUndo(ctx, agent, runID, fromStep)
}

// Rewind closes a run, and makes a new one that has its history up to a step. The new run is due, and makes
// that step and all later ones anew, with the code and the configuration that it is then run with. Its id is
// generated if newRunID is empty. A run that has an owner or a write in doubt cannot be rewound.
//
// The new run takes over the writes that the old one made after that step. A call that equals one of them is
// not run, and gets its result. Any other write of such a tool needs approval first, unless it has [Tool.OnceBy].
func (rt *Runtime) Rewind(ctx context.Context, runID, stepID, newRunID string) (*Result, error) {
	return rt.engine().Rewind(ctx, runID, stepID, newRunID)
}

// ReleaseOnce frees a [Tool.OnceBy] value, so that the tool can succeed with it once more. It is for a write
// that was taken back outside Belay. The values are a JSON object with exactly the tool's OnceBy arguments,
// and the scope is that of the run which used them.
func (rt *Runtime) ReleaseOnce(ctx context.Context, scope, tool string, values json.RawMessage) error {
	return rt.engine().ReleaseOnce(ctx, scope, tool, values)
}
