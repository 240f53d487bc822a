package sqlite

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/journal"
)

func TestOpenRefusesAFileAndLeavesItUntouched(t *testing.T) {
	t.Parallel()
	holding := func(data string) func(*testing.T) string {
		return func(t *testing.T) string {
			path := newPath(t)
			check(t, os.WriteFile(path, []byte(data), 0o600))
			return path
		}
	}
	after := func(script string, start func(*testing.T) string) func(*testing.T) string {
		return func(t *testing.T) string {
			path := start(t)
			check(t, raw(t, path, script).Close())
			return path
		}
	}
	ours := func(t *testing.T) string { return seed(t, "a") }

	for name, c := range map[string]struct {
		create func(*testing.T) string
		want   string
	}{
		"one byte":            {holding("\n"), "not a Belay store"},
		"text":                {holding(strings.Repeat("notes\n", 1000)), "not a Belay store"},
		"another database":    {after("CREATE TABLE logs (a)", holding("")), "not a Belay store"},
		"another in WAL mode": {after("PRAGMA journal_mode = WAL; CREATE TABLE t (a)", holding("")), "not a Belay store"},
		"another application": {after("PRAGMA application_id = 7; PRAGMA user_version = 1", holding("")), "not a Belay store"},
		"a newer format":      {after("PRAGMA user_version = 3", ours), "upgrade Belay"},
		"no format":           {after("PRAGMA user_version = 0", ours), "damaged"},
		"cut short": {func(t *testing.T) string {
			return holding(string(contents(t, ours(t))[:5000]))(t)
		}, "restore it from a backup"},
		"another that crashed": {func(t *testing.T) string {
			live := newPath(t)
			raw(t, live, "PRAGMA journal_mode = WAL; CREATE TABLE t (a)")
			path := holding(string(contents(t, live)))(t)
			check(t, os.WriteFile(path+"-wal", contents(t, live+"-wal"), 0o600))
			check(t, os.WriteFile(path+"-shm", nil, 0o600))
			return path
		}, "not a Belay store"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := c.create(t)
			data, names := contents(t, path), namesIn(t, filepath.Dir(path))
			_, err := Open(t.Context(), path)
			wantMessage(t, err, path, c.want)
			if newer := errors.Is(err, journal.ErrNewerFormat); newer != (name == "a newer format") {
				t.Errorf("is ErrNewerFormat: %v", newer)
			}
			if !bytes.Equal(contents(t, path), data) || !slices.Equal(namesIn(t, filepath.Dir(path)), names) {
				t.Error("the file or its folder changed")
			}
		})
	}
}

func TestOpenExplainsABadPath(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]string{
		"":                                    "name a file",
		t.TempDir():                           "it is a folder",
		filepath.Join(seed(t), "a", "b.db"):   "choose a path",
		newPath(t) + strings.Repeat("x", 300): "choose a path",
		newPath(t) + "\x00":                   "choose a path",
	} {
		_, err := Open(t.Context(), path)
		wantMessage(t, err, path, want)
	}
}

func TestReadReportsDamage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script, want string
		sound        int // how many records come before the damage
	}{
		"changed record":  {"UPDATE batches SET records = x'0178' WHERE start = 1", `record 1 of run "subject" fails its checksum`, 1},
		"changed id":      {"UPDATE batches SET id = 'x' WHERE start = 1", "checksum", 1},
		"moved record":    {"UPDATE batches SET (records, checksum, id) = (SELECT records, checksum, id FROM batches WHERE start = 0) WHERE start = 1", "checksum", 1},
		"missing first":   {"DELETE FROM batches WHERE start = 0", `record 0 of run "subject" is missing`, 0},
		"gap":             {"DELETE FROM batches WHERE start = 1", `record 1 of run "subject" is missing`, 1},
		"missing last":    {"DELETE FROM batches WHERE start = 2", "should have 3 records but has 2", 2},
		"length too low":  {"UPDATE logs SET length = 1", "should have 1 records but has 3", 1},
		"missing a table": {"DROP TABLE batches", "no such table", 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			records := []string{"a", "b", "c"}
			path := seed(t, records...)
			raw(t, path, c.script)
			got, err := readAll(t.Context(), open(t, path), subject)
			wantMessage(t, err, path, "damaged", c.want, "backup")
			if !slices.Equal(got, records[:c.sound]) || !errors.Is(err, journal.ErrDamaged) {
				t.Errorf("read %q and then %v, want %q and then ErrDamaged", got, err, records[:c.sound])
			}
		})
	}
}

func TestARuinedPageNeverYieldsWrongRecords(t *testing.T) {
	t.Parallel()
	records := []string{"first", strings.Repeat("0123456789", 1000), "last"}
	sound := contents(t, seed(t, records...))
	for offset := 0; offset < len(sound); offset += pageSize {
		path, ruined := newPath(t), slices.Clone(sound)
		clear(ruined[offset : offset+pageSize])
		check(t, os.WriteFile(path, ruined, 0o600))

		var got []string
		s, err := Open(t.Context(), path)
		if err == nil {
			got, err = readAll(t.Context(), s, subject)
			check(t, s.Close())
		}
		if err != nil {
			wantMessage(t, err, path, "damaged", "backup")
		} else if !slices.Equal(got, records) {
			t.Errorf("with page %d ruined, read %.20q", offset/pageSize+1, got)
		}
	}
}

func TestAFullStoreLosesNothing(t *testing.T) {
	t.Parallel()
	path := seed(t, "a")
	s := open(t, path)
	lease := acquire(t, s, subject)
	limitPages := func(count string) {
		_, err := s.writer.tx.conn.ExecContext(context.Background(), "PRAGMA max_page_count = "+count)
		check(t, err)
	}
	large := strings.Repeat("x", 1<<16)
	batch := batchOf(lease, 1, "b", large)

	limitPages("1") // SQLite raises this to the present size.
	wantMessage(t, s.Append(t.Context(), batch), path, "full", "free some space")
	wantRecords(t, s, "a")

	limitPages("1000")
	check(t, s.Append(t.Context(), batch))
	wantRecords(t, s, "a", "b", large)
}

func TestAReadOnlyStoreCanStillBeRead(t *testing.T) {
	t.Parallel()
	path := seed(t, "a")
	// Unlike a file mode, an unknown write version in the header binds root too.
	data := contents(t, path)
	data[18] = 3
	check(t, os.WriteFile(path, data, 0o600))

	s := open(t, path)
	wantMessage(t, s.Append(t.Context(), batchOf(guest, 1, "b")), path, "read-only", "write access")
	_, err := s.Acquire(t.Context(), subject)
	wantMessage(t, err, path, "read-only", "write access")
	wantRecords(t, s, "a")
}

func FuzzUnpack(f *testing.F) {
	f.Add(pack(nil, new(batchOf(guest, 0, "a", "", "bc"))).records, 3)
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), 1)
	f.Fuzz(func(t *testing.T, data []byte, count int) {
		row := batchRow{stop: count, records: data}
		row.checksum = row.sum(subject, nil)
		records, intact := row.unpack(subject)
		if !intact {
			return
		}
		again, intact := pack(nil, &journal.Batch{Log: subject, Records: records}).unpack(subject)
		if !intact || len(records) != count || !slices.EqualFunc(records, again, bytes.Equal) {
			t.Errorf("%d records unpacked as %q, and then as %q", count, records, again)
		}
	})
}
