// Package backendtest holds every backend to the contract of package backend,
// on hosts that are processes in network namespaces and drives that are loop devices,
// or in guests.
package backendtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/model"
)

// A Subject is a backend under test.
type Subject struct {
	Name string
	// New does what dacd does for the backend when it starts.
	New func(context.Context, backend.Host) (backend.Backend, error)
	// Cost is zero for a backend that keeps volumes in a directory, without drives.
	Cost model.Cost
	// Managed means that its volumes need a manager.
	Managed bool
	// Guests means that the backend can mount with model.GuestRead and model.GuestWrite.
	Guests bool
	// Slack is how much more than its size df may count for each slice, beside 5%.
	Slack model.Size
	// Layout is given to each volume.
	Layout model.Layout
	// Lags means that a client learns of growth some seconds after Create.
	Lags bool
	// Leftovers is a script for guests, which prints what volumes have left in the kernel or running.
	Leftovers string
	// Needs is the backend's, for a server.
	Needs backend.Needs
}

func (s Subject) hasDrives() bool { return s.Cost != model.Cost{} }

// The test binary plays several roles, which this variable selects.
const (
	roleVariable = "DAC_BACKENDTEST_ROLE"
	initRole     = "init"
	testsRole    = "tests"
	daemonRole   = "daemon"
)

// Main is the body of TestMain, and returns the exit status. As root, it runs the
// tests in mount, network and PID namespaces, whose end leaves nothing behind.
func Main(m *testing.M, s Subject) int {
	var status int
	var err error
	switch role := os.Getenv(roleVariable); {
	case role == testsRole || os.Geteuid() != 0:
		return m.Run()
	case role == initRole:
		status, err = beInit()
	case role == daemonRole:
		err = beDaemon(s)
	default:
		status, err = enterSandbox()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return status
}

func self(role string, args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

func enterSandbox() (int, error) {
	dir, err := os.MkdirTemp("", "dac-backend-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	if err := os.Chmod(dir, 0o755); err != nil {
		return 0, err
	}
	runtime.LockOSThread() // Pdeathsig follows the thread
	cmd := self(initRole, os.Args[1:]...)
	cmd.Env = append(cmd.Env, "TMPDIR="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNET, Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL,
	}
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return 0, fmt.Errorf("make the tests' namespaces: %w", err)
	}
	return cmd.ProcessState.ExitCode(), nil
}

// beInit reaps orphans. It opens no file of a volume, so it can always end, and all else with it.
func beInit() (int, error) {
	if err := unix.Mount("proc", "/proc", "proc", 0, ""); err != nil {
		return 0, fmt.Errorf("mount /proc: %w", err)
	}
	// The tests mostly wait for daemons, so more of them fit than there are cores.
	cmd := self(testsRole, append([]string{"-test.parallel=6"}, os.Args[1:]...)...)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
		if pid == cmd.Process.Pid {
			return status.ExitStatus(), nil
		}
	}
}
