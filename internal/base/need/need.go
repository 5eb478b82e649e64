// Package need skips tests that this machine cannot run. With CI=true it fails
// them instead, so that a green run has run everything.
package need

import (
	"os"
	"os/exec"
	"testing"
)

// Patience skips a test under -short, which is for those that need no root, package or waiting.
func Patience(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("this test needs root, a package or real time")
	}
}

// Root stops the test unless it runs as root.
func Root(t testing.TB) {
	t.Helper()
	Patience(t)
	if os.Geteuid() != 0 {
		lacking(t, "this test needs root")
	}
}

// Program returns a program's path, or stops the test and names its package.
func Program(t testing.TB, program, debianPackage string) string {
	t.Helper()
	Patience(t)
	path, err := exec.LookPath(program)
	if err != nil {
		lacking(t, "this test needs "+program+", from Debian's package "+debianPackage)
	}
	return path
}

func lacking(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
