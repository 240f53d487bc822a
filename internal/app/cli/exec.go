package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/server"
	core "github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/journal"
)

// execution is one start of a program under its own gateway.
type execution struct {
	// trace holds the variables that put the program under the run's span.
	trace []string
	*app
	runID    string
	scope    string
	metadata map[string]string
	force    bool
	strict   bool
	program  []string

	host    *host
	signals <-chan os.Signal
	// started is set once the program is running.
	started bool
}

func (a *app) execCommand() *cobra.Command {
	x := &execution{app: a}
	cmd := &cobra.Command{
		Use:   "exec --run-id ID [--strict] [--force] -- COMMAND...",
		Short: "Run an agent's program under a private gateway",
		Long: `Run a program with its OpenAI, Anthropic, Gemini and Azure SDKs pointed at a
private gateway.
Running it again with the same id continues the run, and repeats no side effect.
No configuration is needed.

The exit code is the program's, or 128+N if signal N ended it. If the program is
not started: 0 the run has already succeeded, 1 it is cancelled or out of tries,
2 bad usage, 3 it is paused, 126 or 127 the program can't be run or found.
For a run that is being undone, it is started only if it has an undo to make.

With --strict, 0 means that the run has succeeded under Belay, and 3 that it is
paused, whatever the program's own code. Use it under a scheduler.`,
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
	cmd.Flags().StringVar(&x.scope, "scope", "", "keep the run's once_by values to the scope `NAME`, such as a tenant")
	cmd.Flags().Var((*metadataFlag)(&x.metadata), "metadata", "attach `KEY=VALUE` to a new run, for its tools and for searches; may be repeated")
	cmd.Flags().BoolVar(&x.force, "force", false, "grant one more try past limits.tries, or start a program again that bypassed Belay")
	cmd.Flags().BoolVar(&x.strict, "strict", false, "exit non-zero if the run is paused or failed, or the program bypassed Belay")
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
	if x.host, err = x.openHost(ctx, listen, belay.Input{RunID: x.runID, Scope: x.scope, Metadata: x.metadata}, rand.Text()); err != nil {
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
	if x.host.gateway.OnlyUndoes() {
		x.note(fmt.Sprintf("run %q is being undone, so the program is started only to make its undos, and its other requests are refused", x.runID))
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
		var found findings
		finish(func() { result, found, err = x.host.gateway.End(ctx, exit, interrupted) })
		return x.conclude(exit, interrupted, result, found, err)
	})
}

// refuseNesting keeps one request from being journaled in two runs.
func (x *execution) refuseNesting() error {
	outer := x.getenv("BELAY_URL")
	for _, name := range append([]string{"OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"}, azureVariables...) {
		if outer != "" && strings.HasPrefix(x.getenv(name), outer) {
			return usagef("%s already points at a Belay gateway; run the program without belay exec, or set the variable to the provider's URL", name)
		}
	}
	return nil
}

// awaitTurn waits until the run has no other program.
func (x *execution) awaitTurn(ctx context.Context) (*lease.Held, error) {
	store, log := x.host.engine.store, core.ProgramLog(x.runID)
	held, err := lease.Try(ctx, store, log)
	if !errors.Is(err, journal.ErrHeld) {
		return held, err
	}
	x.note(fmt.Sprintf("waiting for the other belay exec of run %q", x.runID))
	return lease.Wait(ctx, store, log)
}
