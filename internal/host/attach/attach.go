// Package attach puts a job's buffers on a compute node, and takes them off.
package attach

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/google/renameio/v2"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/model"
)

// A Node is this host, as a place where jobs run.
type Node struct {
	Name      string
	MountRoot string
	// Backends holds the backends by name.
	Backends map[string]backend.Backend
	// ExtrasDir is the daemon's alone. It has a directory for each job that has more than mounts.
	ExtrasDir string
}

// Backend returns the backend that a volume needs.
func (n Node) Backend(v protocol.Volume) (backend.Backend, error) {
	if b := n.Backends[v.Backend]; b != nil {
		return b, nil
	}
	return nil, fmt.Errorf("this host's dacd has no %s backend; upgrade it, or run it as root", v.Backend)
}

// Attach mounts the task's volumes. What is already mounted stays.
func (n Node) Attach(ctx context.Context, t protocol.MountTask) error {
	for _, a := range t.Attachments {
		path := model.MountPoint(n.MountRoot, t.Token, a.Name)
		if err := n.mount(ctx, a.Volume, path, t.Owner); err != nil {
			return fmt.Errorf("mount %s: %w", path, err)
		}
	}
	if err := n.addExtras(ctx, t); err != nil || !t.Private {
		return err
	}
	private := filepath.Join(model.MountPoint(n.MountRoot, t.Token, ""), model.PrivateDir, n.Name)
	if err := backend.MakeDir(private, t.Owner, 0o700); err != nil {
		return err
	}
	return renameio.Symlink(private, model.PrivateLink(n.MountRoot, t.Token))
}

func isGuest(v protocol.Volume) bool {
	return v.Access == model.GuestRead || v.Access == model.GuestWrite
}

// gated returns the gate for a guest's mount point, and the real one behind it.
func gated(path string) (gate, inner string) {
	gate = filepath.Join(filepath.Dir(path), "."+filepath.Base(path))
	return gate, filepath.Join(gate, "top")
}

func (n Node) mount(ctx context.Context, v protocol.Volume, path string, user model.User) error {
	b, err := n.Backend(v)
	if err != nil {
		return err
	}
	if !isGuest(v) {
		return b.Mount(ctx, v, path)
	}
	gate, inner := gated(path)
	if err := makeGate(gate, user.UID); err != nil {
		return err
	}
	if err := b.Mount(ctx, v, inner); err != nil {
		return err
	}
	return renameio.Symlink(inner, path)
}

// Detach undoes as much of Attach as was done.
func (n Node) Detach(ctx context.Context, t protocol.MountTask) error {
	err := n.removeExtras(ctx, t.Token)
	if errors.Is(err, ErrSwapping) { // the swap may lie in a mount
		return fmt.Errorf("%w, so its mounts stay: %w", err, backend.ErrUnflushed)
	}
	errs := []error{err, files.Remove(model.PrivateLink(n.MountRoot, t.Token))}
	for _, a := range t.Attachments {
		errs = append(errs, n.unmount(ctx, a.Volume, model.MountPoint(n.MountRoot, t.Token, a.Name)))
	}
	return errors.Join(errs...)
}

func (n Node) unmount(ctx context.Context, v protocol.Volume, path string) error {
	b, err := n.Backend(v)
	if err != nil {
		return err
	}
	if !isGuest(v) {
		return b.Unmount(ctx, path)
	}
	gate, inner := gated(path)
	return errors.Join(files.Remove(path), b.Unmount(ctx, inner), files.Remove(gate))
}
