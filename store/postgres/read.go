package postgres

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

func (s *server) Page(ctx context.Context, log journal.Log, from int) (page storekit.Page, err error) {
	rows, _ := s.reads.Query(ctx, s.sql(`SELECT * FROM {schema}.page($1, $2, $3, $4, $5)`), s.mode,
		log.Kind, log.Name, from, storekit.PageBatches, storekit.PageBytes)
	var batch storekit.Batch
	_, err = pgx.ForEachRow(rows, []any{&page.Serial, &page.Length, &batch.Start, &batch.Stop, &batch.Packed}, func() error {
		page.Batches = append(page.Batches, batch)
		return nil
	})
	return page, err
}

// Head shares its query with other callers, since every run begins with it.
func (s *server) Head(ctx context.Context, log journal.Log) (journal.Head, error) {
	head := journal.Head{Log: log}
	err := s.lookups.Commit(ctx, []*journal.Head{&head})
	return head, err
}

func (s *server) AnyExists(ctx context.Context, logs []journal.Log) (bool, error) {
	heads := lists.Map(logs, func(log journal.Log) *journal.Head { return &journal.Head{Log: log} })
	err := s.lookups.Commit(ctx, heads)
	return slices.ContainsFunc(heads, func(head *journal.Head) bool { return head.Serial != 0 }), err
}

// lookUp fills in the heads of the logs that exist.
func (s *server) lookUp(group [][]*journal.Head) error {
	heads := slices.Concat(group...)
	// No caller's context may interrupt what others share.
	ctx, cancel := context.WithTimeout(context.Background(), storekit.AttemptTimeout)
	defer cancel()
	rows, _ := s.reads.Query(ctx, s.sql(`SELECT * FROM {schema}.heads($1, $2)`), s.mode,
		column(heads, func(h *journal.Head) string { return h.Log.Kind }), column(heads, func(h *journal.Head) string { return h.Log.Name }))
	defer rows.Close()
	for rows.Next() {
		var n int
		head, err := scanHead(rows, &n)
		if err != nil {
			return err
		}
		*heads[n-1] = head
	}
	return rows.Err()
}

const headColumns = `kind, name, status, label, wake, logs.length, serial, created, updated`

func (s *server) List(ctx context.Context, query journal.Query) ([]journal.Head, error) {
	where, args := conditions(query)
	return newestFirst(ctx, s, `SELECT `+headColumns+` FROM {schema}.logs WHERE `+where, args, query.Limit,
		func(row pgx.CollectableRow) (journal.Head, error) { return scanHead(row) })
}

func conditions(query journal.Query) (where string, args []any) {
	where, args = storekit.Where(query)
	if query.Status != "" && query.Label != "" { // The index of both has only the start of the status.
		where += ` AND left(status, 100) = left($2, 100)`
	}
	return where + ` AND serial IS NOT NULL`, args
}

// newestFirst scans the logs that a query selects, or as many as limit if that is positive.
func newestFirst[T any](ctx context.Context, s *server, text string, args []any, limit int, scan pgx.RowToFunc[T]) (found []T, err error) {
	if text += ` ORDER BY serial DESC`; limit > 0 {
		args = append(args, limit)
		text += fmt.Sprintf(` LIMIT $%d`, len(args))
	}
	// Until a table is analyzed, the planner would rather sort all that match than
	// follow an index. The settings end with the batch.
	var batch pgx.Batch
	batch.Queue(`SELECT set_config('enable_sort', 'off', true), set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)`)
	batch.Queue(s.sql(text), args...).Query(func(rows pgx.Rows) (err error) {
		found, err = pgx.AppendRows(found, rows, scan)
		return err
	})
	err = s.reads.SendBatch(ctx, &batch).Close()
	return found, err
}

// scanHead reads a row that has a head after the columns for before.
func scanHead(row pgx.CollectableRow, before ...any) (h journal.Head, err error) {
	var wake *int64
	err = row.Scan(append(before, &h.Log.Kind, &h.Log.Name, &h.Status, &h.Label, &wake, &h.Length, &h.Serial, &h.Created, &h.Updated)...)
	if wake != nil {
		h.Wake = time.UnixMilli(*wake)
	}
	return h, err
}

func (s *server) Held(ctx context.Context, log journal.Log) (held bool, err error) {
	err = s.reads.QueryRow(ctx, s.sql(`SELECT EXISTS (SELECT FROM {schema}.logs WHERE kind = $1 AND name = $2 AND expires > clock_timestamp())`),
		s.mode, log.Kind, log.Name).Scan(&held)
	return held, err
}
