package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"dataaccelerator/internal/base/files"
)

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// exists takes a name that cannot be looked up to be in use.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !isAbsent(err)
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

// moveTree also moves a read-only directory, which needs the right to change its parent entry. It replaces nothing.
func moveTree(from, to string) error {
	err := files.RenameNew(from, to)
	info, statErr := os.Lstat(from)
	if !errors.Is(err, fs.ErrPermission) || statErr != nil || !info.IsDir() || os.Chmod(from, info.Mode()|0o700) != nil {
		return err
	}
	if err := files.RenameNew(from, to); err != nil {
		return errors.Join(err, os.Chmod(from, info.Mode()))
	}
	return os.Chmod(to, info.Mode())
}

// writeDurably replaces a small file. It sets no mode, which some file systems would refuse.
func writeDurably(path string, data []byte, mode fs.FileMode) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }() // it has work only after an error
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return files.FlushDirIfAble(filepath.Dir(path))
}
