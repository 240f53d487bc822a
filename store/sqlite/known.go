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

// stateOf returns a log's state in the transaction.
func (w *writer) stateOf(ctx context.Context, log journal.Log) (state logState, err error) {
	if state, ok := w.known[log]; ok {
		return state, nil
	}
	err = w.tx.queryRow(ctx, `
		SELECT ifnull(serial, 0), ifnull(length, 0), ifnull(epoch, 0), ifnull(status, ''), ifnull(label, ''), wake
		FROM (SELECT 1)
		LEFT JOIN logs ON logs.kind = ?1 AND logs.name = ?2
		LEFT JOIN leases ON leases.kind = ?1 AND leases.name = ?2`, log.Kind, log.Name,
	).Scan(&state.serial, &state.length, &state.epoch, &state.summary.status, &state.summary.label, &state.summary.wake)
	return state, err
}

// forgetIfOthersWrote makes sure that what is known still holds. It comes first in
// each transaction, during which no other connection can write.
func (w *writer) forgetIfOthersWrote(ctx context.Context) error {
	var version int64
	err := w.tx.queryRow(ctx, "PRAGMA data_version").Scan(&version)
	if version != w.dataVersion {
		clear(w.known)
		w.dataVersion = version
	}
	return err
}
