package step

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// ErrCancelled ends the work on a run that someone has cancelled.
var ErrCancelled = errors.New("the run was cancelled")

// ErrUndoing ends the work on a run that someone has asked to be undone.
var ErrUndoing = refuse.Usagef("the run is being undone, and makes no other step")

// Log is a run's state, kept in step with its journal: an event is applied only
// once it is committed, but for those in early.go. It is safe for concurrent use.
type Log struct {
	shared *Shared
	held   *lease.Held // nil for a guest
	skew   time.Duration
	// scratch is set if the log is kept nowhere.
	scratch bool
	// halt tells the run's work to stop.
	halt func(error)

	mu     lock
	run    *state.Run
	broken error
	// early holds the records of the events that are applied and not yet committed.
	early [][]byte
	// riding is set while one of those waits for the next event, and untold holds what is to be said after that.
	riding bool
	untold []func()
	// entryDue is set if the next commit ends with an event that the run's entry for searches goes with.
	entryDue bool
	// expected is the length that the log has, or will have after the commit in progress.
	expected atomic.Int64

	queueMu sync.Mutex
	// queue holds the events of steps that are waiting for their turn, and will share a commit.
	queue []*proposal
}

// Visit opens a run's log as a guest, who may append but start nothing.
func (s *Shared) Visit(ctx context.Context, runID string) (*Log, error) {
	l := s.newLog(state.New(runID))
	l.skew = s.clock.Skew(ctx)
	return l, Read(ctx, s.Store, l.run, nil)
}

// Scratch returns the log of a run that is kept nowhere, and that nobody hears of.
func Scratch(name string) *Log {
	l := (&Shared{Store: journal.NewMemory(), commits: make(chan struct{}, 1)}).newLog(state.New(name))
	l.scratch = true
	return l
}

func (s *Shared) newLog(run *state.Run) *Log {
	return &Log{shared: s, halt: func(error) {}, mu: newLock(), run: run}
}

// Own opens the log of a run whose lease is held, and records it if the last
// owner died. It calls halt if the run is cancelled, the lease is lost or the
// journal cannot be written.
func (s *Shared) Own(ctx context.Context, held *lease.Held, halt func(error)) (*Log, error) {
	return s.OwnFrom(ctx, held, halt, state.New(held.Log.Name))
}

// OwnFrom is [Shared.Own] for a run whose first events are already folded.
func (s *Shared) OwnFrom(ctx context.Context, held *lease.Held, halt func(error), run *state.Run) (*Log, error) {
	// Machines that share a store may disagree on the time; less than a second
	// is only the delay of asking.
	skew := held.Now.Sub(time.Now().Round(0))
	if run.Length < held.Length {
		if err := Read(ctx, s.Store, run, nil); err != nil {
			return nil, err
		}
	}
	l := s.newLog(run)
	l.held, l.halt = held, halt
	if skew.Abs() >= time.Second {
		l.skew = skew
	}
	if run.Owned || len(run.Orphans()) > 0 {
		if err := l.Commit(&event.Event{Type: event.Crashed, Lapsed: held.Lapsed}); err != nil {
			return nil, err
		}
	}
	held.Watch(l.renewed)
	return l, nil
}

// StillOwned proves that the run has no other owner, after a commit that began at the given
// time. The commit has extended the lease, so the store is asked only if this process has
// stalled since, as when it was stopped or its machine was suspended.
func (l *Log) StillOwned(ctx context.Context, since time.Time) error {
	if l.held == nil || l.Now().Sub(since) < time.Second {
		return nil
	}
	return l.held.Confirm(ctx)
}

// Now returns the time by the store's clock.
func (l *Log) Now() time.Time { return time.Now().UTC().Add(l.skew) }

// View returns what read makes of the run's state, which it must not keep.
func View[T any](l *Log, read func(*state.Run) T) T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return read(l.run)
}

// Step returns a snapshot of a step.
func (l *Log) Step(id string) state.Step {
	return View(l, func(run *state.Run) state.Step { return run.Step(id) })
}

// unfinished returns a snapshot of a step, or nil if it has a result. It is kept off the
// executor's stack, which is held for as long as a call lasts.
func (l *Log) unfinished(id string) *state.Step {
	return View(l, func(run *state.Run) *state.Step {
		if step := run.Step(id); step.Result == nil {
			return new(step)
		}
		return nil
	})
}

// Finished reports whether a step has its result.
func (l *Log) Finished(id string) bool {
	return View(l, func(run *state.Run) bool { return run.Step(id).Result != nil })
}

// Begun reports whether the journal holds anything on a step.
func (l *Log) Begun(id string) bool {
	return View(l, func(run *state.Run) bool { return run.Begun(id) })
}

// Turn returns a snapshot of a turn.
func (l *Log) Turn(id string) state.Turn {
	return View(l, func(run *state.Run) state.Turn { return run.Turn(id) })
}

// Retire is [state.Run.Retire].
func (l *Log) Retire(t *state.Turn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.run.Retire(t)
}

// catchUp applies what guests have appended.
func (l *Log) catchUp() {
	before, undoAsked := l.run.Length, l.run.UndoAsked
	switch err := l.reread(); {
	case err != nil:
		l.fail(err)
	case l.run.Length <= before:
		l.fail(fmt.Errorf("run %q is shorter in the store than it was: it has been deleted, or the store has lost data", l.run.ID))
	case l.run.Status == event.StatusCancelled:
		l.halt(ErrCancelled)
	case l.run.UndoAsked != undoAsked:
		l.halt(ErrUndoing)
	}
}

func (l *Log) fail(err error) {
	if l.broken == nil {
		l.broken = err
		l.halt(err)
	}
}

func (l *Log) renewed(length int, err error) {
	if err == nil && int64(length) <= l.expected.Load() {
		return // No guest has appended, or else the commit in progress will find out.
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case errors.Is(err, journal.ErrFenced):
		l.fail(err)
	case err == nil && l.broken == nil && l.early == nil && length > l.run.Length:
		l.catchUp()
	}
}

// Close ends the log's use, and returns its state for a later [Shared.OwnFrom], or nil if
// that is in doubt.
func (l *Log) Close() *state.Run {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.commitEarly(); l.broken != nil {
		return nil
	}
	run := l.run
	l.run, l.broken = state.New(run.ID), errors.New("the run's log is closed")
	return run
}

// NotCancelled is a check for [Log.CommitIf], of an event that takes a run forward.
func NotCancelled(run *state.Run) error {
	switch {
	case run.Status == event.StatusCancelled:
		return ErrCancelled
	case run.Undoing():
		return ErrUndoing
	}
	return nil
}
