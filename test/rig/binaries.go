// Package rig builds the real programs and runs them for tests.
package rig

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"dataaccelerator/internal/base/need"
)

// binDir is made and removed by Main.
var binDir string

// Main is the body of a TestMain whose tests call Binaries.
func Main(m *testing.M) {
	var err error
	binDir, err = os.MkdirTemp("", "dac-bin-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run() // the test binary exits with this result once TestMain returns
}

// Binaries returns a directory that holds every program under cmd and test/pageout, and that
// any user can read. The first call in a process builds them.
func Binaries(t testing.TB) string {
	t.Helper()
	need.Patience(t)
	if binDir == "" {
		t.Fatal("call rig.Main from this package's TestMain")
	}
	if err := buildOnce(); err != nil {
		t.Fatal(err)
	}
	return binDir
}

// Root returns the top of the source tree.
func Root(t testing.TB) string {
	t.Helper()
	root, err := moduleRoot()
	if err != nil {
		t.Fatal(err)
	}
	return root
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find go.mod: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(out))), nil
})

var buildOnce = sync.OnceValue(func() error {
	root, err := moduleRoot()
	if err != nil {
		return err
	}
	// go test caches a result until a file that the test itself opened changes,
	// and cannot see what a child compiles. Listing the sources tells it.
	for _, dir := range []string{"cmd", "internal"} {
		if err := filepath.WalkDir(filepath.Join(root, dir), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	if err := buildInto(binDir, root); err != nil {
		return err
	}
	return filepath.WalkDir(binDir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Chmod(path, 0o755)
	})
})

// buildInto copies the programs from a directory that all tests share, where go build links only those that have changed.
func buildInto(dir, root string) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	shared := filepath.Join(cache, "dac-test-programs")
	if err := os.MkdirAll(shared, 0o700); err != nil {
		return err
	}
	lock, err := os.Open(shared)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	// Leaving out debug information shortens the link.
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", shared+"/", "./cmd/...", "./test/pageout")
	build.Dir = root
	// On one file system a new program takes its name in one step, so a build that is killed leaves none cut short.
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOTMPDIR="+shared)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, out)
	}
	// A program copies them, because a fork in this process would inherit a file that is open for writing, which then cannot be run.
	copying := exec.Command("cp", "dacctl", "dacd", "daclab", "pageout", dir)
	copying.Dir = shared
	if out, err := copying.CombinedOutput(); err != nil {
		return fmt.Errorf("copy the programs: %w\n%s", err, out)
	}
	return nil
}
