package belaytest

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/belay/belay/journal"
)

// ErrCrashed is the error of a run whose process a store has made to die.
var ErrCrashed = errors.New("belaytest: the process has crashed")

// CrashBefore returns a view of the store for a process that dies just before its
// nth append, counted from 1, would commit. From then on it can write nothing. To
// play the restart, make a new runtime on the store itself.
//
// Events of a run that happen to share a commit count as one append each, so that n
// always means the same point in the run.
func CrashBefore(store journal.Store, n int) journal.Store {
	return &crashing{Store: store, at: int64(n)}
}

// CrashAfter is [CrashBefore] for a process that dies when the append has
// committed, and before it learns so.
func CrashAfter(store journal.Store, n int) journal.Store {
	return &crashing{Store: store, at: int64(n), commits: true}
}

// crashing still passes Release on, as the system frees a dead process's locks.
type crashing struct {
	journal.Store
	at      int64
	commits bool
	appends atomic.Int64
}

func (s *crashing) Append(ctx context.Context, batch journal.Batch) error {
	count := int64(1)
	if batch.Length > 0 && batch.Epoch != 0 { // A log's first batch, as from an import, must stay whole.
		count = int64(len(batch.Records))
	}
	last := s.appends.Add(count)
	if last < s.at {
		return s.Store.Append(ctx, batch)
	}
	lost := last - s.at
	if !s.commits {
		lost++
	}
	if lost >= count {
		return ErrCrashed
	}
	if lost > 0 { // What is kept leaves the log's summary as it is.
		head, _ := s.Head(ctx, batch.Log)
		batch.Records, batch.Summary = batch.Records[:count-lost], head.Summary
	}
	_ = s.Store.Append(ctx, batch)
	return ErrCrashed
}

func (s *crashing) Delete(ctx context.Context, lease journal.Lease) error {
	if s.appends.Load() >= s.at {
		return ErrCrashed
	}
	return s.Store.Delete(ctx, lease)
}
