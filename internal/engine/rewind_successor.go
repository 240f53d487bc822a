package engine

import (
	"context"
	"errors"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// A rewind may be waiting for its undos, or be cut short after it has closed the old run. The new run does not
// exist yet, so a start with its id would begin an empty one, and make every write again. So while a rewind is
// under way, a log with the new id's name points at the old run.

// SuccessorKind is the kind of those logs, whose records are of the type [event.Rewind].
const SuccessorKind = "rewind"

func successorLog(newID string) journal.Log { return journal.Log{Kind: SuccessorKind, Name: newID} }

// markSuccessor writes that pointer. The caller must release the lease.
func (eng *Engine) markSuccessor(ctx context.Context, link *event.Rewind) (*lease.Held, error) {
	held, err := lease.Wait(ctx, eng.store, successorLog(link.To))
	if err != nil {
		return nil, err
	}
	if err := held.Append(ctx, held.Length, journal.Summary{}, link); err != nil {
		held.Release()
		return nil, err
	}
	return held, nil
}

// checkNotSuccessor refuses to start a run afresh under an id that a rewind has chosen for its new run.
func (eng *Engine) checkNotSuccessor(ctx context.Context, runID string) error {
	link, length, err := step.ReadLast[event.Rewind](ctx, eng.store, successorLog(runID))
	if err != nil || length == 0 {
		return err
	}
	old, err := eng.Load(ctx, link.From, nil)
	switch {
	case errors.Is(err, refuse.ErrNotFound):
		return nil
	case err != nil:
		return err
	case old.Rewound != nil && old.Rewound.To == runID:
		return refuse.Usagef("run %q is to take the place of run %q, but that rewind was cut short; first rewind run %[2]q to step %s again, with this new id",
			runID, old.ID, old.Rewound.Step)
	case old.UndoFrom == "":
		return nil
	case old.Rewound != nil:
		return refuse.Usagef("run %q was to take the place of run %q, which has been rewound as run %q instead; use that id", runID, old.ID, old.Rewound.To)
	}
	return refuse.Usagef("run %q is to take the place of run %q, which has not been rewound yet; let the undoing of run %[2]q finish, "+
		"and then rewind it to step %s again, with this new id", runID, old.ID, link.Step)
}
