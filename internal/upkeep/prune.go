package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// Prune implements the method of belay.Runtime that has this name.
func (k *Keeper) Prune(ctx context.Context, options belaytype.PruneOptions) (*belaytype.PruneReport, error) {
	if options.OlderThan < 0 {
		return nil, refuse.Usagef("the age of the runs to prune cannot be negative")
	}
	upkeep, err := k.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer upkeep.Release()
	p := &pruner{Keeper: k, dryRun: options.DryRun, cutoff: upkeep.Now.Add(-options.OlderThan), judged: map[string]bool{},
		report: &belaytype.PruneReport{Pruned: []string{}, Kept: []belaytype.KeptRun{}}}
	// The reservations are listed first. A run that ended before the cutoff has made all of its own by now.
	if p.open, err = k.openReservations(ctx); err != nil {
		return p.report, err
	}
	for head, err := range k.Heads(ctx, journal.Query{Kind: step.RunKind}) {
		if err == nil && p.expired(head) && !p.judged[head.Log.Name] {
			err = p.consider(ctx, head.Log.Name)
		}
		if err != nil {
			return p.report, err
		}
	}
	if p.dryRun {
		return p.report, nil
	}
	return p.report, journal.Scrub(ctx, k.store)
}

// tombstone is the record that stays when a run is pruned, so that its id cannot start afresh.
type tombstone struct {
	// Nonce is that of the run. It is empty if damage has made it unknown.
	Nonce  string    `json:"nonce"`
	Length int       `json:"length"`
	Pruned time.Time `json:"pruned"`
	// Closed is set if the run had been undone or rewound, so that its writes were no longer its to take back.
	Closed bool `json:"closed,omitempty"`
	// Scope and Session are digests, by which the run is found when one of the two is forgotten.
	Scope   string `json:"scope,omitempty"`
	Session string `json:"session,omitempty"`
}

// mayBeOf reports whether the tombstone can be that of the run with this nonce.
func (t tombstone) mayBeOf(nonce string) bool { return t.Nonce == nonce || t.Nonce == "" }

type pruner struct {
	*Keeper
	dryRun bool
	cutoff time.Time
	// open holds the reservations whose outcome only their run knows, by that run.
	open map[holder][]journal.Log
	// judged holds the runs that have been pruned or kept, so that a session is considered only once.
	judged map[string]bool
	report *belaytype.PruneReport
}

// expired reports whether a run has ended and is old enough to be pruned.
func (p *pruner) expired(head journal.Head) bool {
	return slices.Contains(EndedStatuses, event.Status(head.Status)) && head.Updated.Before(p.cutoff)
}

// consider prunes a run, with its session if it has one, or reports why not.
// Only a failure of the store is an error, so that one run cannot keep the others from going.
func (p *pruner) consider(ctx context.Context, runID string) error {
	ids, err := p.prune(ctx, runID)
	for _, id := range ids {
		p.judged[id] = true
	}
	if isFatal(ctx, err) {
		return fmt.Errorf("prune run %q: %w", runID, err)
	}
	if err != nil {
		p.report.Kept = append(p.report.Kept, belaytype.KeptRun{RunID: runID, Reason: err.Error()})
	}
	return nil
}

// writeError is a failure to write to the store. It ends the pruning, since the next run would fail too.
type writeError struct{ error }

func (e *writeError) Unwrap() error { return e.error }

// isFatal tells a failure of the store from a reason why a run must stay.
func isFatal(ctx context.Context, err error) bool {
	_, broken := errors.AsType[*writeError](err)
	return broken || err != nil && (ctx.Err() != nil || errors.Is(err, journal.ErrUnavailable))
}

// prune deletes a run together with the other runs of its session, or says why they must all
// stay. Either way it returns their ids.
func (p *pruner) prune(ctx context.Context, runID string) (ids []string, err error) {
	session, err := p.sessionOf(ctx, runID)
	if err != nil {
		return nil, err
	}
	held := leases{store: p.store}
	defer held.release()
	ids, whole := []string{runID}, (*lease.Held)(nil)
	if session != "" {
		entered, err := held.take(ctx, engine.SessionLog(session))
		if err != nil {
			return ids, err
		}
		members, err := p.sessionRuns(ctx, session)
		if err != nil {
			return ids, err
		}
		// A run that its session does not list was left by a prune that was cut short.
		if slices.Contains(members, runID) {
			ids, whole = members, entered
		}
	}

	var deletions []deletion
	for _, id := range ids {
		r, err := p.examine(ctx, &held, id)
		if err != nil && id != runID {
			err = fmt.Errorf("its session %q also has run %q: %w", session, id, err)
		}
		if err != nil {
			return ids, err
		}
		deletions = append(deletions, r)
	}
	if p.dryRun {
		p.report.Pruned = append(p.report.Pruned, ids...)
		return ids, nil
	}
	if err = p.erase(ctx, deletions, whole); err != nil && !errors.Is(err, errChanged) {
		err = &writeError{err}
	}
	return ids, err
}

