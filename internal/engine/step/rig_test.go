package step_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/route"
)

// These tests run on the fake clock of testing/synctest, so no wait in them takes real time.

const (
	timeout = 30 * time.Second
	keyTTL  = time.Hour
	secret  = "hunter2-hunter2"
)

var retry = decide.Retry{Attempts: 3, Base: time.Second, Cap: 10 * time.Second, MaxWait: time.Minute}

// store is a memory store in which a test can act at the moment when an intent is committed.
type store struct {
	journal.Store
	// onIntent runs once, after the next intent is durable and before its commit returns.
	onIntent func()
	// full is returned by every append, if it is set.
	full error
}

func (s *store) Append(ctx context.Context, batch journal.Batch) error {
	if s.full != nil {
		return s.full
	}
	err := s.Store.Append(ctx, batch)
	var e event.Event
	if err == nil && event.Decode(batch.Records[0], &e) == nil && e.Type == event.Intended && s.onIntent != nil {
		hook := s.onIntent
		s.onIntent = nil
		hook()
	}
	return err
}

// An owner is a process that works on the run "r".
type owner struct {
	*step.Executor
	t     *testing.T
	store *store
	held  *lease.Held
	ctx   context.Context
	halt  context.CancelCauseFunc
}

// run runs a subtest with the first owner of a new run.
func run(t *testing.T, name string, test func(*testing.T, *owner)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			o := own(t, &store{Store: journal.NewMemory()}, false)
			test(t, o)
		})
	})
}

func own(t *testing.T, s *store, lapsed bool) *owner {
	t.Helper()
	held, err := lease.Try(t.Context(), s, step.LogOf("r"))
	must(t, err)
	t.Cleanup(held.Release)
	held.Lapsed = lapsed
	o := &owner{t: t, store: s, held: held}
	o.ctx, o.halt = context.WithCancelCause(t.Context())
	shared := step.NewShared(s, breaker.Settings{Failures: 3, Cooldown: time.Minute})
	shared.Masker.Add(secret)
	log, err := shared.Own(t.Context(), held, o.halt)
	must(t, err)
	first := &event.Event{Type: event.Resumed}
	if held.Length == 0 {
		first = &event.Event{Type: event.Started, Start: &event.Start{Door: event.Flow, Nonce: "n"}}
	}
	must(t, log.Commit(first))
	o.Executor = step.NewExecutor(shared, log, func(*step.Spec, *event.Event) {})
	return o
}

// loseLease returns the process that takes the run over when this one's lease has lapsed.
func (o *owner) loseLease() *owner {
	must(o.t, o.store.Release(o.t.Context(), o.held.Lease))
	return own(o.t, o.store, true)
}

// guest appends an event as a person's command does.
func (o *owner) guest(e event.Event) {
	log, err := o.Visit(o.t.Context(), "r")
	must(o.t, errors.Join(err, log.Commit(&e)))
}

// stored returns the run as the store has it, and its events.
func (o *owner) stored() (run *state.Run, events []event.Event) {
	run = state.New("r")
	must(o.t, step.Read(o.t.Context(), o.store, run, func(_ *state.Run, e *event.Event) { events = append(events, *e) }))
	return run, events
}

// step returns step 1 as the store has it.
func (o *owner) step() state.Step {
	run, _ := o.stored()
	return run.Step("1")
}

// An effect is what is stated about a tool.
type effect int

const (
	read effect = iota
	idempotent
	keyed
	write
)

// tool returns the spec of step 1, as a call of a tool with these routes.
func (o *owner) tool(e effect, routes ...route.Route) *step.Spec {
	spec := &step.Spec{ID: "1", Call: &event.Call{Tool: "pay", Arguments: "{}"}, Changes: e != read,
		Policy: decide.Policy{Retry: retry, Write: e >= keyed, Keyed: e == keyed, KeyTTL: keyTTL, SettleAfter: timeout}}
	for _, r := range routes {
		spec.Targets = append(spec.Targets, o.RouteTarget(r, step.Call{Arguments: "{}", Timeout: timeout}))
	}
	return spec
}

