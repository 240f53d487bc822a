//go:build unix

package cli

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// hasInput reports whether bytes are waiting in a pipe or a socket. Polling would not tell them from its end.
func hasInput(pipe *os.File) (waiting bool) {
	// FIONREAD has no name that package unix defines for every system.
	const linuxRequest, bsdRequest = 0x541b, 0x4004667f
	if conn, err := pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			var n int
			if runtime.GOOS == "linux" {
				n, _ = unix.IoctlGetInt(int(fd), linuxRequest)
			} else {
				n, _ = unix.IoctlGetInt(int(fd), bsdRequest)
			}
			waiting = n != 0
		})
	}
	return waiting
}
