// Package sqlite keeps journals in a SQLite file, which any number of processes
// on one machine may share.
//
// An append is synced before it returns, and concurrent appends share one sync.
// A lease lasts as long as its owner's process, as told by a lock that the
// operating system holds, so the file must be on a local disk.
package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"sync"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

type store struct {
	path      string
	db        *sql.DB
	reads     *statements
	queries   lookupQueries
	watcher   *watcher
	writer    *writer
	committer *storekit.Committer[*write]
	lookups   *storekit.Committer[[]*lookup]
	owners    *owners
	closing   sync.Once
	// hasEntries is set if the file has the table that searches use.
	hasEntries bool
}

// Open opens the store at path, which is a file's name and never a URI. It
// creates the file and its folders if need be, readable only by their owner.
//
// A file from a later version of Belay is refused with
// [journal.ErrNewerFormat]. That file, like one that is not a store at all, is
// left as it was. A file from an earlier version is upgraded.
//
// If the store's files are deleted, renamed or replaced while it is open, every
// later call fails, and the store must be opened again.
func Open(ctx context.Context, path string) (journal.Store, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if path == "" {
		return nil, errors.New("the SQLite store has no path; name a file, such as .belay/belay.db")
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, explain(path, err)
	}
	file, err := ensureFile(absolute)
	if err != nil {
		return nil, explain(path, err)
	}
	db, version, err := openDatabase(ctx, file)
	if err != nil {
		return nil, explain(file, err)
	}
	hasEntries := version == formatVersion && ensureEntries(ctx, db)
	watcher, err := watch(ctx, db, absolute, file)
	if err != nil {
		db.Close()
		return nil, explain(file, err)
	}
	queries := lookupQueriesFor(version)
	w := &writer{db: db, watcher: watcher, known: known{states: map[journal.Log]logState{}, query: queries.state}}
	s := &store{
		path:      file,
		db:        db,
		reads:     &statements{on: db},
		queries:   queries,
		watcher:   watcher,
		writer:    w,
		committer: storekit.NewCommitter(w.commit),
		owners:    newOwners(file),

		hasEntries: hasEntries,
	}
	s.lookups = storekit.NewCommitter(func(group [][]*lookup) error { return s.answer(slices.Concat(group...)) })
	return s, nil
}

func (s *store) Close() (err error) {
	s.closing.Do(func() {
		// Writing stops first: once the lock is gone, others take the leases.
		s.committer.Close()
		s.lookups.Close()
		err = explain(s.path, errors.Join(s.resign(), s.writer.close(), s.watcher.close(), s.reads.close(), s.db.Close()))
	})
	return err
}

// read runs a function that only reads, and that may be run again.
func (s *store) read(ctx context.Context, query func() error) error {
	return explain(s.path, patiently(ctx, func() error {
		if err := s.watcher.check(); err != nil {
			return err
		}
		return query()
	}))
}

// write applies a change in a transaction that it may share with others.
func (s *store) write(ctx context.Context, w write) error {
	err := patiently(ctx, func() error {
		w.failure = nil
		err := s.committer.Commit(ctx, &w)
		if err = cmp.Or(err, w.failure); w.whileLocked != nil && isBusy(err) {
			return cmp.Or(w.whileLocked(), err)
		}
		return err
	})
	if err != nil {
		return explain(s.path, err)
	}
	return w.refusal
}
