package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

const lessonKind = "lesson"

var (
	forgottenKind = engine.ForgottenOf("").Kind
	sessionKind   = engine.SessionLog("").Kind
	tombstoneKind = step.TombstoneOf("").Kind
	// cacheKinds are the logs that no run points at.
	cacheKinds = []string{"tool-names", lessonKind, "verdict", "wait"}
	// exportKinds are in the order of an export. Runs come late, so that an import which stops
	// half-way leaves no run without its reservations and its session. What is forgotten comes last,
	// or an import would drop the reservations that a forgetting which was cut short has yet to rewrite.
	exportKinds = slices.Concat(cacheKinds, []string{tombstoneKind, engine.ReservationKind, sessionKind, step.RunKind, forgottenKind})
)

func count(t *belaytype.ExportReport, kind string) {
	switch kind {
	case step.RunKind:
		t.Runs++
	case sessionKind:
		t.Sessions++
	case engine.ReservationKind:
		t.Claims++
	case tombstoneKind, forgottenKind:
		t.Tombstones++
	default:
		t.Others++
	}
}

// Export implements the method of belay.Runtime that has this name.
func (k *Keeper) Export(ctx context.Context, w io.Writer, runIDs ...string) (belaytype.ExportReport, error) {
	var moved belaytype.ExportReport
	upkeep, err := k.begin(ctx)
	if err != nil {
		return moved, err
	}
	defer upkeep.Release()
	var heads []journal.Head
	if len(runIDs) == 0 {
		heads, err = k.allLogs(ctx)
	} else {
		heads, err = k.logsOf(ctx, runIDs)
	}
	if err != nil {
		return moved, err
	}
	// Within a kind the oldest log comes first, so that the new store lists them as this one does.
	slices.SortFunc(heads, func(a, b journal.Head) int {
		return cmp.Or(slices.Index(exportKinds, a.Log.Kind)-slices.Index(exportKinds, b.Log.Kind), cmp.Compare(a.Serial, b.Serial))
	})

	out := newExportWriter(w, k.keys())
	for _, head := range heads {
		p, err := k.copyLog(ctx, head)
		// A garbled record passes the store's checks, and would make Import refuse the whole file.
		if errors.Is(err, journal.ErrDamaged) || err == nil && p.damaged() {
			p, err = k.replaceDamaged(ctx, head, &moved)
		}
		if err != nil {
			return moved, err
		}
		if len(p.records) == 0 {
			continue // It is a cache's value that has been dropped meanwhile, or is damaged.
		}
		if err := out.write(p); err != nil {
			return moved, fmt.Errorf("write the export: %w", err)
		}
		count(&moved, p.Kind)
	}
	if err := out.close(); err != nil {
		return moved, fmt.Errorf("write the export: %w", err)
	}
	return moved, nil
}

// allLogs lists the runs before the reservations. If a run is still unchanged when it is copied,
// the list is then sure to hold all the reservations that it has made.
func (k *Keeper) allLogs(ctx context.Context) (heads []journal.Head, err error) {
	for _, kind := range slices.Backward(exportKinds) {
		for head, err := range k.Heads(ctx, journal.Query{Kind: kind}) {
			if err != nil {
				return nil, err
			}
			heads = append(heads, head)
		}
	}
	return heads, nil
}

// selection is some runs, and the logs that go with them.
type selection struct {
	*Keeper
	found []journal.Head
	seen  map[journal.Log]bool
	// waiting holds the tools that a run has begun to call. Such a call may be
	// held up by another run's reservation, which then has to come along.
	waiting map[string]bool
	// nonces holds those of the runs. A rewind passes a nonce on, so it finds the reservations of earlier runs that have been pruned.
	nonces map[string]bool
}

func (k *Keeper) logsOf(ctx context.Context, runIDs []string) ([]journal.Head, error) {
	s := &selection{Keeper: k, seen: map[journal.Log]bool{}, waiting: map[string]bool{}, nonces: map[string]bool{}}
	for _, id := range runIDs {
		if err := s.addRun(ctx, id); err != nil {
			return nil, err
		}
	}
	ours := func(r engine.Reservation) bool { return s.seen[step.LogOf(r.Run)] || s.nonces[r.Nonce] }
	for value, err := range readLogs[engine.Reservation](ctx, k, journal.Query{Kind: engine.ReservationKind}) {
		if err != nil {
			return nil, err
		}
		tool := value.Log.Name[:max(0, strings.LastIndexByte(value.Log.Name, '/'))]
		// A damaged log may be that of one of the runs.
		if value.damaged || s.waiting[tool] || slices.ContainsFunc(value.records, ours) {
			s.found = append(s.found, value.Head)
		}
	}
	return s.found, nil
}

