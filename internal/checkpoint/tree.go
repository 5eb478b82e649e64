package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"dataaccelerator/internal/files"
)

// flush succeeds on a file system that cannot flush a directory.
func flush(dir string) error {
	if err := files.FlushDir(dir); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// removeTree also removes read-only directories.
func removeTree(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = filepath.WalkDir(path, func(path string, e fs.DirEntry, err error) error { // RemoveAll reports what this misses
		if err == nil && e.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}

// moveTree also moves a read-only directory, which needs the right to change its parent entry.
func moveTree(from, to string) error {
	err := os.Rename(from, to)
	info, statErr := os.Lstat(from)
	if !errors.Is(err, fs.ErrPermission) || statErr != nil || os.Chmod(from, info.Mode()|0o700) != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return errors.Join(err, os.Chmod(from, info.Mode()))
	}
	return os.Chmod(to, info.Mode())
}
