package attach

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/host/supervise"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/cache/fusefs"
)

// flushLimit bounds the wait for a cache's client, which a process that has outlived its job can keep busy.
const flushLimit = 30 * time.Second

// mountCache puts the mount behind a gate, since all who reach it act as the user.
func (j job) mountCache(ctx context.Context, c model.Cache, user account.Account) error {
	link := j.beside(model.CacheThing)
	gate, inner := gated(link)
	running, err := supervise.Running(j.own(cacheClient))
	if err == nil && !running {
		err = errors.Join(makeGate(gate, user.UID), detachMount(inner), backend.MakeMountPoint(inner))
		if err == nil {
			err = j.startCacheClient(inner, c.ReadOnly, user)
		}
	}
	if err == nil {
		err = wait.Within(ctx, startLimit, func() error { _, err := os.Stat(inner); return err })
	}
	if err != nil {
		return fmt.Errorf("mount the cache of %s: %w %s", c.Dir, err, supervise.LogTail(j.own(cacheClient)))
	}
	return renameio.Symlink(inner, link)
}

func (j job) startCacheClient(path string, readOnly bool, user account.Account) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// The kernel asks this capability of a file system that passes reads and writes through.
	client, err := asUser(j.own(cacheClient), user, "sys_admin", self, fusefs.Argument, fmt.Sprint(supervise.FileDescriptor), j.inBuffer(model.CacheDir))
	if err != nil {
		return err
	}
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0) // os.OpenFile would make it non-blocking
	if err != nil {
		return fmt.Errorf("/dev/fuse: %w; load the driver with modprobe fuse", err)
	}
	client.File = os.NewFile(uintptr(fd), "/dev/fuse")
	defer client.File.Close()
	flags := uintptr(unix.MS_NOSUID | unix.MS_NODEV)
	if readOnly {
		flags |= unix.MS_RDONLY
	}
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=%d,group_id=%d,allow_other,max_read=%d", fd, user.UID, user.GID, fusefs.LargestCall)
	if err := unix.Mount("dac-cache", path, "fuse.dac", flags, options); err != nil {
		return err
	}
	return supervise.Launch(client)
}

func (j job) unmountCache(ctx context.Context) error {
	link := j.beside(model.CacheThing)
	gate, inner := gated(link)
	// Removing the mount point also ends the copies of the mount in other namespaces.
	err := errors.Join(files.Remove(link), detachMount(inner), files.Remove(inner))
	// The client ends by itself, once it has flushed what the job's last mappings wrote.
	for began := time.Now(); err == nil && ctx.Err() == nil && time.Since(began) < flushLimit; wait.Sleep(ctx, 20*time.Millisecond) {
		if running, _ := supervise.Running(j.own(cacheClient)); !running { // Stop reports a record that cannot be read
			break
		}
	}
	return errors.Join(err, supervise.Stop(ctx, j.own(cacheClient)), files.Remove(gate))
}
