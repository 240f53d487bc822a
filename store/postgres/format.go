package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay/internal/storekit"
)

//go:embed format1.sql
var format1 string

// migrations[i] takes a store from format i to format i+1. One that has been
// released is never changed.
var migrations = []string{format1}

// migrationLock is the key of an advisory lock: "Belay" in ASCII.
const migrationLock = 0x42656c6179

type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// prepare checks that the database can hold a store, and brings the store to the
// current format. One that has it already is only read.
func (s *server) prepare(ctx context.Context) error {
	var encoding string
	var readOnly bool
	err := s.reads.QueryRow(ctx, `SELECT current_setting('server_encoding'), current_setting('transaction_read_only')::boolean`).Scan(&encoding, &readOnly)
	switch {
	case err != nil:
		return err
	case encoding != "UTF8" && encoding != "SQL_ASCII":
		return storekit.Unusable(fmt.Errorf("the database's encoding is %s; create one with ENCODING 'UTF8'", encoding))
	case readOnly:
		return storekit.Unusable(errors.New("the database is read-only; name the primary, or name every host and add target_session_attrs=read-write"))
	}
	if _, version, err := s.inspect(ctx, s.reads); err != nil || version == len(migrations) {
		return err
	}
	return pgx.BeginTxFunc(ctx, s.reads, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error { return s.migrate(ctx, tx) })
}

// takeTurn has processes change the tables one at a time. The server ends the turn of one that freezes.
func takeTurn(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = '10s'; SELECT pg_advisory_xact_lock(%d)`, migrationLock))
	return err
}

func (s *server) migrate(ctx context.Context, tx pgx.Tx) error {
	if err := takeTurn(ctx, tx); err != nil {
		return err
	}
	hasSchema, version, err := s.inspect(ctx, tx)
	if err != nil || version == len(migrations) {
		return err
	}
	script := ""
	if !hasSchema { // Even IF NOT EXISTS takes a privilege that a schema's owner may lack.
		script = "CREATE SCHEMA {schema};\n"
	}
	script += strings.Join(migrations[version:], "")
	_, err = tx.Exec(ctx, s.sql(script+fmt.Sprintf(`UPDATE {schema}.format SET version = %d`, len(migrations))))
	return err
}

// inspect returns the store's format, which is zero if there is no store yet.
func (s *server) inspect(ctx context.Context, db querier) (hasSchema bool, version int, err error) {
	var hasStore bool
	err = db.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
			EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'format')`, s.schema).Scan(&hasSchema, &hasStore)
	if err == nil && hasStore {
		err = db.QueryRow(ctx, s.sql(`SELECT coalesce(max(version), 0) FROM {schema}.format WHERE version > 0`)).Scan(&version)
	}
	if version > len(migrations) {
		err = storekit.NewerFormat(version, len(migrations))
	}
	return hasSchema, version, err
}
