package postgres

import (
	"bytes"
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/belay/belay/internal/storekit"
)

const callApply = `SELECT * FROM {schema}.apply($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)`

func (s *server) Apply(ctx context.Context, writes []*storekit.Write) error {
	type write = *storekit.Write
	// The records go last and as one value, since both ends then copy them least.
	records, offsets, size := make([][]byte, len(writes)), make([]int32, len(writes)), 0
	for i, w := range writes {
		w.Outcome.Verdict = storekit.Done
		records[i], offsets[i] = w.Batch.Packed, int32(size)
		size += len(w.Batch.Packed)
	}
	rows, _ := s.writes.Query(ctx, s.sql(callApply), len(migrations), storekit.Term,
		column(writes, func(w write) string { return string(w.Op) }),
		column(writes, func(w write) string { return w.Log.Kind }),
		column(writes, func(w write) string { return w.Log.Name }),
		column(writes, func(w write) int64 { return w.Epoch }),
		column(writes, func(w write) string { return w.Batch.ID }),
		column(writes, func(w write) int64 { return int64(w.Batch.Start) }),
		column(writes, func(w write) int64 { return int64(w.Batch.Stop) }),
		offsets,
		column(writes, func(w write) int32 { return int32(len(w.Batch.Packed)) }),
		column(writes, func(w write) string { return w.Summary.Status }),
		column(writes, func(w write) string { return w.Summary.Label }),
		column(writes, func(w write) pgtype.Int8 {
			return pgtype.Int8{Int64: w.Summary.Wake.UnixMilli(), Valid: !w.Summary.Wake.IsZero()}
		}),
		column(writes, func(w write) int64 { return w.Serial }),
		column(writes, func(w write) bool { return w.Lenient }),
		bytes.Join(records, nil),
	)
	var n int
	var outcome storekit.Outcome
	_, err := pgx.ForEachRow(rows, []any{&n, &outcome.Verdict, &outcome.Epoch, &outcome.Length, &outcome.Now}, func() error {
		writes[n-1].Outcome = outcome
		return nil
	})
	if sqlState(err) == lockNotAvailable {
		s.evictFrozen(ctx)
	}
	return err
}

func column[Row, T any](rows []Row, field func(Row) T) pgtype.FlatArray[T] {
	values := make([]T, len(rows))
	for i, row := range rows {
		values[i] = field(row)
	}
	return values
}

// evictFrozen ends this store's commits that hold locks while they wait for their
// client. A client that freezes or is cut off just before its request's last
// bytes leaves one so, and no timeout of the server covers that state. If it
// wakes, it repeats its writes as after any lost connection.
func (s *server) evictFrozen(ctx context.Context) {
	// If this fails, so will the next attempt, which then comes here again.
	_, _ = s.writes.Exec(ctx, `
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND query = $1 AND backend_xid IS NOT NULL
			AND wait_event_type = 'Client' AND xact_start < now() - interval '2 seconds'`, s.sql(callApply))
}
