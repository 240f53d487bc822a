package notify

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/upkeep"
	"github.com/belay/belay/journal"
)

// The runs in the store are the outbox for pauses. A pending step that no receipt lists has yet to
// be announced, whichever process left it pending and whatever became of that process. A write
// that may have run counts as a pause here, even if its run has ended or gone silent.

// lateResult is how long a write's result may still take once its run has ended or its deadline
// has passed. No alert is raised meanwhile.
const lateResult = 5 * time.Second

// These bound what one sweep may cost.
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

// readPauses returns the alerts for a run that its last receipt does not list, and the receipt
// that is due once they are delivered. That is empty if the run needs none.
func readPauses(ctx context.Context, log *stateLog, runID string, last receipt) (fresh []alert, next receipt, err error) {
	run, decisions, held := state.New(runID), map[string]int{}, map[string]time.Time{}
	var ended, updated time.Time
	err = step.Read(ctx, log.store, run, func(_ *state.Run, e *event.Event) {
		switch updated = e.At; {
		case e.Type == event.Resolved || e.Type == event.Approved || e.Type == event.Answered:
			decisions[e.Step]++
		case e.Hold != nil:
			held[e.Step] = e.At
		case e.Type == event.Ended || e.Type == event.Cancelled:
			ended = e.At
		}
	})
	if err != nil || run.Ended() && len(run.Pending()) == 0 {
		return nil, "", err
	}
	steps, words, silent := run.Pending(), []string{strconv.Itoa(run.Length)}, log.isSilent(string(run.Status), updated)
	if silent {
		writes, attended, err := leftOut(ctx, log.store, run)
		if steps = append(steps, writes...); attended {
			return nil, last.reopened(), nil
		} else if err != nil || len(steps) == 0 && last == "" {
			return nil, last, err
		}
	}
	for _, s := range steps {
		// The alert's id must not change when the run is resumed or ends, when a check is asked, or
		// when a write that was in flight falls into doubt.
		id := func(cause any) string { return digest(RunPaused, run.Identity(), s.ID, decisions[s.ID], cause) }
		hold := s.Blocker()
		a := alert{ID: id(hold.Kind), At: held[s.ID], RunID: runID, Agent: run.Start.Agent, Step: s.ID, Tool: s.Tool,
			Kind: hold.Kind, HasRun: s.Result != nil, Reason: hold.Reason, Attempts: s.Attempts,
			Scope: run.Start.Scope, Undoing: run.Undoing(), Undoes: s.Undoes()}
		if hold.Kind == event.ForAnswer {
			a.Until = hold.Until
		}
		switch {
		case s.Served > 0 && hold.Kind == event.Unknown && last.has(a.ID): // It was announced when it had only been handed out.
		case s.Doubt != nil:
			a.ID, a.At = id(s.Doubt.Since), cmp.Or(a.At, s.Doubt.Ended)
		case s.InFlight:
			a.ID = id(s.Intent.Sent)
		}
		if run.Ended() {
			a.Status, a.At = run.Status, cmp.Or(a.At, ended)
		} else if silent && s.Hold == nil {
			a.Status, a.At, a.Reason = run.Status, cmp.Or(a.At, updated), silentReason
		}
		switch {
		case last.has(a.ID):
			words = append(words, a.ID[:markLength])
		case a.Status != "" && resultMayCome(s, ended, log.now()):
			words[0] = "0"
		case hold.Kind != event.Waiting && hold.Kind != event.ForSignal:
			words, fresh = append(words, a.ID[:markLength]), append(fresh, a)
		}
	}
	return fresh, receipt(strings.Join(words, " ")), nil
}

// resultMayCome reports whether it is too early to alert on a write in a run that has ended or gone
// silent. A live owner finishes a write in flight by its deadline, and a program may be about to report one.
func resultMayCome(s state.Step, ended, now time.Time) bool {
	if s.InFlight {
		return now.Before(s.Intent.Deadline.Add(lateResult))
	}
	return s.Exposed && now.Before(ended.Add(lateResult))
}

