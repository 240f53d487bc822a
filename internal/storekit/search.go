package storekit

import (
	"context"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/journal"
)

// Search implements [journal.Searcher].
func (r *Remote) Search(ctx context.Context, query journal.Query, terms []string) ([]journal.Hit, error) {
	if !canMatch(query) {
		return nil, ctx.Err()
	}
	return fetch(ctx, r, func(ctx context.Context) ([]journal.Hit, error) { return r.server.Search(ctx, query, terms) })
}

// Index implements [journal.Searcher]. It tries only once, since entries can be made again.
func (r *Remote) Index(ctx context.Context, logs []journal.Indexed) error {
	for _, log := range logs {
		if err := log.Entry.Validate(); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil || len(logs) == 0 {
		return err
	}
	if err := r.try(ctx, AttemptTimeout, func(ctx context.Context) error { return r.server.Index(ctx, logs) }); err != nil {
		return r.address.Blame(err)
	}
	return nil
}

// Scrub serves [journal.Scrub].
func (r *Remote) Scrub(ctx context.Context) error {
	_, err := fetch(ctx, r, func(ctx context.Context) (struct{}, error) { return struct{}{}, r.server.Scrub(ctx) })
	return err
}

// Unindexed returns the hits for logs that have no entries, which is how any store can be searched.
func Unindexed(heads []journal.Head) []journal.Hit {
	return lists.Map(heads, func(head journal.Head) journal.Hit { return journal.Hit{Head: head} })
}
