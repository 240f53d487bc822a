//go:build unix

package sqlite

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/journal"
)

const markedLogs = 400

var markPattern = regexp.MustCompile(`<\d{4}>`)

func mark(n int) string { return fmt.Sprintf("<%04d>", n) }

// markedRecord repeats a log's mark. Most records share a page with others, and some overflow it.
func markedRecord(n, index int) string {
	return strings.Repeat(mark(n), []int{5, 20, 40, 70, 110, 30, 1200}[(n+3*index)%7])
}

// fillWithMarks makes logs that have their marks in their names, records and entries.
func fillWithMarks(t *testing.T, s *store) {
	t.Helper()
	for index := range 3 {
		var group []*write
		for n := range markedLogs {
			batch := batchOf(journal.Lease{Log: run(mark(n))}, index, markedRecord(n, index))
			batch.Entry = &journal.Entry{Text: markedRecord(n, index+1), Brief: mark(n)}
			group = append(group, &write{batch: &batch})
		}
		check(t, s.writer.commit(group))
	}
}

func remove(t *testing.T, s journal.Store, log journal.Log) {
	t.Helper()
	lease := acquire(t, s, log)
	check(t, s.Delete(t.Context(), lease))
	check(t, s.Release(t.Context(), lease))
}

// marksIn returns the marks that the store's files hold. Another process reads them, since closing
// a file here would drop SQLite's locks on it.
func marksIn(t *testing.T, path string) map[string]bool {
	t.Helper()
	files, err := exec.CommandContext(t.Context(), "cat", path, path+"-wal", path+"-shm").Output()
	check(t, err)
	marks := map[string]bool{}
	for _, found := range markPattern.FindAll(files, -1) {
		marks[string(found)] = true
	}
	return marks
}

// wantOnly checks that the files hold nothing of the deleted logs, and all of the others.
func wantOnly(t *testing.T, s *store, deleted []int) {
	t.Helper()
	marks, gone := marksIn(t, s.path), map[int]bool{}
	for _, n := range deleted {
		if gone[n] = true; marks[mark(n)] {
			t.Errorf("the files still hold %s", mark(n))
		}
	}
	for n := range markedLogs {
		if records, err := readAll(t.Context(), s, run(mark(n))); !gone[n] && (err != nil || len(records) != 3 || !marks[mark(n)]) {
			t.Fatalf("log %s has %d records, %v", mark(n), len(records), err)
		}
	}
	var verdict string
	if check(t, s.db.QueryRow("PRAGMA integrity_check").Scan(&verdict)); verdict != "ok" {
		t.Fatal(verdict)
	}
}

func TestScrubLeavesNothingOfDeletedLogs(t *testing.T) {
	t.Parallel()
	s := open(t, newPath(t))
	fillWithMarks(t, s)
	server := startChild(t, "open "+s.path, "acquire served", "append served")

	// Deleting in a random order makes SQLite move the remaining rows from page to page.
	deleted := rand.New(rand.NewPCG(1, 2)).Perm(markedLogs)[:markedLogs*3/4]
	for _, n := range deleted {
		remove(t, s, run(mark(n)))
	}
	check(t, s.Scrub(t.Context()))
	wantOnly(t, s, deleted)
	check(t, server.do("append served"))
}

func TestScrubLeavesNothingOfWhatAnEarlierVersionDeleted(t *testing.T) {
	t.Parallel()
	s := open(t, newPath(t))
	fillWithMarks(t, s)
	var deleted []int
	for n := range markedLogs {
		if (n+1)%4 != 0 {
			deleted = append(deleted, n)
		}
	}
	raw(t, s.path, `PRAGMA secure_delete = OFF; DELETE FROM batches WHERE log % 4; DELETE FROM entries WHERE log % 4; DELETE FROM logs WHERE serial % 4`)
	check(t, s.Scrub(t.Context()))
	wantOnly(t, s, deleted)
}

func TestScrubDisturbsNoWriter(t *testing.T) {
	t.Parallel()
	s := open(t, newPath(t))
	fillWithMarks(t, s)
	raw(t, s.path, `PRAGMA secure_delete = OFF; DELETE FROM batches WHERE log % 2; DELETE FROM logs WHERE serial % 2`)

	other, done := open(t, s.path), make(chan error)
	go func() { done <- s.Scrub(t.Context()) }()
	var want []string
	for scrubbing := true; scrubbing; {
		select {
		case err := <-done:
			check(t, err)
			scrubbing = false
		default:
			record := strings.Repeat(strconv.Itoa(len(want)), 3000) // It takes free pages.
			check(t, other.Append(t.Context(), batchOf(guest, len(want), record)))
			want = append(want, record)
		}
	}
	wantRecords(t, s, want...)
}

func TestScrubSaysSoIfAReaderKeepsTheLog(t *testing.T) {
	t.Parallel()
	s := open(t, newPath(t))
	check(t, s.Append(t.Context(), batchOf(guest, 0, mark(1))))
	backup := raw(t, s.path, `BEGIN; SELECT count(*) FROM batches`)
	remove(t, s, subject)

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	wantMessage(t, s.Scrub(ctx), "deleted text may still be in the store's files")

	check(t, backup.Close())
	if check(t, s.Scrub(t.Context())); marksIn(t, s.path)[mark(1)] {
		t.Error("the second try has left the text")
	}
}
