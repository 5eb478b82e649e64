package moosefs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/wait"
)

// A client is the mfsmount behind one mount point. It is not supervised: open
// files die with it, and its normal end must not bring the mount back.
type client struct {
	path string
	// dir holds its settings and its log.
	dir string
}

func (c client) settings() string { return filepath.Join(c.dir, "mount.cfg") }
func (c client) log() string      { return filepath.Join(c.dir, "log") }

// serves reports whether the client runs, with the key of this volume and access.
func (c client) serves(v buffer.Volume) bool {
	settings, _ := os.ReadFile(c.settings())
	if !bytes.Contains(settings, []byte("="+v.Key+"\n")) {
		return false
	}
	process, _ := c.find()
	defer process.release()
	return process != nobody
}

func (c client) start(ctx context.Context, v buffer.Volume) error {
	program, err := mfsmount.Path()
	if err != nil {
		return err
	}
	// The bare mount point is closed, so that no job fills the node's own disk.
	if err := errors.Join(os.MkdirAll(c.dir, 0o700), os.Mkdir(c.path, 0o700)); err != nil {
		return err
	}
	if _, err := backend.WritePrivate(c.settings(), clientSettings(v)); err != nil {
		return err
	}
	log, err := os.OpenFile(c.log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(program, c.path, "-f", "-c", c.settings())
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "/", []string{}, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	return wait.Retry(ctx, listenLimit, func() error {
		select {
		case err := <-ended:
			output, _ := os.ReadFile(c.log())
			return wait.Final(errors.Join(fmt.Errorf("mfsmount ended: %s", bytes.TrimSpace(output)), err))
		default:
		}
		if !isMountPoint(c.path) {
			return errors.New("mfsmount has not mounted the buffer")
		}
		return wait.Within(ctx, listenLimit, func() error { return unix.Statfs(c.path, &unix.Statfs_t{}) })
	})
}

// A process is a pidfd, which never comes to mean another process.
type process int

const nobody process = -1

// find returns the process whose standard error is the client's log. Unlike a
// pid file, that is true from the moment of the start, and false after a reboot.
func (c client) find() (process, error) {
	log, err := os.Stat(c.log())
	if errors.Is(err, fs.ErrNotExist) {
		return nobody, nil
	}
	if err != nil {
		return nobody, err
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nobody, err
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
			return nobody, fmt.Errorf("open process %d: %w", pid, err)
		}
		if file, err := os.Stat(stderr); err == nil && os.SameFile(file, log) {
			return process(fd), nil
		}
		process(fd).release()
	}
	return nobody, nil
}

func (p process) release() {
	if p != nobody {
		unix.Close(int(p))
	}
}

func (p process) await(ctx context.Context, limit time.Duration) error {
	if p == nobody {
		return nil
	}
	return wait.Retry(ctx, limit, func() error {
		if ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(p), Events: unix.POLLIN}}, 0); ended < 1 {
			return errors.New("it still runs")
		}
		return nil
	})
}

func (p process) kill(ctx context.Context, then func()) error {
	if p == nobody {
		return nil
	}
	if err := unix.PidfdSendSignal(int(p), unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return err
	}
	then()
	return p.await(ctx, stopLimit)
}
