package notify

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/journal"
)

const (
	stateKind = "alerts"
	// maxGrowth is how many bytes a log may gain before it is compacted.
	maxGrowth = 64 << 10
	// maxLogs is how many logs the store keeps: two for each of the webhooks that were used last.
	maxLogs = 64
)

// stateLog keeps one webhook's schedule and receipts in the store. It uses the newer of two logs,
// so that it can compact them into the other without a moment in which neither is whole. It is
// not safe for concurrent use, but any number of processes can share the logs.
type stateLog struct {
	store journal.Store
	name  string

	*schedule
	// receipts holds one receipt for each waiting run that a sweep has read.
	receipts receipts

	// head describes the log as far as it has been read.
	head journal.Head
	// damaged is set if a record could not be read. The next update then compacts the log.
	damaged bool
	grown   int
	skew    time.Duration
}

// entry is a record of the log.
type entry struct {
	// Schedule replaces the one before. Its key in JSON is part of the stored format.
	Schedule *schedule `json:"ledger"`
	// Receipts are added to those before. An empty one removes its run's.
	Receipts receipts `json:"receipts,omitempty"`
}

func newStateLog(store journal.Store, name string) *stateLog {
	s := &stateLog{store: store, name: name}
	s.forget()
	return s
}

func (s *stateLog) forget() {
	s.schedule, s.receipts, s.head, s.grown, s.damaged = newSchedule(), receipts{}, journal.Head{}, 0, false
}

func (s *stateLog) log(part string) journal.Log {
	return journal.Log{Kind: stateKind, Name: s.name + "/" + part}
}

// now returns the time by the store's clock.
func (s *stateLog) now() time.Time { return time.Now().UTC().Add(s.skew) }

// lock takes a lease, by lease.Try or lease.Wait, and reads what is new.
func (s *stateLog) lock(ctx context.Context, part string, take func(context.Context, journal.Store, journal.Log) (*lease.Held, error)) (*lease.Held, error) {
	held, err := take(ctx, s.store, s.log(part))
	if err != nil {
		return nil, err
	}
	s.skew = time.Until(held.Now.Round(0))
	if err := s.refresh(ctx); err != nil {
		held.Release()
		return nil, err
	}
	return held, nil
}

func (s *stateLog) refresh(ctx context.Context) error {
	heads, err := s.store.List(ctx, journal.Query{Kind: stateKind, Label: s.name, Limit: 1})
	if err != nil {
		return err
	}
	if len(heads) == 0 {
		s.forget()
		return nil
	}
	if heads[0].Serial != s.head.Serial {
		s.forget()
		s.head = journal.Head{Log: heads[0].Log, Serial: heads[0].Serial}
	}
	if heads[0].Length == s.head.Length {
		return nil
	}
	for record, err := range s.store.Read(ctx, s.head.Log, s.head.Length) {
		e := entry{Schedule: newSchedule()}
		if err == nil {
			err = event.Decode(record, &e)
		}
		if s.damaged = errors.Is(err, journal.ErrDamaged); s.damaged {
			return nil // Repeating an alert is better than never sending one again.
		} else if err != nil {
			return fmt.Errorf("read the log of alerts: %w", err)
		}
		s.schedule = e.Schedule
		s.addReceipts(e.Receipts)
		s.advance(record)
	}
	return nil
}

func (s *stateLog) addReceipts(more receipts) {
	if len(s.receipts) == 0 {
		s.receipts = make(receipts, len(more))
	}
	for serial, r := range more {
		if s.receipts[serial] = r; r == "" {
			delete(s.receipts, serial)
		}
	}
}

func (s *stateLog) advance(record []byte) {
	if s.head.Length++; s.head.Length > 1 {
		s.grown += len(record)
	}
}

// update commits a change to the latest schedule, and then adds the receipts in more. It uses
// another lease than deliveries do, so a slow webhook keeps no process from recording its alerts.
func (s *stateLog) update(ctx context.Context, more receipts, change func(*schedule)) error {
	held, err := s.lock(ctx, "write", lease.Wait)
	if err != nil {
		return err
	}
	defer held.Release()
	change(s.schedule)
	s.addReceipts(more)
	if s.head.Length == 0 || s.damaged || s.grown > maxGrowth {
		err = s.rewrite(ctx)
	} else {
		err = s.append(ctx, more)
	}
	if err != nil {
		s.forget()
	}
	return err
}

func (s *stateLog) append(ctx context.Context, more receipts) error {
	record, err := event.Encode(entry{s.schedule, more})
	if err != nil {
		return err
	}
	err = s.store.Append(ctx, journal.Batch{Log: s.head.Log, ID: rand.Text(), Length: s.head.Length,
		Records: [][]byte{record}, Summary: journal.Summary{Label: s.name}})
	s.advance(record)
	return err
}

// rewrite compacts the state into one record of the log that is not in use. It also deletes the
// logs of webhooks that have not been used for longest, if there are too many.
func (s *stateLog) rewrite(ctx context.Context) error {
	next := s.log("a")
	if s.head.Log == next {
		next = s.log("b")
	}
	heads, err := s.store.List(ctx, journal.Query{Kind: stateKind})
	if err != nil {
		return err
	}
	slices.SortFunc(heads, func(x, y journal.Head) int { return y.Updated.Compare(x.Updated) })
	for i, head := range heads {
		if abandoned := i >= maxLogs-1 && head.Label != s.name; abandoned || head.Log == next {
			if err := lease.Delete(ctx, s.store, head.Log); err != nil && !abandoned {
				return err
			}
		}
	}
	s.head, s.grown, s.damaged = journal.Head{Log: next}, 0, false
	if err := s.append(ctx, s.receipts); err != nil {
		return err
	}
	head, err := s.store.Head(ctx, next)
	s.head.Serial = head.Serial
	return err
}
