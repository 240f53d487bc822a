package notify

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

// The journal's paused runs are the outbox for pauses: one without a receipt is yet
// to be announced, whoever paused it and whatever became of that process.

// What one sweep may cost.
const (
	pageSize = 500
	// firstPages and laterPages are how many pages of older runs a process goes through
	// at its first sweep, and at those after. allPages is for counting a message's pauses.
	firstPages, laterPages, allPages = 1, 10, 100
	// maxReads and readingTime bound the reading of runs that have no receipt.
	maxReads    = 5000
	readingTime = time.Second
	// maxLookups bounds the search for what became of runs that are no longer paused.
	maxLookups = 100
)

// readPauses returns the alerts for a run that its last receipt does not list, and
// the receipt that is due once they are delivered.
func readPauses(ctx context.Context, store journal.Store, runID string, last receipt) (fresh []alert, next receipt, err error) {
	run, decisions, held := state.New(runID), map[string]int{}, map[string]time.Time{}
	err = step.Read(ctx, store, run, func(_ *state.Run, e *event.Event) {
		switch {
		case e.Type == event.Resolved || e.Type == event.Approved:
			decisions[e.Step]++
		case e.Hold != nil:
			held[e.Step] = e.At
		}
	})
	if err != nil {
		return nil, "", err
	}
	words := []string{strconv.Itoa(run.Length)}
	for _, s := range run.Pending() {
		// A pause stays the same one through resuming, and through waits for a check.
		hold, cause := s.Blocker(), any(s.Blocker().Kind)
		if s.Doubt != nil {
			cause = s.Doubt.Since
		}
		a := alert{ID: digest(RunPaused, run.Start.Nonce, s.ID, decisions[s.ID], cause), At: held[s.ID],
			RunID: runID, Agent: run.Start.Agent, Step: s.ID, Tool: s.Tool, Kind: hold.Kind, Reason: hold.Reason, Attempts: s.Attempts}
		if a.At.IsZero() && s.Doubt != nil {
			a.At = s.Doubt.Ended
		}
		switch mark := a.ID[:markLength]; {
		case strings.Contains(string(last), " "+mark):
			words = append(words, mark)
		case hold.Kind != event.Waiting && (run.Status == event.StatusPaused || run.Status == event.StatusRunning):
			words, fresh = append(words, mark), append(fresh, a)
		}
	}
	return fresh, receipt(strings.Join(words, " ")), nil
}

// anyUnannounced reports whether one of the runs has a pause that no message holds.
func anyUnannounced(ctx context.Context, b *book, runIDs []string) bool {
	if len(runIDs) >= maxSubjects || b.refresh(ctx) != nil {
		return true
	}
	return slices.ContainsFunc(runIDs, func(id string) bool {
		head, err := b.store.Head(ctx, step.LogOf(id))
		last := b.receipts[head.Serial]
		if m := b.Topics[RunPaused].Outbox; m != nil {
			last += " " + m.Receipts[head.Serial]
		}
		fresh, _, failure := readPauses(ctx, b.store, id, last)
		return err != nil || failure != nil || len(fresh) > 0
	})
}

// sweep is one search for pauses that have not been announced.
type sweep struct {
	*book
	found group
	// ids are those of all that was found, in the sample or not.
	ids []string
	// due holds the receipts that wait for the delivery, and settled those that do not.
	due, settled receipts
	cursor       int64
	// cut is set if there was more to read than one sweep may.
	cut bool

	reads, lookups int
	deadline       time.Time
}

// sweepPauses looks at the newest paused runs, and at some pages of older ones from
// where the last sweep stopped. If a pause is to be announced it looks at all, so that
// one message has them.
func sweepPauses(ctx context.Context, b *book, pages int) (*sweep, error) {
	s := &sweep{book: b, due: receipts{}, settled: receipts{}, deadline: time.Now().Add(readingTime)}
	var next int64
	var err error
	for n := 0; n == 0 || next > 0 && n < allPages && (b.Behind > 0 || s.found.Count > 0); n++ {
		if next, err = s.page(ctx, next); err != nil {
			return nil, err
		}
	}
	if b.Cursor > 0 {
		next = min(next, b.Cursor)
	}
	for ; next > 0 && pages > 0; pages-- {
		if next, err = s.page(ctx, next); err != nil {
			return nil, err
		}
	}
	s.cursor = next
	return s, nil
}

// page examines the paused runs that come next below a serial, or the newest. It
// returns where the next page starts, or zero to stop.
func (s *sweep) page(ctx context.Context, before int64) (next int64, err error) {
	heads, err := s.store.List(ctx, journal.Query{Kind: step.RunKind, Status: string(event.StatusPaused), Before: before, Limit: pageSize})
	if err != nil {
		return 0, err
	}
	if len(heads) == pageSize {
		next = heads[pageSize-1].Serial
	}
	paused := make(map[int64]bool, len(heads))
	for _, head := range heads {
		paused[head.Serial] = true
		if err := s.examine(ctx, head); err != nil || s.cut {
			return 0, err
		}
	}
	if before == 0 {
		before = math.MaxInt64
	}
	for serial := range s.receipts {
		if serial >= next && serial < before && !paused[serial] && s.lookups < maxLookups {
			if err := s.retire(ctx, serial); err != nil {
				return 0, err
			}
		}
	}
	return next, nil
}

func (s *sweep) examine(ctx context.Context, head journal.Head) error {
	last := s.receipts[head.Serial]
	if last.covers(head) {
		return nil
	}
	if s.reads++; s.reads > maxReads || s.reads > 1 && time.Now().After(s.deadline) {
		s.cut = true
		return nil
	}
	fresh, next, err := readPauses(ctx, s.store, head.Log.Name, last)
	switch {
	case ctx.Err() != nil || errors.Is(err, journal.ErrUnavailable):
		return errors.Join(ctx.Err(), err)
	case err != nil:
		// One damaged run must not silence the others. It gets no receipt.
	case len(fresh) == 0:
		s.settled[head.Serial] = next
	default:
		s.due[head.Serial] = next
	}
	for _, a := range fresh {
		s.found.add(a)
		s.ids = append(s.ids, a.ID)
	}
	return nil
}

// retire drops the receipt of a run that is not paused, unless it is running, and so
// may be about to pause on the same step.
func (s *sweep) retire(ctx context.Context, serial int64) error {
	s.lookups++
	heads, err := s.store.List(ctx, journal.Query{Kind: step.RunKind, Before: serial + 1, Limit: 1})
	if err == nil && !slices.ContainsFunc(heads, func(head journal.Head) bool {
		status := event.Status(head.Status)
		return head.Serial == serial && (status == event.StatusRunning || status == event.StatusPaused)
	}) {
		s.settled[serial] = ""
	}
	return err
}

// withoutSettled returns a message of pauses less those in its sample that no longer
// wait for anyone, or nil if none is left. The rest is then found by the next sweep.
func withoutSettled(ctx context.Context, store journal.Store, m message) *message {
	sample := slices.DeleteFunc(slices.Clone(m.Alerts), func(a alert) bool {
		current, _, err := readPauses(ctx, store, a.RunID, "")
		return err == nil && !slices.ContainsFunc(current, func(c alert) bool { return c.ID == a.ID })
	})
	if len(sample) == 0 {
		return nil
	}
	m.Count, m.Alerts = m.Count-len(m.Alerts)+len(sample), sample
	return &m
}
