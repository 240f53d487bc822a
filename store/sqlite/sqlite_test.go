package sqlite

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/journal"
	"github.com/belay/belay/journal/journaltest"
)

func TestConforms(t *testing.T) {
	t.Parallel()
	journaltest.Run(t, func(t *testing.T) journaltest.Backend {
		path := newPath(t)
		return journaltest.Backend{
			Open: func() (journal.Store, error) { return Open(t.Context(), path) },
			Damage: func(_ journal.Log, index int) error {
				_, err := raw(t, path, "").Exec("UPDATE batches SET records = x'0178' WHERE start = ?", index)
				return err
			},
		}
	})
}

func TestAPathIsNeverAURI(t *testing.T) {
	t.Parallel()
	names := []string{"a b.db", "a#b.db", "a%41.db", "100%", "a&b=c+d", "日本語.db"}
	if runtime.GOOS != "windows" {
		names = append(names, "a?mode=memory", ":memory:", "file:a.db")
	}
	for _, name := range names {
		folder := filepath.Join(t.TempDir(), name)
		s := open(t, filepath.Join(folder, name))
		check(t, s.Append(t.Context(), batchOf(guest, 0, "a")))
		check(t, s.Close())
		if got := namesIn(t, folder); !slices.Equal(got, []string{name}) {
			t.Errorf("the folder holds %q, want %q", got, name)
		}
		wantRecords(t, open(t, filepath.Join(folder, name)), "a")
	}
}

func TestOnlyLeasesGoUnsynced(t *testing.T) {
	t.Parallel()
	const normal, full = "1", "2"
	s := open(t, newPath(t))
	wantPragma := func(name, want string) {
		t.Helper()
		var got string
		check(t, s.writer.tx.conn.QueryRowContext(t.Context(), "PRAGMA "+name).Scan(&got))
		if got != want {
			t.Fatalf("%s is %s, want %s", name, got, want)
		}
	}
	for i := range 2 {
		check(t, s.Append(t.Context(), batchOf(guest, 0, "a")))
		wantPragma("synchronous", full)
		lease := acquire(t, s, subject)
		wantPragma("synchronous", normal)
		check(t, s.Delete(t.Context(), lease))
		wantPragma("synchronous", full)
		check(t, s.Release(t.Context(), lease))
		wantPragma("synchronous", normal)

		nothing := func(context.Context, *transaction) error { return nil }
		check(t, s.writer.commit([]*write{{apply: nothing, volatile: i == 0}, {apply: nothing, volatile: i == 1}}))
		wantPragma("synchronous", full)
	}
	wantPragma("journal_mode", "wal")
}

func TestAGroupOfAnySizesKeepsEachRecordWithItsLog(t *testing.T) {
	t.Parallel()
	s := open(t, newPath(t))
	var group []*write
	for i := range 3*rowsAtOnce + 1 {
		name := strconv.Itoa(i)
		lease := acquire(t, s, run(name))
		check(t, s.Append(t.Context(), batchOf(lease, 0, "first")))
		// The early records share a statement, and the late ones overflow the buffer.
		group = append(group, &write{batch: new(batchOf(lease, 1, strings.Repeat(name, 1+i*i*i/2)))})
	}
	check(t, s.writer.commit(group))
	for _, w := range group {
		got, err := readAll(t.Context(), s, w.batch.Log)
		check(t, errors.Join(err, w.failure, w.refusal))
		if !slices.Equal(got, []string{"first", string(w.batch.Records[0])}) {
			t.Errorf("log %s holds %.20q", w.batch.Log.Name, got)
		}
	}
}

