package sqlite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/journal"
)

const (
	pageSize  = 4096
	nameIndex = "sqlite_autoindex_logs_1"
	// toFormat1 turns a store into what the first release wrote.
	toFormat1 = "DROP INDEX logs_by_name; PRAGMA user_version = 1"
)

// rootPage returns the part of a closed store's data that holds the root of a table or index.
func rootPage(t *testing.T, path string, data []byte, name string) []byte {
	t.Helper()
	db := raw(t, path, "")
	var page int
	check(t, db.QueryRow("SELECT rootpage FROM sqlite_schema WHERE name = ?", name).Scan(&page))
	check(t, db.Close())
	return data[(page-1)*pageSize:][:pageSize]
}

// storeWith returns a closed store that holds a bystander and then log, and the file's
// contents from before log was added.
func storeWith(t *testing.T, log journal.Log) (path string, earlier []byte) {
	t.Helper()
	path = newPath(t)
	for _, l := range []journal.Log{run("bystander"), log} {
		s := open(t, path)
		check(t, s.Append(t.Context(), batchOf(journal.Lease{Log: l}, 0, "a")))
		check(t, s.Close())
		if l != log {
			earlier = contents(t, path)
		}
	}
	return path, earlier
}

// loseIndexEntry puts back the page of the index by name from before the last log was added.
func loseIndexEntry(t *testing.T, path string, earlier []byte) {
	t.Helper()
	data := contents(t, path)
	copy(rootPage(t, path, data, nameIndex), rootPage(t, path, earlier, nameIndex))
	check(t, os.WriteFile(path, data, 0o600))
}

func wantDamaged(t *testing.T, s journal.Store, log journal.Log) {
	t.Helper()
	_, headErr := s.Head(t.Context(), log)
	_, readErr := readAll(t.Context(), s, log)
	_, acquireErr := s.Acquire(t.Context(), log)
	appendErr := s.Append(t.Context(), batchOf(journal.Lease{Log: log}, 0, "afresh"))
	for call, err := range map[string]error{"Head": headErr, "Read": readErr, "Acquire": acquireErr, "Append": appendErr} {
		if !errors.Is(err, journal.ErrDamaged) {
			t.Errorf("%s gave %v, want ErrDamaged", call, err)
		}
	}
}

func TestADamagedLookupNeverMakesALogLookAbsent(t *testing.T) {
	t.Parallel()
	rename := func(page, _ []byte) { page[bytes.Index(page, []byte("subject"))] = 'S' }
	stale := func(page, earlier []byte) { copy(page, earlier) }
	zero := func(page, _ []byte) { clear(page) }
	for name, c := range map[string]struct {
		object string
		edit   func(page, earlier []byte)
	}{
		"a stale index page":      {nameIndex, stale},
		"a zeroed index page":     {nameIndex, zero},
		"a changed name in index": {nameIndex, rename},
		"an entry for another row": {nameIndex, func(page, _ []byte) {
			page[bytes.Index(page, []byte("subject"))+len("subject")] = 1
		}},
		"an entry for no row": {nameIndex, func(page, _ []byte) {
			page[bytes.Index(page, []byte("subject"))+len("subject")] = 99
		}},
		"a stale table page":      {"logs", stale},
		"a zeroed table page":     {"logs", zero},
		"a changed name in table": {"logs", rename},
	} {
		for _, script := range []string{"", toFormat1} {
			for _, kind := range []string{"run", "session"} {
				t.Run(fmt.Sprintf("%s/%s/format 1=%t", name, kind, script != ""), func(t *testing.T) {
					t.Parallel()
					log := journal.Log{Kind: kind, Name: "subject"}
					path, earlier := storeWith(t, log)
					check(t, raw(t, path, script).Close())
					data := contents(t, path)
					c.edit(rootPage(t, path, data, c.object), rootPage(t, path, earlier, c.object))
					check(t, os.WriteFile(path, data, 0o600))
					wantDamaged(t, open(t, path), log)
				})
			}
		}
	}
}

func TestALogWhoseLengthWasZeroedIsNotEmpty(t *testing.T) {
	t.Parallel()
	path := seed(t, "a")
	raw(t, path, "UPDATE logs SET length = 0")
	wantDamaged(t, open(t, path), subject)
}

