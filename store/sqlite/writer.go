package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/journal"
)

// write is one change to the database.
type write struct {
	// batch is set for an append, and apply for any other change.
	batch *journal.Batch
	// apply may refuse with ErrFenced, ErrConflict or ErrHeld before it has
	// changed anything. Any other error undoes the whole group.
	apply func(ctx context.Context, tx *transaction) error
	// whileLocked, if set, is called each time that another process keeps the write out.
	// An error from it ends the wait.
	whileLocked func() error
	// volatile marks a change that needs no sync, such as a lease, whose owner would
	// not survive a power cut either. The next sync covers it all the same.
	volatile bool
	// refusal is ErrFenced, ErrConflict or ErrHeld if the change was refused.
	refusal error
	// failure is set if this write failed where others of its group may not have.
	failure error
}

// checkpointFrames is the length, in pages, at which a commit copies the write-ahead log
// into the database.
const checkpointFrames = 4000

// writer is the one connection that writes. Only the committer uses it.
type writer struct {
	db       *sql.DB
	watcher  *watcher
	tx       *transaction // nil until the first write
	volatile bool         // the connection is set not to sync
	known    known
	// rows holds the values of the batches that are about to be inserted. Their records are
	// packed into the first bytes of packing, as far as they fit.
	rows    []any
	packing [64 << 10]byte
	packed  int
}

// commit applies a group of writes, and succeeds only if the store's files are still
// in place afterwards. Damage fails only the writes that meet it.
func (w *writer) commit(group []*write) error {
	// Checking first keeps a commit out of files that are known to be wrong. They can still change
	// while it lasts, so the check after the previous commit will do if that is about as recent.
	if err := w.watcher.checkUnlessWithin(250 * time.Microsecond); err != nil {
		return err
	}
	err := w.commitTogether(group)
	if len(group) > 1 && isDamage(err) {
		for i, write := range group {
			write.failure = w.commitTogether(group[i : i+1])
		}
		err = nil
	}
	if errors.Is(err, errReplaced) {
		return w.watcher.fail(err)
	}
	// The commit must not be repeated, so a check that finds the database locked waits here.
	return cmp.Or(patiently(context.Background(), w.watcher.check), err)
}

// commitTogether applies a group of writes in one transaction.
func (w *writer) commitTogether(group []*write) error {
	// The transaction is shared, so no caller's context may interrupt it.
	ctx := context.Background()
	if err := w.connect(ctx); err != nil {
		return err
	}
	if err := w.chooseSync(ctx, group); err != nil {
		return err
	}
	err := w.transact(ctx, group)
	if err != nil {
		w.known.forgetAll()
		_ = w.tx.exec(ctx, "ROLLBACK") // After some errors there is nothing left to roll back.
	}
	return err
}

func (w *writer) transact(ctx context.Context, group []*write) error {
	if err := w.tx.exec(ctx, "BEGIN IMMEDIATE"); err != nil {
		return err
	}
	if err := w.known.review(ctx, w.tx); err != nil {
		return err
	}
	// The writes of a group are concurrent, so any order will do.
	rest, err := w.appendUsual(ctx, group)
	if err != nil {
		return err
	}
	for _, write := range rest {
		if write.batch != nil {
			err = w.append(ctx, write.batch)
		} else {
			err = write.apply(ctx, w.tx)
		}
		if err != nil && !isRefusal(err) {
			return err
		}
		write.refusal = err
	}
	if err := w.tx.exec(ctx, "COMMIT"); err != nil {
		return err
	}
	w.known.noteCommit(w.tx)
	return nil
}

func isRefusal(err error) bool {
	return errors.Is(err, journal.ErrFenced) || errors.Is(err, journal.ErrConflict) || errors.Is(err, journal.ErrHeld)
}

func (w *writer) connect(ctx context.Context) error {
	if w.tx != nil {
		return nil
	}
	conn, err := w.db.Conn(ctx)
	if err != nil {
		return err
	}
	// The page cache is large enough for the largest group of ordinary appends. The write-ahead
	// log holds several such groups between checkpoints, and shrinks again after a huge commit.
	settings := fmt.Sprintf("PRAGMA wal_autocheckpoint = %d; PRAGMA cache_size = -16384; PRAGMA journal_size_limit = 67108864", checkpointFrames)
	if _, err := conn.ExecContext(ctx, settings); err != nil {
		conn.Close()
		return err
	}
	w.tx = newTransaction(conn)
	return nil
}

// chooseSync makes the next commit sync unless the whole group is volatile.
func (w *writer) chooseSync(ctx context.Context, group []*write) error {
	volatile := !slices.ContainsFunc(group, func(write *write) bool { return !write.volatile })
	if volatile == w.volatile {
		return nil
	}
	pragma := "PRAGMA synchronous = FULL"
	if volatile {
		pragma = "PRAGMA synchronous = NORMAL"
	}
	// This pragma acts when it is prepared, so it can't be kept for reuse.
	if _, err := w.tx.conn.ExecContext(ctx, pragma); err != nil {
		return err
	}
	w.volatile = volatile
	return nil
}

func (w *writer) close() error {
	if w.tx == nil {
		return nil
	}
	if w.watcher.databaseMoved() {
		w.emptyWAL()
	}
	return w.tx.close()
}

// emptyWAL copies the write-ahead log into a database that has been moved away. SQLite
// would leave the log behind, and later apply it to whichever file has taken the name.
// If another connection has committed meanwhile, the log may already belong to that
// file, and is left alone.
func (w *writer) emptyWAL() {
	ctx := context.Background()
	var version int64
	if err := w.tx.queryRow(ctx, "PRAGMA data_version").Scan(&version); err == nil && version == w.known.dataVersion {
		_, _ = w.tx.conn.ExecContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)") // If this fails, the log stays as it is.
	}
}
