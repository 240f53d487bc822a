package journaltest_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay/journal"
	"github.com/belay/belay/journal/journaltest"
)

const term = 10 * time.Second

// lapsing is a store whose leases end by its clock, as a server's do.
type lapsing struct {
	journal.Store
	mu     sync.Mutex
	clock  time.Duration
	leases map[journal.Log]journal.Lease
	ends   map[int64]time.Duration // by epoch
}

func (s *lapsing) Acquire(ctx context.Context, log journal.Log) (journal.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	previous := s.leases[log]
	_, err := s.Store.Renew(ctx, previous)
	lapsed := err == nil && s.ends[previous.Epoch] <= s.clock
	if lapsed {
		if err := s.Release(ctx, previous); err != nil {
			return journal.Lease{}, err
		}
	}
	lease, err := s.Store.Acquire(ctx, log)
	if err == nil {
		lease.Lapsed = lapsed
		s.leases[log], s.ends[lease.Epoch] = lease, s.clock+term
	}
	return lease, err
}

func (s *lapsing) Renew(ctx context.Context, lease journal.Lease) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	s.ends[lease.Epoch] = s.clock + term
	return s.Store.Renew(ctx, lease)
}

func (s *lapsing) Append(ctx context.Context, batch journal.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()

	s.ends[batch.Epoch] = s.clock + term
	return s.Store.Append(ctx, batch)
}

func (s *lapsing) Close() error { return nil }

func (s *lapsing) advance(by time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()

	s.clock += by
	return nil
}

func TestSuiteServesAStoreWhoseLeasesLapse(t *testing.T) {
	t.Parallel()
	journaltest.Run(t, func(*testing.T) journaltest.Backend {
		store := &lapsing{Store: journal.NewMemory(), leases: map[journal.Log]journal.Lease{}, ends: map[int64]time.Duration{}}
		return journaltest.Backend{
			Open:   func() (journal.Store, error) { return store, nil },
			Lapse:  func() error { return store.advance(term) },
			Elapse: func() error { return store.advance(term * 6 / 10) },
		}
	})
}
