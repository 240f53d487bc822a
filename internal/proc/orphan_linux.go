package proc

import (
	"os/exec"
	"syscall"
)

// EndWithParent has the system kill a command, though not its children,
// when this process dies.
func EndWithParent(cmd *exec.Cmd) { attributes(cmd).Pdeathsig = syscall.SIGKILL }
