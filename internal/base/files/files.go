// Package files reads files of limited size, and replaces and removes files in steps that can be repeated.
package files

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// ReadPast returns a file, or its first bytes up to one past limit, so that a parser can refuse it by its size.
func ReadPast(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit+1))
}

// Replace gives path these bytes and exactly this mode, in one step. A power cut may undo that step.
func Replace(path string, data []byte, mode fs.FileMode) error {
	return ReplaceVia(filepath.Dir(path), path, data, mode)
}

// ReplaceDurably is Replace for what must outlive a power cut.
func ReplaceDurably(path string, data []byte, mode fs.FileMode) error {
	if err := Replace(path, data, mode); err != nil {
		return err
	}
	return FlushDir(filepath.Dir(path))
}

// ReplaceVia is Replace in a directory that must never show a temporary name. That lies in scratch instead.
func ReplaceVia(scratch, path string, data []byte, mode fs.FileMode) error {
	// renameio.WriteFile would keep a mode that somebody has loosened.
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(scratch), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }() // it has work only after an error
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// Remove succeeds if path is gone already.
func Remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// FlushDir makes a directory's names durable.
func FlushDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// FlushAll flushes the whole file system that a directory lies on.
func FlushAll(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(dir.Fd())), dir.Close())
}
