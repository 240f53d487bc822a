package sqlite

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// fileState tells one file from another, and one version of a file from the next.
type fileState struct {
	device, inode  uint64
	size, modified int64
}

func (a fileState) sameFile(b fileState) bool { return a.device == b.device && a.inode == b.inode }

// stat asks for the modification time only if withTime is set. Once that time has been
// asked for, Linux records the next write's time precisely, and the sync that follows
// must then write the inode too. For the write-ahead log, that would slow every commit.
func stat(path string, followLink, withTime bool) (fileState, error) {
	flags, mask := unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_SIZE
	if followLink {
		flags = 0
	}
	if withTime {
		mask |= unix.STATX_MTIME
	}
	var x unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, flags, mask, &x)
	if err == nil {
		return fileState{unix.Mkdev(x.Dev_major, x.Dev_minor), x.Ino, int64(x.Size), x.Mtime.Sec*1e9 + int64(x.Mtime.Nsec)}, nil
	}
	// Old kernels and some sandboxes have no statx.
	var s unix.Stat_t
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Fstatat(unix.AT_FDCWD, path, &s, flags)
	}
	if err != nil {
		return fileState{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return fileState{uint64(s.Dev), s.Ino, s.Size, s.Mtim.Nano()}, nil //nolint:unconvert // Dev has 32 bits on some processors.
}
