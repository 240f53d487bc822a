package seal

import (
	"context"

	"github.com/belay/belay/journal"
)

// This file passes on the methods that a store may have besides those of [journal.Store].

// Warnings is found by [journal.Warnings].
func (s *Store) Warnings(ctx context.Context) []string { return journal.Warnings(ctx, s.Store) }

// Held is found by [journal.Held].
func (s *Store) Held(ctx context.Context, log journal.Log) (bool, error) {
	return journal.Held(ctx, s.Store, log)
}

// Scrub is found by [journal.Scrub].
func (s *Store) Scrub(ctx context.Context) error { return journal.Scrub(ctx, s.Store) }

// AnyExists is found by [journal.AnyExists].
func (s *Store) AnyExists(ctx context.Context, logs ...journal.Log) (bool, error) {
	return journal.AnyExists(ctx, s.Store, logs...)
}
