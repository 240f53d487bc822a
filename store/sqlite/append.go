package sqlite

import (
	"context"
	"encoding/json"
	"time"

	"github.com/belay/belay/journal"
)

func (s *store) Append(ctx context.Context, batch journal.Batch) error {
	if err := batch.Validate(); err != nil {
		return err
	}
	return s.write(ctx, write{batch: &batch})
}

// appendUsual makes the usual appends of a group, whose heads one statement can
// advance. It returns the other writes.
func (w *writer) appendUsual(ctx context.Context, group []*write) (rest []*write, err error) {
	serials, taken := make([]int64, 0, len(group)), make(map[int64]bool, len(group))
	for _, write := range group {
		state, usual := w.known.usual(write.batch)
		if !usual || taken[state.serial] {
			rest = append(rest, write)
			continue
		}
		if err := w.insertBatch(ctx, state, write.batch); err != nil {
			return nil, err
		}
		write.refusal = nil // It may be left from a group that was rolled back.
		serials, taken[state.serial] = append(serials, state.serial), true
	}
	if len(serials) == 0 {
		return rest, nil
	}
	list, _ := json.Marshal(serials)
	return rest, w.tx.exec(ctx, `UPDATE logs SET length = length + 1, updated = ? WHERE serial IN (SELECT value FROM json_each(?))`,
		time.Now().UnixMilli(), string(list))
}

// append checks any batch, and makes it unless it has been committed before.
func (w *writer) append(ctx context.Context, batch *journal.Batch) error {
	state, err := w.known.stateOf(ctx, w.tx, batch.Log)
	if err != nil {
		return err
	}
	if batch.Length < state.length {
		if repeat, err := isRepeat(ctx, w.tx, state.serial, batch); err != nil || repeat {
			return err
		}
	}
	switch {
	case batch.Epoch != 0 && batch.Epoch != state.epoch:
		return journal.ErrFenced
	case batch.Length != state.length:
		return journal.ErrConflict
	}
	if state.serial, err = advanceHead(ctx, w.tx, state, batch); err != nil {
		return err
	}
	return w.insertBatch(ctx, state, batch)
}

// insertBatch stores the records, and notes the state that they leave their log in.
func (w *writer) insertBatch(ctx context.Context, state logState, batch *journal.Batch) error {
	row := pack(w.packing[:0], batch)
	if batch.Epoch == 0 {
		w.known.forget(batch.Log)
	} else {
		w.known.note(batch.Log, logState{serial: state.serial, length: row.stop, epoch: batch.Epoch, summary: columnsOf(batch.Summary)})
	}
	return w.tx.exec(ctx, `INSERT INTO batches (log, start, stop, id, checksum, records) VALUES (?, ?, ?, ?, ?, ?)`,
		state.serial, row.start, row.stop, row.id, row.checksum, row.records)
}

func isRepeat(ctx context.Context, tx *statements, serial int64, batch *journal.Batch) (repeat bool, err error) {
	err = tx.queryRow(ctx, `SELECT start = ?2 AND id = ?3 FROM batches WHERE log = ?1 AND stop > ?2 ORDER BY stop LIMIT 1`,
		serial, batch.Length, batch.ID).Scan(&repeat)
	return repeat, optional(err)
}

// advanceHead creates or updates the log's row, and returns its serial.
func advanceHead(ctx context.Context, tx *statements, state logState, batch *journal.Batch) (int64, error) {
	now, length, summary := time.Now().UnixMilli(), batch.Length+len(batch.Records), columnsOf(batch.Summary)
	switch {
	case state.serial == 0:
		return tx.insert(ctx, `
			INSERT INTO logs (kind, name, status, label, wake, length, created, updated)
			VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7)`,
			batch.Log.Kind, batch.Log.Name, summary.status, summary.label, summary.wake, length, now)
	case state.summary == summary:
		// SQLite rewrites the indexes of a column that is set, even to the same value.
		return state.serial, tx.exec(ctx, `UPDATE logs SET length = ?, updated = ? WHERE serial = ?`,
			length, now, state.serial)
	default:
		return state.serial, tx.exec(ctx, `UPDATE logs SET status = ?, label = ?, wake = ?, length = ?, updated = ? WHERE serial = ?`,
			summary.status, summary.label, summary.wake, length, now, state.serial)
	}
}

func (s *store) Delete(ctx context.Context, lease journal.Lease) error {
	return s.write(ctx, write{apply: func(ctx context.Context, tx *statements) error {
		if err := checkHeld(ctx, tx, lease); err != nil {
			return err
		}
		log := lease.Log
		s.writer.known.forget(log)
		err := tx.exec(ctx, `DELETE FROM batches WHERE log = (SELECT serial FROM logs WHERE kind = ? AND name = ?)`, log.Kind, log.Name)
		if err != nil {
			return err
		}
		return tx.exec(ctx, `DELETE FROM logs WHERE kind = ? AND name = ?`, log.Kind, log.Name)
	}})
}
