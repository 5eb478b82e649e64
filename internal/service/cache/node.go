package cache

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/host/attach/gate"
	"dataaccelerator/internal/host/supervise"
	"dataaccelerator/internal/service"
)

const (
	// ClientArgument is the first argument that tells the daemon's main to call fusefs.Main.
	ClientArgument = "cache-client"
	// LargestCall is the most bytes in one read or write.
	LargestCall = 1 << 20

	// clientEntry is the supervised client's, in the job's state directory.
	clientEntry = "cache"
	// clientFlushLimit bounds the wait for the client, which a process that has outlived its job can keep busy.
	clientFlushLimit = 30 * time.Second
)

// Attach mounts the cache. It lies behind a gate, since all who reach it act as the user.
func (Service) Attach(ctx context.Context, n service.Node, user account.Account, data json.RawMessage) error {
	s, err := service.Decode[settings](data)
	if err != nil {
		return err
	}
	link := n.Beside(linkName)
	if err := mountClient(ctx, n, gate.For(link), s.ReadOnly, user); err != nil {
		return fmt.Errorf("mount the cache of %s: %w %s", s.Dir, err, supervise.LogTail(n.State(clientEntry)))
	}
	return renameio.Symlink(gate.For(link).Inner(), link)
}

func mountClient(ctx context.Context, n service.Node, g gate.Gate, readOnly bool, user account.Account) error {
	running, err := supervise.Running(n.State(clientEntry))
	if err != nil {
		return err
	}
	if !running {
		if err := errors.Join(g.Make(user.UID), gate.DetachMount(g.Inner()), os.MkdirAll(g.Inner(), 0o700)); err != nil {
			return err
		}
		if err := startClient(n, g.Inner(), readOnly, user); err != nil {
			return err
		}
	}
	return wait.Within(ctx, service.StartLimit, func() error {
		_, err := os.Stat(g.Inner())
		return err
	})
}

func startClient(n service.Node, path string, readOnly bool, user account.Account) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// The kernel asks this capability of a file system that passes reads and writes through.
	client, err := n.AsUser(clientEntry, user, "sys_admin", self, ClientArgument, fmt.Sprint(supervise.FileDescriptor), n.InBuffer(slotsDir))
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
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=%d,group_id=%d,allow_other,max_read=%d", fd, user.UID, user.GID, LargestCall)
	if err := unix.Mount("dac-cache", path, "fuse.dac", flags, options); err != nil {
		return err
	}
	return supervise.Launch(client)
}

// Detach unmounts the cache, and ends its client.
func (Service) Detach(ctx context.Context, n service.Node) error {
	link := n.Beside(linkName)
	g := gate.For(link)
	// Removing the mount point also ends the copies of the mount in other namespaces.
	err := errors.Join(files.Remove(link), gate.DetachMount(g.Inner()), files.Remove(g.Inner()))
	if err == nil {
		awaitClient(ctx, n.State(clientEntry))
	}
	return errors.Join(err, supervise.Stop(ctx, n.State(clientEntry)), files.Remove(g.Dir))
}

// awaitClient lets the client end by itself, once it has flushed what the job's last mappings wrote.
func awaitClient(ctx context.Context, dir string) {
	for began := time.Now(); ctx.Err() == nil && time.Since(began) < clientFlushLimit; wait.Sleep(ctx, 20*time.Millisecond) {
		if running, _ := supervise.Running(dir); !running { // Stop reports a record that cannot be read
			return
		}
	}
}
