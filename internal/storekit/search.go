package storekit

import (
	"context"
	"fmt"
	"math"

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

// Limit returns the most logs that a query asks for, which is a very large number if it has no limit.
func Limit(query journal.Query) int {
	if query.Limit <= 0 {
		return math.MaxInt32
	}
	return query.Limit
}

// Where returns the SQL condition on a table of logs that a query stands for, and its arguments, which are numbered from $1.
func Where(query journal.Query) (where string, args []any) {
	where, args = "kind = $1", []any{query.Kind}
	and := func(applies bool, clause string, arg any) {
		if applies {
			args = append(args, arg)
			where += fmt.Sprintf(" AND %s $%d", clause, len(args))
		}
	}
	and(query.Status != "", "status =", query.Status)
	and(query.Label != "", "label =", query.Label)
	and(!query.DueBy.IsZero(), "wake <=", query.DueBy.UnixMilli())
	and(query.Before != 0, "serial <", query.Before)
	return where, args
}