// announced returns a run's receipt, together with the marks of the message that is on its way.
func (s *stateLog) announced(serial int64) receipt {
	last := s.receipts[serial]
	if m := s.Topics[RunPaused].Outbox; m != nil {
		last += " " + m.Receipts[serial]
	}
	return last
}

// anyUnannounced reports whether one of the runs has a pause that no message holds.
func anyUnannounced(ctx context.Context, log *stateLog, runIDs []string) bool {
	if len(runIDs) >= maxSubjects || log.refresh(ctx) != nil {
		return true
	}
	return slices.ContainsFunc(runIDs, func(id string) bool {
		head, err := log.store.Head(ctx, step.LogOf(id))
		fresh, _, failure := readPauses(ctx, log, id, log.announced(head.Serial))
		return err != nil || failure != nil || len(fresh) > 0
	})
}

// endedUnannounced returns the serials of those runs that have ended with a write that no message
// holds, and says for each whether its alert is due yet. It only saves time, since a sweep would
// come to these runs in the end. So it passes over errors.
func endedUnannounced(ctx context.Context, log *stateLog, runIDs []string) map[int64]bool {
	if len(runIDs) == 0 || log.refresh(ctx) != nil {
		return nil
	}
	due := map[int64]bool{}
	for _, id := range runIDs {
		head, err := log.store.Head(ctx, step.LogOf(id))
		if err != nil || !hasEnded(head) {
			continue
		}
		if fresh, next, _ := readPauses(ctx, log, id, log.announced(head.Serial)); len(fresh) > 0 || next.isOpen() {
			due[head.Serial] = len(fresh) > 0
		}
	}
	return due
}

func hasEnded(head journal.Head) bool { return state.Phase{Status: event.Status(head.Status)}.Ended() }

// sweep is one search for pauses that have not been announced.
type sweep struct {
	*stateLog
	alerts group
	// ids holds the id of each alert that was found, whether or not it is in the group's sample.
	ids []string
	// due holds the receipts to store once the alerts are delivered, and settled those to store now.
	due, settled receipts
	cursor       int64
	// scans is the next value of the schedule's Ended, and scanned is set if that is worth storing.
	scans   map[event.Status]upkeep.Scan
	scanned bool
	// examined holds the serials of the runs that have been read, so that none counts twice.
	examined map[int64]bool
	// cut is set if there was more to read than one sweep may.
	cut bool

	reads, lookups int
	deadline       time.Time
}

// sweepPauses looks at the newest paused runs, and at some pages of older ones from
// where the last sweep stopped. If a pause is to be announced it looks at all, so that
// one message has them. Then it looks at the runs that have ended or gone silent.
func sweepPauses(ctx context.Context, log *stateLog, pages int) (*sweep, error) {
	s := &sweep{stateLog: log, due: receipts{}, settled: receipts{}, examined: map[int64]bool{}, deadline: time.Now().Add(readingTime)}
	var next int64
	var err error
	for n := 0; n == 0 || next > 0 && n < allPages && (log.Unannounced > 0 || s.alerts.Count > 0); n++ {
		if next, err = s.page(ctx, next); err != nil {
			return nil, err
		}
	}
	if log.Cursor > 0 {
		next = min(next, log.Cursor)
	}
	for n := 0; next > 0 && n < pages; n++ {
		if next, err = s.page(ctx, next); err != nil {
			return nil, err
		}
	}
	s.cursor = next
	return s, s.scanOthers(ctx, pages)
}

