package gateway

import (
	"context"
	"errors"
	"sync"

	"github.com/belay/belay/internal/door"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/journal"
)

// run is one request's use of a run.
type run struct {
	*tenure
	// ctx ends with the tenure, and is part of the request's trace.
	ctx context.Context
}

// tenure is this gateway's ownership of a run, which lasts while it has requests for it.
type tenure struct {
	g  *Gateway
	id string // empty for a request that names no run
	// users is guarded by the gateway's mu. Once it is zero, the run is closing.
	users          int
	opened, closed chan struct{}
	err            error // of opening

	life   context.Context
	halt   context.CancelCauseFunc
	held   *lease.Held
	serial int64
	log    *step.Log
	host   door.Host

	mu    sync.Mutex
	locks map[string]*sync.Mutex // by step
	// These hold what requests in flight have taken, and not yet journaled.
	turns   int
	placed  map[string]string
	ids     map[string]bool
	claimed map[string]int // by step
}

// fold is a run's state from its last request. The serial tells that the log is
// still the same one.
type fold struct {
	run    *state.Run
	serial int64
}

// enter owns a run, or shares in its ownership. A request without a run id gets a
// run in memory, which ends with it.
func (g *Gateway) enter(ctx context.Context, id string) (*run, error) {
	for {
		shared, opener, closing, err := g.join(id)
		if err != nil {
			return nil, err
		}
		r := &run{shared, tracecontext.Over(shared.life, ctx)}
		switch {
		case closing:
			<-r.closed
			continue
		case opener:
			r.err = r.open(ctx)
			close(r.opened)
		}
		if <-r.opened; r.err == nil {
			return r, nil
		}
		r.leave()
		// The opener's client may only have given up waiting for another gateway.
		if opener || !errors.Is(r.err, context.Canceled) {
			return nil, r.err
		}
	}
}

func (g *Gateway) join(id string) (r *tenure, opener, closing bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := context.Cause(g.ctx); err != nil {
		return nil, false, false, err
	}
	if r = g.runs[id]; r != nil {
		if r.users == 0 || r.life.Err() != nil && !errors.Is(context.Cause(r.life), step.ErrCancelled) {
			return r, false, true, nil
		}
		r.users++
		return r, false, false, nil
	}
	r = &tenure{g: g, id: id, users: 1, opened: make(chan struct{}), closed: make(chan struct{}),
		locks: map[string]*sync.Mutex{}, placed: map[string]string{}, ids: map[string]bool{}, claimed: map[string]int{}}
	r.life, r.halt = context.WithCancelCause(g.ctx)
	if id != "" {
		g.runs[id] = r
	}
	g.busy.Add(1)
	return r, true, false, nil
}

func (r *run) open(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			r.halt(err)
		}
	}()
	if r.id == "" {
		r.log = step.Scratch("without an id")
	} else if err := r.own(ctx); err != nil {
		return err
	}
	r.host, err = r.g.engine.Host(r.ctx, r.log)
	return err
}

func (r *run) own(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	store := r.g.store
	if r.held, err = lease.Wait(ctx, store, step.LogOf(r.id)); err != nil {
		return err
	}
	known := state.New(r.id)
	var head journal.Head
	if r.held.Length > 0 {
		if head, err = store.Head(ctx, r.held.Log); err != nil {
			return err
		}
	}
	if last, ok := r.g.folds.Peek(r.id); ok && last.serial == head.Serial && last.run.Length <= head.Length {
		known = last.run
	}
	r.g.folds.Remove(r.id)
	if known.Length == 0 && head.Length > 0 {
		// Owning another door's run would record its owner's death.
		if start, err := step.ReadStart(ctx, store, r.id); err == nil && start.Door != event.Gateway {
			return refusef("run %q was not made through the gateway; use another run id", r.id)
		}
	}
	r.serial = head.Serial
	r.log, err = r.g.engine.Shared().OwnFrom(ctx, r.held, r.halt, known)
	return err
}

// leave ends one request's use of the run. The last gives up the lease.
func (r *run) leave() {
	g := r.g
	g.mu.Lock()
	r.users--
	last := r.users == 0
	g.mu.Unlock()
	if !last {
		return
	}
	r.halt(context.Canceled)
	if r.held != nil {
		if r.log != nil {
			if folded := r.log.Close(); folded != nil && r.serial != 0 {
				g.folds.Add(r.id, fold{folded, r.serial})
			}
		}
		r.held.Release()
	}
	g.mu.Lock()
	delete(g.runs, r.id)
	g.mu.Unlock()
	close(r.closed)
	g.busy.Done()
}

// lock gives one request at a time a step, so that a repeat waits for the one in
// flight and then finds its outcome in the journal.
func (r *run) lock(id string) (unlock func()) {
	r.mu.Lock()
	lock := r.locks[id]
	if lock == nil {
		lock = new(sync.Mutex)
		r.locks[id] = lock
	}
	r.mu.Unlock()
	lock.Lock()
	return lock.Unlock
}

// view is [step.View] of the run.
func view[T any](r *run, read func(*state.Run) T) T { return step.View(r.log, read) }

// callOf returns the step of a call by the id that the client knows. It has not
// begun if there is none.
func (r *run) callOf(id string) state.Step {
	return view(r, func(run *state.Run) state.Step { return run.Step(run.Relay.Calls[id]) })
}

func (r *run) next(turn string) string {
	return view(r, func(run *state.Run) string { return run.Relay.Next[turn] })
}

func (r *run) status() event.Status {
	return view(r, func(run *state.Run) event.Status { return run.Status })
}
