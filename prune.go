package belay

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

// PruneOptions says which runs [Runtime.Prune] deletes.
type PruneOptions struct {
	// OlderThan is how long a run must have been unchanged in this store, by the
	// store's clock. Zero takes every finished run.
	OlderThan time.Duration
	// DryRun reports what would be deleted, and changes no log.
	DryRun bool
}

// PruneReport is what [Runtime.Prune] has done.
type PruneReport struct {
	// Pruned holds the ids of the runs that were deleted.
	Pruned []string `json:"pruned"`
	// Kept lists the runs that have ended and are old enough, yet must stay.
	Kept []KeptRun `json:"kept"`
}

// KeptRun is a run that could not be pruned.
type KeptRun struct {
	RunID  string `json:"run_id"`
	Reason string `json:"reason"`
}

// Prune deletes old runs that have succeeded, failed or been cancelled, unless a
// process owns them or they have a write in doubt. The runs of a session go only
// all together, and the session with them.
//
// Each run leaves a tombstone, so that its id can never start its work again,
// and its [Tool.OnceBy] claims. Prune is safe beside running agents. If it is cut
// short, the report comes with the error, and pruning again finishes the job.
func (rt *Runtime) Prune(ctx context.Context, options PruneOptions) (*PruneReport, error) {
	if options.OlderThan < 0 {
		return nil, usagef("the age of the runs to prune cannot be negative")
	}
	upkeep, err := lease.Wait(ctx, rt.store, upkeepLog)
	if err != nil {
		return nil, err
	}
	defer upkeep.Release()
	p := &pruner{Runtime: rt, dryRun: options.DryRun, cutoff: upkeep.Now.Add(-options.OlderThan), judged: map[string]bool{},
		report: &PruneReport{Pruned: []string{}, Kept: []KeptRun{}}}
	// A run that ended before the cutoff had made all its claims before this.
	if p.open, err = rt.openClaims(ctx); err != nil {
		return p.report, err
	}
	for head, err := range rt.heads(ctx, step.RunKind) {
		if err == nil && p.ripe(head) && !p.judged[head.Log.Name] {
			err = p.consider(ctx, head.Log.Name)
		}
		if err != nil {
			return p.report, err
		}
	}
	return p.report, nil
}

// upkeepLog has no records. Its lease keeps pruning, exporting and importing
// from seeing each other's work half done.
var upkeepLog = journal.Log{Kind: "upkeep", Name: "store"}

// tombstone is what is left of a pruned run.
type tombstone struct {
	Nonce  string    `json:"nonce"`
	Length int       `json:"length"`
	Pruned time.Time `json:"pruned"`
}

type pruner struct {
	*Runtime
	dryRun bool
	cutoff time.Time
	// open holds the claims that rely on a run for their outcome, by its nonce.
	open map[string][]journal.Log
	// judged holds the runs that are in the report, or in a session that is.
	judged map[string]bool
	report *PruneReport
}

func (p *pruner) ripe(head journal.Head) bool {
	status := Status(head.Status)
	return (status == StatusSucceeded || status == StatusFailed || status == StatusCancelled) && head.Updated.Before(p.cutoff)
}

// consider prunes a run, with its session if it has one, or reports why not.
// Trouble with one run, such as damage, does not keep the others from going.
func (p *pruner) consider(ctx context.Context, runID string) error {
	ids, err := p.prune(ctx, runID)
	for _, id := range ids {
		p.judged[id] = true
	}
	if _, broken := errors.AsType[*writeError](err); broken || err != nil && (ctx.Err() != nil || errors.Is(err, journal.ErrUnavailable)) {
		return fmt.Errorf("prune run %q: %w", runID, err)
	}
	if err != nil {
		p.report.Kept = append(p.report.Kept, KeptRun{runID, err.Error()})
	}
	return nil
}

// writeError is a failure of the store that would meet the next run too.
type writeError struct{ error }

func (e *writeError) Unwrap() error { return e.error }

// prune returns the ids of the runs that share this one's fate.
func (p *pruner) prune(ctx context.Context, runID string) (ids []string, err error) {
	start, err := step.ReadStart(ctx, p.store, runID)
	if err != nil {
		return nil, err
	}
	var held holdings
	defer held.release()
	ids, whole := []string{runID}, (*lease.Held)(nil)
	if start.Session != "" {
		entered, err := held.take(ctx, p.store, sessionLog(start.Session))
		if err != nil {
			return ids, err
		}
		members, err := p.members(ctx, start.Session)
		if err != nil {
			return ids, err
		}
		// A run that its session does not list was left by a prune that was cut short.
		if slices.Contains(members, runID) {
			ids, whole = members, entered
		}
	}

	var remains []remnant
	for _, id := range ids {
		r, err := p.examine(ctx, &held, id)
		if err != nil && id != runID {
			err = fmt.Errorf("its session %q also has run %q: %w", start.Session, id, err)
		}
		if err != nil {
			return ids, err
		}
		remains = append(remains, r)
	}
	if p.dryRun {
		p.report.Pruned = append(p.report.Pruned, ids...)
	} else if err := p.erase(ctx, remains, whole); err != nil {
		return ids, &writeError{err}
	}
	return ids, nil
}

// members returns the ids of a session's runs, oldest first.
func (rt *Runtime) members(ctx context.Context, sessionID string) (ids []string, err error) {
	s, err := rt.readSession(ctx, sessionID)
	if err != nil {
		return nil, err
	}
	for _, run := range s.runs {
		ids = append(ids, run.ID)
	}
	return ids, nil
}

// remnant is a run that may go, with what must be written first.
type remnant struct {
	held  *lease.Held
	notes []note
}

// note is a record that is yet to be appended.
type note struct {
	held    *lease.Held
	length  int
	summary journal.Summary
	value   any
}