// scanOthers examines the runs that have ended, changed after their end or gone silent since the last
// sweeps, as far as the budget for reading goes. Unlike a paused run, one with nothing pending gets no receipt.
func (s *sweep) scanOthers(ctx context.Context, pages int) error {
	s.scans = map[event.Status]upkeep.Scan{}
	maps.Copy(s.scans, s.Ended)
	for _, status := range append(slices.Clip(upkeep.EndedStatuses), event.StatusRunning) {
		scan, now := s.scans[status], s.now()
		if status == event.StatusRunning { // This scan lags, so that it still comes to a run once that has gone silent.
			now = now.Add(-longestSilence)
		}
		err := scan.Advance(ctx, s.store, status, now, pages, func(head journal.Head) (bool, error) {
			if !s.isAtRest(head) {
				return true, nil
			}
			if s.scanned = true; s.spent() {
				return false, nil
			}
			err := s.examine(ctx, head)
			return !s.cut, err
		})
		if err != nil {
			return err
		}
		s.scans[status], s.scanned = scan, s.scanned || scan.Before != s.Ended[status].Before
	}
	return nil
}

// isAtRest reports whether a run has ended or gone silent.
func (s *sweep) isAtRest(head journal.Head) bool {
	return hasEnded(head) || s.isSilent(head.Status, head.Updated)
}

// spent reports whether the sweep has read as much as it may.
func (s *sweep) spent() bool {
	return s.reads >= maxReads || s.reads > 0 && time.Now().After(s.deadline)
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
	for serial, r := range s.receipts {
		if serial >= next && serial < before && !paused[serial] && !s.cut && (s.lookups < maxLookups || r.isOpen()) {
			if err := s.followUp(ctx, serial); err != nil {
				return 0, err
			}
		}
	}
	return next, nil
}

// examine reads a run unless its receipt covers it, and notes its alerts and its next receipt.
func (s *sweep) examine(ctx context.Context, head journal.Head) error {
	last := s.receipts[head.Serial]
	if last.covers(head) || s.examined[head.Serial] {
		return nil
	}
	if s.spent() {
		s.cut = true
		return nil
	}
	s.reads, s.examined[head.Serial] = s.reads+1, true
	fresh, next, err := readPauses(ctx, s.stateLog, head.Log.Name, last)
	switch {
	case ctx.Err() != nil || errors.Is(err, journal.ErrUnavailable):
		return errors.Join(ctx.Err(), err)
	case err != nil && !hasEnded(head):
		// One run that cannot be read must not silence the others. Its receipt stays as it is.
	case len(fresh) > 0:
		// The scan moves on now, and the message may be dropped. An open receipt brings the next sweep back.
		if s.due[head.Serial] = next; s.isAtRest(head) {
			s.settled[head.Serial] = last.reopened()
		}
	case next != last:
		s.settled[head.Serial] = next
	}
	for _, a := range fresh {
		s.alerts.add(a)
		s.ids = append(s.ids, a.ID)
	}
	return nil
}

// followUp looks up a run that has a receipt and is not paused. It drops the receipt if the run is
// gone, or has ended with nothing pending. A running run keeps it, since it may pause on the same step.
func (s *sweep) followUp(ctx context.Context, serial int64) error {
	s.lookups++
	switch heads, err := s.store.List(ctx, journal.Query{Kind: step.RunKind, Before: serial + 1, Limit: 1}); {
	case err != nil:
		return err
	case len(heads) == 0 || heads[0].Serial != serial:
		s.settled[serial] = ""
	case s.isAtRest(heads[0]):
		return s.examine(ctx, heads[0])
	}
	return nil
}

// withoutSettled removes the steps that have been settled meanwhile from the sample of a message.
// If none of the sample is left it returns nil, and the next sweep finds any others again.
func withoutSettled(ctx context.Context, log *stateLog, m message) *message {
	sample := slices.DeleteFunc(slices.Clone(m.Alerts), func(a alert) bool {
		current, _, err := readPauses(ctx, log, a.RunID, "")
		return err == nil && !slices.ContainsFunc(current, func(c alert) bool { return c.ID == a.ID })
	})
	if len(sample) == 0 {
		return nil
	}
	m.Count, m.Alerts = m.Count-len(m.Alerts)+len(sample), sample
	return &m
}
