//go:build !linux

package testkit

import "syscall"

func confined(syscall.Signal) *syscall.SysProcAttr { return nil }

func handOver(string) error { return nil }
