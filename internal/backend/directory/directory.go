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
	"github.com/moby/sys/mountinfo"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
)

// A Backend keeps each volume under its pool's directory, which only the daemon may write.
type Backend struct{}

func top(v protocol.Volume) string { return filepath.Join(v.Path, string(v.ID)) }

// Needs nothing.
func (Backend) Needs(bool) backend.Needs { return backend.Needs{} }

// Create makes the volume's directory.
func (Backend) Create(_ context.Context, v protocol.Volume) error {
	if v.Made > 0 {
		return nil // growth changes only the count
	}
	return backend.InitRoot(top(v), v.Owner)
}

// HandOver gives the volume's directory to another owner.
func (Backend) HandOver(_ context.Context, v protocol.Volume) error {
	return backend.InitRoot(top(v), v.Owner)
}

// Plan spells out Create.
func (Backend) Plan(v protocol.Volume) (*backend.Plan, error) {
	plan := backend.NewPlan()
	plan.Run(backend.InitRootCommands(top(v), v.Owner)...)
	return plan, nil
}

// Serve checks that the volume is still there.
func (Backend) Serve(_ context.Context, v protocol.Volume) error {
	if _, err := os.Stat(top(v)); err != nil {
		return fmt.Errorf("the buffer's directory is gone; is %s mounted? %w", v.Path, err)
	}
	return nil
}

// Mount links path to the volume.
func (b Backend) Mount(ctx context.Context, v protocol.Volume, path string) error {
	if err := b.Serve(ctx, v); err != nil {
		return err
	}
	if target, _ := os.Readlink(path); target == top(v) {
		return nil
	}
	return renameio.Symlink(top(v), path)
}

// Unmount removes the link.
func (Backend) Unmount(_ context.Context, path string) error {
	return backend.RemoveMountPoint(path)
}

// Destroy removes the volume's directory. It follows no link.
func (Backend) Destroy(_ context.Context, v protocol.Volume) error {
	if _, err := os.Stat(v.Path); err != nil && v.Made > 0 {
		return fmt.Errorf("the buffer may only be out of sight; is %s mounted? %w", v.Path, err)
	}
	if err := checkNoMounts(top(v)); err != nil {
		return err
	}
	err := os.RemoveAll(top(v))
	if errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0 {
		err = errors.Join(unlock(top(v)), os.RemoveAll(top(v)))
	}
	return err
}

// checkNoMounts keeps an erase out of whatever a job has left mounted in its buffer.
func checkNoMounts(top string) error {
	resolved, err := filepath.EvalSymlinks(top)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(resolved))
	if err == nil && len(mounts) > 0 {
		err = fmt.Errorf("%q is mounted inside the buffer; unmount it, and the erase goes on", mounts[0].Mountpoint)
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
