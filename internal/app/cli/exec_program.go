package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

// The exit codes of a program that did not end by itself, as a shell has them.
const (
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignalled = 128
)

// placeholderKey is for SDKs that refuse to start without a key.
const placeholderKey = "belay-has-the-key"

// environment returns the program's variables. Of two with one name, the last counts.
func (x *execution) environment() []string {
	base := x.host.server.URL() + "/runs/" + url.PathEscape(x.runID)
	env := append(slices.Concat(os.Environ(), x.programsTokens(x.host.tokens), x.trace),
		"OPENAI_BASE_URL="+base+"/v1", "OPENAI_API_BASE="+base+"/v1", "ANTHROPIC_BASE_URL="+base, "ANTHROPIC_API_URL="+base,
		"GOOGLE_GEMINI_BASE_URL="+base,
		"BELAY_URL="+base, "BELAY_MCP_URL="+base+"/mcp", "BELAY_RUN_ID="+x.runID, "BELAY_PROGRAM_KEY="+x.host.gateway.ProgramKey,
		// Programs differ in which of the two they prefer.
		"NO_PROXY="+withLoopback(x.getenv("NO_PROXY", "no_proxy")), "no_proxy="+withLoopback(x.getenv("no_proxy", "NO_PROXY")))
	if x.host.gateway.OnlyUndoes() {
		env = append(env, "BELAY_UNDOING=1")
	}
	for _, name := range []string{"OPENAI_API_KEY", "ANTHROPIC_API_KEY"} {
		if len(x.host.Agent().Models) > 0 && x.getenv(name) == "" {
			env = append(env, name+"="+placeholderKey)
		}
	}
	isGemini := func(m model.Model) bool { return m.Info().Provider == "gemini" }
	if slices.ContainsFunc(x.host.Agent().Models, isGemini) && x.getenv("GEMINI_API_KEY", "GOOGLE_API_KEY") == "" {
		env = append(env, "GEMINI_API_KEY="+placeholderKey)
	}
	return append(env, x.azureEnvironment(base)...)
}

// azureEnvironment points at the gateway those of Azure's variables that name its resource, and keeps their
// paths. It sets no other, since programs take such a variable as the sign to use Azure.
func (x *execution) azureEnvironment(base string) (env []string) {
	resource := x.host.gateway.AzureEndpoint
	for _, name := range azureVariables {
		own, err := url.Parse(strings.TrimSpace(x.getenv(name)))
		if err == nil && resource != nil && own.Scheme == resource.Scheme && strings.EqualFold(own.Host, resource.Host) {
			own.Scheme, own.User, own.Host = "", nil, ""
			env = append(env, name+"="+base+"/azure"+own.String())
		}
	}
	return env
}

func withLoopback(noProxy string) string {
	hosts := strings.FieldsFunc(noProxy, func(r rune) bool { return r == ',' || r == ' ' })
	// A star covers every host, but only while it stands alone.
	if slices.Equal(hosts, []string{"*"}) {
		return noProxy
	}
	for _, host := range []string{"127.0.0.1", "localhost"} {
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return strings.Join(hosts, ",")
}

// supervise runs the program to its end, for as long as this process has the turn.
// It returns the exit status, and whether the program was asked to stop.
func (x *execution) supervise(turn *lease.Held) (exit int, interrupted bool) {
	cmd := exec.Command(x.program[0], x.program[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = x.env.Stdin, x.env.Stdout, x.env.Stderr, x.environment()
	watchdog, dismiss := x.startWatchdog()
	defer dismiss()
	// On Linux the program is tied to the thread that starts it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	job, err := startJob(cmd)
	if err != nil {
		x.note(fmt.Sprintf("cannot start %s: %v", x.program[0], cmp.Or(errors.Unwrap(err), err)))
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return exitNotFound, false
		}
		return exitCannotRun, false
	}
	x.started = true
	fmt.Fprintln(watchdog, job.target)

	ended, replaced := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // Its state says more.
	}()
	turn.Watch(func(_ int, err error) {
		if errors.Is(err, journal.ErrFenced) {
			close(replaced) // A lease that is lost is not renewed again.
		}
	})
	for {
		select {
		case received := <-x.signals:
			interrupted = interrupted || asksToStop(received)
			job.forward(received)
		case <-replaced:
			x.note(fmt.Sprintf("another belay exec has taken run %q over, so this program is being killed", x.runID))
			interrupted, replaced = true, nil
			kill(job.target)
		case <-ended:
			// A terminal's signal may end the program before it reaches this loop.
			if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return exitSignalled + int(status.Signal()), interrupted || asksToStop(status.Signal()) && x.awaitSignal()
			}
			return cmd.ProcessState.ExitCode(), interrupted || len(x.signals) > 0 && asksToStop(<-x.signals)
		}
	}
}

func asksToStop(s os.Signal) bool {
	return s == os.Interrupt || s == syscall.SIGTERM || s == syscall.SIGHUP || s == syscall.SIGQUIT
}

// awaitSignal reports whether the signal that ended the program was sent to Belay too.
func (x *execution) awaitSignal() bool {
	select {
	case <-x.signals:
		return true
	case <-time.After(100 * time.Millisecond):
		return false
	}
}
