//go:build unix

package sqlite

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/belay/belay/journal"
)

func TestAFrozenOwnerStaysAndADeadOneGoesAtOnce(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	owner := startChild(t, "open "+path, "acquire subject")
	s := open(t, path)
	wantHeld(t, s, subject)

	check(t, owner.cmd.Process.Signal(syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err := syscall.Wait4(owner.cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
	check(t, err)
	acquire(t, s, run("other")) // This clears dead owners away.
	wantHeld(t, s, subject)

	owner.kill()
	if lease := acquire(t, s, subject); lease.Lapsed {
		t.Error("the lease of a dead owner counts as lapsed")
	}
}

func TestKillLosesNoAcknowledgedAppend(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	acknowledged := make([]int, floodedLogs)
	for _, killAfter := range []int{1, 7, 50, 130, 700} {
		writer := startChild(t, "open "+path)
		writer.send("flood")
		for count := 1; writer.replies.Scan(); count++ {
			var log, length int
			if _, err := fmt.Sscan(writer.replies.Text(), &log, &length); err != nil {
				t.Fatal(writer.replies.Text())
			}
			acknowledged[log] = length
			if count == killAfter {
				check(t, writer.cmd.Process.Kill())
			}
		}
		writer.kill()

		s := open(t, path)
		for log, want := range acknowledged {
			// One more batch may have been committed and not yet acknowledged.
			if got := countNumbered(t, s, run(strconv.Itoa(log))); got != want && got != want+2 {
				t.Fatalf("log %d has %d records, and %d were acknowledged", log, got, want)
			} else {
				acknowledged[log] = got
			}
		}
		check(t, s.Close())
	}
}

func countNumbered(t *testing.T, s journal.Store, log journal.Log) int {
	t.Helper()
	records, err := readAll(t.Context(), s, log)
	check(t, err)
	for i, record := range records {
		if record != numbered(i) {
			t.Fatalf("record %d of %v is %.20q", i, log, record)
		}
	}
	return len(records)
}

func TestManyProcessesCreateOneStoreAtOnce(t *testing.T) {
	t.Parallel()
	children := make([]*child, 8)
	for i := range children {
		children[i] = startChild(t)
	}
	for range 10 {
		path := filepath.Join(t.TempDir(), "new", "belay.db")
		var commands []string
		for i, c := range children {
			name := strconv.Itoa(i)
			commands = []string{"open " + path, "acquire " + name, "append " + name, "close", "open " + path, "append " + name, "close"}
			c.send(commands...)
		}
		for _, c := range children {
			for range commands {
				check(t, c.outcome())
			}
		}
		s := open(t, path)
		for i := range children {
			if got := countNumbered(t, s, run(strconv.Itoa(i))); got != 4 {
				t.Fatalf("process %d left %d records, want 4", i, got)
			}
		}
	}
}

func TestLeasesNeedNoDescriptors(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	startChild(t, "limit-descriptors", "open "+path, "acquire-many")
	s := open(t, path)
	wantHeld(t, s, run("0"))
	wantHeld(t, s, run(strconv.Itoa(manyLeases-1)))
}

func TestLinksLeadToTheSameOwners(t *testing.T) {
	t.Parallel()
	path, links := newPath(t), t.TempDir()
	check(t, os.Symlink(path, filepath.Join(links, "file")))
	check(t, os.Symlink(filepath.Dir(path), filepath.Join(links, "folder")))

	acquire(t, open(t, filepath.Join(links, "file")), subject) // The link dangles until now.
	wantHeld(t, open(t, path), subject)
	wantHeld(t, open(t, filepath.Join(links, "folder", filepath.Base(path))), subject)
}

func TestFilesArePrivate(t *testing.T) {
	t.Parallel()
	root := filepath.Join(t.TempDir(), "a")
	startChild(t, "clear-umask", "open "+filepath.Join(root, "b", "belay.db"), "acquire subject", "append subject")
	var seen []string
	check(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if seen = append(seen, path); err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
	if len(seen) != 7 {
		t.Errorf("saw %q, want three folders, the database, -wal, -shm and a lock", seen)
	}
}

func TestAFailedWriteLosesNothing(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	writer := startChild(t, "limit-file-size", "open "+path)
	acknowledged := 0
	err := writer.do("append subject")
	for ; err == nil; err = writer.do("append subject") {
		acknowledged += 2
	}
	wantMessage(t, err, path, "full", "free space")
	writer.kill()
	if got := countNumbered(t, open(t, path), subject); got != acknowledged || got == 0 {
		t.Errorf("the log has %d records, and %d were acknowledged", got, acknowledged)
	}
}

func TestMissingPermissionsAreExplained(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		file, folder fs.FileMode
		open, want   string
	}{
		"read-only file":   {0o444, 0o777, "belay.db", "read-only"},
		"read-only folder": {0o666, 0o555, "belay.db", "its folder"},
		"unreadable file":  {0o000, 0o777, "belay.db", "may read and write"},
		"new file":         {0o666, 0o555, "new/belay.db", "choose a path"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := seed(t, "a")
			folder := filepath.Dir(path)
			check(t, os.Chmod(filepath.Dir(folder), 0o755))
			check(t, os.Chmod(path, c.file))
			check(t, os.Chmod(folder, c.folder))

			user, target := startChild(t, "drop-root"), filepath.Join(folder, c.open)
			err := user.do("open " + target)
			if err == nil {
				err = user.do("append subject")
			}
			wantMessage(t, err, target, c.want)
			user.kill()

			check(t, os.Chmod(folder, 0o700))
			check(t, os.Chmod(path, 0o600))
			wantRecords(t, open(t, path), "a")
		})
	}
}
