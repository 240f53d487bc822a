package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

const (
	// A worker looks for due runs once in scanInterval, and sooner if it has seen one that is due before
	// then. It waits at least leastScanInterval for those, so that one scan finds several.
	scanInterval, leastScanInterval = 500 * time.Millisecond, 50 * time.Millisecond
	// A run that another process owns is left alone for ownedRest, and one that could not be
	// continued for troubleRest.
	ownedRest, troubleRest = time.Second, 15 * time.Second
	defaultConcurrency     = 100
)

// worker continues runs as they fall due. The store is its only queue, so a run that it has not
// reached yet is not lost with the process.
type worker struct {
	*Engine
	belaytype.WorkOptions
	working sync.WaitGroup
	slots   chan struct{}

	mu sync.Mutex
	// passed says until when scans pass a run over: zero while it is being worked on.
	passed map[string]time.Time
}

// Work implements the method of belay.Runtime that has this name.
func (eng *Engine) Work(ctx context.Context, work belaytype.WorkOptions) error {
	if len(work.Agents) == 0 || work.Concurrency < 0 {
		return refuse.Usagef("Work needs at least one agent or flow, and Concurrency cannot be negative")
	}
	for i, agent := range work.Agents {
		if err := agent.Validate(); err != nil {
			return err
		}
		if slices.ContainsFunc(work.Agents[:i], func(other *belaytype.Agent) bool { return other.Name == agent.Name }) {
			return refuse.Usagef("two agents are named %q, so their runs cannot be told apart; rename one", agent.Name)
		}
	}
	w := eng.newWorker(work)
	w.work(ctx, w.advance)
	return nil
}

func (eng *Engine) newWorker(work belaytype.WorkOptions) *worker {
	return &worker{Engine: eng, WorkOptions: work, slots: make(chan struct{}, cmp.Or(work.Concurrency, defaultConcurrency)), passed: map[string]time.Time{}}
}

// advancer takes a run as far as it goes, and returns until when to leave it alone.
type advancer func(ctx context.Context, agent *belaytype.Agent, runID string) time.Time

func (w *worker) work(ctx context.Context, advance advancer) {
	defer w.working.Wait()
	clock := lease.Clock{Store: w.store}
	for failing := false; ctx.Err() == nil; {
		nudged, began := w.nudges.next(), time.Now()
		pause, err := w.scan(ctx, clock.Now(ctx), advance)
		if err != nil && !failing && ctx.Err() == nil {
			w.report("cannot look for runs that are due, and will keep trying: %w", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-time.After(max(pause, leastScanInterval) - time.Since(began)):
		case <-nudged:
		}
	}
}

// scan takes up each run that is due, the longest due first, as slots come free. It returns how long
// after now the next scan should begin.
func (w *worker) scan(ctx context.Context, now time.Time, advance advancer) (time.Duration, error) {
	w.mu.Lock()
	maps.DeleteFunc(w.passed, func(_ string, until time.Time) bool { return !until.IsZero() && time.Until(until) <= 0 })
	passed := maps.Clone(w.passed)
	w.mu.Unlock()

	var due []journal.Head
	agents := map[string]*belaytype.Agent{}
	for _, agent := range w.Agents {
		agents[agent.Name] = agent
		// They are listed in one go, since a store sorts all that are due for each page.
		heads, err := w.store.List(ctx, journal.Query{Kind: step.RunKind, Label: agent.Name, DueBy: now.Add(scanInterval)})
		if err != nil {
			return scanInterval, err
		}
		due = append(due, slices.DeleteFunc(heads, func(head journal.Head) bool { _, ok := passed[head.Log.Name]; return ok })...)
	}
	slices.Reverse(due)
	slices.SortStableFunc(due, func(a, b journal.Head) int { return a.Wake.Compare(b.Wake) })
	pause := scanInterval
	for _, head := range due {
		// Stores round the time down, so a paused run is certain to be due only a millisecond after it.
		left := head.Wake.Add(time.Millisecond).Sub(now)
		if head.Wake.After(now) {
			return min(pause, left), nil
		} else if left > 0 && head.Status == string(belaytype.StatusPaused) {
			pause = 0
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case w.slots <- struct{}{}:
		}
		w.pass(head.Log.Name, time.Time{})
		w.working.Go(func() {
			w.pass(head.Log.Name, advance(ctx, agents[head.Label], head.Log.Name))
			<-w.slots
		})
	}
	return pause, nil
}

func (w *worker) pass(runID string, until time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.passed[runID] = until
}

// advance is the [advancer] of agents and flows.
func (w *worker) advance(ctx context.Context, agent *belaytype.Agent, runID string) time.Time {
	result, err := w.runAgent(ctx, &job{agent: agent, in: belaytype.Input{RunID: runID, IfDue: true}, work: converse, listed: true})
	switch {
	case errors.Is(err, refuse.ErrBusy):
		return time.Now().Add(ownedRest)
	case result != nil && result.Status != belaytype.StatusRunning: // Its observers have been told.
	case errors.Is(err, journal.ErrDamaged):
		w.report("run %q cannot be continued, and is tried until it is cancelled: %w", runID, err)
		return time.Now().Add(troubleRest)
	case ctx.Err() == nil:
		w.report("run %q cannot be continued now: %w", runID, err)
		return time.Now().Add(troubleRest)
	}
	return time.Now()
}

func (w *worker) report(format string, args ...any) {
	if w.OnError != nil {
		w.OnError(fmt.Errorf(format, args...))
	}
}

// nudges tells the workers of this process that a run may have fallen due, so that they need not
// wait for their next scan.
type nudges struct {
	mu      sync.Mutex
	waiting chan struct{}
}

// next returns a channel that the next nudge closes.
func (n *nudges) next() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.waiting == nil {
		n.waiting = make(chan struct{})
	}
	return n.waiting
}

func (eng *Engine) nudge() {
	n := &eng.nudges
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.waiting != nil {
		close(n.waiting)
		n.waiting = nil
	}
}
