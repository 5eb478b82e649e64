package moosefs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wait"
)

// A process is a pidfd, which never comes to mean another process.
type process int

const noProcess process = -1

// find returns the process whose standard error is the client's log. Unlike a
// pid file, that is true from the moment of the start, and false after a reboot.
func (c client) find() (process, error) {
	found, _, err := c.findWithPID()
	return found, err
}

func (c client) findWithPID() (process, int, error) {
	log, err := os.Stat(c.log())
	if errors.Is(err, fs.ErrNotExist) {
		return noProcess, 0, nil
	}
	if err != nil {
		return noProcess, 0, err
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return noProcess, 0, err
	}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		stderr := filepath.Join("/proc", entry.Name(), "fd/2")
		// The name comes first, because looking at another process's file may hang.
		if target, _ := os.Readlink(stderr); err != nil || filepath.Base(filepath.Dir(target)) != filepath.Base(c.dir) {
			continue
		}
		fd, err := unix.PidfdOpen(pid, 0)
		if errors.Is(err, unix.ESRCH) {
			continue
		}
		if err != nil {
			return noProcess, 0, fmt.Errorf("open process %d: %w", pid, err)
		}
		if file, err := os.Stat(stderr); err == nil && os.SameFile(file, log) {
			return process(fd), pid, nil
		}
		process(fd).release()
	}
	return noProcess, 0, nil
}

func (p process) release() {
	if p != noProcess {
		unix.Close(int(p))
	}
}

// duplicate returns noProcess if no descriptor is to be had.
func (p process) duplicate() process {
	fd, err := unix.FcntlInt(uintptr(p), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return noProcess
	}
	return process(fd)
}

func (p process) hasEnded() bool {
	ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(p), Events: unix.POLLIN}}, 0)
	return ended > 0
}

func (p process) await(ctx context.Context, limit time.Duration) error {
	if p == noProcess {
		return nil
	}
	return wait.Retry(ctx, limit, func() error {
		if !p.hasEnded() {
			return errors.New("it still runs")
		}
		return nil
	})
}

func (p process) kill(ctx context.Context, then func()) error {
	if p == noProcess {
		return nil
	}
	if err := unix.PidfdSendSignal(int(p), unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return err
	}
	then()
	return p.await(ctx, stopLimit)
}
