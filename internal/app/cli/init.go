package cli

import (
	"cmp"
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/app/config"
)

//go:embed starter.yaml
var starter []byte

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write a commented belay.yaml to start from",
		Args:  operands(),
		RunE: func(*cobra.Command, []string) error {
			// A new belay.yaml would hide a belay.json that is in use.
			existing, _ := config.Find()
			name := cmp.Or(a.file, existing, config.DefaultName)
			if err := createFile(name, starter); errors.Is(err, fs.ErrExist) {
				return usagef("%s exists, and was left as it is; -f names another file", name)
			} else if err != nil {
				return err
			}
			a.err.printf("Wrote %s. Export OPENAI_API_KEY, or name another model there. Then:\n  %s\n  %s\n",
				oneLine(name), a.command("doctor", nil), a.command("run", []string{"Say hello."}))
			return nil
		},
	}
}

func createFile(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = cmp.Or(err, file.Close()); err != nil {
		_ = os.Remove(name)
	}
	return err
}
