package testkit

import (
	"os"
	"syscall"
)

// nobody is the user and group that servers run as in place of root, whom
// PostgreSQL and PgBouncer refuse.
const nobody = 65534

// serverAttributes has a server crash if the test's process dies first.
func serverAttributes(crash syscall.Signal) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Pdeathsig: crash}
	if os.Geteuid() == 0 {
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attr
}

func chownToServer(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}
