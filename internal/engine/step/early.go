package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/journal"
)

// earlyFor is how long an event may be applied without being committed.
const earlyFor = 5 * time.Millisecond

// CommitSoon applies an event at once, and commits it a moment later, or with the next event if that
// comes sooner. So a gateway's model request need not wait for a sync. It is only for events whose
// loss in a crash does no harm. No effect can rest on one, since every effect follows a commit.
func (l *Log) CommitSoon(e *event.Event) error {
	return l.announce(e, func(run *state.Run) error {
		e.At = l.Now()
		record, err := e.AppendTo(nil)
		if err = cmp.Or(l.broken, err); err != nil {
			return err
		}
		if l.early = append(l.early, record); len(l.early) == 1 {
			time.AfterFunc(earlyFor, func() { _ = l.Sync() }) // A failure halts the work.
		}
		return run.Apply(e)
	})
}

func (l *Log) commitEarly() {
	for l.early != nil && l.broken == nil {
		switch err := l.store(l.run.Phase, l.run.Start.Agent); {
		case errors.Is(err, journal.ErrConflict):
			l.catchUp()
		case err != nil:
			l.fail(fmt.Errorf("record run %q: %w", l.run.ID, err))
		}
	}
}

// reread applies what guests have appended. Their events come before any that are not yet committed,
// so in that case the whole run is folded again.
func (l *Log) reread() error {
	if l.early == nil {
		return Read(context.Background(), l.shared.Store, l.run, nil)
	}
	if l.run.Length == len(l.early) {
		return fmt.Errorf("record run %q: %w", l.run.ID, journal.ErrConflict) // An import has brought another run with this id.
	}
	run := state.New(l.run.ID)
	err := Read(context.Background(), l.shared.Store, run, nil)
	for _, record := range l.early {
		if err == nil {
			err = apply(run, record, nil)
		}
	}
	if err == nil {
		l.run = run
	}
	return err
}

// Sync commits the events that [Log.CommitSoon] has applied.
func (l *Log) Sync() error {
	return View(l, func(*state.Run) error {
		l.commitEarly()
		return l.broken
	})
}

// Refresh applies what guests have appended, without waiting for the lease's next renewal to tell of it.
func (l *Log) Refresh() error {
	if err := l.Sync(); err != nil {
		return err
	}
	head, err := l.shared.Store.Head(context.Background(), l.held.Log)
	if err == nil {
		l.renewed(head.Length, nil)
	}
	return err
}
