package sqlite

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/belay/belay/journal"
)

func (s *store) Append(ctx context.Context, batch journal.Batch) error {
	if err := batch.Validate(); err != nil {
		return err
	}
	if !s.hasEntries {
		batch.Entry = nil
	}
	return s.write(ctx, write{batch: &batch})
}

// usualRecords is the most records in a batch on the fast path. An answer and the intent of its write make two.
const usualRecords = 2

// appendUsual applies the appends of a group that can take the fast path, on which one statement
// advances the heads of all that are equally long. It returns the other writes.
func (w *writer) appendUsual(ctx context.Context, group []*write) (rest []*write, err error) {
	var serials [usualRecords + 1][]int64 // by the number of records
	taken := make(map[int64]bool, len(group))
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
		added := len(write.batch.Records)
		serials[added], taken[state.serial] = append(serials[added], state.serial), true
	}
	err = w.flush(ctx)
	for added := 1; added <= usualRecords && err == nil; added++ {
		err = w.lengthen(ctx, serials[added], added)
	}
	return rest, err
}

func (w *writer) lengthen(ctx context.Context, serials []int64, added int) error {
	switch len(serials) {
	case 0:
		return nil
	case 1: // A lone run's commit is faster without the list.
		return w.tx.exec(ctx, `UPDATE logs SET length = length + ?, updated = ? WHERE serial = ?`, added, time.Now().UnixMilli(), serials[0])
	}
	list, _ := json.Marshal(serials)
	return w.tx.exec(ctx, `UPDATE OR FAIL logs SET length = length + ?, updated = ? WHERE serial IN (SELECT value FROM json_each(?))`,
		added, time.Now().UnixMilli(), string(list))
}

// append checks a batch against its log, and stores it unless it was committed before.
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
	if err := putEntry(ctx, w.tx, state.serial, batch); err != nil {
		return err
	}
	if err := w.insertBatch(ctx, state, batch); err != nil {
		return err
	}
	return w.flush(ctx)
}

// rowsAtOnce is the most batches that one statement inserts. Sharing a statement saves
// the cost of starting one for each.
const rowsAtOnce = 16

// batchColumns is the number of values in each of those rows.
const batchColumns = 6

// batchInserts[n] inserts n+1 batches. Any failure undoes the whole transaction, so OR FAIL
// spares SQLite the copies of pages that it would keep to undo one statement.
var batchInserts = func() (inserts [rowsAtOnce]string) {
	for n := range inserts {
		inserts[n] = `INSERT OR FAIL INTO batches (log, start, stop, id, checksum, records) VALUES (?, ?, ?, ?, ?, ?)` + strings.Repeat(`, (?, ?, ?, ?, ?, ?)`, n)
	}
	return inserts
}()

// insertBatch adds the records to those that flush stores, and notes the state that they
// leave their log in.
func (w *writer) insertBatch(ctx context.Context, state logState, batch *journal.Batch) error {
	row := pack(w.packing[w.packed:w.packed], batch)
	if batch.Epoch == 0 {
		w.known.forget(batch.Log)
	} else {
		state.length, state.summary = row.stop, columnsOf(batch.Summary)
		w.known.note(batch.Log, state)
	}
	w.rows = append(w.rows, state.serial, int64(row.start), int64(row.stop), row.id, row.checksum, row.records)
	if w.packed += len(row.records); len(w.rows) < rowsAtOnce*batchColumns && w.packed < len(w.packing) {
		return nil
	}
	return w.flush(ctx)
}

// flush stores the batches that insertBatch has gathered.
func (w *writer) flush(ctx context.Context) error {
	if len(w.rows) == 0 {
		return nil
	}
	err := w.tx.exec(ctx, batchInserts[len(w.rows)/batchColumns-1], w.rows...)
	clear(w.rows)
	w.rows, w.packed = w.rows[:0], 0
	return err
}

func isRepeat(ctx context.Context, tx *transaction, serial int64, batch *journal.Batch) (repeat bool, err error) {
	err = tx.queryRow(ctx, `SELECT start = ?2 AND id = ?3 FROM batches WHERE log = ?1 AND stop > ?2 ORDER BY stop LIMIT 1`,
		serial, batch.Length, batch.ID).Scan(&repeat)
	return repeat, optional(err)
}

// advanceHead creates or updates the log's row, and returns its serial.
func advanceHead(ctx context.Context, tx *transaction, state logState, batch *journal.Batch) (int64, error) {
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
	var state logState
	remove := func(withBatches bool) error {
		return s.write(ctx, write{apply: func(ctx context.Context, tx *transaction) (err error) {
			if err := checkHeld(ctx, tx, lease); err != nil {
				return err
			}
			if state, err = s.writer.known.stateOf(ctx, tx, lease.Log); err != nil {
				return err
			}
			s.writer.known.forget(lease.Log)
			if withBatches {
				if err := tx.exec(ctx, `DELETE FROM batches WHERE log = ?`, state.serial); err != nil {
					return err
				}
				if err := deleteEntry(ctx, tx, state.serial); err != nil {
					return err
				}
			}
			return tx.exec(ctx, `DELETE FROM logs WHERE serial = ?`, state.serial)
		}})
	}
	if err := remove(true); !errors.Is(err, journal.ErrDamaged) {
		return err
	}
	// SQLite can't delete a batch that lies on a ruined page. Delete the log without its
	// batches and its entry, and then each of those that can be. No later log has this
	// serial, so nothing ever reads those that remain.
	if err := remove(false); err != nil {
		return err
	}
	_ = s.write(ctx, write{volatile: true, apply: func(ctx context.Context, tx *transaction) error { return deleteEntry(ctx, tx, state.serial) }})
	for stop := 1; stop <= state.length; stop++ {
		_ = s.write(ctx, write{volatile: stop < state.length, apply: func(ctx context.Context, tx *transaction) error {
			return tx.exec(ctx, `DELETE FROM batches WHERE log = ? AND stop = ?`, state.serial, stop)
		}})
	}
	return nil
}