// examine takes a run's lease and those of its claims, and changes nothing. Its
// error says why the run must stay.
func (p *pruner) examine(ctx context.Context, held *holdings, runID string) (r remnant, err error) {
	// Asking first leaves alone the lease of a run that has work to do.
	if err := p.checkRipe(ctx, runID); err != nil {
		return r, err
	}
	if r.held, err = held.take(ctx, p.store, step.LogOf(runID)); err != nil {
		return r, err
	}
	if err := p.checkRipe(ctx, runID); err != nil {
		return r, err
	}
	run, err := p.load(ctx, runID, nil)
	if err != nil {
		return r, err
	}
	for _, s := range run.Steps() {
		if s.InFlight || s.Doubt != nil {
			return r, fmt.Errorf("step %s (%s) may or may not have run; resolve it first", s.ID, s.Tool)
		}
	}
	if r.notes, err = p.closeClaims(ctx, held, run); err != nil {
		return r, err
	}

	// A tombstone is already there if an earlier prune was cut short.
	grave, err := held.take(ctx, p.store, step.TombstoneOf(runID))
	if err != nil {
		return r, err
	}
	stone := tombstone{Nonce: run.Start.Nonce, Length: run.Length, Pruned: grave.Now.UTC()}
	stones, err := readAll[tombstone](ctx, p.store, grave.Log)
	if err == nil && !slices.ContainsFunc(stones, func(t tombstone) bool { return t.Nonce == stone.Nonce && t.Length == stone.Length }) {
		r.notes = append(r.notes, note{grave, len(stones), journal.Summary{Status: string(run.Status), Label: run.Start.Agent}, stone})
	}
	return r, err
}

func (p *pruner) checkRipe(ctx context.Context, runID string) error {
	switch head, err := p.store.Head(ctx, step.LogOf(runID)); {
	case err != nil || p.ripe(head):
		return err
	case Status(head.Status) == StatusRunning || Status(head.Status) == StatusPaused:
		return fmt.Errorf("it is %s", head.Status)
	}
	return errors.New("it is not old enough")
}

// closeClaims returns the records after which no claim needs the run: a copy of
// the result if the write was made, and an empty claim, which frees the value,
// if it was not.
func (p *pruner) closeClaims(ctx context.Context, held *holdings, run *state.Run) (notes []note, err error) {
	for _, log := range p.open[run.Start.Nonce] {
		mine, err := held.take(ctx, p.store, log)
		if err != nil {
			return nil, err
		}
		claims, err := readAll[claim](ctx, p.store, log)
		if err != nil {
			return nil, err
		}
		last := claims[len(claims)-1]
		if last.Nonce != run.Start.Nonce || last.Result != nil {
			continue
		}
		switch s := run.Step(last.Step); {
		case s.Result != nil && s.Result.Outcome == event.Succeeded:
			last.Result = keptResult(s.Result)
		case mayYetRun(run, s):
			return nil, fmt.Errorf("step %s (%s) has a once_by claim, and its write may have been made outside Belay", s.ID, s.Tool)
		default:
			last = claim{}
		}
		notes = append(notes, note{held: mine, length: len(claims), value: last})
	}
	return notes, nil
}

// erase goes in an order that is safe to stop anywhere. The session goes before
// its runs, so that its history is never seen with a part missing.
func (p *pruner) erase(ctx context.Context, remains []remnant, session *lease.Held) error {
	for _, r := range remains {
		for _, n := range r.notes {
			if err := n.held.Append(ctx, n.length, n.summary, n.value); err != nil {
				return err
			}
		}
	}
	if session != nil {
		if err := p.store.Delete(ctx, session.Lease); err != nil {
			return err
		}
	}
	for _, r := range remains {
		if err := p.store.Delete(ctx, r.held.Lease); err != nil {
			return err
		}
		p.report.Pruned = append(p.report.Pruned, r.held.Log.Name)
	}
	return nil
}

// openClaims finds the claims that name a step and have no copy of its result.
// Only the claims can tell: a run does not record which it has made.
func (rt *Runtime) openClaims(ctx context.Context) (map[string][]journal.Log, error) {
	open := map[string][]journal.Log{}
	for head, err := range rt.heads(ctx, claimKind) {
		var claims []claim
		if err == nil {
			claims, err = readAll[claim](ctx, rt.store, head.Log)
		}
		if err != nil {
			return nil, err
		}
		if last := claims[len(claims)-1]; last.Run != "" && last.Result == nil {
			open[last.Nonce] = append(open[last.Nonce], head.Log)
		}
	}
	return open, nil
}

// heads yields those of all logs of a kind, newest first.
func (rt *Runtime) heads(ctx context.Context, kind string) iter.Seq2[journal.Head, error] {
	return func(yield func(journal.Head, error) bool) {
		query := journal.Query{Kind: kind, Limit: 500}
		for {
			page, err := rt.store.List(ctx, query)
			if err != nil {
				yield(journal.Head{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, head := range page {
				if !yield(head, nil) {
					return
				}
			}
			query.Before = page[len(page)-1].Serial
		}
	}
}

// holdings are leases that are released together.
type holdings []*lease.Held

// take acquires a lease without waiting.
func (h *holdings) take(ctx context.Context, store journal.Store, log journal.Log) (*lease.Held, error) {
	held, err := lease.Try(ctx, store, log)
	switch {
	case errors.Is(err, journal.ErrHeld):
		return nil, fmt.Errorf("a process is working on %s %q", log.Kind, log.Name)
	case err != nil:
		return nil, &writeError{err}
	}
	*h = append(*h, held)
	return held, nil
}

func (h *holdings) release() {
	for _, held := range *h {
		held.Release()
	}
}
