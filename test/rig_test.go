package test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

type args = map[string]any

var (
	say    = belaytest.Say
	call   = belaytest.Call
	script = belaytest.Script
	turns  = belaytest.Turns

	done   = say("done")
	down   = belaytest.Failure(failure.Transient)
	charge = call("charge", args{"invoice": "17"})
)

// rig is one store, and the runtime of the process that is up.
type rig struct {
	*testing.T
	*belay.Runtime
	store  journal.Store
	config belay.Config
	in     belay.Input
}

// scenario runs a test on a fake clock. The bubble also fails a test that leaks a
// goroutine.
func scenario(t *testing.T, test func(*rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(newRig(t, journal.NewMemory())) })
}

func newRig(t *testing.T, store journal.Store) *rig {
	r := &rig{T: t, store: store, in: belay.Input{RunID: "r1", Prompt: "Charge invoice 17."}}
	r.restart()
	return r
}

// restart forgets all that is not in the store.
func (r *rig) restart() { r.Runtime = r.process(r.store) }

func (r *rig) process(store journal.Store) *belay.Runtime {
	config := r.config
	config.Store = store
	rt, err := belay.New(config)
	r.ok(err)
	return rt
}

// run starts or continues the rig's run, and checks its status and its error.
func (r *rig) run(agent *belay.Agent, want belay.Status) *belay.Result {
	r.Helper()
	result, err := r.Runtime.Run(r.Context(), agent, r.in)
	return r.outcome(result, err, want)
}

func (r *rig) outcome(result *belay.Result, err error, want belay.Status) *belay.Result {
	r.Helper()
	if result == nil || result.Status != want {
		r.Fatalf("got %+v and error %v, want a run that is %s", result, err, want)
	}
	_, paused := errors.AsType[*belay.PausedError](err)
	_, failed := errors.AsType[*belay.FailedError](err)
	if (err == nil) != (want == belay.StatusSucceeded) || paused != (want == belay.StatusPaused) || failed != (want == belay.StatusFailed) ||
		errors.Is(err, belay.ErrCancelled) != (want == belay.StatusCancelled) {
		r.Fatalf("a run that is %s returned the error %v", want, err)
	}
	return result
}

// pending runs the run into a pause on one step.
func (r *rig) pending(agent *belay.Agent, want belay.PendingKind) belay.Pending {
	r.Helper()
	pending := r.run(agent, belay.StatusPaused).Pending
	if len(pending) != 1 || pending[0].Kind != want {
		r.Fatalf("pending: %+v, want one step that is %s", pending, want)
	}
	return pending[0]
}

// crashAt runs the run in a process that dies instead of making its nth append.
// The first append is the run's start.
func (r *rig) crashAt(n int, agent *belay.Agent) {
	r.Helper()
	if _, err := r.process(belaytest.CrashBefore(r.store, n)).Run(r.Context(), agent, r.in); !errors.Is(err, belaytest.ErrCrashed) {
		r.Fatalf("the run ended with %v before append %d", err, n)
	}
	r.restart()
}

// background starts the run, and returns once it is blocked.
func (r *rig) background(ctx context.Context, rt *belay.Runtime, agent *belay.Agent) (wait func() (*belay.Result, error)) {
	var result *belay.Result
	var err error
	var wg sync.WaitGroup
	in := r.in
	wg.Go(func() { result, err = rt.Run(ctx, agent, in) })
	synctest.Wait()
	return func() (*belay.Result, error) {
		wg.Wait()
		return result, err
	}
}

func (r *rig) show() *belay.Timeline {
	r.Helper()
	timeline, err := r.Show(r.Context(), r.in.RunID)
	r.ok(err)
	return timeline
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		r.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (r *rig) contains(text string, wants ...string) {
	r.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			r.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func (r *rig) lacks(text string, unwanted ...string) {
	r.Helper()
	for _, s := range unwanted {
		if strings.Contains(text, s) {
			r.Errorf("%q is in:\n%s", s, text)
		}
	}
}

func (r *rig) misuse(err error, wants ...string) {
	r.Helper()
	r.refused(err, belay.ErrUsage, wants...)
}

func (r *rig) refused(err, sentinel error, wants ...string) {
	r.Helper()
	if !errors.Is(err, sentinel) {
		r.Fatalf("got the error %v, want one that is %q", err, sentinel)
	}
	r.contains(err.Error(), wants...)
}

// stored returns all records of all logs.
func (r *rig) stored() string {
	var all strings.Builder
	for _, kind := range []string{"run", "session", "once", "lesson", "verdict", "wait"} {
		heads, err := r.store.List(r.Context(), journal.Query{Kind: kind})
		r.ok(err)
		for _, head := range heads {
			for record, err := range r.store.Read(r.Context(), head.Log, 0) {
				r.ok(err)
				all.WriteString(head.Log.Name + string(record))
			}
		}
	}
	return all.String()
}

func agentOf(m model.Model, tools ...*belay.Tool) *belay.Agent {
	return &belay.Agent{Name: "billing", Instructions: "Do the job.", Models: []model.Model{m}, Tools: tools}
}

// lastSeen returns the history in the model's latest request.
func lastSeen(m *belaytest.Model) string {
	requests := m.Requests()
	return belaytest.Transcript(requests[len(requests)-1])
}

// service counts the calls that reach it, as a real one's own records would.
type service struct {
	// reply answers the nth call, counted from 1. The default is a receipt.
	reply func(ctx context.Context, n int, in args) (string, error)

	mu    sync.Mutex
	calls []args
	keys  []string
}

func (s *service) serve(ctx context.Context, in args) (string, error) {
	s.mu.Lock()
	s.calls, s.keys = append(s.calls, in), append(s.keys, belay.Key(ctx))
	n := len(s.calls)
	s.mu.Unlock()
	if s.reply != nil {
		return s.reply(ctx, n, in)
	}
	return "rcpt-1", nil
}

func (s *service) tool(name string, effect belay.Effect, faults ...belaytest.Fault) *belay.Tool {
	return belaytest.Inject(belay.NewTool(name, "A tool.", effect, s.serve), faults...)
}

func (s *service) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.calls)
}

func (s *service) distinctKeys() int {
	return len(slices.Compact(slices.Sorted(slices.Values(s.keys))))
}

// replying returns a service that gives these strings and errors in order. The
// last one repeats.
func replying(replies ...any) *service {
	return &service{reply: func(_ context.Context, n int, _ args) (string, error) {
		reply := replies[min(n, len(replies))-1]
		if err, ok := reply.(error); ok {
			return "", err
		}
		return reply.(string), nil
	}}
}

func classed(class failure.Class) error {
	return &failure.Error{Class: class, Rule: "test", Message: "a " + string(class) + " failure", NotRun: true}
}

func with(tool *belay.Tool, edit func(*belay.Tool)) *belay.Tool {
	edited := *tool
	edit(&edited)
	return &edited
}
