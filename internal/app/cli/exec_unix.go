//go:build unix

package cli

import (
	"os"
	"os/exec"
	"syscall"

	"github.com/belay/belay/internal/proc"
)

var forwarded = []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}

// job is a program that has been started.
type job struct {
	// target is its process id, negated if it leads a group.
	target int
}

// startJob starts cmd so that each signal reaches it once. Under a terminal it stays
// in Belay's process group, as job control needs. Elsewhere it gets its own, since
// schedulers signal whole groups.
func startJob(cmd *exec.Cmd) (job, error) {
	hasTerminal, _ := controllingTerminal()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: !hasTerminal}
	proc.EndWithParent(cmd) // This covers a watchdog that is killed together with Belay.
	if err := cmd.Start(); err != nil {
		return job{}, err
	}
	if hasTerminal {
		return job{cmd.Process.Pid}, nil
	}
	return job{-cmd.Process.Pid}, nil
}

func controllingTerminal() (exists, foreground bool) {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false, false
	}
	defer terminal.Close()
	return true, inForeground(terminal)
}

// forward passes a signal on, unless it comes from the keyboard, and so has reached
// the program already.
func (j job) forward(s os.Signal) {
	if _, foreground := controllingTerminal(); !foreground || s != os.Interrupt && s != syscall.SIGQUIT {
		_ = syscall.Kill(j.target, s.(syscall.Signal))
	}
}

func kill(target int) { _ = syscall.Kill(target, syscall.SIGKILL) }
