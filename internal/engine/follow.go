package engine

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/draft"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// Follower keeps up with a run's timeline, and reads each record of its log once.
type Follower struct {
	engine  *Engine
	run     *state.Run
	history *history
	// serial is that of the log, once it has been looked at.
	serial int64
}

// Follow returns a follower that has read nothing yet.
func (eng *Engine) Follow(runID string) *Follower {
	return &Follower{engine: eng, run: state.New(runID), history: newHistory()}
}

// Head says how long the run's log is now.
func (f *Follower) Head(ctx context.Context) (journal.Head, error) {
	head, err := f.engine.store.Head(ctx, step.LogOf(f.run.ID))
	switch {
	case errors.Is(err, journal.ErrNotFound):
		return head, f.engine.noSuchRun(ctx, f.run.ID)
	case err != nil:
		return head, err
	case f.serial != 0 && head.Serial != f.serial:
		return head, f.errReplaced()
	}
	f.serial = head.Serial
	return head, nil
}

func (f *Follower) errReplaced() error {
	return refuse.Usagef("the journal of run %q has been replaced; read it again from its start", f.run.ID)
}

// At returns the timeline as it was when the log had a length, which is no less than in the last call.
// That timeline depends on nothing else, so every process finds the same.
func (f *Follower) At(ctx context.Context, length int) (*belaytype.Timeline, error) {
	if length > f.run.Length {
		if err := step.Read(ctx, prefix{f.engine.store, length}, f.run, f.history.add); err != nil {
			return f.engine.showDamaged(ctx, f.run.ID, err)
		}
	}
	if f.run.Length != length {
		return nil, f.errReplaced()
	}
	return f.history.timelineOf(f.run), nil
}

// Run names the run on the board of drafts, once [Follower.At] has been called.
func (f *Follower) Run() draft.Run { return draft.Run{ID: f.run.ID, Nonce: f.run.Start.Nonce} }

// prefix is a store whose logs end at a length.
type prefix struct {
	journal.Store
	length int
}

func (p prefix) Read(ctx context.Context, log journal.Log, from int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		left := p.length - from
		for record, err := range p.Store.Read(ctx, log, from) {
			if left--; !yield(record, err) || left == 0 {
				return
			}
		}
	}
}

// openDraft lets watchers read the answer of a model step as it is written, if it is one of the run's own
// turns, and no guardrail is to see it first. Call the function that it returns once the step has ended.
func (o *owner) openDraft(ctx context.Context, stepID string) (done func()) {
	guarded := func(agent *belaytype.Agent) bool { return len(agent.OutputGuardrails) > 0 }
	if !o.x.Drafts.Keeping() || strings.ContainsAny(stepID, "./") || slices.ContainsFunc(belaytype.Reachable(o.agent), guarded) {
		return func() {}
	}
	remove := o.x.Drafts.Open(o.x.DraftRun(), stepID)
	return func() {
		// The answer may be waiting for the next commit, and watchers take a draft that goes before that for withdrawn.
		// If that commit fails, the work is halted.
		stop := context.AfterFunc(ctx, remove)
		o.log.Tell(func() { stop(); remove() })
	}
}
