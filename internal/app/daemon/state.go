package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/control/store"
)

// A stateDir is a daemon's own directory, locked against a second daemon.
type stateDir struct {
	path string
	lock *os.File
}

func (d stateDir) socket() string   { return filepath.Join(d.path, api.SocketName) }
func (d stateDir) etcd() string     { return filepath.Join(d.path, "etcd") }
func (d stateDir) journals() string { return filepath.Join(d.path, "journals") }
func (d stateDir) attached() string { return filepath.Join(d.path, "attached") }
func (d stateDir) claims() string   { return filepath.Join(d.path, "claims") }
func (d stateDir) staging() string  { return filepath.Join(d.path, "staging") }
func (d stateDir) datasets() string { return filepath.Join(d.path, "datasets") }
func (d stateDir) pki() string      { return filepath.Join(d.path, "pki") }
func (d stateDir) close()           { d.lock.Close() }

// explain adds the directory and the fix to an error that a full disk has caused.
func (d stateDir) explain(err error) error {
	if store.IsFullDisk(err) {
		return fmt.Errorf("%s: %w", err.Error(), store.FullDisk(d.path)) // not wrapped, so that it is explained once
	}
	return err
}

func openState(path string) (_ stateDir, err error) {
	defer func() { err = stateDir{path: path}.explain(err) }()
	path, err = filepath.Abs(path)
	if err != nil {
		return stateDir{}, err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := makeDirs(0o755, path); err != nil {
			return stateDir{}, err
		}
	}
	path, err = filepath.EvalSymlinks(path)
	if err != nil {
		return stateDir{}, err
	}
	if err := checkOwnership(path); err != nil {
		return stateDir{}, err
	}
	d := stateDir{path: path}
	// Only the daemon's user may open the file, since anybody who can open it can lock it.
	d.lock, err = os.OpenFile(filepath.Join(path, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return d, err
	}
	err = unix.Flock(int(d.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		err = fmt.Errorf("another dacd is using %s (%w); stop it, or choose another directory", path, err)
	} else {
		err = errors.Join(makeDirs(0o700, d.journals(), d.attached(), d.claims()), makeDirs(0o711, d.staging()))
	}
	if err != nil {
		d.close()
	}
	return d, err
}

// exists is also true if the path cannot be examined, so that opening it then says what is wrong.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// checkOwnership refuses, if the daemon is root, a directory that a user could change or replace.
func checkOwnership(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	for dir := path; ; dir = filepath.Dir(dir) {
		info, err := os.Stat(dir)
		if err != nil {
			return err
		}
		stickyParent := dir != path && info.Mode()&fs.ModeSticky != 0
		othersCanWrite := info.Mode()&0o022 != 0 && !stickyParent
		if info.Sys().(*syscall.Stat_t).Uid != 0 || othersCanWrite {
			return fmt.Errorf("users other than root can change %s, so root cannot trust %s; "+
				"choose another directory, or run: chown root %[1]s && chmod go-w %[1]s", dir, path)
		}
		if info.Mode()&0o001 == 0 {
			slog.Warn("other users cannot reach their buffers until this directory lets them pass (chmod o+x)", "directory", dir)
		}
		if dir == "/" {
			return nil
		}
	}
}

// makeDirs gives the directories exactly this mode, whatever the umask.
func makeDirs(mode fs.FileMode, paths ...string) error {
	for _, path := range paths {
		if err := os.MkdirAll(path, 0o755); err != nil {
			return err
		}
		if err := os.Chmod(path, mode); err != nil {
			return err
		}
	}
	return nil
}
