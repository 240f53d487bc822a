package seal

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"iter"
	"sync/atomic"
	"time"

	"github.com/belay/belay/journal"
)

// DigestsOnly is the status of a batch that holds nothing to hide. It is stored unsealed, so that
// what it stands for outlasts every key.
const DigestsOnly = "digests"

// keyLog has a record for each change of the key that a store is sealed with, and the id of the latest
// as its label. Without it, a process with the wrong key would notice only when it read an old record.
var keyLog = journal.Log{Kind: "seal", Name: "key"}

// trustFor is how long a process goes on before it looks again whether another has changed the key.
const trustFor = time.Second

// Store seals the records of another store. It also keeps a process that lacks that store's key from
// beginning anything, and so is needed even where there is no key.
//
// It leaves the names and the summaries of logs as they are, since stores find logs by them.
type Store struct {
	journal.Store
	Keys Keys

	checked   atomic.Pointer[time.Time]
	announced atomic.Bool
}

// Of returns the store of a runtime as what it is.
func Of(store journal.Store) *Store { return store.(*Store) }

// Check fails with [ErrKey] if the store is sealed with a key that is not among its Keys.
func (s *Store) Check(ctx context.Context) error {
	if last := s.checked.Load(); last != nil && time.Since(*last) < trustFor {
		return nil
	}
	_, _, err := s.currentKey(ctx)
	return err
}

// currentKey returns the id of the key that the store is sealed with, if any, and the length of its [keyLog].
func (s *Store) currentKey(ctx context.Context) (id string, length int, err error) {
	head, err := s.Head(ctx, keyLog)
	if errors.Is(err, journal.ErrNotFound) {
		err = nil
	} else if err == nil {
		raw, _ := hex.DecodeString(head.Label) // A garbled id is that of no key.
		id = string(raw)
		_, err = s.Keys.find(id, "the store")
	}
	if err == nil {
		s.checked.Store(new(time.Now()))
	}
	return id, head.Length, err
}

// announce makes this process's first key the store's, before anything is sealed with it. It does so only
// once, so that two processes whose keys are in different orders do not take turns at it.
func (s *Store) announce(ctx context.Context) error {
	for mine := s.Keys.list[0].id; !s.announced.Load(); {
		current, length, err := s.currentKey(ctx)
		if err == nil && current != mine {
			err = s.Store.Append(ctx, journal.Batch{Log: keyLog, ID: rand.Text(), Length: length,
				Records: [][]byte{append([]byte{mark}, mine...)}, Summary: journal.Summary{Label: hex.EncodeToString([]byte(mine))}})
		}
		if err == nil {
			s.announced.Store(true)
		} else if !errors.Is(err, journal.ErrConflict) {
			return err
		}
	}
	return nil
}

// Append implements [journal.Store]. An owner's key was checked when it got its lease. It is not
// checked again, so that a write in flight can be reported when the store has just been given a key.
func (s *Store) Append(ctx context.Context, batch journal.Batch) error {
	if batch.Epoch == 0 {
		if err := s.Check(ctx); err != nil {
			return err
		}
	}
	if s.Keys.Seals() && batch.Summary.Status != DigestsOnly {
		if err := s.announce(ctx); err != nil {
			return err
		}
		s.seal(&batch)
	}
	return s.Store.Append(ctx, batch)
}

func (s *Store) seal(batch *journal.Batch) {
	c, records := s.Keys.For(batch.Log), make([][]byte, len(batch.Records))
	for i, record := range batch.Records {
		records[i] = c.Seal(batch.Length+i, record)
	}
	batch.Records, batch.Entry = records, c.sealEntry(batch.Length+len(records), batch.Entry)
}

// Read implements [journal.Store].
func (s *Store) Read(ctx context.Context, log journal.Log, from int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		c, index := s.Keys.For(log), max(from, 0)
		for record, err := range s.Store.Read(ctx, log, from) {
			if err == nil {
				record, err = c.Open(index, record)
			}
			if index++; !yield(record, err) || err != nil {
				return
			}
		}
	}
}

// List implements [journal.Store]. It needs the key too, or a filter on records would seem to match nothing.
func (s *Store) List(ctx context.Context, query journal.Query) ([]journal.Head, error) {
	if err := s.Check(ctx); err != nil {
		return nil, err
	}
	return s.Store.List(ctx, query)
}

// Acquire implements [journal.Store].
func (s *Store) Acquire(ctx context.Context, log journal.Log) (journal.Lease, error) {
	if err := s.Check(ctx); err != nil {
		return journal.Lease{}, err
	}
	return s.Store.Acquire(ctx, log)
}
