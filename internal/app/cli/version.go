package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/engine/event"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, and the journal format that it writes",
		Args:  operands(),
		RunE: func(*cobra.Command, []string) error {
			v := struct {
				Version  string `json:"version"`
				Format   int    `json:"format"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{version(), event.Format, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			if a.json {
				return a.out.printJSON(v)
			}
			a.out.printf("belay %s, format %d, %s, %s\n", v.Version, v.Format, v.Go, v.Platform)
			return nil
		},
	}
}
