package proc

import (
	"os/exec"
	"syscall"
)

// EndWithParent has the system kill an isolated command, though not its children,
// when this process dies.
func EndWithParent(cmd *exec.Cmd) { cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL }
