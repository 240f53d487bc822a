//go:build unix

package sqlite

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay/journal"
)

// shell runs a script in another process, since closing a file in this one would
// drop SQLite's locks on it.
func shell(t *testing.T, folder, script string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir = folder
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
}

func TestNothingIsAcknowledgedOnceTheFilesAreReplaced(t *testing.T) {
	t.Parallel()
	const gone, other, overwritten = "was deleted or moved", "was replaced by another file", "wrote over the file"
	for script, cause := range map[string]string{
		"rm data/belay.db":                                    gone,
		"rm data/belay.db-wal":                                gone,
		"rm data/belay.db-shm":                                gone,
		"rm data/belay.db-owners/*":                           gone,
		"rm -r data/belay.db-owners":                          gone,
		"rm -r data":                                          gone,
		"rm link":                                             gone,
		"mv data/belay.db data/old.db":                        gone,
		"mv data old; touch data":                             gone,
		"mv data old; cp -R old data":                         other,
		"mv backup/belay.db data":                             other,
		"rm link; ln -s backup link":                          other,
		"cp backup/belay.db data":                             overwritten,
		"cp -p backup/belay.db data":                          overwritten,
		": > data/belay.db":                                   overwritten,
		": > data/belay.db-wal":                               "cut its -wal file short",
		"cp data/*-wal w; mv w data/belay.db-wal":             other,
		"cd data; mv belay.db old.db; ln -s old.db belay.db":  other,
		"cd data; mv *-owners old; cp -R old belay.db-owners": other,
	} {
		for _, first := range []string{"Append", "Acquire", "Renew", "Read"} {
			t.Run(script+"/"+first, func(t *testing.T) {
				t.Parallel()
				root := filepath.Dir(seed(t, "a"))
				shell(t, root, "mkdir data backup; cp belay.db backup; touch -t 202001010000 backup/belay.db; mv belay.db data; ln -s data link")
				s := open(t, filepath.Join(root, "link", "belay.db"))
				s.watcher.grace = 0
				lease := acquire(t, s, subject)
				check(t, s.Append(t.Context(), batchOf(lease, 1, "b")))
				shell(t, root, script)

				calls := map[string]func() error{
					"Append":  func() error { return s.Append(t.Context(), batchOf(lease, 2, "c")) },
					"Acquire": func() error { _, err := s.Acquire(t.Context(), run("new")); return err },
					"Renew":   func() error { _, err := s.Renew(t.Context(), lease); return err },
					"Read":    func() error { _, err := readAll(t.Context(), s, subject); return err },
				}
				wantMessage(t, calls[first](), root, cause, "stop every process")
				for _, call := range calls {
					wantMessage(t, call(), cause)
				}
			})
		}
	}
}

func TestOverwritingIsNoticedAtAnyPointBetweenCheckpoints(t *testing.T) {
	t.Parallel()
	for appendsSince := range 3 {
		path := seed(t, "a")
		shell(t, filepath.Dir(path), "cp belay.db backup")
		s := open(t, path)
		s.watcher.grace = 0
		check(t, s.Append(t.Context(), batchOf(guest, 1, strings.Repeat("x", checkpointFrames*4096))))
		for i := range appendsSince {
			check(t, s.Append(t.Context(), batchOf(guest, 2+i, "b")))
		}
		shell(t, filepath.Dir(path), "cp backup belay.db")
		_, err := s.Acquire(t.Context(), subject)
		wantMessage(t, err, "wrote over the file")
	}
}

func TestRestoringAllThreeFilesInPlaceIsNoticed(t *testing.T) {
	t.Parallel()
	path := seed(t, "a")
	s := open(t, path)
	s.watcher.grace = 0
	check(t, s.Append(t.Context(), batchOf(guest, 1, "b")))
	shell(t, filepath.Dir(path), "mkdir backup; cp belay.db belay.db-wal belay.db-shm backup")
	lease := acquire(t, s, subject)
	check(t, s.Append(t.Context(), batchOf(lease, 2, strings.Repeat("x", checkpointFrames*4096))))
	check(t, s.Append(t.Context(), batchOf(lease, 3, "c")))
	shell(t, filepath.Dir(path), "cp backup/* .")
	_, err := s.Acquire(t.Context(), subject)
	wantMessage(t, err, "restored to an earlier state")
}