func TestReindexMendsALostEntry(t *testing.T) {
	t.Parallel()
	path, earlier := storeWith(t, subject)
	loseIndexEntry(t, path, earlier)
	s := open(t, path)
	_, err := s.Head(t.Context(), subject)
	wantMessage(t, err, path, `run "subject"`, "REINDEX")
	check(t, s.Close())
	raw(t, path, "REINDEX")
	wantRecords(t, open(t, path), "a")
}

func TestDamageFailsNoOtherMemberOfAGroup(t *testing.T) {
	t.Parallel()
	path, earlier := storeWith(t, subject)
	loseIndexEntry(t, path, earlier)
	s := open(t, path)

	lookups := []*lookup{{head: journal.Head{Log: subject}}, {head: journal.Head{Log: run("bystander")}}}
	check(t, s.answer(lookups))
	if !isDamage(lookups[0].err) || lookups[1].err != nil || lookups[1].head.Length != 1 {
		t.Errorf("the lookups gave %+v and %+v", lookups[0], lookups[1])
	}
	writes := []*write{{batch: new(batchOf(journal.Lease{Log: run("bystander")}, 1, "b"))}, {batch: new(batchOf(guest, 0, "b"))}}
	check(t, s.writer.commit(writes))
	check(t, errors.Join(writes[0].failure, writes[0].refusal))
	if got, _ := readAll(t.Context(), s, run("bystander")); !isDamage(writes[1].failure) || !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("the damaged log's append gave %v, and the other log holds %q", writes[1].failure, got)
	}
}

func TestLookupsScanNoTable(t *testing.T) {
	t.Parallel()
	s := open(t, newPath(t))
	for _, query := range []string{s.queries.heads, s.queries.state, s.queries.extent} {
		rows, err := s.db.QueryContext(t.Context(), "EXPLAIN QUERY PLAN "+query, "[]", "")
		check(t, err)
		for rows.Next() {
			var step string
			check(t, rows.Scan(new(int), new(int), new(int), &step))
			if strings.HasPrefix(step, "SCAN") && !slices.Contains([]string{"asked", "CONSTANT", "json_each"}, strings.Fields(step)[1]) {
				t.Errorf("the plan has %q", step)
			}
		}
		check(t, errors.Join(rows.Err(), rows.Close()))
	}
}

func TestFormat1IsUpgraded(t *testing.T) {
	t.Parallel()
	path := seed(t, "a", "b")
	check(t, raw(t, path, toFormat1).Close())
	s := open(t, path)
	wantRecords(t, s, "a", "b")
	// The first release refuses any later format than its own.
	if version, err := checkFormat(context.Background(), s.db); err != nil || version != 2 {
		t.Errorf("the format is %d, %v; want 2", version, err)
	}
}

func TestAReadOnlyFileOfFormat1IsReadAsItIs(t *testing.T) {
	t.Parallel()
	path, earlier := storeWith(t, subject)
	check(t, raw(t, path, toFormat1).Close())
	loseIndexEntry(t, path, earlier)
	data := contents(t, path)
	data[18] = 3 // An unknown write version makes the file read-only, even for root.
	check(t, os.WriteFile(path, data, 0o600))

	s := open(t, path)
	_, err := s.Head(t.Context(), run("bystander"))
	check(t, err)
	for log, want := range map[journal.Log]error{subject: journal.ErrDamaged, run("absent"): journal.ErrNotFound} {
		if _, err := s.Head(t.Context(), log); !errors.Is(err, want) {
			t.Errorf("the head of %v gave %v, want %v", log, err, want)
		}
	}
}

func TestALogWithARuinedPageCanBeDeleted(t *testing.T) {
	t.Parallel()
	path := seed(t, "first", strings.Repeat("x", 5*pageSize), "last")
	data := contents(t, path)
	middle := bytes.Index(data, bytes.Repeat([]byte("x"), pageSize-4)) / pageSize
	clear(data[middle*pageSize:][:pageSize])
	check(t, os.WriteFile(path, data, 0o600))

	s := open(t, path)
	if got, err := readAll(t.Context(), s, subject); !errors.Is(err, journal.ErrDamaged) || !slices.Equal(got, []string{"first"}) {
		t.Fatalf("read %.20q and then %v", got, err)
	}
	lease := acquire(t, s, subject)
	check(t, s.Append(t.Context(), batchOf(lease, 3, "cancelled")))
	check(t, s.Delete(t.Context(), lease))
	wantRecords(t, s)
	var left int
	check(t, s.db.QueryRowContext(t.Context(), "SELECT count(*) FROM batches").Scan(&left))
	if left != 1 {
		t.Errorf("%d batches are left, want only the ruined one", left)
	}
}
