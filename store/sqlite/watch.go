package sqlite

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/belay/belay/internal/storekit"
)

// errReplaced is matched by the error of a store whose files are no longer the ones
// that it opened.
var errReplaced = errors.New("while the store was open")

// These errors are for files that were changed in place.
var (
	errRolledBack  = replaced("it was restored to an earlier state")
	errOverwritten = replaced("another program wrote over the file")
	errCut         = replaced("another program cut its -wal file short")
)

func replaced(cause string) error {
	return fmt.Errorf("%s %w, so new commits would be lost; stop every process that uses the store, "+
		"put its files back or restore a backup (first delete any -wal and -shm files), and start again", cause, errReplaced)
}

// watcher notices when the store's files are deleted, renamed or replaced. SQLite
// does not: it goes on committing to the files that it has open, although no later
// process can find those commits.
type watcher struct {
	database string
	// hasWAL is false only for a read-only copy that is not in write-ahead mode.
	hasWAL bool
	// conn stays open as long as the store. SQLite deletes the -wal and -shm files when
	// its last connection closes, and the pool may close any of the others.
	conn *sql.Conn
	// grace is how long a checkpoint by another program may take to show itself.
	grace time.Duration

	mu sync.Mutex
	// files starts with the database, which the write-ahead log follows if there is one.
	files []watchedFile
	// position is where the write-ahead log stood when the database last changed.
	position walPosition
	// steady is true if the position can't move unless the database changes too.
	steady  bool
	checked time.Time
	// failure is never cleared. Even if the files come back, another process may have
	// used the store's name or taken its leases in the meantime.
	failure error
}

type watchedFile struct {
	path string
	// link is true if the path may end in a symbolic link.
	link bool
	last fileState
}

// walPosition tells how far checkpoints have copied the write-ahead log (WAL) into
// the database.
type walPosition struct {
	// salt changes whenever the WAL starts again from its first frame.
	salt uint64
	// dataVersion stands in for the salt while the WAL is empty, and changes with each commit.
	dataVersion int64
	// copied is the number of frames that are in the database already.
	copied int64
}

// watch starts to watch an open database. The user named it by path, which leads
// to file through any symbolic links.
func watch(ctx context.Context, db *sql.DB, path, file string) (_ *watcher, err error) {
	w := &watcher{database: file, grace: 2 * time.Second}
	if w.conn, err = db.Conn(ctx); err != nil {
		return nil, err
	}
	var mode string
	err = patiently(ctx, func() error {
		// Reading the schema makes this connection open the write-ahead log.
		return w.conn.QueryRowContext(context.WithoutCancel(ctx), `SELECT journal_mode FROM pragma_journal_mode, sqlite_schema`).Scan(&mode)
	})
	files := []watchedFile{{path: file}}
	if w.hasWAL = mode == "wal"; w.hasWAL {
		files = append(files, watchedFile{path: file + "-wal"}, watchedFile{path: file + "-shm"})
	}
	if path != file {
		files = append(files, watchedFile{path: path, link: true})
	}
	for _, f := range files {
		if err == nil {
			err = w.add(f)
		}
	}
	if err == nil {
		w.position.copied = -1 // No position equals this one, so the first check only takes note.
		err = patiently(ctx, w.check)
	}
	if err != nil {
		w.conn.Close()
		return nil, err
	}
	return w, nil
}

// add makes the watcher insist that a path goes on naming the file that it names now.
func (w *watcher) add(f watchedFile) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if f.last, err = stat(f.path, f.link, f.path == w.database); err == nil {
		w.files = append(w.files, f)
	}
	return err
}

// check fails if any of the store's files is no longer the one that it opened.
func (w *watcher) check() error { return w.checkUnlessWithin(0) }

// checkUnlessWithin is like check, but trusts a check that is more recent than age.
func (w *watcher) checkUnlessWithin(age time.Duration) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure != nil || age > 0 && time.Since(w.checked) < age {
		return w.failure
	}
	err := w.compare()
	if errors.Is(err, errReplaced) {
		w.failure = err
	} else if err == nil {
		w.checked = time.Now()
	}
	return err
}

