package cli

import (
	"context"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/internal/app/server"
	"github.com/belay/belay/internal/shell"
)

func (a *app) chatCommand() *cobra.Command {
	var in belay.Input
	options := runOptions{chats: true}
	cmd := &cobra.Command{
		Use:   "chat",
		Short: "Talk to the agent, with one run of a session for each line",
		Long: `Talk to the agent. Each line of stdin is the prompt of one run, and the runs share
a session. Ctrl-D or /exit ends the chat, and --session takes it up again.

Exit codes are those of belay run.`,
		Args: operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if in.Session == "" {
				in.Session = "chat-" + strings.TrimPrefix(server.NewRunID(), "run-")
			}
			return a.drive(cmd.Context(), in, options)
		},
	}
	cmd.Flags().StringVar(&in.Session, "session", "", "start or continue the session `ID`")
	cmd.Flags().StringVar(&in.Scope, "scope", "", "keep the runs' once_by values and lessons to the scope `NAME`, such as a tenant")
	cmd.Flags().Var((*metadataFlag)(&in.Metadata), "metadata", "attach `KEY=VALUE` to each run; may be repeated")
	options.register(cmd)
	return cmd
}

// chat makes a run of each line. A person can react to a failed run. Piped lines
// cannot, and may count on it, so they are not sent.
func (d *driver) chat(ctx context.Context, stream runStream) error {
	attended := isTerminal(d.env.Stdin)
	d.keyboard.Buffer(nil, maxStdinBytes)
	d.err.printf("%s %s\n", d.err.paint(dim, "session"), oneLine(shell.Quote(d.input.Session)))
	if attended {
		d.err.printf("%s\n", d.err.paint(dim, "Ctrl-D or /exit ends the chat."))
	}
	for {
		if attended {
			d.err.printf("\n> ")
		}
		line, more, err := d.nextLine(ctx)
		switch line = strings.TrimPrefix(line, "\ufeff"); {
		case errors.Is(context.Cause(ctx), config.ErrInvalid):
			return context.Cause(ctx)
		case err != nil:
			return exitCode(exitInterrupted)
		case !more && d.keyboard.Err() != nil:
			return usagef("cannot read stdin, whose lines may have up to %d MiB: %w", maxStdinBytes>>20, d.keyboard.Err())
		case !more && attended:
			d.err.printf("\n")
			return nil
		case !more, line == "/exit":
			return nil
		case !utf8.ValidString(line):
			return usagef("stdin is not text; send UTF-8")
		case line == "":
			continue
		}
		turn := *d
		turn.input.RunID, turn.input.Prompt = server.NewRunID(), line
		turn.progress, turn.deferred = d.newProgress(d.runOptions), map[string]bool{}
		d.current.Store(&turn)
		if err := turn.follow(ctx, stream); err != nil && (!attended || !errors.Is(err, exitCode(exitFailed))) {
			return err
		}
		d.current.Store(nil)
	}
}
