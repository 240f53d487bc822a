package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/journal"
)

// The errors of these functions say why a run can be neither pruned nor forgotten.

func checkEnded(head journal.Head) error {
	if status := event.Status(head.Status); status == event.StatusRunning || status == event.StatusPaused {
		return fmt.Errorf("it is %s", status)
	}
	return nil
}

// checkSettled is given a run that has ended, and the error that kept it from being read to its end.
func (k *Keeper) checkSettled(ctx context.Context, head journal.Head, run *state.Run, unread error) error {
	switch damaged := errors.Is(unread, journal.ErrDamaged); {
	case damaged && event.Status(head.Status) == event.StatusFailed:
		return errors.New("its journal is damaged, and may hide a write in doubt; cancel it first")
	case damaged:
		return nil
	case unread != nil:
		return unread
	// Only a run of format 1 can have succeeded with a call out, and that call is usually typed output.
	case len(run.Pending()) > 0 && run.Status != event.StatusSucceeded:
		write := run.Pending()[0]
		return fmt.Errorf("step %s (%s) may or may not have run; resolve it first", write.ID, cmp.Or(write.Tool, "model"))
	case run.Undoing() && !run.Final():
		return errors.New("its undoing has not finished; resume or cancel it first")
	case run.Rewound == nil:
		return nil
	}
	// No other run knows of its writes until the rewind has made one.
	if made, err := k.hasOrHad(ctx, run.Rewound.To); made || err != nil {
		return err
	}
	return fmt.Errorf("its rewind was cut short before it made run %q; rewind it again", run.Rewound.To)
}

// closed returns a reservation that no longer depends on its run. If the write was made, it has a copy
// of the result. If not, it is empty, and so frees the value.
func closed(last engine.Reservation, run *state.Run) (engine.Reservation, error) {
	last, open := last.Outcome(run)
	switch {
	case open:
		return last, fmt.Errorf("step %s (%s) has a once_by reservation, and its write may have been made outside Belay", last.Step, run.Step(last.Step).Tool)
	case last.Result == nil:
		return engine.Reservation{}, nil
	}
	return last, nil
}
