package speed

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"strings"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	_ "github.com/dbos-inc/dbos-transact-golang/dbos/driver/sqlite" // DBOS refuses SQLite without it.
	"github.com/jackc/pgx/v5"

	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/store/postgres"
	"github.com/belay/belay/store/sqlite"
)

// openSynced opens a SQLite file that is synced at each commit, as Belay's is.
func openSynced(file string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", file+"?_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=foreign_keys(ON)"+
		"&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(ON)")
	if err == nil {
		db.SetMaxOpenConns(1) // With its usual eight, DBOS is slower: they sleep on each other's locks.
	}
	return db, err
}

func onSQLite(ctx context.Context, o options, r *report) error {
	store, err := sqlite.Open(ctx, filepath.Join(o.dir, "belay.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	peer, err := openSynced(filepath.Join(o.dir, "dbos.db"))
	if err != nil {
		return err
	}
	defer peer.Close()
	bare, err := openSynced(filepath.Join(o.dir, "bare.db"))
	if err != nil {
		return err
	}
	defer bare.Close()
	if _, err := bare.ExecContext(ctx, `CREATE TABLE steps (run TEXT, step INTEGER, result TEXT)`); err != nil {
		return err
	}
	insert, err := bare.PrepareContext(ctx, `INSERT INTO steps VALUES (?, ?, ?)`)
	if err != nil {
		return err
	}
	defer insert.Close()

	return raceOn(ctx, o, r, "sqlite", store, dbos.Config{SQLiteSystemDB: peer}, func(rows []row) error {
		tx, err := bare.Begin()
		if err != nil {
			return err
		}
		insert := tx.Stmt(insert)
		for _, row := range rows {
			if _, err := insert.Exec(row.run, row.step, payload); err != nil {
				return errors.Join(err, tx.Rollback())
			}
		}
		return tx.Commit()
	})
}

func onPostgres(ctx context.Context, o options, r *report) error {
	server, err := testkit.StartPostgres()
	if err != nil {
		return err
	}
	defer server.Close()
	url := server.URL()
	store, err := postgres.Open(ctx, url)
	if err != nil {
		return err
	}
	defer store.Close()
	url, _, _ = strings.Cut(url, "&schema=") // Only Belay knows that option.
	bare, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer bare.Close(ctx)
	if _, err := bare.Exec(ctx, `CREATE TABLE steps (run text, step integer, result text)`); err != nil {
		return err
	}

	return raceOn(ctx, o, r, "postgres", store, dbos.Config{DatabaseURL: url}, func(rows []row) error {
		runs, steps, results := make([]string, len(rows)), make([]int, len(rows)), make([]string, len(rows))
		for i, row := range rows {
			runs[i], steps[i], results[i] = row.run, row.step, payload
		}
		_, err := bare.Exec(context.Background(), `INSERT INTO steps SELECT * FROM unnest($1::text[], $2::integer[], $3::text[])`, runs, steps, results)
		return err
	})
}