// add selects a log, and reports whether it exists.
func (s *selection) add(ctx context.Context, log journal.Log) (bool, error) {
	s.seen[log] = true
	head, err := s.store.Head(ctx, log)
	if err == nil {
		s.found = append(s.found, head)
	} else if errors.Is(err, journal.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (s *selection) addRun(ctx context.Context, runID string) error {
	if err := refuse.BadID("run id", runID); err != nil || s.seen[step.LogOf(runID)] {
		return err
	}
	pruned, err := s.add(ctx, step.TombstoneOf(runID))
	if err != nil {
		return err
	}
	forgotten, err := s.add(ctx, engine.ForgottenOf(runID))
	if err != nil {
		return err
	}
	if exists, err := s.add(ctx, step.LogOf(runID)); err != nil || (pruned || forgotten) && !exists {
		return err
	}
	switch run, err := s.Load(ctx, runID, nil); {
	case errors.Is(err, journal.ErrDamaged): // Export replaces it with a tombstone.
	case err != nil:
		return err
	default:
		if err := s.addRelated(ctx, run); err != nil {
			return err
		}
	}
	session, err := s.sessionOf(ctx, runID)
	if err != nil || session == "" || s.seen[engine.SessionLog(session)] {
		return err
	}
	if _, err := s.add(ctx, engine.SessionLog(session)); err != nil {
		return err
	}
	members, err := s.sessionRuns(ctx, session)
	for _, id := range members {
		if err == nil {
			err = s.addRun(ctx, id)
		}
	}
	return err
}

// addRelated notes the reservations that a run needs, and selects the runs on both sides of its rewinds.
// Without its successor, a run that was rewound could be rewound once more, and its writes taken over twice.
func (s *selection) addRelated(ctx context.Context, run *state.Run) error {
	s.nonces[run.Start.Nonce] = true
	if !run.Final() {
		for _, call := range run.Steps() {
			s.waiting[call.Tool] = s.waiting[call.Tool] || call.Result == nil
		}
	}
	for _, id := range rewindsOf(run) {
		known, err := s.hasOrHad(ctx, id)
		if known {
			err = s.addRun(ctx, id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyLog reads a log. It refuses a run that has an owner, or that has changed since it was listed.
func (k *Keeper) copyLog(ctx context.Context, head journal.Head) (*logCopy, error) {
	if head.Log.Kind != step.RunKind {
		return k.readLog(ctx, head)
	}
	busy := fmt.Errorf("run %q is being worked on, so a copy could lack its last write; stop what runs it, and export again "+
		"(a process that was killed may keep its runs for 10 seconds)", head.Log.Name)
	// Most runs have succeeded, and have no owner to wait for. They are read without a lease, which costs two commits.
	if belaytype.Status(head.Status) == belaytype.StatusSucceeded {
		p, err := k.readLog(ctx, head)
		if err == nil && len(p.records) != head.Length {
			return nil, busy
		}
		return p, err
	}
	held, err := lease.Try(ctx, k.store, head.Log)
	if errors.Is(err, journal.ErrHeld) {
		return nil, busy
	} else if err != nil {
		return nil, err
	}
	defer held.Release()
	length, err := k.store.Renew(ctx, held.Lease)
	if err == nil && held.Lapsed {
		// The store tells only this lease that the last owner may be alive, so it must go into the journal now.
		_, err = k.Shared().Own(ctx, held, func(error) {})
	}
	if err != nil {
		return nil, err
	}
	if length != head.Length {
		return nil, busy
	}
	return k.readLog(ctx, head)
}

func (k *Keeper) readLog(ctx context.Context, head journal.Head) (*logCopy, error) {
	p := &logCopy{Log: head.Log, summary: head.Summary}
	for record, err := range k.store.Read(ctx, head.Log, 0) {
		if err != nil {
			return nil, fmt.Errorf("read %s %q: %w", p.Kind, p.Name, err)
		}
		if err := p.add(record); err != nil {
			return nil, err
		}
	}
	return p, nil
}
