package sqlite

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

const lockSuffix = ".lock"

// owners tells which stores that have taken leases are still open. Each keeps
// one file locked, however many leases it has, and the operating system drops
// that lock when the process ends.
type owners struct {
	folder string
	self   string
	lock   *flock.Flock // nil until the first lease; guarded by the committer
}

func newOwners(file string) *owners {
	return &owners{folder: file + "-owners", self: rand.Text()}
}

type liveness int

const (
	dead liveness = iota
	alive
	// vanished means that the lock file is gone, so the owner may be alive.
	vanished
)

func (o *owners) probe(owner string) (liveness, error) {
	if owner == o.self {
		return alive, nil
	}
	// The lock is shared so that two probes don't take each other for the owner.
	lock := flock.New(o.file(owner), flock.SetFlag(os.O_RDONLY))
	switch free, err := lock.TryRLock(); {
	case errors.Is(err, fs.ErrNotExist):
		return vanished, nil
	case err != nil || !free:
		return alive, err
	}
	return dead, lock.Unlock()
}

// enroll creates and locks this store's file.
func (o *owners) enroll() error {
	if err := os.MkdirAll(o.folder, folderMode); err != nil {
		return err
	}
	lock := flock.New(o.file(o.self), flock.SetPermissions(fileMode))
	if err := lock.Lock(); err != nil {
		return err
	}
	o.lock = lock
	return nil
}

// listDead returns the owners whose files are there and not locked.
func (o *owners) listDead() []string {
	var found []string
	entries, _ := os.ReadDir(o.folder) // Files that are left behind do no harm.
	for _, entry := range entries {
		if owner, ok := strings.CutSuffix(entry.Name(), lockSuffix); ok {
			if state, err := o.probe(owner); err == nil && state == dead {
				found = append(found, owner)
			}
		}
	}
	return found
}

// forget removes an owner's file. If it can't, a later store will.
func (o *owners) forget(owner string) {
	_ = os.Remove(o.file(owner))
}

func (o *owners) file(owner string) string {
	return filepath.Join(o.folder, filepath.Base(owner)+lockSuffix)
}
