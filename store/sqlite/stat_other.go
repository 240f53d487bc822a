//go:build !linux

package sqlite

import "os"

// fileState tells one file from another, and one version of a file from the next.
type fileState struct {
	info           os.FileInfo
	size, modified int64
}

func (a fileState) sameFile(b fileState) bool { return os.SameFile(a.info, b.info) }

func stat(path string, followLink, _ bool) (fileState, error) {
	statPath := os.Lstat
	if followLink {
		statPath = os.Stat
	}
	info, err := statPath(path)
	if err != nil {
		return fileState{}, err
	}
	os.SameFile(info, info) // On Windows, the first comparison is what reads the file's identity.
	return fileState{info, info.Size(), info.ModTime().UnixNano()}, nil
}
