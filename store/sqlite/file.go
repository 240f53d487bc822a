package sqlite

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// SQLite gives its -wal and -shm files the mode of the database.
const (
	fileMode   = 0o600
	folderMode = 0o700
)

// smallestDatabase is SQLite's least page size. Smaller files are refused, because
// SQLite would treat a file of one byte as an empty database and overwrite it.
const smallestDatabase = 512

// creating keeps this process from using a new file until its creator has closed
// it: closing any descriptor of a file drops the process's SQLite locks on it.
var creating sync.Mutex

// ensureFile creates the file at an absolute path if it is missing. It returns the name
// without symbolic links, so that every process looks for locks in the same place.
func ensureFile(path string) (string, error) {
	creating.Lock()
	defer creating.Unlock()

	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		if err := createFile(path); err != nil {
			return "", err
		}
	case err != nil:
		return "", err
	case info.IsDir():
		return "", errFolder
	case !info.Mode().IsRegular():
		return "", errForeign
	case info.Size() > 0 && info.Size() < smallestDatabase:
		return "", errNotDatabase
	}
	return filepath.EvalSymlinks(path)
}

func createFile(path string) error {
	if err := createFolder(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	return file.Close()
}

// createFolder is like os.MkdirAll, but the new folders survive a power cut.
// SQLite syncs only the one that holds the database.
func createFolder(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := createFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, folderMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if folder, err := os.Open(parent); err == nil {
		defer folder.Close()
		_ = folder.Sync() // Not every system can sync a folder.
	}
	return nil
}
