package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/journal"
)

// A process that is killed writes nothing, so its run stays running until somebody takes it up. If
// nobody does, only an alert tells of the writes that it had out.

// longestSilence is how long a running run may go without an event before that is looked into. A
// worker takes a dead owner's run up much sooner, but a slow tool of an agent behind the gateway
// looks just like a dead agent, and must not page anyone.
const longestSilence = 10 * time.Minute

var silentReason = fmt.Sprintf("the call has no result, and nothing has been heard from the run for %.0f minutes or more", longestSilence.Minutes())

// isSilent reports whether a run is running, and has had no event for too long.
func (s *stateLog) isSilent(status string, updated time.Time) bool {
	return event.Status(status) == event.StatusRunning && s.now().Sub(updated) >= longestSilence
}

// leftOut returns the writes that a silent run has out and that are not pending. If a live process is
// at work on the run, it only reports that, since that process may yet die and leave them.
func leftOut(ctx context.Context, store journal.Store, run *state.Run) (writes []state.Step, attended bool, err error) {
	pending := run.Pending()
	writes = slices.DeleteFunc(run.Unsettled(), func(s state.Step) bool {
		return s.Forced || slices.ContainsFunc(pending, func(p state.Step) bool { return p.ID == s.ID })
	})
	if len(writes) == 0 {
		return nil, false, nil
	}
	attended, err = engine.Attended(ctx, store, run.ID, belaytype.Door(run.Start.Door))
	if attended || err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, attended, err
	}
	return writes, false, nil
}
