package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// The first arguments with which daclab runs itself.
const (
	// InitArgument is followed by the arguments of Init.
	InitArgument = "host-init"
	// WatchArgument is followed by the argument of Watch.
	WatchArgument = "watch-owner"
)

const (
	bootIDPath = "/proc/sys/kernel/random/boot_id"
	// firstExtraFile is the descriptor at which a helper finds the files passed to it.
	firstExtraFile = 3
)

var errNotRunning = errors.New("is not running")

// A process is held by a descriptor, so a reused id cannot be mistaken for it.
type process struct{ pid, fd int }

// identity tells a process from any other that has had, or will have, its id.
func identity(pid int) (string, error) {
	boot, err := os.ReadFile(bootIDPath)
	if err != nil {
		return "", err
	}
	p, err := procfs.NewProc(pid)
	if err != nil {
		return "", err
	}
	stat, err := p.Stat()
	return fmt.Sprintf("%d %d %s", pid, stat.Starttime, boot), err
}

// findProcess returns the helper that a file in pids records, or errNotRunning.
func (l *Lab) findProcess(name string) (*process, error) {
	gone := fmt.Errorf("%s %w", name, errNotRunning)
	recorded, err := os.ReadFile(l.path("pids", name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, gone
	} else if err != nil {
		return nil, err
	}
	first, _, _ := strings.Cut(string(recorded), " ")
	pid, err := strconv.Atoi(first)
	if err != nil { // a helper that was not fully recorded was never let run
		return nil, gone
	}
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil, gone
	} else if err != nil {
		return nil, fmt.Errorf("find %s: %w; daclab needs Linux 5.8 or later", name, err)
	}
	p := &process{pid, fd}
	if actual, _ := identity(pid); actual != string(recorded) || p.ended(0) {
		p.close()
		return nil, gone
	}
	return p, nil
}

func (p *process) close() { unix.Close(p.fd) }

// ended waits for some milliseconds, or without limit if that is negative.
func (p *process) ended(milliseconds int) bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.fd), Events: unix.POLLIN}}, milliseconds)
	return ready > 0
}

// path leads from outside to a file of the process's host.
func (p *process) path(inside string) string { return fmt.Sprintf("/proc/%d/root%s", p.pid, inside) }

// kill returns when the process has ended. For an init, so has its whole host.
func (p *process) kill(ctx context.Context) error {
	var aborts []*os.File
	if _, err := os.Stat(p.path(signalDir)); err == nil { // any other process shares the machine's mounts
		aborts = p.openAborts()
	}
	err := unix.PidfdSendSignal(p.fd, unix.SIGKILL, nil, 0)
	for _, abort := range aborts {
		_, _ = abort.WriteString("1") // it fails if the connection has ended
		abort.Close()
	}
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("kill process %d: %w", p.pid, err)
	}
	return await(ctx, fmt.Sprintf("process %d to end", p.pid), func(context.Context) error {
		if !p.ended(1000) {
			return errors.New("it or one of its children is stuck in the kernel")
		}
		return nil
	})
}

// helper prepares daclab to run itself apart from the caller's terminal.
func helper(args ...string) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{"daclab"}, args...), Dir: "/",
		Env: []string{"PATH=" + hostPath}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

// startHelper starts and records a helper, runs prepare, and only then lets the
// helper past awaitRelease. So no helper runs that Down cannot find.
func (l *Lab) startHelper(name string, cmd *exec.Cmd, prepare func() error) error {
	release, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer release.Close()
	// A pipe of the caller's would stay open for as long as the lab. Kernels before 5.11 refuse this.
	_ = unix.CloseRange(firstExtraFile, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	id, err := identity(cmd.Process.Pid)
	if err != nil {
		return err
	}
	if err := os.WriteFile(l.path("pids", name), []byte(id), 0o600); err != nil {
		return err
	}
	if err := prepare(); err != nil {
		return err
	}
	_, err = release.Write([]byte{'\n'})
	return err
}

func awaitRelease() error {
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("the daclab that started this process gave up: %w", err)
	}
	return nil
}
