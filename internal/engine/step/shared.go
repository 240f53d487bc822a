package step

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/cache"
	"github.com/belay/belay/internal/engine/draft"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/spans"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

const (
	// maxBreakers is how many routes' health a process remembers.
	maxBreakers = 10_000
	// maxWaits is how many routes' stated waits a store remembers.
	maxWaits = 1000
	// maxCommits is how many runs' commits are encoded and handed to the store at one time. That
	// is enough to fill the store's next transaction while it makes one. Any more would only wait
	// there, each with a second copy of its events.
	maxCommits = 2048
)

// Shared is what the executors of all runs in a process have in common.
type Shared struct {
	Store  journal.Store
	Masker *mask.Masker
	// Tracer is nil if nothing is traced.
	Tracer *spans.Tracer
	// OnCommit is told of each event that this process commits to a run, and
	// OnBreaker of each breaker that opens or closes. They may be nil.
	OnCommit  func(runID, agent string, e *event.Event)
	OnBreaker func(belaytype.RouteHealth)
	// Playback is nil unless a recorded run is being played.
	Playback Playback
	// Drafts holds the answers that models are writing.
	Drafts *draft.Board

	clock    *lease.Clock
	settings breaker.Settings
	breakers *lru.Cache[string, *breaker.Breaker]
	waits    cache.Cache[statedWait]
	// passes holds a [*heldPass] for each attempt that is out in a client.
	passes *sync.Map
	// commits holds a token for each commit in progress.
	commits chan struct{}
}

// statedWait passes a service's request for a wait to other processes.
type statedWait struct {
	Until  time.Time     `json:"until"`
	Length time.Duration `json:"length"`
}

// NewShared returns the common part of a runtime's executors.
func NewShared(store journal.Store, settings breaker.Settings) *Shared {
	breakers, _ := lru.New[string, *breaker.Breaker](maxBreakers)
	return &Shared{
		Store:    store,
		Masker:   new(mask.Masker),
		Drafts:   new(draft.Board),
		clock:    &lease.Clock{Store: store},
		settings: settings,
		breakers: breakers,
		passes:   new(sync.Map),
		commits:  make(chan struct{}, maxCommits),
		waits:    cache.Cache[statedWait]{Store: store, Kind: "wait", Max: maxWaits},
	}
}

// Private returns a copy whose masker can be given secrets that only one run knows.
func (s *Shared) Private() *Shared {
	private := *s
	private.Masker = &mask.Masker{Parent: s.Masker}
	return &private
}

// bind gives each target of a step its breaker, and an id that may be journaled.
func (s *Shared) bind(scope string, targets ...*Target) {
	for i, target := range targets {
		// One address with two credentials is two routes, each with its own budget.
		base := s.Masker.Known(target.id)
		target.id = base
		for n := 2; slices.ContainsFunc(targets[:i], func(t *Target) bool { return t.id == target.id }); n++ {
			target.id = fmt.Sprintf("%s #%d", base, n)
		}
		// Sixteen bits of a hash are enough to tell credentials apart, and too few to help in guessing one.
		if target.account = target.id; len(target.secrets) > 0 {
			target.account += " " + schema.Digest(strings.Join(target.secrets, " "))[:4]
		}
		if target.client != nil { // Every tool's own function has the same id.
			target.account = s.Masker.Known(target.client.service)
		}
		target.breaker = s.breaker(target)
		if scope != "" && target.walk == nil { // A model's limit is that of its key, whoever uses it.
			target.breaker, target.account = target.breaker.In(scope), target.account+" in "+scope
		}
	}
}

// breaker returns a target's breaker. The limits given first for an account stay.
func (s *Shared) breaker(target *Target) *breaker.Breaker {
	if g, ok := s.breakers.Get(target.account); ok {
		return g
	}
	settings := s.settings
	settings.Route, settings.Rate, settings.Concurrency = target.id, target.limits.Rate, target.limits.Concurrency
	if target.client != nil {
		settings.Route = target.account
	}
	fresh := breaker.New(settings)
	if g, ok, _ := s.breakers.PeekOrAdd(target.account, fresh); ok {
		return g
	}
	return fresh
}

// Breakers returns those of the routes that this process has used.
func (s *Shared) Breakers() []*breaker.Breaker { return s.breakers.Values() }

// announceWait and listenForWait ignore the store's errors: missing a wait costs
// one refused request, and a broken store stops the run at its next commit.
func (s *Shared) announceWait(ctx context.Context, target *Target, now time.Time, wait time.Duration) {
	if target.breaker.Hold(wait, wait) {
		_ = s.waits.Put(context.WithoutCancel(ctx), "", schema.Digest(target.account), statedWait{now.Add(wait), wait})
	}
}

func (s *Shared) listenForWait(ctx context.Context, target *Target, now time.Time) {
	if !target.breaker.ShouldListen() {
		return
	}
	if wait, err := s.waits.Get(ctx, schema.Digest(target.account)); err == nil {
		target.breaker.Hold(wait.Until.Sub(now), wait.Length)
	}
}
