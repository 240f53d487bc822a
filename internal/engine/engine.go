// Package engine takes runs through their life: it starts and continues them, hands their
// steps to the executor, and records how they end.
//
// A run comes through one of three doors. In loop.go, Belay's own loop asks a model what to
// do next. In flow.go, the user's Go code decides. In the files named host, a program behind
// the gateway does. All three judge calls by the rules of package turn, and make them with
// package step.
package engine

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/cache"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/spans"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// Options configure an [Engine]. Package belay has filled in their defaults.
type Options struct {
	Store   journal.Store
	Secrets []string
	Breaker breaker.Settings
	// Logger and Traces may be nil. TraceContent adds prompts and results to the spans.
	Logger       *slog.Logger
	Traces       trace.TracerProvider
	TraceContent bool
}

// Engine makes the runs of one store. belay.Runtime is defined as this type, so that the
// packages built on the public API can convert one to the other. Its fields must therefore
// stay unexported.
type Engine struct {
	store     journal.Store
	masker    *mask.Masker
	shared    *step.Shared
	cooldown  time.Duration
	lessons   cache.Cache[storedLesson]
	verdicts  cache.Cache[failure.Class]
	observers observers
	nudges    nudges
	pasts     *pasts
	// recorded stands in for the toolsets of any agent while a recorded run is being played.
	recorded belaytype.Toolset
}

// New returns an engine.
func New(options Options) *Engine {
	shared := step.NewShared(options.Store, options.Breaker)
	shared.Masker.Add(options.Secrets...)
	if options.Traces != nil {
		shared.Tracer = spans.New(options.Traces, options.TraceContent, statusAfter)
	}
	eng := &Engine{
		store:    options.Store,
		masker:   shared.Masker,
		shared:   shared,
		pasts:    newPasts(),
		cooldown: options.Breaker.Cooldown,
		lessons:  cache.Cache[storedLesson]{Store: options.Store, Kind: "lesson", Max: maxLessons},
		verdicts: cache.Cache[failure.Class]{Store: options.Store, Kind: "verdict", Max: maxVerdicts},
	}
	shared.OnCommit, shared.OnBreaker = eng.onCommit, eng.onBreaker
	if options.Logger != nil {
		eng.Observe(eventLog{options.Logger, shared.Tracer}.write)
	}
	return eng
}

// Shared returns the store, the masker and whatever else all runs have in common.
func (eng *Engine) Shared() *step.Shared { return eng.shared }

// Heads yields the heads of all logs that a query finds, newest first. It ends after an error.
func (eng *Engine) Heads(ctx context.Context, query journal.Query) iter.Seq2[journal.Head, error] {
	return func(yield func(journal.Head, error) bool) {
		for next := query; ; {
			next.Limit = 200
			page, err := eng.store.List(ctx, next)
			if err != nil {
				yield(journal.Head{}, err)
				return
			}
			for _, head := range page {
				if next.Before = head.Serial; !yield(head, nil) {
					return
				}
			}
			if len(page) < next.Limit {
				return
			}
		}
	}
}

// Load folds a run's journal without owning it.
func (eng *Engine) Load(ctx context.Context, runID string, visit func(*state.Run, *event.Event)) (*state.Run, error) {
	if err := refuse.BadID("run id", runID); err != nil {
		return nil, err
	}
	run := state.New(runID)
	if err := step.Read(ctx, eng.store, run, visit); err != nil {
		return nil, err
	}
	if run.Length == 0 {
		return nil, eng.noSuchRun(ctx, runID)
	}
	return run, nil
}

func (eng *Engine) noSuchRun(ctx context.Context, runID string) error {
	return cmp.Or(eng.checkNotPruned(ctx, runID), refuse.NotFoundf("there is no run %q in this store", runID))
}

// checkNotPruned refuses the id of a run that has been pruned or forgotten.
func (eng *Engine) checkNotPruned(ctx context.Context, runID string) error {
	for _, tombstone := range []journal.Log{step.TombstoneOf(runID), ForgottenOf(runID)} {
		if _, err := eng.store.Head(ctx, tombstone); !errors.Is(err, journal.ErrNotFound) {
			// The kind of a tombstone is "pruned" or "forgotten".
			return cmp.Or(err, refuse.NotFoundf("run %q has been %s, and its id cannot be used again; use another run id", runID, tombstone.Kind))
		}
	}
	return nil
}
