// Package proc starts child processes apart from the terminal's signals and
// ends them together with their own children.
package proc

import (
	"os"
	"os/exec"
	"syscall"
)

// Isolate makes cmd, which must not have started, the leader of a new process
// group. Ctrl-C at a terminal then reaches the parent alone, which can let a
// write in flight finish.
func Isolate(cmd *exec.Cmd) { newGroup(attributes(cmd)) }

func attributes(cmd *exec.Cmd) *syscall.SysProcAttr {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	return cmd.SysProcAttr
}

// Kill ends an isolated command and, on Unix, all that is left of its process
// group. It returns [os.ErrProcessDone] if there was nothing to end, so it can
// serve as [exec.Cmd.Cancel].
func Kill(cmd *exec.Cmd) error {
	if cmd.Process == nil {
		return os.ErrProcessDone
	}
	return killGroup(cmd.Process)
}
