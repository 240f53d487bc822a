package metrics

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

// causes remembers what paused runs wait for. The store's list cannot tell: a question may have a
// time to wake, and a wait for a signal may have none.
type causes struct {
	store journal.Store
	known map[revision]string
}

// revision names a run's log at one length.
type revision struct {
	serial int64
	length int
}

// refresh forgets all other runs, and reads those that have changed for as long as readingTime lasts.
// It takes the oldest first, since those are the ones that raise alerts.
func (c *causes) refresh(ctx context.Context, newestFirst []journal.Head) error {
	known, deadline := make(map[revision]string, len(newestFirst)), time.Now().Add(readingTime)
	for _, head := range slices.Backward(newestFirst) {
		at := revision{head.Serial, head.Length}
		if cause, ok := c.known[at]; ok {
			known[at] = cause
		} else if time.Now().Before(deadline) {
			run := state.New(head.Log.Name)
			switch err := step.Read(ctx, c.store, run, nil); {
			case ctx.Err() != nil || errors.Is(err, journal.ErrUnavailable):
				return cmp.Or(ctx.Err(), err)
			case err != nil:
				known[at] = "" // It is not read again until it changes.
			default:
				known[at] = causeOf(run)
			}
		}
	}
	c.known = known
	return nil
}

// of returns the label waiting_for. Without a known cause, it goes by whether the run will wake by itself.
func (c *causes) of(head journal.Head) string {
	switch cause := c.known[revision{head.Serial, head.Length}]; {
	case cause != "":
		return cause
	case head.Wake.IsZero():
		return forPerson
	}
	return forTime
}

// causeOf returns "" for a run that waits neither for a decision nor for a signal.
func causeOf(run *state.Run) (cause string) {
	for _, s := range run.Pending() {
		switch s.Blocker().Kind {
		case event.Waiting:
		case event.ForSignal:
			cause = forSignal
		default:
			return forPerson
		}
	}
	return cause
}
