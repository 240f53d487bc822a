//go:build unix

package proc

import (
	"errors"
	"os"
	"syscall"
)

func newGroup(attr *syscall.SysProcAttr) { attr.Setpgid = true }

func killGroup(leader *os.Process) error {
	err := syscall.Kill(-leader.Pid, syscall.SIGKILL)
	if errors.Is(err, syscall.ESRCH) {
		return leader.Kill() // The group is gone, or the command was never isolated.
	}
	return err
}
