package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

func (a *app) exportCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "export [ID...]",
		Short: "Write runs, or the whole store, to a file for import",
		Long: `Write runs to stdout for belay import, with their sessions and once_by
reservations. With no ID, write the whole store. A damaged run is left out, with
a warning, and a tombstone keeps its id from starting afresh in the new store.

Stop whatever runs them first, and never continue them in this store
afterwards: each copy would make the remaining writes.`,
		Example: "  belay export > runs.belay",
		RunE: func(cmd *cobra.Command, runIDs []string) error {
			if output == "" && a.out.terminal {
				return usagef("an export is not for a terminal; redirect it, or name a file with -o")
			}
			return a.withExistingStore(cmd.Context(), func(e *engine) error {
				if output == "" {
					return a.export(cmd.Context(), e, a.env.Stdout, runIDs)
				}
				file, err := os.OpenFile(output, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
				if errors.Is(err, fs.ErrExist) {
					return usagef("%s exists; remove it, or name another file", output)
				} else if err != nil {
					return usagef("cannot create the export: %w", err)
				}
				if err = errors.Join(a.export(cmd.Context(), e, file, runIDs), file.Close()); err != nil {
					_ = os.Remove(output)
				}
				return err
			})
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to `FILE`, which must not exist")
	return cmd
}

func (a *app) export(ctx context.Context, e *engine, w io.Writer, runIDs []string) error {
	file, onDisk := regularFile(w)
	if onDisk {
		// The shell made it for all to read. Not every file system has modes.
		_ = file.Chmod(0o600)
	}
	moved, err := e.Export(ctx, w, runIDs...)
	if err == nil && onDisk {
		err = file.Sync()
	}
	if err != nil {
		return err
	}
	a.err.printf("Exported %s.\n", describeTransfer(moved))
	if moved.LeftOut != nil {
		for _, id := range moved.LeftOut.Runs {
			a.warn(fmt.Sprintf("run %q is damaged, and was left out; the new store will refuse its id", id))
		}
		for _, name := range moved.LeftOut.Reservations {
			a.warn(fmt.Sprintf("the once_by reservation %q is damaged, and was left out; the new store will hold its value as in doubt", name))
		}
	}
	if moved == (belay.ExportReport{}) {
		// On a server, a mistyped schema or prefix names a store that is empty.
		a.note("the store " + e.where.Address + " is empty; check that it is the one you mean")
	}
	return nil
}

func regularFile(stream any) (*os.File, bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return nil, false
	}
	info, err := file.Stat()
	return file, err == nil && info.Mode().IsRegular()
}

func describeTransfer(t belay.ExportReport) string {
	return fmt.Sprintf("%s, %s, %s, %s and %s", plural(t.Runs, "run"), plural(t.Sessions, "session"),
		plural(t.Claims, "reservation"), plural(t.Tombstones, "tombstone"), plural(t.Others, "other log"))
}
