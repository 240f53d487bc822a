package sqlite

import (
	"context"
	"database/sql"
	"strings"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

// The entries can all be made again, so they are no part of the format: a file that lacks their
// table gets it when it is opened. A row counts only while its log has that length.
const createEntries = `CREATE TABLE IF NOT EXISTS entries (
    log    INTEGER PRIMARY KEY,
    length INTEGER NOT NULL,
    brief  TEXT NOT NULL,
    text   TEXT NOT NULL
) STRICT`

// ensureEntries reports whether the file has the table. One that is read-only or on a full disk may not.
func ensureEntries(ctx context.Context, db *sql.DB) bool {
	return patiently(ctx, func() error {
		_, err := db.ExecContext(ctx, createEntries)
		return err
	}) == nil
}

func (s *store) Search(ctx context.Context, query journal.Query, terms []string) (hits []journal.Hit, err error) {
	if s.hasEntries {
		if hits, err = s.searchEntries(ctx, query, terms); !isDamage(err) {
			return hits, err
		}
	}
	heads, err := s.List(ctx, query)
	return storekit.Unindexed(heads), err
}

func (s *store) searchEntries(ctx context.Context, query journal.Query, terms []string) ([]journal.Hit, error) {
	where, args := storekit.Where(query)
	for _, term := range terms {
		args = append(args, term)
	}
	text := `SELECT ifnull(brief, ''), ` + headColumns + ` FROM logs INDEXED BY ` + indexFor(query) + `
		LEFT JOIN entries ON entries.log = serial AND entries.length = logs.length
		WHERE ` + where + strings.Repeat(` AND (entries.log IS NULL OR instr(text, ?))`, len(terms)) + ` ORDER BY serial DESC LIMIT ?`
	return collect(ctx, s, text, append(args, storekit.Limit(query)), func(row scanner) (hit journal.Hit, err error) {
		hit.Head, err = scanHead(row, &hit.Brief)
		return hit, err
	})
}

func (s *store) Index(ctx context.Context, logs []journal.Indexed) error {
	for _, log := range logs {
		if err := log.Entry.Validate(); err != nil {
			return err
		}
	}
	if !s.hasEntries {
		return ctx.Err()
	}
	return s.write(ctx, write{volatile: true, apply: func(ctx context.Context, tx *transaction) error {
		for _, log := range logs {
			if err := tx.exec(ctx, `REPLACE INTO entries SELECT serial, length, ?, ? FROM logs WHERE serial = ? AND length = ?`,
				log.Entry.Brief, log.Entry.Text, log.Head.Serial, log.Head.Length); err != nil {
				return err
			}
		}
		return nil
	}})
}

// putEntry stores the entry that comes with a batch, if one does.
func putEntry(ctx context.Context, tx *transaction, serial int64, batch *journal.Batch) error {
	if batch.Entry == nil {
		return nil
	}
	return tx.exec(ctx, `REPLACE INTO entries VALUES (?, ?, ?, ?)`, serial, batch.Length+len(batch.Records), batch.Entry.Brief, batch.Entry.Text)
}

// deleteEntry looks for the table anew, since another process may have made it since this one could not.
func deleteEntry(ctx context.Context, tx *transaction, serial int64) error {
	var exists bool
	if err := tx.queryRow(ctx, `SELECT count(*) FROM sqlite_schema WHERE name = 'entries'`).Scan(&exists); err != nil || !exists {
		return err
	}
	return tx.exec(ctx, `DELETE FROM entries WHERE log = ?`, serial)
}
