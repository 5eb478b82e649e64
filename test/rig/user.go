package rig

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/host/account"
)

// A User is an existing account that a test acts as.
type User struct{ UID, GID uint32 }

// Self is the user who runs the tests.
func Self() User { return User{uint32(os.Geteuid()), uint32(os.Getegid())} }

// Ordinary returns a user whom permissions bind: nobody under root, and otherwise Self.
func Ordinary(t testing.TB) User {
	t.Helper()
	if os.Geteuid() != 0 {
		return Self()
	}
	return Named(t, "nobody")
}

// Named returns one of the system's own accounts, such as daemon. It needs root.
func Named(t testing.TB, name string) User {
	t.Helper()
	need.Root(t)
	a, err := account.LookupName(name)
	if err != nil {
		t.Fatal(err)
	}
	return User{a.UID, a.GID}
}

// Command prepares a program to run as u, in /, with only PATH in its environment.
func (u User) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if u != Self() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: u.UID, Gid: u.GID}
	}
	return cmd
}

// TempDir returns a directory of u's that, unlike t.TempDir, every user can reach.
func (u User) TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "dac-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// Tests leave directories that their owner cannot write.
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700) // RemoveAll reports what this misses
			}
			return nil
		})
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	if err := errors.Join(os.Chmod(dir, 0o755), os.Chown(dir, int(u.UID), int(u.GID))); err != nil {
		t.Fatal(err)
	}
	return dir
}
