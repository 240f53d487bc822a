// Package cli is the belay command. Each subcommand has a file of its own.
package cli

import (
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/tracecontext"
)

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitPaused      = 3
	exitInterrupted = 130
)

// Env is the world outside a command. A stream is a terminal only if it is an
// [os.File] that is one.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	LookupEnv      func(string) (string, bool)
}

// app is what the subcommands share.
type app struct {
	env      Env
	out, err *screen
	// secrets masks the messages that do not come out of the journal.
	secrets mask.Masker
	logs    logs
	// withheld holds the variables that have been taken out of the environment.
	withheld map[string]string

	// fleetFlags name the Temporal that the command uses, if it uses one.
	fleetFlags []string

	// These are the flags that every command takes.
	file, store string
	json        bool
}

// Main runs the command that args name, and returns its exit code. The process
// should then exit, since a run that was abandoned may still be going.
func Main(args []string, env Env) (code int) {
	a := &app{env: env, out: newScreen(env.Stdout, env), err: newScreen(env.Stderr, env)}
	defer func() {
		if cause := recover(); cause != nil {
			code = a.exit(bug(cause))
		}
		a.logs.queue.close()
	}()
	root := a.root()
	root.SetArgs(append([]string{}, args...))
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := refuseEmptyFlags(cmd); err != nil {
			return err
		}
		if err := a.startLogs(cmd); err != nil {
			return err
		}
		if serves, works := workers[cmd.Name()]; works && !serves {
			cmd.SetContext(tracecontext.FromEnv(cmd.Context(), a.variable))
		}
		started = true
		return nil
	}
	cmd, err := root.ExecuteC()
	if err != nil && !started {
		err = usagef("%s\nUsage: %s (see %s --help)", strings.TrimSpace(err.Error()), cmd.UseLine(), cmd.CommandPath())
	}
	// A reader that has seen enough is no failure.
	if unwritten := a.out.failure(); err == nil && unwritten != nil && !errors.Is(unwritten, syscall.EPIPE) {
		err = fmt.Errorf("the command succeeded, but its output was lost: %w", unwritten)
	}
	return a.exit(err)
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "belay COMMAND",
		Short: "Run LLM agents so that they survive failure",
		Long: `Belay runs LLM agents so that they survive failure. It repeats only the step
that failed, never repeats a side effect by accident, and continues after a
crash where it stopped.

Start with "belay init", then "belay doctor" and "belay run PROMPT".`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.CompletionOptions.HiddenDefaultCmd = true
	root.SetIn(a.env.Stdin)
	root.SetOut(a.env.Stdout)
	root.SetErr(a.env.Stderr)
	flags := root.PersistentFlags()
	flags.StringVarP(&a.file, "file", "f", "", "read the configuration from `FILE` (default belay.yaml)")
	flags.StringVar(&a.store, "store", "", "use the store at `ADDRESS`, not the configuration's")
	flags.BoolVar(&a.json, "json", false, "print data as JSON")
	root.AddCommand(
		a.runCommand(), a.chatCommand(), a.resumeCommand(), a.cancelCommand(), a.runsCommand(), a.showCommand(),
		a.resolveCommand(), a.approveCommand(), a.denyCommand(), a.stateCommand(), a.lessonsCommand(),
		a.undoCommand(), a.rewindCommand(), a.signalCommand(), a.answerCommand(), a.releaseCommand(),
		a.initCommand(), a.loginCommand(), a.doctorCommand(), a.classifyCommand(), a.demoCommand(), a.versionCommand(),
		a.workerCommand(), a.statsCommand(), a.pruneCommand(), a.forgetCommand(), a.exportCommand(), a.importCommand(),
		a.serveCommand(), a.execCommand(), a.watchdogCommand(),
	)
	for _, command := range root.Commands() {
		a.logs.register(command)
	}
	return root
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

// refuseEmptyFlags catches --run-id "$ID" with ID unset, which would otherwise
// start a new run each time.
func refuseEmptyFlags(cmd *cobra.Command) error {
	for _, name := range []string{"file", "store", "run-id", "session", "scope", "id", "arguments", "token-file", "log", "log-level"} {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

// operands requires exactly the named arguments.
func operands(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > len(names) {
			return fmt.Errorf("unexpected argument %q; put quotes around text that holds spaces", shorten(args[len(names)], 40))
		}
		for i, name := range names {
			if i >= len(args) || args[i] == "" {
				return fmt.Errorf("%s is missing", name)
			}
		}
		return nil
	}
}

// exitCode ends a command that has already said why.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func usagef(format string, args ...any) error { return refuse.Usagef(format, args...) }

func bug(cause any) error {
	return fmt.Errorf("internal error: %v; the journal is intact, and this is worth reporting as a bug", cause)
}

// warn prints a warning on a line of its own.
func (a *app) warn(text string) {
	a.err.printf("%s %s\n", a.err.paint(yellow, "warning:"), oneLine(text))
}

// exit reports err and returns the code for it.
func (a *app) exit(err error) int {
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return int(code)
	}
	if text := harmless(a.secrets.Known(err.Error())); a.logs.remarks != nil {
		a.logs.remarks.Error("command failed", "error", text)
	} else {
		a.err.printf("%s %s\n", a.err.paint(red, "belay:"), text)
	}
	if errors.Is(err, belay.ErrUsage) || errors.Is(err, belay.ErrBusy) || errors.Is(err, belay.ErrSealKey) || errors.Is(err, config.ErrInvalid) {
		return exitUsage
	}
	return exitFailed
}
