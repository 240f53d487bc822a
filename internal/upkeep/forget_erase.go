package upkeep

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/seal"
	"github.com/belay/belay/journal"
)

var errJustChanged = errors.New("it has changed since the forgetting began; repeat that")

// patience is enough for a run that has just ended to be released, and for all leases of a dead
// process to lapse once its first has.
const patience = 2 * time.Second

// erasure is a group of runs that are forgotten together, with the leases of all that holds them.
type erasure struct {
	*forgetter
	group []target
	// gone holds the ids and the nonces of the runs.
	gone map[string]bool
	held leases
	// deletions are the logs that go whole, and rewrites take the runs out of other logs.
	deletions []*lease.Held
	rewrites  []rewrite
}

type rewrite struct {
	log   journal.Log
	apply func() error
}

// erase forgets a group. Unless its error is fatal, that says why the group stays, and nothing has been erased.
func (f *forgetter) erase(ctx context.Context, group []target) error {
	e := &erasure{forgetter: f, group: group, gone: map[string]bool{}, held: leases{store: f.store, patience: patience}}
	defer e.held.release()
	if err := e.prepare(ctx); err != nil {
		return err
	}
	if err := e.apply(ctx); err != nil && !errors.Is(err, errJustChanged) {
		return &writeError{err}
	} else if err != nil {
		return err
	}
	for _, r := range e.rewrites {
		switch {
		case f.rewritten[r.log]:
		case r.log.Kind == sessionKind:
			f.report.Sessions++
		default:
			f.report.Reservations++
		}
		f.rewritten[r.log] = true
	}
	return nil
}

// prepare takes the leases, in the order in which a run takes them, and changes nothing. Taking and
// releasing a lease also clears the one that a dead process has left, whose name is an id.
func (e *erasure) prepare(ctx context.Context) error {
	var sessions, values []string
	for _, m := range e.group {
		e.gone[m.ID], e.gone[m.Nonce] = true, true
		sessions, values = append(sessions, m.Session), append(values, e.catalog.touchedBy(m.listing)...)
	}
	delete(e.gone, "")
	for _, session := range slices.Compact(slices.Sorted(slices.Values(sessions))) {
		if err := e.prepareSession(ctx, session); err != nil {
			return err
		}
	}
	for _, m := range e.group {
		if err := e.prepareRun(ctx, m); err != nil {
			return e.blame(m, err)
		}
	}
	for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
		if err := e.prepareValue(ctx, journal.Log{Kind: engine.ReservationKind, Name: value}); err != nil {
			return err
		}
	}
	return nil
}

// blame says why the group stays, given why one of its runs must.
func (e *erasure) blame(m target, obstacle error) error {
	if len(e.group) == 1 {
		return obstacle
	}
	return fmt.Errorf("it is erased together with other runs, and run %q must stay: %w", m.ID, obstacle)
}

func (e *erasure) prepareRun(ctx context.Context, m target) error {
	for _, log := range []journal.Log{engine.ProgramLog(m.ID), step.TombstoneOf(m.ID), step.LogOf(m.ID)} {
		held, err := e.held.take(ctx, log)
		switch {
		case err != nil:
			return err
		// A run that has changed since the reservations were read may have made others.
		case log.Kind == step.RunKind && (held.Length != m.head.Length || m.head.Updated.After(e.catalog.asOf)):
			return errJustChanged
		case held.Length > 0:
			e.deletions = append(e.deletions, held)
		}
	}
	return nil
}

// prepareSession leaves a session the runs that stay.
func (e *erasure) prepareSession(ctx context.Context, session string) error {
	if session == "" {
		return nil
	}
	held, err := e.held.take(ctx, engine.SessionLog(session))
	if err != nil || held.Length == 0 {
		return err
	}
	pointers, err := e.sessionPointers(ctx, session)
	if err != nil {
		return err
	}
	known := e.catalog.sessions[session]
	if slices.ContainsFunc(pointers, func(p engine.SessionPointer) bool { _, listed := known.place[p.Run]; return !listed }) {
		return errors.New("its session has just had another run; repeat the forgetting")
	}
	pointers = slices.DeleteFunc(pointers, func(p engine.SessionPointer) bool { return e.gone[p.Run] })
	if len(pointers) < held.Length {
		e.rewrites = append(e.rewrites, rewrite{held.Log, func() error { return lease.Replace(ctx, held, journal.Summary{}, pointers) }})
	}
	return nil
}

