package devserver

import "syscall"

// Tethered has a child process killed if this one dies first.
func Tethered() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
