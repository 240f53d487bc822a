package sqlite

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/journal"
)

var subject = run("subject")

func run(name string) journal.Log { return journal.Log{Kind: "run", Name: name} }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPath(t testing.TB) string {
	t.Helper()
	folder, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	return filepath.Join(folder, "belay.db")
}

func open(t testing.TB, path string) *store {
	t.Helper()
	s, err := Open(t.Context(), path)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s.(*store)
}

func acquire(t testing.TB, s journal.Store, log journal.Log) journal.Lease {
	t.Helper()
	lease, err := s.Acquire(t.Context(), log)
	check(t, err)
	return lease
}

func wantHeld(t *testing.T, s journal.Store, log journal.Log) {
	t.Helper()
	if _, err := s.Acquire(t.Context(), log); !errors.Is(err, journal.ErrHeld) {
		t.Fatalf("Acquire gave %v, want ErrHeld", err)
	}
}

// batchOf makes a batch. A lease without an epoch makes it a guest's.
func batchOf(lease journal.Lease, length int, records ...string) journal.Batch {
	batch := journal.Batch{Log: lease.Log, ID: rand.Text(), Epoch: lease.Epoch, Length: length}
	for _, record := range records {
		batch.Records = append(batch.Records, []byte(record))
	}
	return batch
}

var guest = journal.Lease{Log: subject}

// seed returns the path of a closed store whose subject has one batch per record.
func seed(t testing.TB, records ...string) string {
	t.Helper()
	path := newPath(t)
	s := open(t, path)
	for i, record := range records {
		check(t, s.Append(t.Context(), batchOf(guest, i, record)))
	}
	check(t, s.Close())
	return path
}

func readAll(ctx context.Context, s journal.Store, log journal.Log) (records []string, err error) {
	for record, err := range s.Read(ctx, log, 0) {
		if err != nil {
			return records, err
		}
		records = append(records, string(record))
	}
	return records, nil
}

func wantRecords(t *testing.T, s journal.Store, want ...string) {
	t.Helper()
	if got, err := readAll(t.Context(), s, subject); err != nil || !slices.Equal(got, want) {
		t.Fatalf("records are %.20q, %v; want %.20q", got, err, want)
	}
}

func wantMessage(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
	t.Log(err)
}

// raw runs SQL on a connection of its own, as another program would.
func raw(t testing.TB, path, script string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	check(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(1)
	_, err = db.Exec(script)
	check(t, err)
	return db
}

func contents(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func namesIn(t *testing.T, folder string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(folder)
	check(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
