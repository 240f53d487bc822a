package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

func (a *app) importCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import FILE",
		Short: "Add the runs of an export to the store",
		Long: `Add the runs of an export to the store, which is created if need be. A FILE of -
is read from stdin. Nothing is written unless the whole file is sound and
agrees with the store. Importing twice is harmless.`,
		Example: "  belay import runs.belay --store postgres://belay@db/belay",
		Args:    operands("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			source, done, err := a.fileOrStdin(args[0])
			if err != nil {
				return usagef("cannot read the export: %w", err)
			}
			defer done()
			return a.withStore(cmd.Context(), func(e *engine) error {
				if e.where.Volatile {
					return usagef("the store is in memory, so the runs would be lost at once; name another with --store")
				}
				return spooled(source, func(file *os.File) error { return a.importFile(cmd.Context(), e, file) })
			})
		},
	}
}

func (a *app) importFile(ctx context.Context, e *engine, file *os.File) (err error) {
	if e.missing {
		if e, err = openEngine(ctx, e.where, belay.Config{}, true); err != nil {
			return err
		}
		defer e.close()
	}
	moved, err := e.Import(ctx, file)
	switch {
	case err != nil:
		return err
	case a.json:
		return a.out.printJSON(moved)
	}
	a.err.printf("Imported %s.\n", describeTransfer(moved))
	if moved.Present > 0 {
		a.err.printf("The store already had %s.\n", plural(moved.Present, "log"))
	}
	return nil
}

// spooled calls use with a file that has the source's content, since a pipe
// cannot be read twice.
func spooled(source io.Reader, use func(*os.File) error) error {
	if file, ok := regularFile(source); ok {
		return use(file)
	}
	spool, err := os.CreateTemp("", "belay-import-")
	if err != nil {
		return fmt.Errorf("make a temporary copy of the export: %w", err)
	}
	// Where an open file can be removed, not even kill -9 leaves the copy behind.
	if os.Remove(spool.Name()) != nil {
		defer os.Remove(spool.Name())
	}
	defer spool.Close()
	// Whatever is not an export is refused by its start, and need not be copied.
	const mark = `{"belay_export"`
	start, err := io.ReadAll(io.LimitReader(source, int64(len(mark))))
	if err != nil {
		return usagef("cannot read the export: %w", err)
	}
	if _, err = spool.Write(start); err == nil && string(start) == mark {
		_, err = io.Copy(spool, source)
	}
	if err == nil {
		_, err = spool.Seek(0, io.SeekStart)
	}
	if err != nil {
		return fmt.Errorf("make a temporary copy of the export: %w", err)
	}
	return use(spool)
}