// fail makes every later check return err, and returns it too.
func (w *watcher) fail(err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failure = err
	return err
}

// close makes every later check fail.
func (w *watcher) close() error {
	_ = w.fail(storekit.ErrClosed)
	return w.conn.Close()
}

// databaseMoved reports whether the database's name now leads to another file, or to none.
func (w *watcher) databaseMoved() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.files[0].stat(false)
	return errors.Is(err, errReplaced)
}

func (w *watcher) compare() error {
	unchanged := w.steady
	for i := range w.files {
		f := &w.files[i]
		now, err := f.stat(i == 0)
		switch {
		case err != nil:
			return err
		case i == 0:
			unchanged = unchanged && now.sameContents(f.last)
		case i == 1 && w.hasWAL:
			unchanged = unchanged && now.size >= f.last.size
			f.last = now
		}
	}
	// Windows updates the modification time of an open file whenever it likes.
	if unchanged || !w.hasWAL || runtime.GOOS == "windows" {
		return nil
	}
	w.steady = false
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		err := w.explainChange()
		if !errors.Is(err, errOverwritten) && !errors.Is(err, errCut) || time.Since(start) >= w.grace {
			return err
		}
	}
}

func (a fileState) sameContents(b fileState) bool {
	return a.size == b.size && a.modified == b.modified
}

// stat returns the file's state, or an error if its path no longer leads to it.
func (f *watchedFile) stat(withTime bool) (fileState, error) {
	now, err := stat(f.path, f.link, withTime)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return now, replaced(f.path + " was deleted or moved")
	case err == nil && !now.sameFile(f.last):
		return now, replaced(f.path + " was replaced by another file")
	}
	return now, err
}

// explainChange detects a file that was overwritten in place, as cp does. SQLite writes
// to the database only in a checkpoint, so any other change is another program's. A
// checkpoint shows only once it is complete, so the caller repeats a check that fails.
func (w *watcher) explainChange() error {
	database := &w.files[0]
	before, err := database.stat(true)
	if err != nil {
		return err
	}
	position, frames, err := w.readPosition()
	if resultCode(err) != 0 && !isBusy(err) && !before.sameContents(database.last) {
		return errOverwritten // SQLite can no longer make sense of the file.
	} else if err != nil {
		return err
	}
	// Another Belay process may be in the middle of a checkpoint, or may have died there.
	due := frames >= checkpointFrames && position.copied < frames
	if !before.sameContents(database.last) && position == w.position && !due {
		return errOverwritten
	}
	after, err := database.stat(true)
	if err != nil {
		return err
	}
	if !after.sameContents(before) {
		return nil // The file is being written, so leave the verdict to the next check.
	}
	database.last, w.position = after, position
	w.steady = frames > 0 && position.copied == 0 && !due
	return nil
}

// readPosition also returns how many frames the write-ahead log has. Unlike the database
// and the -shm file, the log holds no locks that opening and closing it would drop.
func (w *watcher) readPosition() (position walPosition, frames int64, err error) {
	var busy bool
	err = w.conn.QueryRowContext(context.Background(), "PRAGMA wal_checkpoint(NOOP)").Scan(&busy, &frames, &position.copied)
	if err != nil {
		return position, 0, err
	}
	if frames == 0 {
		err = w.conn.QueryRowContext(context.Background(), "PRAGMA data_version").Scan(&position.dataVersion)
		return position, 0, err
	}
	wal, err := os.Open(w.database + "-wal")
	if err != nil {
		return position, 0, err
	}
	defer wal.Close()

	// The layout is described at https://sqlite.org/fileformat.html#the_write_ahead_log.
	const frameHeader = 24
	var header [32]byte
	if _, err := wal.ReadAt(header[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return position, 0, err
	}
	position.salt = binary.BigEndian.Uint64(header[16:])
	pageSize := int64(binary.BigEndian.Uint32(header[8:]))
	size, err := wal.Seek(0, io.SeekEnd)
	if err == nil && size < frames*(frameHeader+pageSize) {
		err = errCut
	}
	return position, frames, err
}
