package postgres

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

//go:embed entries.sql
var entriesSQL string

const (
	// callAppendWithEntries takes the entries' briefs and texts, and then the arguments of append.
	callAppendWithEntries = `SELECT places, {schema}.put_entries(places, $5, $6, array_fill(0::bigint, ARRAY[cardinality($5)]), $10, $1, $2)
		FROM {schema}.append($3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16) AS places`
	// callAppendOneWithEntry takes the arguments of append_one, and then the entry's brief and text.
	callAppendOneWithEntry = `SELECT done, CASE WHEN done THEN {schema}.put_entry($3, $4, $13, $14) END
		FROM {schema}.append_one($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) AS done`
	callPutEntries = `SELECT set_config('synchronous_commit', 'off', true),
		{schema}.put_entries(ARRAY(SELECT generate_series(1, cardinality($1::text[]))::bigint), $1, $2, $3, $4, $5, $6)`
)

// prepareEntries makes the table of entries if there is none. A role that may not make or use it
// does without: its searches read every run.
func (s *server) prepareEntries(ctx context.Context) error {
	var exists bool
	inspect := func(db querier) error {
		return db.QueryRow(ctx, `
			SELECT count(*) > 0, coalesce(bool_and(has_table_privilege(c.oid, privilege)), false)
			FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace, unnest('{SELECT,INSERT,UPDATE}'::text[]) AS privilege
			WHERE nspname = $1 AND relname = 'entries'`, s.schema).Scan(&exists, &s.hasEntries)
	}
	if err := inspect(s.reads); err != nil || exists {
		return err
	}
	err := pgx.BeginTxFunc(ctx, s.reads, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if err := takeTurn(ctx, tx); err != nil {
			return err
		}
		if err := inspect(tx); err != nil || exists {
			return err
		}
		// Appends queue behind the foreign key's lock on the batches, so it is not waited for long.
		_, err := tx.Exec(ctx, s.sql("SET LOCAL lock_timeout = '1s';\n"+entriesSQL))
		s.hasEntries = err == nil
		return err
	})
	if code := sqlState(err); code == insufficientPrivilege || code == lockNotAvailable {
		return nil
	}
	return err
}

func (s *server) Search(ctx context.Context, query journal.Query, terms []string) ([]journal.Hit, error) {
	if !s.hasEntries {
		heads, err := s.List(ctx, query)
		return storekit.Unindexed(heads), err
	}
	where, args := conditions(query)
	for _, term := range terms {
		args = append(args, term)
		where += fmt.Sprintf(` AND (entries.log IS NULL OR strpos(text, $%d) > 0)`, len(args))
	}
	return newestFirst(ctx, s, `SELECT coalesce(brief, ''), `+headColumns+` FROM {schema}.logs
		LEFT JOIN {schema}.entries ON (entries.log, entries.length) = (serial, logs.length) WHERE `+where, args, query.Limit,
		func(row pgx.CollectableRow) (hit journal.Hit, err error) {
			hit.Head, err = scanHead(row, &hit.Brief)
			return hit, err
		})
}

func (s *server) Index(ctx context.Context, logs []journal.Indexed) error {
	if !s.hasEntries {
		return nil
	}
	_, err := s.reads.Exec(ctx, s.sql(callPutEntries), s.mode,
		column(logs, func(l journal.Indexed) string { return l.Head.Log.Kind }),
		column(logs, func(l journal.Indexed) string { return l.Head.Log.Name }),
		column(logs, func(l journal.Indexed) int64 { return l.Head.Serial }),
		column(logs, func(l journal.Indexed) int64 { return int64(l.Head.Length) }),
		column(logs, func(l journal.Indexed) string { return l.Entry.Brief }),
		column(logs, func(l journal.Indexed) string { return l.Entry.Text }))
	return err
}

// entryColumns returns the briefs and the texts of a group of appends. Both are empty for one without an entry.
func entryColumns(writes []write) (briefs, texts pgtype.FlatArray[string]) {
	briefs, texts = make([]string, len(writes)), make([]string, len(writes))
	for i, w := range writes {
		if w.Entry != nil {
			briefs[i], texts[i] = w.Entry.Brief, w.Entry.Text
		}
	}
	return briefs, texts
}

// indexApplied stores the entries of the appends that did not go the quick way, such as an import's.
// If that fails, a search makes them again.
func (s *server) indexApplied(ctx context.Context, writes []write) {
	var logs []journal.Indexed
	for _, w := range writes {
		if w.Entry != nil && w.Outcome.Verdict == storekit.Done {
			logs = append(logs, journal.Indexed{Head: journal.Head{Log: w.Log, Length: w.Batch.Stop}, Entry: *w.Entry})
		}
	}
	if len(logs) > 0 {
		_ = s.Index(ctx, logs)
	}
}

// Scrub has nothing to do. No query sees a deleted row, and only the server's administrator can
// remove its bytes from the tables' files, the write-ahead log and the backups.
func (s *server) Scrub(context.Context) error { return nil }
