//go:build unix

package cli

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// inForeground reports whether this process may read its terminal. A background
// job that did would be stopped.
func inForeground(terminal io.Reader) bool {
	owner, err := unix.IoctlGetInt(int(terminal.(*os.File).Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err != nil || owner == own
}
