package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/journal"
)

// maxFolds is how many runs' states a host keeps between their requests.
const maxFolds = 256

var (
	// ErrGone means that the client of a request has left, and cannot be handed calls.
	ErrGone     = errors.New("the client has gone")
	errShutdown = errors.New("the gateway is shutting down")
)

// HostConfig configures a [Host].
type HostConfig struct {
	// Agent gives the name and the budgets. It needs no model.
	Agent *belaytype.Agent
	// Declared holds the policies of tools that run inside the client, by the name that the
	// model calls.
	Declared map[string]*belaytype.Tool
	// OwnTools returns the tools that the gateway can call itself.
	OwnTools func() []*belaytype.Tool
	// Program is the id of the run that belongs to the host's own program, and that only the exit
	// of that program ends. It is empty if there is none.
	Program string
	// OnDiverge says how strictly new work is treated in a run that has writes.
	OnDiverge Diverge
	Extras    turn.Extras
}

// Host makes the steps of runs whose loop belongs to a program behind the gateway. It holds a
// run's lease only while it has a request for that run, so any number of hosts can share a
// store. Between requests such a run has no owner, and its events never say that it has one.
type Host struct {
	HostConfig
	engine *Engine
	// ctx is that of the work, which outlasts the request that began it.
	ctx  context.Context
	stop context.CancelCauseFunc

	mu       sync.Mutex
	runs     map[string]*ownership
	folds    *lru.Cache[string, fold]
	clients  *lru.Cache[string, client]
	admitted *lru.Cache[admission, struct{}]
	scopes   map[scopeKey]*Scope
	busy     sync.WaitGroup
}

// fold is a run's state as its last request left it. The serial is that of the run's log, and
// shows that the log has not been deleted and made anew since.
type fold struct {
	run    *state.Run
	serial int64
}

// ownership is a host's hold on a run, which the requests in flight for that run share.
type ownership struct {
	*owner
	host *Host
	// ID is empty for a request that names no run.
	ID string
	// users is guarded by the host's mu. Once it is zero, the ownership is closing.
	users          int
	opened, closed chan struct{}
	openErr        error

	life   context.Context
	halt   context.CancelCauseFunc
	held   *lease.Held
	serial int64

	locks sync.Map // by step

	mu sync.Mutex
	// These hold what requests in flight have taken and not yet journaled: call ids, and the number
	// of claims on each step.
	callIDs map[string]bool
	claims  map[string]int
	// failures holds the latest [*ModelError] of each turn, for the repeats that have waited for it.
	failures sync.Map

	// placing lets one request at a time find its exchange, and guards requests, which holds those
	// in flight by their exchange.
	placing  sync.Mutex
	requests map[string][]*Request
}

// HostedRun is one request's use of a run. Requests may work on different steps at once.
type HostedRun struct {
	*ownership
	// ctx ends with the ownership, and is part of the request's trace.
	ctx context.Context
}

// NewHost returns a host.
func (eng *Engine) NewHost(config HostConfig) (*Host, error) {
	if err := belaytype.ValidateLimits(config.Agent); err != nil {
		return nil, err
	}
	if err := belaytype.ValidateCostWithin(config.Agent, config.Agent.Limits); err != nil {
		return nil, err
	}
	eng.learnSecrets(config.Agent)
	for _, tool := range config.Declared {
		eng.learnToolSecrets(tool)
	}
	// The turn rules read these from the agent, so it keeps only those that are turned on.
	agent := *config.Agent
	if config.Agent, agent.Lessons = &agent, config.Extras.Lessons; !config.Extras.Guardrails {
		agent.InputGuardrails, agent.OutputGuardrails = nil, nil
	}
	if !config.Extras.Output {
		agent.Output = nil
	}
	h := &Host{HostConfig: config, engine: eng, runs: map[string]*ownership{}, scopes: map[scopeKey]*Scope{}}
	h.folds, _ = lru.New[string, fold](maxFolds)
	h.clients, _ = lru.New[string, client](maxClients)
	h.admitted, _ = lru.New[admission, struct{}](maxClients)
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	return h, nil
}

// Context returns a context that ends with [Host.Shutdown].
func (h *Host) Context() context.Context { return h.ctx }

// Shutdown abandons model requests and reads, and waits for writes in flight.
func (h *Host) Shutdown() {
	h.mu.Lock()
	h.stop(errShutdown)
	h.mu.Unlock()
	h.busy.Wait()
}

// Enter takes ownership of a run, or shares in it, and starts the run if it is new. For an
// empty id it makes a run in memory, which ends with the request. The caller must call
// [HostedRun.Leave].
func (h *Host) Enter(ctx context.Context, id string) (*HostedRun, error) {
	for {
		shared, opener, closing, err := h.join(id)
		if err != nil {
			return nil, err
		}
		r := &HostedRun{shared, tracecontext.Over(shared.life, ctx)}
		switch {
		case closing:
			<-r.closed
			continue
		case opener:
			if r.openErr = r.open(ctx); r.openErr != nil {
				r.halt(r.openErr)
			}
			close(r.opened)
		}
		if <-r.opened; r.openErr == nil {
			if err := r.checkTenancy(ctx); err != nil {
				r.Leave()
				return nil, err
			}
			return r, nil
		}
		r.Leave()
		// If the opener's client only gave up waiting for another host, the others try again.
		if opener || !errors.Is(r.openErr, context.Canceled) {
			return nil, r.openErr
		}
	}
}

