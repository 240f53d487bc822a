//go:build !unix && !windows

package proc

import (
	"os"
	"syscall"
)

func newGroup(*syscall.SysProcAttr) {}

func killGroup(leader *os.Process) error { return leader.Kill() }
