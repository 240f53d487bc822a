package belay

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/cache"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/journal"
)

// Config configures a [Runtime].
type Config struct {
	// Store keeps the journals. It is required, and the caller closes it.
	Store journal.Store
	// Secrets are values to keep out of the journal and from models, beside the
	// credentials that models and routes declare.
	Secrets []string
	Breaker Breaker
	// Logger is told what runs do: failures, decisions and pauses from level Info
	// up, and each step at Debug. Nil logs nothing.
	Logger  *slog.Logger
	Tracing Tracing
}

// Breaker says when a route is taken to be down. One that is down is skipped
// while another can take the call.
type Breaker struct {
	// Failures is how many transient ones in a row open the breaker. The default
	// is 3.
	Failures int
	// Cooldown is the time until an open route is probed. The default is 30
	// seconds.
	Cooldown time.Duration
}

// Runtime runs agents on one store. Its runs share what they learn about each
// route's health, so a process should have one. It is safe for concurrent use,
// and does nothing in the background between runs.
type Runtime struct {
	store     journal.Store
	masker    *mask.Masker
	shared    *step.Shared
	cooldown  time.Duration
	lessons   cache.Cache[Lesson]
	verdicts  cache.Cache[failure.Class]
	observers observers
}

// New returns a runtime.
func New(config Config) (*Runtime, error) {
	switch {
	case config.Store == nil:
		return nil, usagef("Config.Store is nil; open one with sqlite.Open, or use journal.NewMemory in a test")
	case config.Breaker.Failures < 0 || config.Breaker.Cooldown < 0:
		return nil, usagef("the breaker's failures and cooldown cannot be negative")
	}
	cooldown := cmp.Or(config.Breaker.Cooldown, defaultCooldown)
	shared := step.NewShared(config.Store, cmp.Or(config.Breaker.Failures, defaultBreakerFailures), cooldown)
	shared.Masker.Add(config.Secrets...)
	shared.Tracer = config.Tracing.tracer()
	rt := &Runtime{
		store:    config.Store,
		masker:   shared.Masker,
		shared:   shared,
		cooldown: cooldown,
		lessons:  cache.Cache[Lesson]{Store: config.Store, Kind: "lesson", Max: maxLessons},
		verdicts: cache.Cache[failure.Class]{Store: config.Store, Kind: "verdict", Max: maxVerdicts},
	}
	shared.OnCommit, shared.OnBreaker = rt.onCommit, rt.onBreaker
	if config.Logger != nil {
		rt.Observe(eventLog{config.Logger, shared.Tracer}.write)
	}
	return rt, nil
}

// RunFilter selects runs. A field that is empty matches all.
type RunFilter struct {
	Status Status
	Agent  string
	// DueBy selects the runs whose [RunSummary.Wake] is set and not after it.
	DueBy time.Time
}

// RunSummary is what is known of a run without reading its journal.
type RunSummary struct {
	RunID   string    `json:"run_id"`
	Agent   string    `json:"agent"`
	Status  Status    `json:"status"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	// Wake is the time from which the run can go on with no person's help, or
	// zero if it cannot.
	Wake time.Time `json:"wake,omitzero"`
}

// Runs lists runs, newest first.
func (rt *Runtime) Runs(ctx context.Context, filter RunFilter) iter.Seq2[RunSummary, error] {
	return func(yield func(RunSummary, error) bool) {
		query := journal.Query{Kind: step.RunKind, Status: string(filter.Status), Label: filter.Agent, DueBy: filter.DueBy, Limit: 200}
		for {
			heads, err := rt.store.List(ctx, query)
			if err != nil {
				yield(RunSummary{}, err)
				return
			}
			for _, head := range heads {
				query.Before = head.Serial
				if !yield(RunSummary{head.Log.Name, head.Label, Status(head.Status), head.Created, head.Updated, head.Wake}, nil) {
					return
				}
			}
			if len(heads) < query.Limit {
				return
			}
		}
	}
}

// load folds a run's journal without owning it.
func (rt *Runtime) load(ctx context.Context, runID string, visit func(*state.Run, *event.Event)) (*state.Run, error) {
	if err := checkID("run id", runID); err != nil {
		return nil, err
	}
	run := state.New(runID)
	if err := step.Read(ctx, rt.store, run, visit); err != nil {
		return nil, err
	}
	if run.Length == 0 {
		return nil, rt.noSuchRun(ctx, runID)
	}
	return run, nil
}

func (rt *Runtime) noSuchRun(ctx context.Context, runID string) error {
	return firstError(rt.checkNotPruned(ctx, runID), notFoundf("there is no run %q in this store", runID))
}

func (rt *Runtime) checkNotPruned(ctx context.Context, runID string) error {
	_, err := rt.store.Head(ctx, step.TombstoneOf(runID))
	switch {
	case err == nil:
		return notFoundf("run %q has been pruned, and its id cannot be used again; use another run id", runID)
	case errors.Is(err, journal.ErrNotFound):
		return nil
	}
	return err
}