func (o *owner) withCheck(spec *step.Spec, check route.Route) *step.Spec {
	spec.Policy.HasCheck, spec.Check = true, o.CheckTarget(check, step.Call{Timeout: timeout}, nil)
	return spec
}

// expect runs a step, and checks that the account of how it ended begins with want.
func (o *owner) expect(spec *step.Spec, want string) {
	o.t.Helper()
	err := o.Run(o.ctx, spec)
	run, _ := o.stored()
	s, got := run.Step(spec.ID), fmt.Sprint("error: ", err)
	switch {
	case err == nil:
		got = fmt.Sprintf("%s: %s", s.Result.Outcome, s.Result.Text)
	case errors.Is(err, step.ErrPaused):
		got = fmt.Sprintf("%s: %s", s.Hold.Kind, s.Hold.Reason)
	case errors.Is(err, step.ErrReady):
		got = "ready"
	case errors.Is(err, journal.ErrFenced):
		got = "replaced"
	}
	if !strings.HasPrefix(got, want) {
		o.t.Errorf("got %q, want %q", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A reply is how a service treats one call.
type reply struct {
	// acts is set if the call has its effect.
	acts bool
	text string
	err  error
	// during runs while the service has the call.
	during func(context.Context, route.Call)
	takes  time.Duration
}

var (
	done     = reply{acts: true, text: "receipt"}
	lost     = reply{acts: true, err: errors.New("connection lost")}
	hangs    = reply{acts: true, takes: time.Hour}
	down     = rejects(failure.Transient, 503)
	notFound = rejects(failure.Permanent, 404)
)

func rejects(class failure.Class, status int) reply {
	return reply{err: &failure.Error{Class: class, Status: status, NotRun: true, Message: "rejected"}}
}

func asksToWait(wait time.Duration) reply {
	return reply{err: &failure.Error{Class: failure.RateLimited, NotRun: true, RetryAfter: wait}}
}

func (r reply) while(f func()) reply {
	r.during = func(context.Context, route.Call) { f() }
	return r
}

func (r reply) after(d time.Duration) reply { r.takes = d; return r }

// A service is a route that gives its replies in order, and then repeats the last. It counts
// effects, and drops the repeat of a key for as long as keyTTL. It takes any call that reaches it,
// even one whose context has ended, so that only the executor's own checks can keep a call back.
type service struct {
	info    route.Info
	replies []reply

	mu      sync.Mutex
	calls   []route.Call
	at      []time.Time
	keys    map[string]time.Time
	effects int
}

func serve(id string, replies ...reply) *service {
	return &service{info: route.Info{ID: id, CarriesKey: true}, replies: replies, keys: map[string]time.Time{}}
}

func (s *service) Info() route.Info { return s.info }

func (s *service) Call(ctx context.Context, call route.Call) (route.Result, error) {
	s.mu.Lock()
	r := s.replies[min(len(s.calls), len(s.replies)-1)]
	s.calls, s.at = append(s.calls, call), append(s.at, time.Now())
	if r.acts && (!call.Keyed || !s.info.CarriesKey || time.Since(s.keys[call.Key]) >= keyTTL) {
		s.effects++
		s.keys[call.Key] = time.Now()
	}
	s.mu.Unlock()
	if r.during != nil {
		r.during(ctx, call)
	}
	if r.takes > 0 {
		if err := breaker.Sleep(ctx, r.takes); err != nil {
			return route.Result{}, err
		}
	}
	return route.Result{Text: r.text}, r.err
}

func (s *service) saw(t *testing.T, calls, effects int) {
	t.Helper()
	if len(s.calls) != calls || s.effects != effects {
		t.Errorf("%s got %d calls with %d effects, want %d with %d", s.info.ID, len(s.calls), s.effects, calls, effects)
	}
}
