package upkeep

import (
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
	upkeep, err := lease.Wait(ctx, k.store, upkeepLog)
	if err != nil {
		return nil, err
	}
	defer upkeep.Release()
	p := &pruner{Keeper: k, dryRun: options.DryRun, cutoff: upkeep.Now.Add(-options.OlderThan), judged: map[string]bool{},
		report: &belaytype.PruneReport{Pruned: []string{}, Kept: []belaytype.KeptRun{}}}
	// A run that ended before the cutoff had made all its reservations before this.
	if p.open, err = k.openReservations(ctx); err != nil {
		return p.report, err
	}
	for head, err := range k.heads(ctx, step.RunKind) {
		if err == nil && p.ripe(head) && !p.judged[head.Log.Name] {
			err = p.consider(ctx, head.Log.Name)
		}
		if err != nil {
			return p.report, err
		}
	}
	return p.report, nil
}

// tombstone is what is left of a pruned run.
type tombstone struct {
	Nonce  string    `json:"nonce"`
	Length int       `json:"length"`
	Pruned time.Time `json:"pruned"`
}

type pruner struct {
	*Keeper
	dryRun bool
	cutoff time.Time
	// open holds the reservations that rely on a run for their outcome, by its nonce.
	open map[string][]journal.Log
	// judged holds the runs that are in the report, or in a session that is.
	judged map[string]bool
	report *belaytype.PruneReport
}

func (p *pruner) ripe(head journal.Head) bool {
	status := belaytype.Status(head.Status)
	return (status == belaytype.StatusSucceeded || status == belaytype.StatusFailed || status == belaytype.StatusCancelled) && head.Updated.Before(p.cutoff)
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
		p.report.Kept = append(p.report.Kept, belaytype.KeptRun{RunID: runID, Reason: err.Error()})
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
		entered, err := held.take(ctx, p.store, engine.SessionLog(start.Session))
		if err != nil {
			return ids, err
		}
		members, err := p.SessionRuns(ctx, start.Session)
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

// examine takes a run's lease and those of its reservations, and changes nothing. Its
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
	run, err := p.Load(ctx, runID, nil)
	if err != nil {
		return r, err
	}
	// A run that has succeeded may have ended on a call whose result no model needed to see.
	if writes := run.Unsettled(); len(writes) > 0 && run.Status != event.StatusSucceeded {
		return r, fmt.Errorf("step %s (%s) may or may not have run; resolve it first", writes[0].ID, writes[0].Tool)
	}
	if r.notes, err = p.closeReservations(ctx, held, run); err != nil {
		return r, err
	}

	// A tombstone is already there if an earlier prune was cut short.
	grave, err := held.take(ctx, p.store, step.TombstoneOf(runID))
	if err != nil {
		return r, err
	}
	stone := tombstone{Nonce: run.Start.Nonce, Length: run.Length, Pruned: grave.Now.UTC()}
	stones, err := step.ReadAll[tombstone](ctx, p.store, grave.Log)
	if err == nil && !slices.ContainsFunc(stones, func(t tombstone) bool { return t.Nonce == stone.Nonce && t.Length == stone.Length }) {
		r.notes = append(r.notes, note{grave, len(stones), journal.Summary{Status: string(run.Status), Label: run.Start.Agent}, stone})
	}
	return r, err
}

func (p *pruner) checkRipe(ctx context.Context, runID string) error {
	switch head, err := p.store.Head(ctx, step.LogOf(runID)); {
	case err != nil || p.ripe(head):
		return err
	case belaytype.Status(head.Status) == belaytype.StatusRunning || belaytype.Status(head.Status) == belaytype.StatusPaused:
		return fmt.Errorf("it is %s", head.Status)
	}
	return errors.New("it is not old enough")
}

// closeReservations returns the records after which no claim needs the run: a copy of
// the result if the write was made, and an empty claim, which frees the value,
// if it was not.
func (p *pruner) closeReservations(ctx context.Context, held *holdings, run *state.Run) (notes []note, err error) {
	for _, log := range p.open[run.Start.Nonce] {
		mine, err := held.take(ctx, p.store, log)
		if err != nil {
			return nil, err
		}
		reservations, err := step.ReadAll[engine.Reservation](ctx, p.store, log)
		if err != nil {
			return nil, err
		}
		last := reservations[len(reservations)-1]
		if last.Nonce != run.Start.Nonce || last.Result != nil {
			continue
		}
		last, open := last.Outcome(run)
		if open {
			return nil, fmt.Errorf("step %s (%s) has a once_by claim, and its write may have been made outside Belay", last.Step, run.Step(last.Step).Tool)
		}
		if last.Result == nil {
			last = engine.Reservation{}
		}
		notes = append(notes, note{held: mine, length: len(reservations), value: last})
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

// openReservations finds the reservations that name a step and have no copy of its result.
// Only the reservations can tell: a run does not record which it has made.
func (k *Keeper) openReservations(ctx context.Context) (map[string][]journal.Log, error) {
	open := map[string][]journal.Log{}
	for head, err := range k.heads(ctx, engine.ReservationKind) {
		var reservations []engine.Reservation
		if err == nil {
			reservations, err = step.ReadAll[engine.Reservation](ctx, k.store, head.Log)
		}
		if err != nil {
			return nil, err
		}
		if last := reservations[len(reservations)-1]; last.Run != "" && last.Result == nil {
			open[last.Nonce] = append(open[last.Nonce], head.Log)
		}
	}
	return open, nil
}
