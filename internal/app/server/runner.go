package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/journal"
)

const (
	scanInterval = 500 * time.Millisecond
	// A run that another process owns is left alone for ownedRest, and one that
	// could not be continued for troubleRest.
	ownedRest, troubleRest = time.Second, 15 * time.Second
	// submitPatience is how long a start waits for the run's session.
	submitPatience = 2 * time.Second
)

var errClosing = refusef(http.StatusServiceUnavailable, "Belay is shutting down; try again when it is back")

// runner continues an agent's runs as they fall due. The store is its only
// queue, so a run that it has not reached yet is not lost with the process.
type runner struct {
	APIConfig
	closed  <-chan struct{}
	stop    context.CancelFunc
	working sync.WaitGroup
	slots   chan struct{}
	nudged  chan struct{}

	mu sync.Mutex
	// passed says until when scans pass a run over: zero while it is being worked on.
	passed map[string]time.Time
}

func newRunner(config APIConfig) *runner {
	ctx, stop := context.WithCancel(context.Background())
	r := &runner{APIConfig: config, closed: ctx.Done(), stop: stop, passed: map[string]time.Time{},
		slots: make(chan struct{}, config.MaxRuns), nudged: make(chan struct{}, 1)}
	if len(config.Agent.Models) > 0 {
		r.working.Go(func() { r.watch(ctx) })
	}
	return r
}

func (r *runner) close() {
	r.stop()
	r.working.Wait()
}

// nudge brings the next scan forward.
func (r *runner) nudge() {
	select {
	case r.nudged <- struct{}{}:
	default:
	}
}

// start records a run as due, and returns it as it stands.
func (r *runner) start(ctx context.Context, in belay.Input) (*belay.Result, error) {
	select {
	case <-r.closed:
		return nil, errClosing
	default:
	}
	defer r.nudge()
	// If it was a twin of this request that got in the way, asking again finds its run.
	for range 2 {
		patient, cancel := context.WithTimeout(ctx, submitPatience)
		result, err := r.Runtime.Submit(patient, r.Agent, in)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return result, err
		}
	}
	if in.Session != "" {
		return nil, refusef(http.StatusConflict, "session %q is busy with another run; start this one when that has ended", in.Session)
	}
	return nil, refusef(http.StatusServiceUnavailable, "run %q could not be recorded in time; try again with this run_id", in.RunID)
}

func (r *runner) watch(ctx context.Context) {
	ticks := time.Tick(scanInterval)
	clock := lease.Clock{Store: r.Store}
	for failing := false; ctx.Err() == nil; {
		err := r.scan(ctx, clock.Now(ctx))
		if err != nil && !failing && ctx.Err() == nil {
			r.logf("cannot look for runs that are due, and will keep trying: %v", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-ticks:
		case <-r.nudged:
		}
	}
}

// scan takes up each run that is due, oldest first, as slots come free.
func (r *runner) scan(ctx context.Context, now time.Time) error {
	r.mu.Lock()
	maps.DeleteFunc(r.passed, func(_ string, until time.Time) bool { return !until.IsZero() && time.Until(until) <= 0 })
	passed := maps.Clone(r.passed)
	r.mu.Unlock()

	var due []string
	for run, err := range r.Runtime.Runs(ctx, belay.RunFilter{Agent: r.Agent.Name, DueBy: now}) {
		if err != nil {
			return err
		}
		if _, ok := passed[run.RunID]; !ok {
			due = append(due, run.RunID)
		}
	}
	for _, runID := range slices.Backward(due) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case r.slots <- struct{}{}:
		}
		r.pass(runID, time.Time{})
		r.working.Go(func() {
			r.pass(runID, r.work(ctx, runID))
			<-r.slots
		})
	}
	return nil
}

func (r *runner) pass(runID string, until time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.passed[runID] = until
}

// work takes a run as far as it goes, and returns until when to leave it alone.
func (r *runner) work(ctx context.Context, runID string) time.Time {
	result, err := r.Runtime.Run(ctx, r.Agent, belay.Input{RunID: runID, IfDue: true})
	switch {
	case errors.Is(err, belay.ErrBusy):
		return time.Now().Add(ownedRest)
	case result != nil && result.Status != belay.StatusRunning: // The runtime has logged it.
	case errors.Is(err, journal.ErrDamaged):
		r.logf("run %q cannot be continued, and is tried until it is cancelled: %v", runID, err)
		return time.Now().Add(troubleRest)
	case ctx.Err() == nil:
		r.logf("run %q cannot be continued now: %v", runID, err)
		return time.Now().Add(troubleRest)
	}
	return time.Now()
}

func (r *runner) logf(format string, args ...any) {
	if r.Log != nil {
		r.Log(r.Secrets.Known(fmt.Sprintf(format, args...)))
	}
}
