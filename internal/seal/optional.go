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

// Searcher returns the store's, or nil. What search keeps is in the clear, so with a key there
// is none, and the store is searched by reading its records.
func (s *Store) Searcher() journal.Searcher {
	if searcher, ok := s.Store.(journal.Searcher); ok && !s.Keys.Seals() {
		return searchable{s, searcher}
	}
	return nil
}

// searchable keeps a process without a key from searching a store that is sealed.
type searchable struct {
	*Store
	searcher journal.Searcher
}

func (s searchable) Search(ctx context.Context, query journal.Query, terms []string) ([]journal.Hit, error) {
	if err := s.Check(ctx); err != nil {
		return nil, err
	}
	return s.searcher.Search(ctx, query, terms)
}

func (s searchable) Index(ctx context.Context, logs []journal.Indexed) error {
	if err := s.Check(ctx); err != nil {
		return err
	}
	return s.searcher.Index(ctx, logs)
}
