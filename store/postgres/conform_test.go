package postgres

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/journal/journaltest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestConforms(t *testing.T) {
	t.Parallel()
	conform(t, testkit.SharedPostgres(t))
}

func TestConformsBehindATransactionPooler(t *testing.T) {
	t.Parallel()
	conform(t, testkit.PgBouncer(t, testkit.SharedPostgres(t)))
}

func conform(t *testing.T, db *testkit.Server) {
	journaltest.Run(t, func(t *testing.T) journaltest.Backend {
		url := db.URL()
		age := func(by time.Duration) error {
			return query(t.Context(), url, `UPDATE {schema}.logs SET expires = expires - interval '`+by.String()+`'`)
		}
		return journaltest.Backend{
			Open:   func() (journal.Store, error) { return Open(t.Context(), url) },
			Lapse:  func() error { return age(10 * time.Second) },
			Elapse: func() error { return age(6 * time.Second) },
			Damage: func(_ journal.Log, index int) error {
				return query(t.Context(), url, `UPDATE {schema}.batches SET records = '\xff' WHERE start = `+strconv.Itoa(index))
			},
		}
	})
}

// query runs SQL beside the store at a test server's URL.
func query(ctx context.Context, url, sql string, results ...any) error {
	url, schema, _ := strings.Cut(url, "&schema=")
	conn, err := pgx.Connect(ctx, url+"&default_query_exec_mode=simple_protocol")
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if sql = strings.ReplaceAll(sql, "{schema}", schema); len(results) > 0 {
		return conn.QueryRow(ctx, sql).Scan(results...)
	}
	_, err = conn.Exec(ctx, sql)
	return err
}

func open(t *testing.T, url string) journal.Store {
	t.Helper()
	store, err := Open(t.Context(), url)
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	return store
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func batchFor(name string, length int) journal.Batch {
	return journal.Batch{Log: journal.Log{Kind: "run", Name: name}, ID: rand.Text(), Length: length, Records: [][]byte{[]byte("x")}}
}
