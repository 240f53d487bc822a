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
	formatVersion = 2

	// connections is the size of the pool. The writer keeps one, and so does the watcher.
	connections = 6
)

var (
	//go:embed schema.sql
	format1 string
	//go:embed format2.sql
	format2 string

	// upgrades[n] takes a file from format n to the next. An empty file has format 0.
	upgrades = [formatVersion]string{format1, format2}
)

// openDatabase opens a file that holds a store, or nothing yet, and brings it up to
// date. It returns the file's format, which is an earlier one only if the file could
// not be upgraded because it is read-only, damaged or on a full disk.
func openDatabase(ctx context.Context, file string) (db *sql.DB, version int, err error) {
	if err := checkWithoutCheckpoint(ctx, file); err != nil {
		return nil, 0, err
	}
	if db, err = connect(file, "rw"); err != nil {
		return nil, 0, err
	}
	err = patiently(ctx, func() (err error) {
		if version, err = checkFormat(ctx, db); err != nil {
			return err
		}
		// Some ways to make a backup, such as VACUUM INTO, turn write-ahead logging off.
		if err = useWAL(ctx, db); err == nil && version < formatVersion {
			err = upgrade(ctx, db)
		}
		if err == nil {
			version = formatVersion
		} else if version > 0 && resultCode(err) != 0 && !isBusy(err) {
			return ctx.Err() // The store can still be read as it is.
		}
		return err
	})
	if err != nil {
		db.Close()
		return nil, 0, err
	}
	return db, version, nil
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
				"busy_timeout(5)", // The function patiently does the longer waiting.
				"synchronous(FULL)",
				"fullfsync(ON)", // On macOS a plain fsync stops at the drive's cache.
				"cell_size_check(ON)",
				"secure_delete(ON)",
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

// checkFormat returns the database's format, which is 0 if it is empty. It fails unless
// this version can read that format.
func checkFormat(ctx context.Context, db rowQuerier) (version int, err error) {
	var application, objects int
	err = db.QueryRowContext(ctx, `
		SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&application, &version, &objects)
	switch {
	case err != nil:
		return 0, err
	case application == 0 && version == 0 && objects == 0:
		return 0, nil
	case application != applicationID:
		return 0, errForeign
	case version > formatVersion:
		return 0, newerFormat(version)
	case version < 1:
		return 0, damaged("its format version is %d", version)
	}
	return version, nil
}

func newerFormat(version int) error {
	return fmt.Errorf("%w (format %d, and this version reads format %d); upgrade Belay", journal.ErrNewerFormat, version, formatVersion)
}

func useWAL(ctx context.Context, db *sql.DB) error {
	var mode string
	if err := db.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode); err != nil {
		return err
	}
	if mode != "wal" {
		return errNoWAL
	}
	return nil
}

// upgrade creates the tables or brings them to the present format, in one transaction.
func upgrade(ctx context.Context, db *sql.DB) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()

	// Another process may have come first.
	version, err := checkFormat(ctx, tx)
	if err != nil || version == formatVersion {
		return err
	}
	stamp := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d;", applicationID, formatVersion)
	if _, err := tx.ExecContext(ctx, strings.Join(upgrades[version:], "")+stamp); err != nil {
		return err
	}
	return tx.Commit()
}
