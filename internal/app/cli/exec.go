package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/server"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/shell"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/journal"
)

func init() { contribute((*app).execCommand, (*app).watchdogCommand) }

// execution is one start of a program under its own gateway.
type execution struct {
	// trace holds the variables that put the program under the run's span.
	trace []string
	*app
	runID   string
	force   bool
	program []string

	host    *host
	signals <-chan os.Signal
}

func (a *app) execCommand() *cobra.Command {
	x := &execution{app: a}
	cmd := &cobra.Command{
		Use:   "exec --run-id ID [--force] -- COMMAND...",
		Short: "Run an agent's program under a private gateway",
		Long: `Run a program with its OpenAI and Anthropic SDKs pointed at a private gateway.
Running it again with the same id continues the run, and repeats no side effect.
No configuration is needed.

The exit code is the program's, or 128+N if signal N ended it. If the program is
not started: 0 the run has already succeeded, 1 it is cancelled or out of tries,
2 bad usage, 3 it is paused, 126 or 127 the program can't be run or found.`,
		Example: "  belay exec --run-id invoice-17 -- python agent.py",
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 || args[0] == "":
				return errors.New("COMMAND is missing")
			case x.runID == "":
				return errors.New("--run-id is missing; name the job, so that running it again continues it")
			case x.runID == "." || x.runID == "..":
				return fmt.Errorf("%q can't be part of a URL; choose another run id", x.runID)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			x.program = args
			return x.run(cmd.Context())
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVar(&x.runID, "run-id", "", "name the run `ID`, so that running it again continues it")
	cmd.Flags().BoolVar(&x.force, "force", false, "grant one more try past limits.tries")
	return cmd
}

func (x *execution) run(ctx context.Context) (err error) {
	if err := x.refuseNesting(); err != nil {
		return err
	}
	listen := server.Config{Address: "127.0.0.1:0"}
	// The program sends its own API key, so its URLs must let it in.
	if listen.Token, _ = x.token(""); listen.Token != "" {
		listen.Pass = rand.Text()
	}
	if x.host, err = x.openHost(ctx, listen, x.runID); err != nil {
		return err
	}
	go func() { _ = x.host.server.Serve(x.host.gateway) }() // If it fails, so do the program's requests.

	turn, err := x.awaitTurn(ctx)
	if err != nil {
		x.host.close(x.host.gateway.Shutdown)
		return err
	}
	finish := func(end func()) {
		x.host.close(func() {
			end()
			x.host.gateway.Shutdown()
			turn.Release()
		})
	}
	if result, err := x.host.gateway.Begin(ctx, x.force); result != nil || err != nil {
		finish(func() {})
		if result == nil {
			return err
		}
		return x.explainNoStart(result)
	}
	x.trace = tracecontext.Env(x.host.gateway.UnderProgram(ctx))
	// Until now there was nothing to drain, so a signal has ended the process.
	var release func()
	x.signals, release = catchSignals(forwarded...)
	defer release()
	x.host.listTools(ctx)
	exit, interrupted := x.supervise(turn)
	return x.drain(x.signals, interrupted, func() (err error) {
		var result *belay.Result
		var unprotected []string
		finish(func() { result, unprotected, err = x.host.gateway.End(ctx, exit, interrupted) })
		return x.conclude(exit, result, unprotected, err)
	})
}

// refuseNesting keeps one request from being journaled in two runs.
func (x *execution) refuseNesting() error {
	outer := x.getenv("BELAY_URL")
	for _, name := range []string{"OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"} {
		if outer != "" && strings.HasPrefix(x.getenv(name), outer) {
			return usagef("%s already points at a Belay gateway; run the program without belay exec, or set the variable to the provider's URL", name)
		}
	}
	return nil
}

// awaitTurn waits until no other exec of the run has a program. The run's own lease
// can't say so, since it is free whenever a person may have to settle a step.
func (x *execution) awaitTurn(ctx context.Context) (*lease.Held, error) {
	store, log := x.host.engine.store, journal.Log{Kind: "exec", Name: x.runID}
	held, err := lease.Try(ctx, store, log)
	if !errors.Is(err, journal.ErrHeld) {
		return held, err
	}
	x.note(fmt.Sprintf("waiting for the other belay exec of run %q", x.runID))
	return lease.Wait(ctx, store, log)
}

// explainNoStart prints a run that has no use for the program now.
func (x *execution) explainNoStart(result *belay.Result) error {
	if x.json {
		if err := x.out.printJSON(result); err != nil {
			return err
		}
	}
	const skipped = ", so the program was not started"
	switch result.Status {
	case belay.StatusSucceeded:
		x.note(fmt.Sprintf("run %q has already succeeded%s", x.runID, skipped))
		x.advise(result, "")
		if answer := result.Output; !x.json && answer != "" {
			if x.out.terminal {
				answer = harmless(answer)
			}
			x.out.printf("%s\n", strings.TrimSuffix(answer, "\n"))
		}
		return nil
	case belay.StatusCancelled:
		x.note(fmt.Sprintf("run %q was cancelled%s", x.runID, skipped))
		x.advise(result, "")
	case belay.StatusFailed:
		x.note(fmt.Sprintf("run %q has used its tries%s. The last one failed: %s", x.runID, skipped, result.Reason))
		x.advise(result, "To grant another", "--force")
	default:
		x.note(fmt.Sprintf("run %q is paused%s", x.runID, skipped))
		x.advise(result, "To continue")
		return exitCode(exitPaused)
	}
	return exitCode(exitFailed)
}

// conclude says what the program has left, and returns its exit status.
func (x *execution) conclude(exit int, result *belay.Result, unprotected []string, err error) error {
	if len(unprotected) > 0 {
		x.note("these tools ran inside the program, unprotected: " + strings.Join(unprotected, ", "))
		x.err.printf(`  Belay knows how such a call ended only from the program's next request, so a crash
  before that pauses the run. Wrap each tool with Belay's Python or TypeScript client, or
  serve it over MCP through BELAY_MCP_URL. If one only reads, say so in belay.yaml:
    tools: {NAME: {effect: read}}
`)
	}
	switch {
	case result == nil:
		err = fmt.Errorf("the program ended with status %d, but that could not be recorded: %w", exit, err)
		if exit == 0 {
			return err
		}
		x.note(err.Error())
	case result.Status == belay.StatusSucceeded:
		printCaveats(x.err, result)
		x.advise(result, "")
	case result.Status == belay.StatusCancelled:
		x.note(fmt.Sprintf("run %q was cancelled", x.runID))
		x.advise(result, "")
	case result.Status == belay.StatusFailed:
		x.note(fmt.Sprintf("run %q failed: %s", x.runID, result.Reason))
		x.advise(result, "To try again")
	case result.Status == belay.StatusPaused:
		x.note(fmt.Sprintf("run %q is paused", x.runID))
		x.advise(result, "To continue")
	default:
		x.note(fmt.Sprintf("run %q was interrupted", x.runID))
		x.advise(result, "To continue")
	}
	if exit != 0 {
		return exitCode(exit)
	}
	return nil
}

// advise prints the commands that settle what is pending, and then, unless the run is over,
// the one that starts the program again.
func (x *execution) advise(result *belay.Result, purpose string, flags ...string) {
	if isFinal(result.Status) {
		x.advisePending(x.err, result)
		return
	}
	if x.host.where.Volatile {
		x.err.printf("The store is in memory, so the run can't be continued.\n")
		return
	}
	if x.advisePending(x.err, result); len(result.Pending) > 0 {
		x.err.printf("\n")
	}
	words := []string{x.command("exec", nil, slices.Concat([]string{"--run-id", x.runID}, flags)...), "--"}
	for _, word := range x.program {
		words = append(words, shell.Quote(x.secrets.All(word)))
	}
	x.err.printf("%s: %s\n", purpose, strings.Join(words, " "))
}
