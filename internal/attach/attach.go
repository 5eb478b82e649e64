// Package attach puts a job's buffers on a compute node, and takes them off.
package attach

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/buffer"
)

// A Node is this host, as a place where jobs run.
type Node struct {
	Name      string
	MountRoot string
	// Backend returns the backend that mounts a volume.
	Backend func(buffer.Volume) (backend.Backend, error)
}

// Attach mounts the task's volumes. What is already mounted stays.
func (n Node) Attach(ctx context.Context, t api.Task) error {
	for name, v := range t.Volumes {
		b, err := n.Backend(v)
		if err != nil {
			return err
		}
		path := buffer.MountPoint(n.MountRoot, t.Token, name)
		if err := b.Mount(ctx, v, path); err != nil {
			return fmt.Errorf("mount %s: %w", path, err)
		}
	}
	if !t.Private {
		return nil
	}
	private := filepath.Join(buffer.MountPoint(n.MountRoot, t.Token, ""), buffer.PrivateDir, n.Name)
	if err := backend.MakeDir(private, t.Owner, 0o700); err != nil {
		return err
	}
	return renameio.Symlink(private, buffer.PrivateLink(n.MountRoot, t.Token))
}

// Detach undoes as much of Attach as was done.
func (n Node) Detach(ctx context.Context, t api.Task) error {
	var errs []error
	if err := os.Remove(buffer.PrivateLink(n.MountRoot, t.Token)); !errors.Is(err, fs.ErrNotExist) {
		errs = append(errs, err)
	}
	for name, v := range t.Volumes {
		b, err := n.Backend(v)
		if err == nil {
			err = b.Unmount(ctx, buffer.MountPoint(n.MountRoot, t.Token, name))
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
