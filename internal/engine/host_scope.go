package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/route"
)

// ProgramLog names the lease that the program of a run holds, under belay exec or in a scope, so that
// the run has one start at a time. The run's own lease cannot say so, since it is free whenever a person
// may have to settle a step.
func ProgramLog(runID string) journal.Log { return journal.Log{Kind: "exec", Name: runID} }

// Attended reports whether a live process is working on a run, or is running the program of a gateway run.
// It takes no lease. Its errors are those of [journal.Held].
func Attended(ctx context.Context, store journal.Store, runID string, door belaytype.Door) (bool, error) {
	held, err := journal.Held(ctx, store, step.LogOf(runID))
	if door == belaytype.DoorGateway && !held && err == nil {
		return journal.Held(ctx, store, ProgramLog(runID))
	}
	return held, err
}

// Scope is a start that a program has begun for one of its jobs, and that it will end itself.
type Scope struct {
	// Run says whose run it is. Undoing is set if that is being undone, or has been, so that the scope's
	// code must not run.
	Run     route.RunInfo
	Undoing bool

	scopeKey
	host *Host
	// turn is nil for a scope of [HostConfig.Program], which only that program's exit ends.
	turn *lease.Held
	// ended is closed once this host has recorded the scope's end.
	ended   chan struct{}
	closing sync.Once
}

type scopeKey struct{ runID, start string }

// OpenScope waits until a run has no other program, and readies it for a start. If the run is paused or
// cancelled, it returns the error that says so. The caller must call [Scope.Close].
func (h *Host) OpenScope(ctx context.Context, runID, start string, onFailure belaytype.OnFailure) (_ *Scope, err error) {
	if onFailure != "" && onFailure != belaytype.FailureKeep && onFailure != belaytype.FailureUndo {
		return nil, refuse.Usagef("on_failure is %.40q; use keep or undo", onFailure)
	}
	s := &Scope{scopeKey: scopeKey{runID, start}, host: h, ended: make(chan struct{})}
	if err := h.addWork(); err != nil {
		return nil, err
	}
	if err := s.open(ctx, onFailure == belaytype.FailureUndo); err != nil {
		s.Close(false)
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.scopes[s.scopeKey] = s
	h.fitFolds()
	return s, nil
}

// addWork has a shutdown wait for the caller, who must call busy.Done, unless that has already begun.
func (h *Host) addWork() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	err := context.Cause(h.ctx)
	if err == nil {
		h.busy.Add(1)
	}
	return err
}

// fitFolds makes room for the state of each open scope's run, whose every step would otherwise read its
// whole log. The caller holds mu.
func (h *Host) fitFolds() { h.folds.Resize(maxFolds + len(h.scopes)) }

func (s *Scope) open(ctx context.Context, undoOnFailure bool) (err error) {
	h := s.host
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(h.ctx, func() { cancel(context.Cause(h.ctx)) })()
	if s.runID != h.Program {
		if s.turn, err = lease.Wait(ctx, h.engine.store, ProgramLog(s.runID)); err != nil {
			return err
		}
	}
	r, err := h.Enter(ctx, s.runID)
	if err != nil {
		return err
	}
	defer r.Leave()
	if err = r.Forward(); err == nil {
		err = s.begin(r, undoOnFailure)
	}
	if s.Run, s.Undoing = r.About(), r.Forward() != nil; !s.Undoing {
		return err
	}
	if s.turn != nil {
		_ = r.loseClaims() // Whatever is still out is given until its timeout.
	}
	return nil
}

func (s *Scope) begin(r *HostedRun, undoOnFailure bool) error {
	entered := &event.Event{Type: event.Entered}
	if undoOnFailure {
		entered.Request = &event.Request{UndoOnFailure: true}
	}
	if s.turn == nil {
		if View(r, func(run *state.Run) bool { return run.Gateway.UndoOnFailure != undoOnFailure }) {
			if err := r.log.Commit(entered); err != nil {
				return err
			}
		}
		return r.Halt(r.reviewPause())
	}
	// A run that has succeeded stays so while it is only replayed. New work reopens it.
	if !View(r, func(run *state.Run) bool { return run.Status == event.StatusSucceeded && run.Exited }) {
		if result, err := r.begin(true); result != nil {
			return ErrorOf(result)
		} else if err != nil {
			return err
		}
	}
	entered.Scope = s.start
	return r.log.Commit(entered)
}

