package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

var (
	errFolder      = errors.New("it is a folder; name a file in it, such as belay.db")
	errForeign     = errors.New("the file is not a Belay store, and was left as it is; choose another path")
	errNotDatabase = errors.New("the file is damaged or is not a Belay store, and was left as it is; restore it from a backup, or choose another path")
	errNoWAL       = errors.New("its file system can't hold a write-ahead log; choose a path on a local disk")
)

func damaged(format string, args ...any) error {
	return storekit.Damaged(fmt.Errorf("the file is damaged (%w); keep a copy of it, and restore it from a backup", fmt.Errorf(format, args...)))
}

// errIndex reports that the index by name disagrees with the rest of the file about a log.
func errIndex(log journal.Log) error {
	return storekit.Damaged(fmt.Errorf("the file is damaged (its index by name is wrong about %s %q); stop every process that uses it, "+
		"keep a copy of it, and run REINDEX on it with sqlite3; if the error stays, restore it from a backup", log.Kind, log.Name))
}

// isDamage reports whether an error, which need not have been explained yet, is due to damage.
func isDamage(err error) bool {
	return err != nil && errors.Is(withFix(err), journal.ErrDamaged)
}

// explain adds the file's name to an error, and the way to fix it.
func explain(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store %s: %w", path, withFix(err))
}

func withFix(err error) error {
	var pathErr *fs.PathError
	switch code := resultCode(err); {
	case errors.Is(err, journal.ErrDamaged):
		return err
	case isBusy(err):
		return fmt.Errorf("%w: another process has kept it locked for %v; continue or end that process", journal.ErrUnavailable, patience)
	case code == sqlite3.SQLITE_NOTADB:
		return errNotDatabase
	case code == sqlite3.SQLITE_CORRUPT, code == sqlite3.SQLITE_CONSTRAINT, code == sqlite3.SQLITE_ERROR:
		// The statements are fixed and check before they write, so only a
		// changed schema or a broken index makes them fail.
		return damaged("%w", err)
	case code == sqlite3.SQLITE_FULL, errors.Is(err, syscall.ENOSPC):
		return fmt.Errorf("the disk is full (%w); free some space and try again", err)
	case code == sqlite3.SQLITE_IOERR:
		return fmt.Errorf("the disk is full or failing (%w); check its free space, quota and file size limit, and try again", err)
	case code == sqlite3.SQLITE_READONLY:
		return fmt.Errorf("it is read-only (%w); give this user write access to the file, its folder and any -wal and -shm files", err)
	case code == sqlite3.SQLITE_CANTOPEN, code == sqlite3.SQLITE_PERM:
		return fmt.Errorf("it can't be opened (%w); check that this user may read and write the file and its folder", err)
	case errors.As(err, &pathErr):
		return fmt.Errorf("%w; choose a path in a folder that this user may write to", err)
	}
	return err
}

// resultCode returns SQLite's primary result code, or zero for other errors.
func resultCode(err error) int {
	if sqliteErr, ok := errors.AsType[*sqlite.Error](err); ok {
		return sqliteErr.Code() & 0xff
	}
	return 0
}

func isBusy(err error) bool {
	code := resultCode(err)
	return code == sqlite3.SQLITE_BUSY || code == sqlite3.SQLITE_PROTOCOL
}

// patience is how long another process may keep the database locked before it
// counts as unavailable.
const patience = 30 * time.Second

// patiently repeats an operation that found the database locked, and so did
// nothing. SQLite's own wait won't do: it polls too seldom to get a turn beside a
// busy writer, and it does not cover the change to write-ahead logging.
func patiently(ctx context.Context, operation func() error) error {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := operation(); !isBusy(err) || time.Since(start) > patience {
			return err
		}
	}
}
