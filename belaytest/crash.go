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
	switch n := s.appends.Add(1); {
	case n < s.at:
		return s.Store.Append(ctx, batch)
	case n == s.at && s.commits:
		_ = s.Store.Append(ctx, batch)
	}
	return ErrCrashed
}

func (s *crashing) Delete(ctx context.Context, lease journal.Lease) error {
	if s.appends.Load() >= s.at {
		return ErrCrashed
	}
	return s.Store.Delete(ctx, lease)
}