// Ended is closed when [Host.EndScope] has been called for the scope on its own host.
func (s *Scope) Ended() <-chan struct{} { return s.ended }

// Close lets the next scope of the run in. Died is set if the program is gone. Unless it had ended the
// scope, the run is then recorded as interrupted, and the calls that it had out as lost.
func (s *Scope) Close(died bool) {
	h := s.host
	defer h.busy.Done()
	h.mu.Lock()
	if h.scopes[s.scopeKey] == s {
		delete(h.scopes, s.scopeKey)
		h.fitFolds()
	}
	h.mu.Unlock()
	if s.turn == nil {
		return
	}
	defer s.turn.Release()
	select {
	case <-s.ended:
	default:
		if died {
			s.recordDeath()
		}
	}
}

// End records how the scope has ended, for a program that is in the host's own process.
func (s *Scope) End(exit Exit) (*belaytype.Result, error) {
	r, err := s.enter()
	if err != nil {
		return nil, err
	}
	result, _, err := r.EndScope(s.start, exit)
	if r.Leave(); err == nil && result.Undoing {
		result, _, err = unwindAlone(context.Background(), s.enter, false)
	}
	s.closing.Do(func() { close(s.ended) })
	return result, err
}

// enter takes the scope's run for its end, which a shutdown waits for.
func (s *Scope) enter() (*HostedRun, error) {
	r, err := s.host.Enter(context.Background(), s.runID)
	if errors.Is(err, errShutdown) {
		return s.host.enterLast(context.Background(), s.runID)
	}
	return r, err
}

// recordDeath ignores the store's errors, since the next start finds the same calls out.
func (s *Scope) recordDeath() {
	r, err := s.enter()
	if err != nil {
		return
	}
	// The program may have ended the scope through another gateway.
	if start := r.scopeStart(s.start); !r.superseded(start) && View(r, func(run *state.Run) bool { return run.Gateway.LastExit < start.From }) {
		_, _, _ = r.endStart(start, Exit{Interrupted: true})
	}
	leftToDo := View(r, func(run *state.Run) bool { return run.Undoing() && run.Status == event.StatusRunning })
	if r.Leave(); leftToDo {
		_, _, _ = unwindAlone(context.Background(), s.enter, true)
	}
}

func (r *HostedRun) scopeStart(name string) Start {
	return Start{Name: name, From: View(r, func(run *state.Run) int { return run.Gateway.Scopes[name] }), scope: true}
}

// superseded reports whether a later scope has been opened. The run and its calls are then that one's,
// and an end that is late, or is sent again, says nothing about them.
func (r *HostedRun) superseded(start Start) bool {
	return View(r, func(run *state.Run) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(run.Gateway.Scopes)), func(from int) bool { return from > start.From })
	})
}

// EndScope records how a scope has ended. It need not have been opened on this host. If the run is being
// undone, the scope stays open, so that its program can take part in that.
func (r *HostedRun) EndScope(name string, exit Exit) (result *belaytype.Result, found Findings, err error) {
	switch start := r.scopeStart(name); {
	case r.Forward() != nil:
		result = r.result()
	case r.ID == r.host.Program:
		if exit.Stopped && r.undoesFailures() && r.status() != event.StatusPaused {
			if err := r.undoAfter(exit.Failure); r.Forward() == nil {
				return nil, found, err
			}
		}
		result = r.result()
	case start.From == 0:
		return nil, found, refuse.Usagef("run %q has no scope with this Belay-Start; open one with /start first", r.ID)
	case r.superseded(start):
		result = r.result()
	default:
		if result, found, err = r.endStart(start, exit); err != nil {
			return nil, found, err
		}
	}
	r.host.mu.Lock()
	defer r.host.mu.Unlock()
	if s := r.host.scopes[scopeKey{r.ID, name}]; s != nil && !result.Undoing {
		s.closing.Do(func() { close(s.ended) })
	}
	return result, found, nil
}