// prepareValue takes the runs out of the reservations of a once_by value, which stays as used as it was.
func (e *erasure) prepareValue(ctx context.Context, log journal.Log) error {
	held, err := e.held.take(ctx, log)
	if err != nil || held.Length == 0 {
		return err
	}
	before, err := step.ReadAll[engine.Reservation](ctx, e.store, log)
	if err != nil && !errors.Is(err, journal.ErrDamaged) {
		return err
	}
	after := reservationsWithout(before, e.gone)
	if err != nil {
		after = []engine.Reservation{doubtful}
	} else if last := before[len(before)-1]; e.gone[last.Run] || e.gone[last.Nonce] {
		if last, err = e.inPlaceOf(ctx, last); err != nil {
			return err
		}
		after = append(after, last)
	} else if slices.Equal(after, before) {
		return nil
	}
	summary := journal.Summary{}
	if !slices.ContainsFunc(after, func(r engine.Reservation) bool { return r.Run != "" && r.Run != engine.ForgottenRun }) {
		// No other run has anything in the log, so only its last record matters.
		if summary.Status, after = seal.DigestsOnly, after[len(after)-1:]; after[0].Run == "" {
			after = nil
		}
	}
	e.rewrites = append(e.rewrites, rewrite{log, func() error { return lease.Replace(ctx, held, summary, after) }})
	return nil
}

// reservationsWithout returns reservations less those of some runs, and less any mention of these.
func reservationsWithout(reservations []engine.Reservation, gone map[string]bool) (rest []engine.Reservation) {
	for _, r := range reservations {
		if gone[r.TakenBy] {
			r.TakenBy = engine.ForgottenRun
		}
		if !gone[r.Run] && !gone[r.Nonce] {
			rest = append(rest, r)
		}
	}
	return rest
}

// doubtful keeps a value in doubt until a person frees it, like any reservation whose run is not in the store.
var doubtful = engine.Reservation{Run: engine.ForgottenRun, Nonce: engine.ForgottenRun}

// inPlaceOf returns what stays of the last reservation of a value when its run is forgotten.
func (e *erasure) inPlaceOf(ctx context.Context, last engine.Reservation) (engine.Reservation, error) {
	if last.Result == nil {
		run := state.New(last.Run)
		err := step.Read(ctx, e.store, run, nil)
		if errors.Is(err, journal.ErrDamaged) || err == nil && run.Start.Nonce != last.Nonce {
			return doubtful, nil
		} else if err == nil {
			last, err = closed(last, run)
		}
		if err != nil || last.Result == nil {
			return last, err
		}
	}
	erased := doubtful
	erased.Result = &event.Result{Outcome: event.Succeeded, Code: event.Erased, Reported: last.Result.Reported}
	return erased, nil
}

// apply writes the tombstones first and deletes the runs last. Wherever it is killed, nothing can run again.
func (e *erasure) apply(ctx context.Context) error {
	if !e.DryRun {
		if err := e.bury(ctx); err != nil {
			return err
		}
		for _, r := range e.rewrites {
			if err := r.apply(); err != nil {
				return err
			}
		}
	}
	for _, m := range e.group {
		run, events, err := e.fold(ctx, m.ID)
		if err == nil || errors.Is(err, journal.ErrDamaged) {
			err = e.learned.ForgetRun(ctx, run, events)
		}
		if err != nil {
			return err
		}
	}
	if e.DryRun {
		return nil
	}
	for _, held := range e.deletions {
		if err := e.store.Delete(ctx, held.Lease); err != nil {
			return err
		}
	}
	return nil
}

// bury gives each run a tombstone that shows nothing of it.
func (e *erasure) bury(ctx context.Context) error {
	for _, m := range e.group {
		log := engine.ForgottenOf(m.ID)
		buried, err := journal.AnyExists(ctx, e.store, log)
		if err == nil && !buried {
			length := max(m.head.Length, cmp.Or(m.stone, new(tombstone)).Length)
			record, _ := event.Encode(tombstone{Nonce: m.Nonce, Length: length, Pruned: e.now().UTC()})
			err = e.store.Append(ctx, journal.Batch{Log: log, ID: rand.Text(), Records: [][]byte{record}, Summary: journal.Summary{Status: seal.DigestsOnly}})
		}
		if err != nil {
			return err
		}
	}
	// A request to undo needs no lease. One that came before the tombstone is seen here, and a later one sees that.
	for _, m := range e.group {
		if head, err := e.store.Head(ctx, step.LogOf(m.ID)); err != nil && !errors.Is(err, journal.ErrNotFound) {
			return err
		} else if head.Length != m.head.Length {
			return e.blame(m, errJustChanged)
		}
	}
	return nil
}
