package sqlite

import (
	"context"
	"database/sql"
	"time"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

const headColumns = `kind, name, status, label, wake, logs.length, serial, created, updated`

func (s *store) List(ctx context.Context, query journal.Query) ([]journal.Head, error) {
	text, args := listing(query)
	return collect(ctx, s, text, args, func(row scanner) (journal.Head, error) { return scanHead(row) })
}

// collect returns what scan makes of each row of a query.
func collect[T any](ctx context.Context, s *store, text string, args []any, scan func(scanner) (T, error)) (all []T, err error) {
	err = s.read(ctx, func() error {
		rows, err := s.reads.query(ctx, text, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for all = nil; rows.Next(); {
			value, err := scan(rows)
			if err != nil {
				return err
			}
			all = append(all, value)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// listing writes a query that picks its page from an index alone, and only then
// reads those rows.
func listing(query journal.Query) (text string, args []any) {
	where, args := storekit.Where(query)
	page := "SELECT serial FROM logs INDEXED BY " + indexFor(query) + " WHERE " + where + " ORDER BY serial DESC LIMIT ?"
	return "SELECT " + headColumns + " FROM logs WHERE serial IN (" + page + ") ORDER BY serial DESC", append(args, storekit.Limit(query))
}

// indexFor chooses for the planner, which has no statistics to go by.
func indexFor(query journal.Query) string {
	switch {
	case !query.DueBy.IsZero():
		return "logs_by_wake"
	case query.Label != "" && query.Status != "":
		return "logs_by_label_and_status"
	case query.Label != "":
		return "logs_by_label"
	case query.Status != "":
		return "logs_by_status"
	}
	return "logs_by_kind"
}

// scanHead reads a head from a row, after any columns that come first.
func scanHead(row scanner, first ...any) (journal.Head, error) {
	var (
		head             journal.Head
		wake             sql.NullInt64
		created, updated int64
	)
	err := row.Scan(append(first, &head.Log.Kind, &head.Log.Name, &head.Status, &head.Label, &wake, &head.Length, &head.Serial, &created, &updated)...)
	if err != nil {
		return journal.Head{}, err
	}
	if wake.Valid {
		head.Wake = time.UnixMilli(wake.Int64)
	}
	head.Created, head.Updated = time.UnixMilli(created), time.UnixMilli(updated)
	return head, nil
}