// deletion is a run that may be deleted, with the records that must be written before it is.
type deletion struct {
	held    *lease.Held
	length  int
	records []unwritten
}

// unwritten is a record that has yet to be appended to the log of a lease.
type unwritten struct {
	held    *lease.Held
	length  int
	summary journal.Summary
	value   any
}

// examine takes a run's lease and those of its reservations, and changes nothing. Its
// error says why the run must stay.
func (p *pruner) examine(ctx context.Context, held *leases, runID string) (r deletion, err error) {
	// The run is checked before its lease is taken too, so that one with work to do is not held up.
	if _, err := p.checkExpired(ctx, runID); err != nil {
		return r, err
	}
	if r.held, err = held.take(ctx, step.LogOf(runID)); err != nil {
		return r, err
	}
	head, err := p.checkExpired(ctx, runID)
	if err != nil {
		return r, err
	}
	r.length = head.Length
	run := state.New(runID)
	unread := step.Read(ctx, p.store, run, nil)
	if err := p.checkSettled(ctx, head, run, unread); err != nil {
		return r, err
	}
	// Nothing shows what became of a damaged run's writes, so its reservations stay as they are. One
	// that has no result then blocks its value, like any whose run is not in the store.
	if unread == nil {
		if r.records, err = p.closeReservations(ctx, held, run); err != nil {
			return r, err
		}
	}

	// A tombstone is already there if an earlier prune was cut short. Even a damaged one does its job.
	tombstones, err := held.take(ctx, step.TombstoneOf(runID))
	if err != nil {
		return r, err
	}
	mine := tombstone{Nonce: run.Start.Nonce, Length: head.Length, Pruned: tombstones.Now.UTC(), Closed: run.Undoing() || run.Rewound != nil,
		Scope: digestOf(run.Start.Scope), Session: digestOf(run.Start.Session)}
	earlier, err := step.ReadAll[tombstone](ctx, p.store, tombstones.Log)
	if errors.Is(err, journal.ErrDamaged) {
		return r, nil
	}
	if err == nil && !slices.ContainsFunc(earlier, func(t tombstone) bool { return t.Nonce == mine.Nonce && t.Length == mine.Length }) {
		r.records = append(r.records, unwritten{tombstones, len(earlier), journal.Summary{Status: head.Status, Label: head.Label}, mine})
	}
	return r, err
}

// checkExpired returns a run's head, and fails unless the run has ended and is old enough.
func (p *pruner) checkExpired(ctx context.Context, runID string) (journal.Head, error) {
	head, err := p.store.Head(ctx, step.LogOf(runID))
	if err != nil || p.expired(head) {
		return head, err
	}
	return head, cmp.Or(checkEnded(head), errors.New("it is not old enough"))
}

var errChanged = errors.New("it has changed while it was being pruned")

// erase writes the records and then deletes the logs, so that it is safe to kill at any point. It
// deletes the session before its runs, so that no new run sees a history with a part missing.
func (p *pruner) erase(ctx context.Context, deletions []deletion, session *lease.Held) error {
	for _, r := range deletions {
		for _, n := range r.records {
			if err := n.held.Append(ctx, n.length, n.summary, n.value); err != nil {
				return err
			}
		}
	}
	// A request to undo needs no lease. One that came before the tombstone is seen here, and a later one sees that.
	for _, r := range deletions {
		if head, err := p.store.Head(ctx, r.held.Log); err != nil || head.Length != r.length {
			return cmp.Or(err, errChanged)
		}
	}
	if session != nil {
		if err := p.store.Delete(ctx, session.Lease); err != nil {
			return err
		}
	}
	for _, r := range deletions {
		if err := p.store.Delete(ctx, r.held.Lease); err != nil {
			return err
		}
		p.report.Pruned = append(p.report.Pruned, r.held.Log.Name)
	}
	return nil
}
