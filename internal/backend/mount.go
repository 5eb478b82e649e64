package backend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/files"
)

// The programs that mount the kernel's file systems.
var (
	Mount    = Program{Name: "mount", Package: "mount"}
	Modprobe = Program{Name: "modprobe", Package: "kmod"}
	umount   = Program{Name: "umount", Package: "mount"}
	findmnt  = Program{Name: "findmnt", Package: "util-linux"}
	syncfs   = Program{Name: "sync", Package: "coreutils"}
)

const (
	// flushLimit leaves a detach time to end within the controller's limit.
	flushLimit = 75 * time.Second
	// detachLimit bounds the wait for a client to shut down. After that, the shutdown continues in the background.
	detachLimit = 20 * time.Second
)

// ErrUnflushed means that a mount is gone, but its last writes are not known to have arrived.
var ErrUnflushed = errors.New("the servers did not confirm its last writes")

// Resolve spells a mount point as the kernel's list does, without touching a mount that may hang.
func Resolve(path string) (string, error) {
	parent, err := filepath.EvalSymlinks(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}

// Source returns what is mounted at a resolved path, or "".
func (s Shell) Source(ctx context.Context, path string) (string, error) {
	output, err := s.Ask(ctx, findmnt.With("--noheadings", "--nocanonicalize", "--output", "SOURCE", "--mountpoint", path))
	if ExitStatus(err) == 1 && output == "" {
		return "", nil
	}
	return strings.TrimSpace(output), err
}

// Umount returns the command to unmount path. Its flags keep umount from looking into the mount, which could hang.
func Umount(path string, flags ...string) Command {
	c := umount.With(append(append([]string{"--no-canonicalize", "--internal-only"}, flags...), path)...)
	c.Finish = true
	return c
}

// Unmount is Backend.Unmount for a client in the kernel. If something is mounted, it calls
// detach with the resolved path and the mount's source, under that path's lock.
func (h Host) Unmount(ctx context.Context, path string, detach func(path, source string) error) error {
	path, err := Resolve(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return h.Holding(ctx, path, func(sh Shell) error {
		source, err := sh.Source(ctx, path)
		if err != nil {
			return err
		} else if source == "" {
			return errors.Join(RemoveMountPoint(path), os.RemoveAll(h.ClientDir(path)))
		}
		return detach(path, source)
	})
}

// CheckKernel refuses a kernel on which Flush would succeed though writes had failed.
func CheckKernel() error {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return err
	}
	return checkRelease(unix.ByteSliceToString(name.Release[:]))
}

func checkRelease(release string) error {
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	tooOld := major < 5 || major == 5 && minor < 8
	if err != nil || tooOld {
		return fmt.Errorf("the kernel %s does not report failed writes to syncfs; boot Linux 5.8 or later", release)
	}
	return nil
}

// Flush sends a client's writes to the servers, and leaves some of ctx's time for Detach.
func (h Host) Flush(ctx context.Context, path string) error {
	limit := flushLimit
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := h.Shell().Do(ctx, syncfs.With("--file-system", path)); err != nil {
		return fmt.Errorf("%s: %w: %w", path, ErrUnflushed, err)
	}
	return nil
}

// Detach takes a client's mount off path, even if it is in use or ctx has ended, and removes path.
// It holds no lock, because a client whose servers are gone may never finish shutting down.
func (h Host) Detach(ctx context.Context, path string, flags ...string) error {
	ctx = context.WithoutCancel(ctx)
	limited, cancel := context.WithTimeout(ctx, detachLimit)
	defer cancel()
	failure := h.Shell().Do(limited, Umount(path, append(flags, "--lazy")...))
	if err := RemoveMountPoint(path); err != nil {
		return errors.Join(failure, err)
	}
	return nil
}

// RemoveMountPoint fails while something is mounted there, and so never removes data.
func RemoveMountPoint(path string) error { return files.Remove(path) }

// MakeMountPoint makes a directory in which nobody can write while nothing is mounted on it.
func MakeMountPoint(path string) error {
	if err := os.Mkdir(path, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
