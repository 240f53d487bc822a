package sqlite

import (
	"context"
	"time"

	"github.com/belay/belay/journal"
)

func (s *store) Acquire(ctx context.Context, log journal.Log) (journal.Lease, error) {
	if err := log.Validate(); err != nil {
		return journal.Lease{}, err
	}
	lease := journal.Lease{Log: log}
	err := s.write(ctx, write{
		volatile: true,
		apply:    func(ctx context.Context, tx *transaction) error { return s.grant(ctx, tx, &lease) },
		// The process that keeps the database locked may be this log's owner, frozen in mid-commit.
		whileLocked: func() error {
			found, err := s.lookUp(ctx, log)
			if err == nil {
				_, err = s.checkFree(found.owner)
			}
			return err
		},
	})
	if err != nil {
		return journal.Lease{}, err
	}
	s.writer.known.granted.Store(lease.Epoch)
	return lease, nil
}

// grant makes this store the owner of the lease's log, and fills the lease in.
func (s *store) grant(ctx context.Context, tx *transaction, lease *journal.Lease) error {
	state, err := s.writer.known.stateOf(ctx, tx, lease.Log)
	if err != nil {
		return err
	}
	if lease.Lapsed, err = s.checkFree(state.owner); err != nil {
		return err
	}
	if err := s.enroll(ctx, tx); err != nil {
		return err
	}
	state.owner = s.owners.self
	state.epoch, err = tx.insert(ctx, `REPLACE INTO leases (kind, name, owner) VALUES (?, ?, ?)`, lease.Log.Kind, lease.Log.Name, state.owner)
	s.writer.known.note(lease.Log, state)
	lease.Epoch, lease.Length, lease.Now = state.epoch, state.length, time.Now()
	return err
}

// checkFree fails with ErrHeld if a log's owner, if it has one, is alive. Otherwise it
// reports whether there is an owner whose death it can't prove.
func (s *store) checkFree(owner string) (inDoubt bool, err error) {
	if owner == "" {
		return false, nil
	}
	state, err := s.owners.probe(owner)
	if err == nil && state == alive {
		err = journal.ErrHeld
	}
	return state == vanished, err
}

// enroll creates this store's lock file before its first lease, and clears away the
// leases and files of dead owners. Every process does this inside a write transaction,
// so none can see a new file before it is locked and mistake its owner for dead.
func (s *store) enroll(ctx context.Context, tx *transaction) error {
	if s.owners.lock != nil {
		return nil
	}
	for _, owner := range s.owners.listDead() {
		if err := tx.exec(ctx, `DELETE FROM leases WHERE owner = ?`, owner); err != nil {
			return err
		}
		s.writer.known.forgetAll()
		s.owners.forget(owner)
	}
	if err := s.owners.enroll(); err != nil {
		return err
	}
	if err := s.watcher.add(watchedFile{path: s.owners.lock.Path()}); err != nil {
		return s.watcher.fail(replaced("its lock file was lost"))
	}
	return nil
}

// resign ends this store's leases. If any lease still names the store, its unlocked
// file is kept, because that file proves to others that the owner is gone.
func (s *store) resign() error {
	if s.owners.lock == nil {
		return nil
	}
	var named bool
	err := s.writer.tx.queryRow(context.Background(), `SELECT EXISTS (SELECT 1 FROM leases WHERE owner = ?)`, s.owners.self).Scan(&named)
	if err == nil && !named {
		defer s.owners.forget(s.owners.self)
	}
	return s.owners.lock.Unlock()
}

// Renew writes nothing, because a lease lasts as long as its process.
func (s *store) Renew(ctx context.Context, lease journal.Lease) (length int, err error) {
	switch found, err := s.lookUp(ctx, lease.Log); {
	case err != nil:
		return 0, err
	case found.epoch == 0 || found.epoch != lease.Epoch:
		return 0, explain(s.path, journal.ErrFenced)
	default:
		return found.head.Length, nil
	}
}

// checkHeld fails with ErrFenced unless the lease is the log's.
func checkHeld(ctx context.Context, tx *transaction, lease journal.Lease) error {
	var held bool
	err := tx.queryRow(ctx, `SELECT count(*) FROM leases WHERE epoch = ? AND kind = ? AND name = ?`, lease.Epoch, lease.Log.Kind, lease.Log.Name).Scan(&held)
	if err == nil && !held {
		return journal.ErrFenced
	}
	return err
}

func (s *store) Release(ctx context.Context, lease journal.Lease) error {
	return s.write(ctx, write{volatile: true, apply: func(ctx context.Context, tx *transaction) error {
		s.writer.known.forget(lease.Log)
		return tx.exec(ctx, `DELETE FROM leases WHERE epoch = ? AND kind = ? AND name = ?`, lease.Epoch, lease.Log.Kind, lease.Log.Name)
	}})
}

// Held serves [journal.Held].
func (s *store) Held(ctx context.Context, log journal.Log) (bool, error) {
	if err := log.Validate(); err != nil {
		return false, err
	}
	found, err := s.lookUp(ctx, log)
	if err != nil || found.owner == "" {
		return false, err
	}
	state, err := s.owners.probe(found.owner)
	return state == alive, explain(s.path, err)
}
