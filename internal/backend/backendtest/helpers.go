package backendtest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/loop"
	"dataaccelerator/internal/model"
)

// patience is far more than anything needs, even on a busy machine.
var patience = 3 * time.Minute

// Must stops the test if there is an error.
func Must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func run(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", cmd, err, output)
	}
}

// Eventually waits until something holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting for " + what)
		}
	}
}

// As runs work with a user's rights to files. Goroutines that work starts are root again.
func As(user model.User, work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		err := errors.Join(unix.Setgroups(nil), unix.Setfsgid(int(user.GID)), unix.Setfsuid(int(user.UID)))
		if err == nil {
			err = work()
		}
		done <- err
	}()
	return <-done
}

// Noise returns bytes that depend only on the seed.
func Noise(seed int, size model.Size) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data) // it never fails
	return data
}

// Write makes a file as the owner.
func Write(t testing.TB, path string, data []byte) {
	t.Helper()
	Must(t, As(Owner, func() error { return os.WriteFile(path, data, 0o600) }))
}

// Expect checks a file's content.
func Expect(t testing.TB, path string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(path)
	Must(t, err)
	if !bytes.Equal(got, want) {
		t.Fatalf("%s has %d bytes that differ from the %d written", path, len(got), len(want))
	}
}

// Room returns the size and the free bytes that df shows.
func Room(t testing.TB, path string) (size, free model.Size) {
	t.Helper()
	var fs unix.Statfs_t
	Must(t, unix.Statfs(path, &fs))
	return model.Size(fs.Blocks) * model.Size(fs.Bsize), model.Size(fs.Bavail) * model.Size(fs.Bsize)
}

// newDrive returns a loop device that the kernel removes when its last user ends.
func newDrive(t testing.TB, dir string, size model.Size) string {
	file, err := os.CreateTemp(dir, "drive")
	Must(t, err)
	defer file.Close()
	Must(t, file.Truncate(int64(size)*mostStretch))
	device, err := loop.Attach(file.Name(), loop.Window{Size: int64(size)})
	Must(t, err, os.Remove(file.Name()))
	t.Cleanup(func() { device.Close() })
	return device.Name()
}

// mostStretch is the room behind each drive, in a file that is sparse.
const mostStretch = 128

func stretchDrive(path string, size model.Size) error {
	device, err := os.OpenFile(path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer device.Close()
	status, err := unix.IoctlLoopGetStatus64(int(device.Fd()))
	if err != nil {
		return err
	}
	status.Sizelimit = uint64(size)
	return unix.IoctlLoopSetStatus64(int(device.Fd()), status)
}