func TestAnIdleStoreTellsACheckpointFromOverwriting(t *testing.T) {
	t.Parallel()
	path := seed(t, "a")
	shell(t, filepath.Dir(path), "cp belay.db backup")
	s := open(t, path)
	s.watcher.grace = 0
	// The write-ahead log is empty both before and after this.
	raw(t, path, "UPDATE logs SET label = 'x'; PRAGMA wal_checkpoint(TRUNCATE)")
	wantRecords(t, s, "a")
	shell(t, filepath.Dir(path), "cp backup belay.db")
	wantMessage(t, s.Append(t.Context(), batchOf(guest, 1, "b")), "wrote over the file")
}

func TestAStoreStaysStoppedWhenItsFileComesBack(t *testing.T) {
	t.Parallel()
	path := seed(t, "a")
	s := open(t, path)
	check(t, os.Rename(path, path+".away"))
	_, err := s.Head(t.Context(), subject)
	wantMessage(t, err, "deleted or moved")
	check(t, os.Rename(path+".away", path))
	wantMessage(t, s.Append(t.Context(), batchOf(guest, 1, "b")), "deleted or moved")
	check(t, s.Close())
	wantRecords(t, open(t, path), "a")
}

func TestClosingLeavesAMovedFileAndItsReplacementWhole(t *testing.T) {
	t.Parallel()
	path := seed(t, "a")
	s := open(t, path)
	check(t, s.Append(t.Context(), batchOf(guest, 1, "b")))
	check(t, os.Rename(path, path+".old"))
	check(t, os.Rename(seed(t, "backup"), path))
	check(t, s.Close())
	wantRecords(t, open(t, path), "backup")
	wantRecords(t, open(t, path+".old"), "a", "b")
}

func TestClosingSavesTheCommitsOfADeletedWAL(t *testing.T) {
	t.Parallel()
	path := seed(t, "a")
	s := open(t, path)
	check(t, s.Append(t.Context(), batchOf(guest, 1, "b")))
	check(t, os.Remove(path+"-wal"))
	check(t, s.Close())
	wantRecords(t, open(t, path), "a", "b")
}

func TestTheLeaseOfAnOwnerWithoutALockFileLapses(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	first := open(t, path)
	old := acquire(t, first, subject)
	check(t, os.RemoveAll(path+"-owners"))

	if lease := acquire(t, open(t, path), subject); !lease.Lapsed {
		t.Error("the new owner was not told that the old one may be alive")
	}
	wantMessage(t, first.Append(t.Context(), batchOf(old, 0, "a")), ".lock was deleted or moved")
}

func TestCheckpointsAndBackupsAreNotTakenForReplacement(t *testing.T) {
	t.Parallel()
	path := seed(t, "a")
	idle := open(t, path)
	large := strings.Repeat("x", checkpointFrames*4096/10)
	var writers errgroup.Group
	for i := range 3 {
		s := open(t, path)
		lease := acquire(t, s, run(strconv.Itoa(i)))
		writers.Go(func() (err error) {
			for length := 0; length < 15 && err == nil; length++ {
				err = s.Append(t.Context(), batchOf(lease, length, large))
				_, renewErr := s.Renew(t.Context(), lease)
				err = errors.Join(err, renewErr)
			}
			return err
		})
	}
	check(t, writers.Wait())

	for i, script := range []string{
		"PRAGMA wal_checkpoint(PASSIVE)", "PRAGMA wal_checkpoint(RESTART)", "PRAGMA wal_checkpoint(TRUNCATE)",
		"DELETE FROM batches WHERE log > 1; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)", "VACUUM INTO '" + path + ".copy'",
	} {
		raw(t, path, script)
		check(t, idle.Append(t.Context(), batchOf(guest, 1+i, "b")))
	}
	check(t, os.Chmod(path, 0o640))
	shell(t, filepath.Dir(path), "touch -a belay.db; touch -r belay.db belay.db")
	acquire(t, idle, subject)

	// VACUUM INTO makes a copy that is not in write-ahead mode.
	restored := open(t, path+".copy")
	check(t, restored.Append(t.Context(), batchOf(journal.Lease{Log: run("new")}, 0, "a")))
	if !restored.watcher.hasWAL {
		t.Error("the restored copy has no write-ahead log")
	}
}
