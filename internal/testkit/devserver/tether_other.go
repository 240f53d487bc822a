//go:build !linux

package devserver

import "syscall"

// Tethered would have a child process killed if this one dies first. Only Linux can.
func Tethered() *syscall.SysProcAttr { return nil }
