package moosefs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/base/wait"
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
func (c client) serves(v protocol.Volume) bool {
	settings, _ := os.ReadFile(c.settings())
	if !bytes.Contains(settings, []byte("="+v.Key+"\n")) {
		return false
	}
	process, _ := c.find()
	defer process.release()
	return process != noProcess
}

func (c client) start(ctx context.Context, v protocol.Volume) error {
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
	cmd.Dir = "/"
	cmd.Env = []string{}
	cmd.Stdout = log
	cmd.Stderr = log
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
