package sqlite

import (
	"context"
	"database/sql"
	_ "embed" // for the schema
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay/belay/journal"
)

const (
	applicationID = 0x426c6179 // "Blay"
	formatVersion = 1

	// connections is the size of the pool. One of them becomes the writer.
	connections = 5
)

//go:embed schema.sql
var schema string

// openDatabase opens a file that holds a store of this version, or nothing yet.
// It writes only in the second case.
func openDatabase(ctx context.Context, file string) (*sql.DB, error) {
	if err := checkWithoutCheckpoint(ctx, file); err != nil {
		return nil, err
	}
	db, err := connect(file, "rw")
	if err != nil {
		return nil, err
	}
	err = patiently(ctx, func() error {
		if empty, err := checkFormat(ctx, db); err != nil || !empty {
			return err
		}
		return initialize(ctx, db)
	})
	if err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

// checkWithoutCheckpoint checks the format of a file that has a write-ahead log.
// Closing a writable connection would move that log into the file, which may not
// be ours to change.
func checkWithoutCheckpoint(ctx context.Context, file string) error {
	if _, err := os.Stat(file + "-wal"); err != nil {
		return nil
	}
	db, err := connect(file, "ro")
	if err != nil {
		return err
	}
	defer db.Close()
	return patiently(ctx, func() error {
		_, err := checkFormat(ctx, db)
		return err
	})
}

func connect(file, mode string) (*sql.DB, error) {
	uri := url.URL{
		Scheme: "file",
		Path:   "/" + strings.TrimPrefix(filepath.ToSlash(file), "/"),
		RawQuery: url.Values{
			"mode":    {mode},
			"_txlock": {"immediate"},
			"_pragma": {
				"busy_timeout(5)", // The longer wait is patiently's.
				"synchronous(FULL)",
				"fullfsync(ON)", // On macOS a plain fsync stops at the drive's cache.
				"cell_size_check(ON)",
				"temp_store(MEMORY)",
			},
		}.Encode(),
	}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}

type rowQuerier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// checkFormat fails unless the database is empty or a store of this version.
func checkFormat(ctx context.Context, db rowQuerier) (empty bool, err error) {
	var application, version, objects int
	err = db.QueryRowContext(ctx, `
		SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&application, &version, &objects)
	switch {
	case err != nil:
		return false, err
	case application == 0 && version == 0 && objects == 0:
		return true, nil
	case application != applicationID:
		return false, errForeign
	case version > formatVersion:
		return false, newerFormat(version)
	case version < formatVersion:
		return false, damaged("its format version is %d", version)
	}
	return false, nil
}

func newerFormat(version int) error {
	return fmt.Errorf("%w (format %d, and this version reads format %d); upgrade Belay", journal.ErrNewerFormat, version, formatVersion)
}

func initialize(ctx context.Context, db *sql.DB) error {
	var mode string
	if err := db.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode); err != nil {
		return err
	}
	if mode != "wal" {
		return errNoWAL
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()

	// Another process may have come first.
	if empty, err := checkFormat(ctx, tx); err != nil || !empty {
		return err
	}
	stamp := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d;", applicationID, formatVersion)
	if _, err := tx.ExecContext(ctx, schema+stamp); err != nil {
		return err
	}
	return tx.Commit()
}
