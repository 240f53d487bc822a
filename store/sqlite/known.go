package sqlite

import (
	"context"
	"database/sql"
	"sync/atomic"

	"github.com/belay/belay/journal"
)

// logState is what an append or a new lease must know. It is zero for a log that neither exists
// nor has a lease.
type logState struct {
	serial  int64
	length  int
	epoch   int64
	owner   string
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

// known is a cache that saves the writer from reading a log's state before each append.
// It holds the logs that their owners last changed through this connection. Any other
// change to a log must drop its entry. A rollback, or a commit by another connection,
// must drop all entries.
type known struct {
	states map[journal.Log]logState
	// query reads the state of a log that is not in the cache.
	query string
	// dataVersion changes when another connection commits.
	dataVersion int64
	// changeCount is the connection's after its last commit, if counted is set. While it stays
	// the same, there is no need to ask for the data version.
	changeCount uint32
	counted     bool
	// granted is the epoch of a lease that this store recently committed.
	granted atomic.Int64
}

func (k *known) note(log journal.Log, state logState) { k.states[log] = state }
func (k *known) forget(log journal.Log)               { delete(k.states, log) }
func (k *known) forgetAll()                           { clear(k.states) }

// review runs first in each transaction, and empties the cache if another connection has
// committed since the last one. It fails if that connection upgraded the file to a later
// format, or restored a backup that lacks a lease which this store granted.
func (k *known) review(ctx context.Context, tx *transaction) error {
	if count, err := tx.changeCount(); err != nil || k.counted && count == k.changeCount {
		return err
	}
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
	var lastEpoch int64
	if err := optional(tx.queryRow(ctx, `SELECT seq FROM sqlite_sequence WHERE name = 'leases'`).Scan(&lastEpoch)); err != nil {
		return err
	}
	if lastEpoch < k.granted.Load() {
		return errRolledBack
	}
	k.dataVersion = version
	return nil
}

// noteCommit must directly follow each commit, before the connection can come across another's.
func (k *known) noteCommit(tx *transaction) {
	count, err := tx.changeCount()
	k.changeCount, k.counted = count, err == nil
}

// stateOf returns a log's state in the transaction.
func (k *known) stateOf(ctx context.Context, tx *transaction, log journal.Log) (state logState, err error) {
	if state, ok := k.states[log]; ok {
		return state, nil
	}
	var sound bool
	err = tx.queryRow(ctx, k.query, log.Kind, log.Name).
		Scan(&sound, &state.length, &state.serial, &state.epoch, &state.owner, &state.summary.status, &state.summary.label, &state.summary.wake)
	if err == nil && !sound {
		err = errIndex(log)
	}
	return state, err
}

// usual reports whether a batch can take the fast path: it is a few records with no entry from
// the owner of a cached log, it fits the log's end, and it leaves the summary unchanged.
func (k *known) usual(batch *journal.Batch) (logState, bool) {
	if batch == nil || len(batch.Records) > usualRecords || batch.Entry != nil {
		return logState{}, false
	}
	state := k.states[batch.Log]
	return state, state.serial != 0 && batch.Epoch == state.epoch && batch.Length == state.length && columnsOf(batch.Summary) == state.summary
}
