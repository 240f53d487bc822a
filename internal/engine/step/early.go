package step

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/search"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/journal"
)

// earlyFor is how long an event may be applied without being committed.
const earlyFor = 5 * time.Millisecond

// CommitSoon applies an event at once, and commits it a moment later, or with the next event if that
// comes sooner. So a gateway's model request need not wait for a sync. It is only for events whose
// loss in a crash does no harm. No effect can rest on one, since every effect follows a commit.
func (l *Log) CommitSoon(e *event.Event) error {
	p := &proposal{event: e}
	return l.settle(p, func() {
		if p.err = l.applyEarly(e); len(l.early) == 1 {
			time.AfterFunc(earlyFor, func() { _ = l.Sync() }) // A failure halts the work.
		}
	})
}

// commitWithNext applies an event at once, and leaves it to be committed with the next one. It is for a
// model's answer that only leads to another event, such as the intent of the write that it asks for.
// Until then nothing may act on it, and nobody is told of it: see [Log.Tell] and [Log.commitRider].
func (l *Log) commitWithNext(e *event.Event) error {
	return View(l, func(*state.Run) error {
		l.riding = true
		return l.applyEarly(e)
	})
}

func (l *Log) applyEarly(e *event.Event) error {
	e.At = l.Now()
	record, err := e.AppendTo(nil)
	if err = cmp.Or(l.broken, err); err != nil {
		return err
	}
	l.early, l.entryDue = append(l.early, record), search.Due(l.run, e)
	return l.run.Apply(e)
}

// Tell calls a function that tells of what has happened, as soon as all of that has been committed.
func (l *Log) Tell(tell func()) {
	l.mu.Lock()
	later := l.riding
	if later {
		l.untold = append(l.untold, tell)
	}
	if l.mu.Unlock(); !later {
		tell()
	}
}

// takeUntold returns what can now be told.
func (l *Log) takeUntold() (untold []func()) {
	if l.early == nil {
		untold, l.untold, l.riding = l.untold, nil, false
	}
	return untold
}

// commitRider commits an event that is waiting for the next, because that is not coming at once after all.
func (l *Log) commitRider() error {
	if !View(l, func(*state.Run) bool { return l.riding }) {
		return nil
	}
	return l.Sync()
}

func (l *Log) commitEarly() {
	for l.early != nil && l.broken == nil {
		if err := l.store(new(group)); err != nil {
			l.recoverFrom(err)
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

// Sync commits the events that have been applied early.
func (l *Log) Sync() error {
	p := new(proposal)
	return l.settle(p, func() {
		l.commitEarly()
		p.err = l.broken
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
