package sqlite

import (
	"context"
	"database/sql"
	"time"

	"github.com/belay/belay/journal"
)

func (s *store) Append(ctx context.Context, batch journal.Batch) error {
	if err := batch.Validate(); err != nil {
		return err
	}
	return s.write(ctx, write{apply: func(ctx context.Context, _ *statements) error { return s.writer.append(ctx, batch) }})
}

func (w *writer) append(ctx context.Context, batch journal.Batch) error {
	row := pack(w.packing[:0], batch)
	serial, err := w.advanceKnown(ctx, batch, row.stop)
	if err == nil && serial == 0 {
		serial, err = advance(ctx, w.tx, batch, row)
	}
	if err != nil || serial == 0 {
		return err
	}
	if batch.Epoch != 0 {
		w.known[batch.Epoch] = knownHead{batch.Log, serial, row.stop, batch.Summary}
	}
	return w.tx.exec(ctx, `INSERT INTO batches (log, start, stop, id, checksum, records) VALUES (?, ?, ?, ?, ?, ?)`,
		serial, row.start, row.stop, row.id, row.checksum, row.records)
}

// knownHead is a log's head as its owner's last append left it. Only an append
// changes a head, so it holds for as long as the log has that serial and length.
type knownHead struct {
	log     journal.Log
	serial  int64
	length  int
	summary journal.Summary
}

// advanceKnown is [advance] in one statement, for the usual append: an owner's, which
// follows its last and keeps the summary. For any other it returns zero.
func (w *writer) advanceKnown(ctx context.Context, batch journal.Batch, length int) (serial int64, err error) {
	known := w.known[batch.Epoch]
	if known.serial == 0 || known != (knownHead{batch.Log, known.serial, batch.Length, batch.Summary}) {
		return 0, nil
	}
	changed, err := w.tx.update(ctx, `
		UPDATE logs SET length = ?, updated = ?
		WHERE serial = ? AND length = ? AND EXISTS (SELECT 1 FROM leases WHERE epoch = ?)`,
		length, time.Now().UnixMilli(), known.serial, known.length, batch.Epoch)
	if changed == 0 {
		return 0, err
	}
	return known.serial, err
}

// advance checks a batch, moves its log's head past it, and returns the log's
// serial; or zero, if the batch has been committed before.
func advance(ctx context.Context, tx *statements, batch journal.Batch, row batchRow) (serial int64, err error) {
	state, err := stateBefore(ctx, tx, batch)
	if err != nil {
		return 0, err
	}
	if batch.Length < state.length {
		if repeat, err := isRepeat(ctx, tx, state.serial, row); err != nil || repeat {
			return 0, err
		}
	}
	switch {
	case batch.Epoch != 0 && batch.Epoch != state.epoch:
		return 0, journal.ErrFenced
	case batch.Length != state.length:
		return 0, journal.ErrConflict
	}
	return advanceHead(ctx, tx, state, batch, row.stop)
}

// logState is what an append must know. It is zero for a log that neither exists
// nor has a lease.
type logState struct {
	serial      int64
	length      int
	epoch       int64
	sameSummary bool
}

func stateBefore(ctx context.Context, tx *statements, batch journal.Batch) (state logState, err error) {
	err = tx.queryRow(ctx, `
		SELECT
			ifnull(serial, 0) AS serial,
			ifnull(length, 0) AS length,
			ifnull(epoch, 0) AS epoch,
			(status, label, wake) IS (?3, ?4, ?5) AS same
		FROM (SELECT 1)
		LEFT JOIN logs ON logs.kind = ?1 AND logs.name = ?2
		LEFT JOIN leases ON leases.kind = ?1 AND leases.name = ?2`,
		batch.Log.Kind, batch.Log.Name, batch.Summary.Status, batch.Summary.Label, wakeColumn(batch.Summary.Wake),
	).Scan(&state.serial, &state.length, &state.epoch, &state.sameSummary)
	return state, err
}

func isRepeat(ctx context.Context, tx *statements, serial int64, row batchRow) (repeat bool, err error) {
	err = tx.queryRow(ctx, `SELECT start = ?2 AND id = ?3 FROM batches WHERE log = ?1 AND stop > ?2 ORDER BY stop LIMIT 1`,
		serial, row.start, row.id).Scan(&repeat)
	return repeat, optional(err)
}

// advanceHead creates or updates the log's row, and returns its serial.
func advanceHead(ctx context.Context, tx *statements, state logState, batch journal.Batch, length int) (int64, error) {
	now, summary := time.Now().UnixMilli(), batch.Summary
	switch {
	case state.serial == 0:
		return tx.insert(ctx, `
			INSERT INTO logs (kind, name, status, label, wake, length, created, updated)
			VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7)`,
			batch.Log.Kind, batch.Log.Name, summary.Status, summary.Label, wakeColumn(summary.Wake), length, now)
	case state.sameSummary:
		// SQLite rewrites the indexes of a column that is set, even to the same value.
		return state.serial, tx.exec(ctx, `UPDATE logs SET length = ?, updated = ? WHERE serial = ?`,
			length, now, state.serial)
	default:
		return state.serial, tx.exec(ctx, `UPDATE logs SET status = ?, label = ?, wake = ?, length = ?, updated = ? WHERE serial = ?`,
			summary.Status, summary.Label, wakeColumn(summary.Wake), length, now, state.serial)
	}
}

func wakeColumn(wake time.Time) sql.NullInt64 {
	return sql.NullInt64{Int64: wake.UnixMilli(), Valid: !wake.IsZero()}
}

func (s *store) Delete(ctx context.Context, lease journal.Lease) error {
	return s.write(ctx, write{apply: func(ctx context.Context, tx *statements) error {
		if err := checkHeld(ctx, tx, lease); err != nil {
			return err
		}
		log := lease.Log
		err := tx.exec(ctx, `DELETE FROM batches WHERE log = (SELECT serial FROM logs WHERE kind = ? AND name = ?)`, log.Kind, log.Name)
		if err != nil {
			return err
		}
		return tx.exec(ctx, `DELETE FROM logs WHERE kind = ? AND name = ?`, log.Kind, log.Name)
	}})
}
