// Package lustre makes a Lustre file system of its own for each volume.
// docs/admin/lustre.md explains the layout and the settings.
//
// Everything is done by commands that 2.15 and 2.17 both have, and judged by
// what the kernel then lists, since the exit statuses are ambiguous.
package lustre

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
)

var (
	mkfs        = backend.Program{Name: "mkfs.lustre", Package: "lustre-server-utils"}
	mountTarget = backend.Program{Name: "mount.lustre_tgt", Package: "lustre-server-utils"}
	mountClient = backend.Program{Name: "mount.lustre", Package: "lustre-client-utils"}
	lctl        = backend.Program{Name: "lctl", Package: "lustre-client-utils"}
	lfs         = backend.Program{Name: "lfs", Package: "lustre-client-utils"}
	lnetctl     = backend.Program{Name: "lnetctl", Package: "lustre-client-utils"}
	chown       = backend.Program{Name: "chown", Package: "coreutils"}
	blkid       = backend.Program{Name: "blkid", Package: "util-linux"}
)

// A Backend does one host's part in Lustre volumes. It needs root.
type Backend struct{ host backend.Host }

// New returns the backend of a host.
func New(host backend.Host) *Backend { return &Backend{host} }

// Needs lists what the host must have.
func (*Backend) Needs(serves bool) backend.Needs {
	needs := backend.Needs{FileSystems: []string{"lustre"}, Programs: []backend.Program{mountClient, lctl, lnetctl}}
	if serves {
		needs.FileSystems = append(needs.FileSystems, "ldiskfs")
		needs.Programs = append(needs.Programs, mkfs, mountTarget, lfs, blkid)
	}
	return needs
}

// Create formats and starts this host's targets, and waits until its MDTs can
// use all of the others. The first slice's host then prepares the top directory.
func (b *Backend) Create(ctx context.Context, v protocol.Volume) error {
	p, err := b.partOf(v)
	if err != nil {
		return err
	}
	if err := b.start(ctx, p, true); err != nil {
		return err
	}
	if err := p.awaitReady(ctx, b.host.Shell()); err != nil {
		return err
	}
	if !p.initsRoot() {
		return nil
	}
	err = b.Mount(ctx, v, p.topDir())
	for _, mkdir := range p.pinCommands() {
		if err == nil {
			err = b.host.Shell().Do(ctx, mkdir)
			if backend.ExitStatus(err) == int(unix.EEXIST) {
				err = nil
			}
		}
	}
	if err == nil {
		err = b.host.Shell().Do(ctx, p.initRootCommands()...)
	}
	return errors.Join(err, b.Unmount(ctx, p.topDir()))
}

// HandOver only checks that this host's MDTs can use every target. A mount would be most of its time,
// so the buffer's first client gives it its owner.
func (b *Backend) HandOver(ctx context.Context, v protocol.Volume) error {
	p, err := b.partOf(v)
	if err != nil {
		return err
	}
	return p.awaitReady(ctx, b.host.Shell())
}

// Serve starts those of this host's targets that have ever run.
func (b *Backend) Serve(ctx context.Context, v protocol.Volume) error {
	p, err := b.partOf(v)
	if err != nil {
		return err
	}
	return b.start(ctx, p, false)
}

func (b *Backend) start(ctx context.Context, p part, mayFormat bool) error {
	if err := b.connect(ctx, true); err != nil {
		return err
	}
	return b.host.Holding(ctx, p.dir, func(sh backend.Shell) error {
		targets := p.own()
		firstMDT := make(chan struct{})
		if len(targets) == 0 || !targets[0].isFirstMDT() {
			close(firstMDT)
		}
		// One broken drive does not keep the other targets down.
		errs := make([]error, len(targets))
		var starts sync.WaitGroup
		for i, t := range targets {
			starts.Go(func() {
				awaitFirstMDT := func() { <-firstMDT } // the other targets cannot make objects without it
				if t.isFirstMDT() {
					defer close(firstMDT)
					awaitFirstMDT = func() {}
				}
				if err := t.start(ctx, sh, mayFormat, awaitFirstMDT); err != nil {
					errs[i] = fmt.Errorf("%s, on drive %s: %w", t.name(), t.partition.Drive, err)
				}
			})
		}
		starts.Wait()
		return errors.Join(errs...)
	})
}

// Destroy stops this host's targets. The last call, with Manager.Due set, has the MGS forget the volume.
func (b *Backend) Destroy(ctx context.Context, v protocol.Volume) error {
	dir, err := b.host.VolumeDir(v.ID)
	if err != nil {
		return err
	}
	if v.Manager != nil && v.Manager.Due {
		return b.unregister(ctx, v.Label)
	}
	return b.host.Holding(ctx, dir, func(sh backend.Shell) error {
		entries, err := os.ReadDir(dir)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		if err := b.Unmount(ctx, filepath.Join(dir, topName)); err != nil && !errors.Is(err, backend.ErrUnflushed) {
			return err
		}
		deactivateClients(v.Label)
		errs := make([]error, len(entries))
		var stops sync.WaitGroup
		for i, e := range entries {
			stops.Go(func() { errs[i] = stop(ctx, sh, filepath.Join(dir, e.Name())) })
		}
		stops.Wait()
		if err := errors.Join(errs...); err != nil {
			return err
		}
		return os.Remove(dir)
	})
}

func (b *Backend) unregister(ctx context.Context, label string) error {
	const unknownName = 2
	if !isLabel(label) {
		return fmt.Errorf("%q is not the name of a buffer's file system", label)
	}
	err := b.host.Shell().Do(ctx, lctl.With("erase_lcfg", label))
	if err != nil && backend.ExitStatus(err) != unknownName {
		return fmt.Errorf("the MGS must be running in order to forget %s: %w", label, err)
	}
	return nil
}
