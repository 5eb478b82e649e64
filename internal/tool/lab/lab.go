// Package lab runs a whole cluster on one machine. Hosts are namespaces, drives
// are loop devices on sparse files, and Slurm, munge and MooseFS are the system's.
package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// recordName is the file that makes a directory a lab. It is made first and removed last.
	recordName    = "daclab.json"
	recordVersion = 1

	// waitLimit bounds each wait. It is long, so that a slow, busy machine passes too.
	waitLimit = 2 * time.Minute
	pause     = 50 * time.Millisecond
)

// A Lab is a cluster and the directory that holds all of its files.
type Lab struct {
	Spec
	dir string
}

type record struct {
	Version int `json:"version"`
	Spec
}

// Open finds the lab that Up made in dir.
func Open(dir string) (*Lab, error) {
	resolved, err := trustedDir(dir)
	if err == nil {
		l := &Lab{dir: resolved}
		err = l.load()
		if err == nil {
			return l, nil
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no lab in %s; start one with daclab up, or name another with --dir", dir)
	}
	return nil, err
}

// trustedDir resolves dir. It refuses one that another user could have
// prepared, since the default lies where anybody can write.
func trustedDir(dir string) (string, error) {
	if os.Geteuid() != 0 {
		return "", errors.New("namespaces and loop devices need root; run daclab with sudo")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	for _, stat := range []func(string) (fs.FileInfo, error){os.Lstat, os.Stat} {
		info, err := stat(dir)
		if err != nil {
			return "", err
		}
		if info.Sys().(*syscall.Stat_t).Uid != 0 || info.IsDir() && info.Mode()&0o002 != 0 {
			return "", fmt.Errorf("%s is not root's alone; name a new directory with --dir", dir)
		}
	}
	return filepath.EvalSymlinks(dir)
}

func (l *Lab) load() error {
	path := l.path(recordName)
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if len(data) == 0 { // Up was killed before it wrote anything
		return nil
	}
	var r record
	if err := json.Unmarshal(data, &r); err != nil {
		return fmt.Errorf("%s is not a lab's record: %w", path, err)
	}
	if r.Version != recordVersion {
		return fmt.Errorf("%s has format %d and this daclab reads %d; use the daclab that made it", path, r.Version, recordVersion)
	}
	l.Spec = r.Spec
	return nil
}

func (l *Lab) save() error {
	data, err := json.MarshalIndent(record{recordVersion, l.Spec}, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(l.path(recordName), append(data, '\n'), 0o600)
}

// lock keeps other commands from changing the lab until the file is closed.
func (l *Lab) lock(ctx context.Context) (*os.File, error) {
	dir, err := os.OpenFile(l.dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	err = await(ctx, "another daclab to finish with "+l.dir, func(context.Context) error {
		return unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	})
	if err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

func (l *Lab) path(names ...string) string {
	return filepath.Join(append([]string{l.dir}, names...)...)
}

func (l *Lab) hostPath(h host, names ...string) string {
	return l.path(append([]string{"hosts", h.name}, names...)...)
}

// A permanent error ends a wait at once.
type permanent struct{ error }

// await repeats try until it succeeds. On giving up it reports the last failure.
func await(ctx context.Context, what string, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil || errors.As(err, new(permanent)) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting for %s: %w", what, err)
		case <-time.After(pause):
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
