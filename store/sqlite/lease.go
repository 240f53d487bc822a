package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/belay/belay/journal"
)

func (s *store) Acquire(ctx context.Context, log journal.Log) (journal.Lease, error) {
	if err := log.Validate(); err != nil {
		return journal.Lease{}, err
	}
	// Those who wait for a lease poll, so they must get their answer by reading.
	err := s.read(ctx, func() error {
		_, err := s.checkFree(ctx, s.reads, log)
		return err
	})
	if err != nil {
		return journal.Lease{}, err
	}

	lease := journal.Lease{Log: log}
	err = s.write(ctx, write{volatile: true, apply: func(ctx context.Context, tx *statements) (err error) {
		if lease.Lapsed, err = s.checkFree(ctx, tx, log); err != nil {
			return err
		}
		if err := s.enroll(ctx, tx); err != nil {
			return err
		}
		lease.Now = time.Now()
		lease.Epoch, err = tx.insert(ctx, `REPLACE INTO leases (kind, name, owner) VALUES (?, ?, ?)`, log.Kind, log.Name, s.owners.self)
		return err
	}})
	if err != nil {
		return journal.Lease{}, err
	}
	return lease, nil
}

// checkFree fails with ErrHeld if the log has a live owner. Otherwise it reports
// whether there is an owner whose death it can't prove.
func (s *store) checkFree(ctx context.Context, db *statements, log journal.Log) (inDoubt bool, err error) {
	var owner string
	if err := db.queryRow(ctx, `SELECT owner FROM leases WHERE kind = ? AND name = ?`, log.Kind, log.Name).Scan(&owner); err != nil {
		return false, optional(err)
	}
	state, err := s.owners.probe(owner)
	if err == nil && state == alive {
		err = journal.ErrHeld
	}
	return state == vanished, err
}

// enroll makes sure that this store has its lock file, and on that occasion
// clears away dead owners. Every process does this inside a transaction, so none
// can see a new file before it is locked and take it for dead.
func (s *store) enroll(ctx context.Context, tx *statements) error {
	if s.owners.enrolled() {
		return nil
	}
	for _, owner := range s.owners.listDead() {
		if err := tx.exec(ctx, `DELETE FROM leases WHERE owner = ?`, owner); err != nil {
			return err
		}
		s.owners.forget(owner)
	}
	return s.owners.enroll()
}

// resign ends this store's leases. While any row names it, its unlocked file
// stays as the proof that it is gone.
func (s *store) resign() error {
	if s.owners.lock == nil {
		return nil
	}
	var named bool
	err := s.writer.tx.queryRow(context.Background(), `SELECT EXISTS (SELECT 1 FROM leases WHERE owner = ?)`, s.owners.self).Scan(&named)
	if err == nil && !named {
		defer s.owners.forget(s.owners.self)
	}
	return s.owners.unlock()
}

func (s *store) Renew(ctx context.Context, lease journal.Lease) (length int, err error) {
	err = s.read(ctx, func() (err error) {
		length, err = leasedLength(ctx, s.reads, lease)
		return err
	})
	return length, err
}

// leasedLength returns the length of the leased log, or fails with ErrFenced.
func leasedLength(ctx context.Context, db *statements, lease journal.Lease) (length int, err error) {
	err = db.queryRow(ctx, `
		SELECT ifnull(length, 0) FROM leases LEFT JOIN logs USING (kind, name)
		WHERE epoch = ? AND leases.kind = ? AND leases.name = ?`, lease.Epoch, lease.Log.Kind, lease.Log.Name).Scan(&length)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, journal.ErrFenced
	}
	return length, err
}

func (s *store) Release(ctx context.Context, lease journal.Lease) error {
	return s.write(ctx, write{volatile: true, apply: func(ctx context.Context, tx *statements) error {
		return tx.exec(ctx, `DELETE FROM leases WHERE epoch = ? AND kind = ? AND name = ?`, lease.Epoch, lease.Log.Kind, lease.Log.Name)
	}})
}
