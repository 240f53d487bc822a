package proc

import (
	"os"
	"syscall"
)

func newGroup(attr *syscall.SysProcAttr) { attr.CreationFlags |= syscall.CREATE_NEW_PROCESS_GROUP }

func killGroup(leader *os.Process) error { return leader.Kill() }