func TestAnotherConnectionsCommitIsNeverMissed(t *testing.T) {
	t.Parallel()
	onWriter := func(query string) func(*store) {
		return func(s *store) {
			_, err := s.writer.tx.conn.ExecContext(t.Context(), query)
			check(t, err)
		}
	}
	// Each of these may come across the commit before the next append does.
	for name, meanwhile := range map[string]func(*store){
		"nothing":      func(*store) {},
		"a checkpoint": onWriter("PRAGMA wal_checkpoint(TRUNCATE)"),
		"a read":       onWriter("SELECT count(*) FROM logs"),
		"a rollback":   onWriter("BEGIN IMMEDIATE; ROLLBACK"),
		"another log":  func(s *store) { acquire(t, s, run("other")) },
	} {
		path := newPath(t)
		s := open(t, path)
		lease := acquire(t, s, subject)
		check(t, s.Append(t.Context(), batchOf(lease, 0, "a")))
		raw(t, path, "DELETE FROM leases")
		meanwhile(s)
		if err := s.Append(t.Context(), batchOf(lease, 1, "b")); !errors.Is(err, journal.ErrFenced) {
			t.Errorf("after %s, an append without its lease gave %v", name, err)
		}
	}
}

func TestAStoreThatALaterVersionHasUpgradedTakesNoMoreWrites(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	s := open(t, path)
	lease := acquire(t, s, subject)
	check(t, s.Append(t.Context(), batchOf(lease, 0, "a")))
	raw(t, path, "PRAGMA user_version = 3")
	for range 2 {
		if err := s.Append(t.Context(), batchOf(lease, 1, "b")); !errors.Is(err, journal.ErrNewerFormat) {
			t.Errorf("got %v, want ErrNewerFormat", err)
		}
	}
	wantRecords(t, s, "a")
}

func TestReadingWritesNothing(t *testing.T) {
	t.Parallel()
	path := seed(t, "a", "b")
	before := contents(t, path)
	s := open(t, path)
	wantRecords(t, s, "a", "b")
	if len(contents(t, path+"-wal")) > 0 {
		t.Error("the write-ahead log is not empty")
	}
	check(t, s.Close())
	if names := namesIn(t, filepath.Dir(path)); len(names) != 1 || !bytes.Equal(contents(t, path), before) {
		t.Errorf("the file changed, or others were left beside it: %q", names)
	}
}

func TestWhileAnotherProgramHoldsTheWriteLock(t *testing.T) {
	t.Parallel()
	path := seed(t, "a")
	owner := open(t, path)
	lease := acquire(t, owner, subject)
	blocker := raw(t, path, "BEGIN IMMEDIATE")

	// None of these writes, so none waits.
	waiter := open(t, path)
	wantRecords(t, waiter, "a")
	wantHeld(t, waiter, subject)
	_, err := owner.Renew(t.Context(), lease)
	check(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := owner.Append(ctx, batchOf(lease, 1, "abandoned")); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Append gave %v, want the context's error", err)
	}

	_, busy := raw(t, path, "").Exec("BEGIN IMMEDIATE")
	synctest.Test(t, func(t *testing.T) {
		err := explain(path, patiently(t.Context(), func() error { return busy }))
		wantMessage(t, err, path, "another process")
		if !errors.Is(err, journal.ErrUnavailable) {
			t.Errorf("a lock that is never freed gave %v, want ErrUnavailable", err)
		}
	})

	time.AfterFunc(20*time.Millisecond, func() { blocker.Close() })
	check(t, owner.Append(t.Context(), batchOf(lease, 1, "b")))
	wantRecords(t, waiter, "a", "b")
}

func TestAClosedStoreRefusesWork(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	s := open(t, path)
	lease := acquire(t, s, subject)
	check(t, s.Close())
	wantMessage(t, s.Append(t.Context(), batchOf(lease, 0, "a")), path, "closed")
	_, err := s.Renew(t.Context(), lease)
	wantMessage(t, err, path, "closed")
}

func TestDeadOwnersAreClearedAway(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	for _, name := range []string{"a", "b", "c"} {
		s := open(t, path)
		acquire(t, s, run(name))
		check(t, s.Close())
	}
	s := open(t, path)
	lease := acquire(t, s, run("a"))
	check(t, s.Release(t.Context(), lease))
	check(t, s.Close())

	var rows int
	check(t, raw(t, path, "").QueryRow("SELECT count(*) FROM leases").Scan(&rows))
	if files := namesIn(t, path+"-owners"); lease.Lapsed || rows > 0 || len(files) > 0 {
		t.Errorf("Lapsed is %v, and %d leases and the lock files %q are left", lease.Lapsed, rows, files)
	}
}
