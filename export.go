package belay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

var (
	claimKind     = "once"
	sessionKind   = sessionLog("").Kind
	tombstoneKind = step.TombstoneOf("").Kind
	// cacheKinds are the logs that no run points at.
	cacheKinds = []string{"tool-names", "lesson", "verdict", "wait"}
	// exportKinds are in the order of an export. What guards a run comes before
	// it, so an import that stops half-way leaves no run unguarded.
	exportKinds = slices.Concat(cacheKinds, []string{tombstoneKind, claimKind, sessionKind, step.RunKind})
)

// ExportReport counts what [Runtime.Export] or [Runtime.Import] has moved.
type ExportReport struct {
	Runs       int `json:"runs"`
	Sessions   int `json:"sessions"`
	Claims     int `json:"claims"`
	Tombstones int `json:"tombstones"`
	// Others are lessons and the like.
	Others int `json:"others"`
	// Present counts the logs, of any kind, that an import found in the store.
	Present int `json:"present"`
}

func (t *ExportReport) count(kind string) {
	switch kind {
	case step.RunKind:
		t.Runs++
	case sessionKind:
		t.Sessions++
	case claimKind:
		t.Claims++
	case tombstoneKind:
		t.Tombstones++
	default:
		t.Others++
	}
}

// Export writes runs to w for [Runtime.Import], or the whole store if none is
// named. A run brings its session, with the other runs of that, and its
// [Tool.OnceBy] claims. A pruned one brings its tombstone.
//
// It fails if one of the runs is being worked on, and what it has written then
// cannot be imported. A run that has been exported must not be continued in this
// store: each copy would make the remaining writes.
func (rt *Runtime) Export(ctx context.Context, w io.Writer, runIDs ...string) (ExportReport, error) {
	var moved ExportReport
	upkeep, err := lease.Wait(ctx, rt.store, upkeepLog)
	if err != nil {
		return moved, err
	}
	defer upkeep.Release()
	var heads []journal.Head
	if len(runIDs) == 0 {
		heads, err = rt.allLogs(ctx)
	} else {
		heads, err = rt.logsOf(ctx, runIDs)
	}
	if err != nil {
		return moved, err
	}
	// Oldest first, so that the new store lists them as this one does.
	slices.SortFunc(heads, func(a, b journal.Head) int {
		return cmp.Or(slices.Index(exportKinds, a.Log.Kind)-slices.Index(exportKinds, b.Log.Kind), cmp.Compare(a.Serial, b.Serial))
	})

	out := newExportWriter(w)
	for _, head := range heads {
		p, err := rt.pack(ctx, head)
		if err != nil {
			return moved, err
		}
		if len(p.records) == 0 {
			continue // A cache has dropped it meanwhile.
		}
		if err := out.write(p); err != nil {
			return moved, fmt.Errorf("write the export: %w", err)
		}
		moved.count(p.Kind)
	}
	if err := out.close(); err != nil {
		return moved, fmt.Errorf("write the export: %w", err)
	}
	return moved, nil
}

// allLogs lists runs first: one that is unchanged when it is packed had made all
// its claims before they were listed.
func (rt *Runtime) allLogs(ctx context.Context) (heads []journal.Head, err error) {
	for _, kind := range slices.Backward(exportKinds) {
		for head, err := range rt.heads(ctx, kind) {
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
	*Runtime
	found []journal.Head
	seen  map[journal.Log]bool
	// waiting holds the tools that a run has begun to call. Such a call may be
	// held up by another run's claim, which then has to come along.
	waiting map[string]bool
}

func (rt *Runtime) logsOf(ctx context.Context, runIDs []string) ([]journal.Head, error) {
	s := &selection{Runtime: rt, seen: map[journal.Log]bool{}, waiting: map[string]bool{}}
	for _, id := range runIDs {
		if err := s.addRun(ctx, id); err != nil {
			return nil, err
		}
	}
	for head, err := range rt.heads(ctx, claimKind) {
		var claims []claim
		if err == nil {
			claims, err = readAll[claim](ctx, rt.store, head.Log)
		}
		if err != nil {
			return nil, err
		}
		tool := head.Log.Name[:max(0, strings.LastIndexByte(head.Log.Name, '/'))]
		if s.waiting[tool] || slices.ContainsFunc(claims, func(c claim) bool { return s.seen[step.LogOf(c.Run)] }) {
			s.found = append(s.found, head)
		}
	}
	return s.found, nil
}

// add reports whether the log exists.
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
	if err := checkID("run id", runID); err != nil || s.seen[step.LogOf(runID)] {
		return err
	}
	pruned, err := s.add(ctx, step.TombstoneOf(runID))
	if err != nil {
		return err
	}
	if exists, err := s.add(ctx, step.LogOf(runID)); err != nil || pruned && !exists {
		return err
	}
	run, err := s.load(ctx, runID, nil)
	if err != nil {
		return err
	}
	for _, call := range run.Steps() {
		if call.Result == nil && !run.Final() {
			s.waiting[call.Tool] = true
		}
	}
	if run.Start.Session == "" || s.seen[sessionLog(run.Start.Session)] {
		return nil
	}
	if _, err := s.add(ctx, sessionLog(run.Start.Session)); err != nil {
		return err
	}
	members, err := s.members(ctx, run.Start.Session)
	for _, id := range members {
		if err == nil {
			err = s.addRun(ctx, id)
		}
	}
	return err
}

// pack reads a log. A run must be at rest, and as it was when it was listed.
func (rt *Runtime) pack(ctx context.Context, head journal.Head) (*parcel, error) {
	if head.Log.Kind != step.RunKind {
		return rt.readLog(ctx, head)
	}
	busy := fmt.Errorf("run %q is being worked on, so a copy could lack its last write; stop what runs it, and export again "+
		"(a process that was killed may keep its runs for 10 seconds)", head.Log.Name)
	// Most runs have succeeded, and so have nothing in flight. A lease costs two commits.
	if Status(head.Status) == StatusSucceeded {
		p, err := rt.readLog(ctx, head)
		if err == nil && len(p.records) != head.Length {
			return nil, busy
		}
		return p, err
	}
	held, err := lease.Try(ctx, rt.store, head.Log)
	if errors.Is(err, journal.ErrHeld) {
		return nil, busy
	} else if err != nil {
		return nil, err
	}
	defer held.Release()
	length, err := rt.store.Renew(ctx, held.Lease)
	if err == nil && held.Lapsed {
		// Only this lease is told that the last owner may be alive, so record it.
		_, err = rt.shared.Own(ctx, held, func(error) {})
	}
	if err != nil {
		return nil, err
	}
	if length != head.Length {
		return nil, busy
	}
	return rt.readLog(ctx, head)
}

func (rt *Runtime) readLog(ctx context.Context, head journal.Head) (*parcel, error) {
	p := &parcel{Log: head.Log, summary: head.Summary}
	for record, err := range rt.store.Read(ctx, head.Log, 0) {
		if err != nil {
			return nil, fmt.Errorf("read %s %q: %w", p.Kind, p.Name, err)
		}
		if err := p.add(record); err != nil {
			return nil, err
		}
	}
	return p, nil
}
