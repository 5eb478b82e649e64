// Package directory keeps each volume in a plain directory. It needs no root,
// and counts capacity without enforcing it.
package directory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/buffer"
)

// Name is this backend's name in settings and records.
const Name = "directory"

// A Backend keeps volumes under one directory.
type Backend struct{ root string }

// New returns the backend for root, which only the daemon may write.
func New(root string) *Backend { return &Backend{root} }

func (b *Backend) top(v buffer.Volume) string { return filepath.Join(b.root, string(v.ID)) }

// Create makes the volume's directory.
func (b *Backend) Create(_ context.Context, v buffer.Volume) error {
	return backend.Furnish(b.top(v), v.Owner)
}

// Serve checks that the volume is still there.
func (b *Backend) Serve(_ context.Context, v buffer.Volume) error {
	if _, err := os.Stat(b.top(v)); err != nil {
		return fmt.Errorf("the buffer's directory is gone; is %s mounted? %w", b.root, err)
	}
	return nil
}

// Mount links path to the volume.
func (b *Backend) Mount(ctx context.Context, v buffer.Volume, path string) error {
	if err := b.Serve(ctx, v); err != nil {
		return err
	}
	if target, _ := os.Readlink(path); target == b.top(v) {
		return nil
	}
	return renameio.Symlink(b.top(v), path)
}

// Unmount removes the link.
func (b *Backend) Unmount(_ context.Context, path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Destroy removes the volume's directory. It follows no link.
func (b *Backend) Destroy(_ context.Context, v buffer.Volume) error {
	top := b.top(v)
	err := os.RemoveAll(top)
	if errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0 {
		err = errors.Join(unlock(top), os.RemoveAll(top))
	}
	return err
}

// unlock opens up the directories that a job made read-only. Root has no need.
func unlock(top string) error {
	return filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return os.Chmod(path, 0o700)
	})
}
