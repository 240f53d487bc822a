package sqlite

import (
	"context"
	"database/sql"

	"github.com/belay/belay/journal"
)

// logState is what an append must know. It is zero for a log that neither exists
// nor has a lease.
type logState struct {
	serial  int64
	length  int
	epoch   int64
	summary summaryColumns
}

// summaryColumns is a summary as it is stored.
type summaryColumns struct {
	status, label string
	wake          sql.NullInt64
}

func columnsOf(s journal.Summary) summaryColumns {
	columns := summaryColumns{status: s.Status, label: s.Label}
	if !s.Wake.IsZero() {
		columns.wake = sql.NullInt64{Int64: s.Wake.UnixMilli(), Valid: true}
	}
	return columns
}

// known spares the writer from reading a log's state before each append. It has the logs
// that were last changed by their owners, through this connection. So every other change
// of a log must forget it, and a rollback or another connection's commit all of them.
type known struct {
	states map[journal.Log]logState
	// dataVersion changes when another connection commits.
	dataVersion int64
}

func (k *known) note(log journal.Log, state logState) { k.states[log] = state }
func (k *known) forget(log journal.Log)               { delete(k.states, log) }
func (k *known) forgetAll()                           { clear(k.states) }

// review comes first in each transaction, during which no other connection can write.
// One that has written before may have been a later version, which upgraded the file.
func (k *known) review(ctx context.Context, tx *statements) error {
	var version int64
	if err := tx.queryRow(ctx, "PRAGMA data_version").Scan(&version); err != nil || version == k.dataVersion {
		return err
	}
	k.forgetAll()
	var format int
	if err := tx.queryRow(ctx, "PRAGMA user_version").Scan(&format); err != nil {
		return err
	}
	if format > formatVersion {
		return newerFormat(format)
	}
	k.dataVersion = version
	return nil
}

// stateOf returns a log's state in the transaction.
func (k *known) stateOf(ctx context.Context, tx *statements, log journal.Log) (state logState, err error) {
	if state, ok := k.states[log]; ok {
		return state, nil
	}
	err = tx.queryRow(ctx, `
		SELECT ifnull(serial, 0), ifnull(length, 0), ifnull(epoch, 0), ifnull(status, ''), ifnull(label, ''), wake
		FROM (SELECT 1)
		LEFT JOIN logs ON logs.kind = ?1 AND logs.name = ?2
		LEFT JOIN leases ON leases.kind = ?1 AND leases.name = ?2`, log.Kind, log.Name,
	).Scan(&state.serial, &state.length, &state.epoch, &state.summary.status, &state.summary.label, &state.summary.wake)
	return state, err
}

// usual reports whether a batch is one record from the owner of a known log, which
// follows its last and keeps the summary.
func (k *known) usual(batch *journal.Batch) (logState, bool) {
	if batch == nil || len(batch.Records) != 1 {
		return logState{}, false
	}
	state := k.states[batch.Log]
	return state, state.serial != 0 && batch.Epoch == state.epoch && batch.Length == state.length && columnsOf(batch.Summary) == state.summary
}
