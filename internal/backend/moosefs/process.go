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

// A process has a pidfd, which never comes to mean another process. Its pid may, once it has ended.
type process struct{ fd, pid int }

var noProcess = process{fd: -1}

func openProcess(pid int) (process, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return noProcess, fmt.Errorf("open process %d: %w", pid, err)
	}
	return process{fd, pid}, nil
}

// find returns the process whose standard error is the client's log. Unlike a
// pid file, that is true from the moment of the start, and false after a reboot.
func (c client) find() (process, error) {
	log, err := os.Stat(c.log())
	if errors.Is(err, fs.ErrNotExist) {
		return noProcess, nil
	}
	if err != nil {
		return noProcess, err
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return noProcess, err
	}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		stderr := filepath.Join("/proc", entry.Name(), "fd/2")
		// The name comes first, because looking at another process's file may hang.
		if target, _ := os.Readlink(stderr); err != nil || filepath.Base(filepath.Dir(target)) != filepath.Base(c.dir) {
			continue
		}
		found, err := openProcess(pid)
		if errors.Is(err, unix.ESRCH) {
			continue
		}
		if err != nil {
			return noProcess, err
		}
		if file, err := os.Stat(stderr); err == nil && os.SameFile(file, log) {
			return found, nil
		}
		found.release()
	}
	return noProcess, nil
}

func (p process) release() {
	if p != noProcess {
		unix.Close(p.fd)
	}
}

// duplicate returns noProcess if no descriptor is to be had.
func (p process) duplicate() process {
	fd, err := unix.FcntlInt(uintptr(p.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return noProcess
	}
	return process{fd, p.pid}
}

func (p process) hasEnded() bool {
	ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.fd), Events: unix.POLLIN}}, 0)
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
	if err := unix.PidfdSendSignal(p.fd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return err
	}
	then()
	return p.await(ctx, stopLimit)
}
