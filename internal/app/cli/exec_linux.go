package cli

import "syscall"

// dieWithParent covers a watchdog that is killed together with Belay.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
