package cli

import (
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/server"
)

const maxStdinBytes = 4 << 20

func (a *app) runCommand() *cobra.Command {
	var in belay.Input
	var options runOptions
	var attachments []string
	cmd := &cobra.Command{
		Use:   "run PROMPT",
		Short: "Start a run, or continue the one with this --run-id",
		Long: `Start a run, or continue the one with this --run-id. A PROMPT of - is read from
stdin, and so is --attach -. The answer goes to stdout, and progress to stderr.

Exit codes: 0 succeeded, 1 failed or cancelled, 2 bad usage or configuration,
3 paused, 130 interrupted.`,
		Example: `  belay run --run-id invoice-17 "Charge invoice 17."
  cat report.txt | belay run --attach - "Summarise this."`,
		Args: operands("PROMPT"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			fromStdin := len(slices.DeleteFunc(slices.Concat(args, attachments), func(source string) bool { return source != "-" }))
			if fromStdin > 1 {
				return usagef("stdin can be read only once; give - as the prompt or as one attachment")
			}
			if in.Prompt, err = a.textOrStdin(args[0]); err != nil {
				return err
			}
			if strings.TrimSpace(in.Prompt) == "" {
				return usagef("the prompt is empty; give one, or continue a run with belay resume ID")
			}
			if err := a.attach(&in, attachments); err != nil {
				return err
			}
			if fromStdin == 0 && !a.warnOfStdin() {
				defer a.warnOfStdin() // What writes to it may be slow.
			}
			if in.RunID == "" {
				in.RunID, options.newID = server.NewRunID(), true
			}
			return a.drive(cmd.Context(), in, options)
		},
	}
	cmd.Flags().StringVar(&in.RunID, "run-id", "", "name the run `ID`, so that running it again continues it")
	cmd.Flags().StringVar(&in.Session, "session", "", "share history and state with the other runs of session `ID`")
	cmd.Flags().StringVar(&in.Scope, "scope", "", "keep the run's once_by values and lessons to the scope `NAME`, such as a tenant")
	cmd.Flags().Var((*metadataFlag)(&in.Metadata), "metadata", "attach `KEY=VALUE` to a new run, for its tools and for searches; may be repeated")
	cmd.Flags().StringArrayVar(&attachments, "attach", nil, "give the model `FILE`: text, an image or a PDF; may be repeated")
	options.register(cmd)
	return cmd
}

// textOrStdin returns text, or all of stdin less its last line end if text is "-".
func (a *app) textOrStdin(text string) (string, error) {
	if text != "-" {
		return text, nil
	}
	data, err := io.ReadAll(io.LimitReader(withoutBOM(a.env.Stdin), maxStdinBytes+1))
	switch {
	case err != nil:
		return "", usagef("cannot read stdin: %w", err)
	case len(data) > maxStdinBytes:
		return "", usagef("stdin is larger than the limit of %d MiB", maxStdinBytes>>20)
	case !utf8.Valid(data):
		return "", usagef("stdin is not text; send UTF-8")
	}
	return strings.TrimSuffix(strings.TrimSuffix(string(data), "\n"), "\r"), nil
}

// fileOrStdin opens a file, or returns stdin if path is "-".
func (a *app) fileOrStdin(path string) (source io.Reader, done func(), err error) {
	if path == "-" {
		return a.env.Stdin, func() {}, nil
	}
	file, err := os.Open(path)
	return file, func() { _ = file.Close() }, err
}

// withoutBOM drops a byte order mark, and decodes the UTF-16 that one announces.
func withoutBOM(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
