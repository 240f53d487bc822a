package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

// heedStore is for a command that is about to run agents. It warns of settings by
// which the store can lose a commit, and later of each outage that is waited out.
func (a *app) heedStore(ctx context.Context, store journal.Store) {
	for _, warning := range journal.Warnings(ctx, store) {
		a.warn(warning)
	}
	if remote, ok := store.(*storekit.Remote); ok {
		remote.OnOutage(func(err error) { a.warn(err.Error()) })
	}
}

// probeStore checks that a store can be read and written, or could be created,
// and leaves nothing in it.
func probeStore(ctx context.Context, e *engine) error {
	if e.missing {
		return probeFolder(filepath.Dir(e.where.Path))
	}
	for _, err := range e.Runs(ctx, belay.RunFilter{}) {
		if err != nil {
			return err
		}
		break
	}
	lease, err := e.store.Acquire(ctx, journal.Log{Kind: "doctor", Name: "probe"})
	if errors.Is(err, journal.ErrHeld) {
		return nil
	} else if err != nil {
		return err
	}
	return e.store.Release(ctx, lease)
}

func probeFolder(dir string) error {
	file, err := os.CreateTemp(dir, ".belay-doctor-*")
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if _, missing := os.Stat(dir); missing != nil {
			return probeFolder(parent)
		}
	}
	if err != nil {
		return fmt.Errorf("it can't be created in %s: %w; choose another place for it", dir, errors.Unwrap(err))
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}
