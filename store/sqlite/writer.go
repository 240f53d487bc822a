package sqlite

import (
	"context"
	"database/sql"
	"errors"

	"github.com/belay/belay/journal"
)

// write is one change to the database.
type write struct {
	// batch is set for an append, and apply for any other change.
	batch *journal.Batch
	// apply may refuse with ErrFenced, ErrConflict or ErrHeld before it has
	// changed anything. Any other error undoes the whole group.
	apply func(ctx context.Context, tx *statements) error
	// volatile marks a change that needs no sync because a power cut makes it
	// moot, as it does a lease. The next sync covers it all the same.
	volatile bool
	refusal  error
}

// writer is the one connection that writes. Only the committer uses it.
type writer struct {
	db       *sql.DB
	conn     *sql.Conn // nil until the first write
	tx       *statements
	volatile bool // the connection is set not to sync
	known    known
	// packing is room for one batch after another.
	packing [16 << 10]byte
}

// commit applies a group of writes in one transaction.
func (w *writer) commit(group []*write) error {
	// No caller's context may interrupt what others share.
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
	return w.tx.exec(ctx, "COMMIT")
}

func isRefusal(err error) bool {
	return errors.Is(err, journal.ErrFenced) || errors.Is(err, journal.ErrConflict) || errors.Is(err, journal.ErrHeld)
}

func (w *writer) connect(ctx context.Context) error {
	if w.conn != nil {
		return nil
	}
	conn, err := w.db.Conn(ctx)
	if err != nil {
		return err
	}
	// The cache holds the largest group of ordinary appends without spilling. The
	// write-ahead log holds several before a checkpoint, and shrinks again after a huge one.
	if _, err := conn.ExecContext(ctx, "PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -16384; PRAGMA journal_size_limit = 67108864"); err != nil {
		conn.Close()
		return err
	}
	w.conn, w.tx = conn, &statements{on: conn}
	return nil
}

// chooseSync makes the next commit sync unless the whole group is volatile.
func (w *writer) chooseSync(ctx context.Context, group []*write) error {
	volatile := true
	for _, write := range group {
		volatile = volatile && write.volatile
	}
	if volatile == w.volatile {
		return nil
	}
	pragma := "PRAGMA synchronous = FULL"
	if volatile {
		pragma = "PRAGMA synchronous = NORMAL"
	}
	// This pragma acts when it is prepared, so it can't be kept for reuse.
	if _, err := w.conn.ExecContext(ctx, pragma); err != nil {
		return err
	}
	w.volatile = volatile
	return nil
}

func (w *writer) close() error {
	if w.conn == nil {
		return nil
	}
	return errors.Join(w.tx.close(), w.conn.Close())
}
