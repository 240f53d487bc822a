package postgres

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/storekit"
)

const (
	callAppendOne = `SELECT {schema}.append_one($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`
	callAppend    = `SELECT {schema}.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)`
	callApply     = `SELECT * FROM {schema}.apply($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)`
)

type write = *storekit.Write

func (s *server) Apply(ctx context.Context, writes []write) (err error) {
	for _, w := range writes {
		w.Outcome.Verdict = storekit.Done
	}
	if writes[0].Op == storekit.Append {
		writes, err = s.append(ctx, writes)
	}
	if err == nil && len(writes) > 0 {
		if err = s.apply(ctx, writes); err == nil {
			s.indexApplied(ctx, writes)
		}
	}
	if sqlState(err) == lockNotAvailable {
		s.evictFrozen(ctx)
	}
	return err
}

// append commits the usual appends the quick way, and returns those that need a
// closer look: a guest's first, a repeat, one to refuse.
func (s *server) append(ctx context.Context, writes []write) (rest []write, err error) {
	withEntries := s.hasEntries && slices.ContainsFunc(writes, func(w write) bool { return w.Entry != nil })
	if w := writes[0]; len(writes) == 1 {
		var done bool
		args := []any{s.mode, len(migrations), storekit.Term, w.Log.Kind, w.Log.Name, w.Epoch, w.Batch.ID,
			w.Batch.Start, w.Batch.Stop, w.Summary.Status, w.Summary.Label, wakeOf(w), w.Batch.Packed}
		if withEntries {
			err = s.writes.QueryRow(ctx, s.sql(callAppendOneWithEntry), append(args, w.Entry.Brief, w.Entry.Text)...).Scan(&done, nil)
		} else {
			err = s.writes.QueryRow(ctx, s.sql(callAppendOne), args...).Scan(&done)
		}
		if done {
			return nil, err
		}
		return writes, err
	}
	rest = slices.SortedFunc(slices.Values(writes), func(a, b write) int {
		return cmp.Or(strings.Compare(a.Log.Kind, b.Log.Kind), strings.Compare(a.Log.Name, b.Log.Name))
	})
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	var places []int64
	if withEntries {
		briefs, texts := entryColumns(rest)
		err = s.queryGroup(ctx, s.sql(callAppendWithEntries), arguments(rest, buffer, briefs, texts), &places, nil)
	} else {
		err = s.queryGroup(ctx, s.sql(callAppend), arguments(rest, buffer), &places)
	}
	for _, n := range places {
		rest[n-1] = nil
	}
	return slices.DeleteFunc(rest, func(w write) bool { return w == nil }), err
}

// queryGroup scans the one row of a statement whose last argument is a group's records. If the statement can
// be prepared, they bypass pgx's encoder, whose copy of them would be a seventh of all that a step allocates.
func (s *server) queryGroup(ctx context.Context, text string, args []any, results ...any) error {
	if s.mode != pgx.QueryExecModeCacheStatement {
		return s.writes.QueryRow(ctx, text, args...).Scan(results...)
	}
	return s.writes.AcquireFunc(ctx, func(pooled *pgxpool.Conn) error {
		conn, last := pooled.Conn(), len(args)-1
		statement, err := conn.Prepare(ctx, text, text)
		if err != nil {
			return err
		}
		var query pgx.ExtendedQueryBuilder
		if err := query.Build(conn.TypeMap(), statement, append(args[:last:last], []byte{})); err != nil {
			return err
		}
		query.ParamValues[last] = args[last].([]byte)
		reader := conn.PgConn().ExecStatement(ctx, statement, query.ParamValues, query.ParamFormats, query.ResultFormats)
		_, err = pgx.ForEachRow(pgx.RowsFromResultReader(conn.TypeMap(), reader), results, func() error { return nil })
		return err
	})
}

func (s *server) apply(ctx context.Context, writes []write) error {
	rows, _ := s.writes.Query(ctx, s.sql(callApply), arguments(writes, new(bytes.Buffer), s.mode,
		column(writes, func(w write) string { return string(w.Op) }),
		column(writes, func(w write) int64 { return w.Serial }),
		column(writes, func(w write) bool { return w.Lenient }),
	)...)
	var n int
	var outcome storekit.Outcome
	_, err := pgx.ForEachRow(rows, []any{&n, &outcome.Verdict, &outcome.Epoch, &outcome.Length, &outcome.Now}, func() error {
		writes[n-1].Outcome = outcome
		return nil
	})
	return err
}

// buffers hold the records of one group after another.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// arguments returns those that append and apply share, after the first. The records
// go last and as one value, since both ends then copy them least.
func arguments(writes []write, records *bytes.Buffer, first ...any) []any {
	records.Reset()
	offsets := make([]int32, len(writes))
	for i, w := range writes {
		offsets[i] = int32(records.Len())
		records.Write(w.Batch.Packed)
	}
	return append(first, len(migrations), storekit.Term,
		column(writes, func(w write) string { return w.Log.Kind }),
		column(writes, func(w write) string { return w.Log.Name }),
		column(writes, func(w write) int64 { return w.Epoch }),
		column(writes, func(w write) string { return w.Batch.ID }),
		column(writes, func(w write) int64 { return int64(w.Batch.Start) }),
		column(writes, func(w write) int64 { return int64(w.Batch.Stop) }),
		column(writes, func(w write) string { return w.Summary.Status }),
		column(writes, func(w write) string { return w.Summary.Label }),
		column(writes, wakeOf),
		offsets,
		column(writes, func(w write) int32 { return int32(len(w.Batch.Packed)) }),
		records.Bytes(),
	)
}

func wakeOf(w write) pgtype.Int8 {
	return pgtype.Int8{Int64: w.Summary.Wake.UnixMilli(), Valid: !w.Summary.Wake.IsZero()}
}

func column[Row, T any](rows []Row, field func(Row) T) pgtype.FlatArray[T] {
	return lists.Map(rows, field)
}

// evictFrozen ends this store's commits that hold locks while they wait for their
// client. A client that freezes or is cut off just before its request's last
// bytes leaves one so, and no timeout of the server covers that state. If it
// wakes, it repeats its writes as after any lost connection.
func (s *server) evictFrozen(ctx context.Context) {
	// If this fails, so will the next attempt, which then comes here again.
	_, _ = s.writes.Exec(ctx, `
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND query = ANY ($1) AND backend_xid IS NOT NULL
			AND wait_event_type = 'Client' AND xact_start < now() - interval '2 seconds'`,
		[]string{s.sql(callAppendOne), s.sql(callAppendOneWithEntry), s.sql(callAppend), s.sql(callAppendWithEntries), s.sql(callApply), s.sql(callPutEntries)})
}