func (h *Host) join(id string) (r *ownership, opener, closing bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := context.Cause(h.ctx); err != nil {
		return nil, false, false, err
	}
	if r = h.runs[id]; r != nil {
		if r.users == 0 || r.life.Err() != nil && !errors.Is(context.Cause(r.life), step.ErrCancelled) {
			return r, false, true, nil
		}
		r.users++
		return r, false, false, nil
	}
	r = h.newOwnership(id)
	r.life, r.halt = context.WithCancelCause(h.ctx)
	if id != "" {
		h.runs[id] = r
	}
	h.busy.Add(1)
	return r, true, false, nil
}

func (h *Host) newOwnership(id string) *ownership {
	return &ownership{host: h, ID: id, users: 1, opened: make(chan struct{}), closed: make(chan struct{}),
		owner:    &owner{Engine: h.engine, limits: turn.Limits(h.Agent), job: &job{agent: h.Agent, door: event.Gateway, in: belaytype.Input{RunID: cmp.Or(id, "without an id")}}},
		requests: map[string][]*Request{}, callIDs: map[string]bool{}, claims: map[string]int{}}
}

func (r *HostedRun) open(ctx context.Context) (err error) {
	if r.ID == "" {
		r.log = step.Scratch(r.in.RunID)
	} else if err := r.own(ctx); err != nil {
		return err
	}
	if run := View(r, (*state.Run).Copy); run.Length == 0 {
		tenancy, _ := TenancyOf(ctx)
		r.in.Scope, r.in.Metadata, r.holder = tenancy.Scope, tenancy.Metadata, tenancy.Caller.Name
		err = r.takeUp(r.ctx, run)
	} else {
		r.undoAsked, r.rewound, err = run.UndoAsked, run.Start.Rewind != nil, r.fits(run.Start)
	}
	r.saved = View(r, func(run *state.Run) money.Amount { return run.Costs.Saved.Amount })
	r.x = step.NewExecutor(r.shared.Private(), r.log, r.observe)
	r.x.Masker.Expect(r.x.Nonce, View(r, func(run *state.Run) []mask.Print { return run.Gateway.Keys }))
	r.x.Masker.Add(r.host.client(r.ID).keys...)
	return err
}

// own waits for the run's lease, and reads what the journal has gained since the last request.
func (r *HostedRun) own(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	if r.held, err = lease.Wait(ctx, r.store, step.LogOf(r.ID)); err != nil {
		return err
	}
	known := state.New(r.ID)
	var head journal.Head
	if r.held.Length > 0 {
		if head, err = r.store.Head(ctx, r.held.Log); err != nil {
			return err
		}
	}
	if last, ok := r.host.folds.Peek(r.ID); ok && last.serial == head.Serial && last.run.Length <= head.Length {
		known = last.run
	}
	r.host.folds.Remove(r.ID)
	if known.Length == 0 && head.Length > 0 {
		// Another door's run is left as it is. Only this lease is told that its last owner may still be
		// alive, though, so that has to be recorded before the request is refused.
		if start, err := step.ReadStart(ctx, r.store, r.ID); err == nil && start.Door != event.Gateway && !r.held.Lapsed {
			return r.fits(start)
		}
	}
	r.serial = head.Serial
	r.log, err = r.shared.OwnFrom(ctx, r.held, r.halt, known)
	return err
}

// Leave ends one request's use of the run. The last to leave gives up the lease.
func (r *HostedRun) Leave() {
	h := r.host
	h.mu.Lock()
	r.users--
	last := r.users == 0
	h.mu.Unlock()
	if !last {
		return
	}
	r.halt(context.Canceled)
	if r.held != nil {
		if r.log != nil {
			if folded := r.log.Close(); folded != nil && r.serial != 0 {
				h.folds.Add(r.ID, fold{folded, r.serial})
			}
		}
		r.held.Release()
	}
	h.mu.Lock()
	delete(h.runs, r.ID)
	h.mu.Unlock()
	close(r.closed)
	h.busy.Done()
}

// Abandon stops the work on a run in memory, whose client has left.
func (r *HostedRun) Abandon() { r.halt(ErrGone) }

// Lock gives a step to one request at a time, so that a repeat waits for the request in
// flight and then finds its outcome in the journal.
func (r *HostedRun) Lock(id string) (unlock func()) {
	value, _ := r.locks.LoadOrStore(id, make(chan struct{}, 1)) // Unlike a mutex, it lets the clock of testing/synctest move on.
	lock := value.(chan struct{})
	lock <- struct{}{}
	return func() { <-lock }
}
