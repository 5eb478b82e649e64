package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A rootBuilder assembles a host's file tree, up to the first failure.
type rootBuilder struct {
	top string
	err error
}

func (b *rootBuilder) step(path string, do func(target string) error) {
	if b.err != nil {
		return
	}
	if err := do(filepath.Join(b.top, path)); err != nil {
		b.err = fmt.Errorf("make %s: %w", path, err)
	}
}

func (b *rootBuilder) dir(path string, mode fs.FileMode) {
	b.step(path, func(target string) error { return errors.Join(os.MkdirAll(target, 0o755), os.Chmod(target, mode)) })
}

func (b *rootBuilder) link(path, to string) {
	b.step(path, func(target string) error { return os.Symlink(to, target) })
}

// file replaces what is there, since a link could lead out of the tree.
func (b *rootBuilder) file(path, text string, mode fs.FileMode) {
	b.step(path, func(target string) error {
		if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.RemoveAll(target)); err != nil {
			return err
		}
		return os.WriteFile(target, []byte(text), mode)
	})
}

func (b *rootBuilder) mount(path, fsType, options string) {
	b.step(path, func(target string) error {
		return errors.Join(os.MkdirAll(target, 0o755), unix.Mount(fsType, target, fsType, 0, options))
	})
}

// bind leaves out the mounts below source, which the lab would otherwise keep busy.
func (b *rootBuilder) bind(path, source string) {
	b.step(path, func(target string) error {
		if !exists(target) {
			if err := os.MkdirAll(target, 0o755); err != nil {
				return err
			}
		}
		return unix.Mount(source, target, "", unix.MS_BIND, "")
	})
}

func (b *rootBuilder) bindReadOnly(path, source string) {
	b.bind(path, source)
	b.makeReadOnly(path)
}

func (b *rootBuilder) makeReadOnly(path string) {
	b.step(path, func(target string) error {
		return unix.Mount("", target, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "")
	})
}

// overlay shows the machine's directory, and keeps changes to it in memory.
func (b *rootBuilder) overlay(path string) {
	layers := "run/overlays" + path
	b.dir(layers+"/changes", 0o755)
	b.dir(layers+"/work", 0o700)
	b.mount(path, "overlay", fmt.Sprintf("lowerdir=%s,upperdir=%[2]s/changes,workdir=%[2]s/work", path, layers))
}

func (b *rootBuilder) list(dir string) (entries []fs.DirEntry) {
	b.step(dir, func(string) (err error) {
		entries, err = os.ReadDir(dir)
		return err
	})
	return entries
}
