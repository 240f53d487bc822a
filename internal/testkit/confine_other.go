//go:build !linux

package testkit

import "syscall"

func serverAttributes(syscall.Signal) *syscall.SysProcAttr { return nil }

func chownToServer(string) error { return nil }
