package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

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

// Head shares its query with other callers, since every new run looks for two heads.
func (s *server) Head(ctx context.Context, log journal.Log) (journal.Head, error) {
	head := journal.Head{Log: log}
	err := s.lookups.Commit(ctx, &head)
	return head, err
}

// lookUp fills in the heads of the logs that exist.
func (s *server) lookUp(heads []*journal.Head) error {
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

func (s *server) List(ctx context.Context, query journal.Query) (heads []journal.Head, err error) {
	text, args := `
		SELECT kind, name, status, label, wake, length, serial, created, updated
		FROM {schema}.logs WHERE kind = $1 AND serial IS NOT NULL`, []any{query.Kind}
	add := func(applies bool, clause string, arg any) {
		if applies {
			args = append(args, arg)
			text += fmt.Sprintf(clause, len(args))
		}
	}
	add(query.Status != "", ` AND status = $%d`, query.Status)
	add(query.Label != "", ` AND label = $%d`, query.Label)
	add(query.Status != "" && query.Label != "", ` AND left(status, 100) = left($%d, 100)`, query.Status)
	add(!query.DueBy.IsZero(), ` AND wake <= $%d`, query.DueBy.UnixMilli())
	add(query.Before != 0, ` AND serial < $%d`, query.Before)
	text += ` ORDER BY serial DESC`
	add(query.Limit > 0, ` LIMIT $%d`, query.Limit)

	// Until a table is analyzed, the planner would rather sort all that match than
	// follow an index. The setting ends with the batch.
	var batch pgx.Batch
	batch.Queue(`SELECT set_config('enable_sort', 'off', true)`)
	batch.Queue(s.sql(text), args...).Query(func(rows pgx.Rows) (err error) {
		heads, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (journal.Head, error) { return scanHead(row) })
		return err
	})
	err = s.reads.SendBatch(ctx, &batch).Close()
	return heads, err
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
