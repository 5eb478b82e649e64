package device

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/base/loop"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/host/attach/gate"
	"dataaccelerator/internal/host/supervise"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service"
)

const (
	// holderEntry, in the job's state directory, is that of the supervised process that holds the block device open.
	holderEntry = "block"
	// filesDir, at the top of the buffer, holds the files behind loop devices.
	filesDir = "devices"
)

// The numbers of a node's devices on a raw slice.
const (
	swapNumber  = 1
	blockNumber = 2
)

// nodesDir is a tmpfs, so that no device node outlasts a reboot, after which its number means another device.
func nodesDir(n service.Node) string { return gate.For(n.Beside("devices")).Dir }

// Attach turns the swap on, and gives the block device to the user.
func (Service) Attach(ctx context.Context, n service.Node, user account.Account, settings json.RawMessage) error {
	devices, err := service.Decode[model.NodeDevice](settings)
	if err != nil {
		return err
	}
	if err := mountNodesDir(nodesDir(n)); err != nil {
		return err
	}
	opener := func(kind string, number int, size model.Size) func() (*os.File, error) {
		return func() (*os.File, error) {
			if devices.Key != "" {
				return n.OpenRemote(ctx, n.Buffer, devices, number)
			}
			return openLoop(n, n.Name+"."+kind, size)
		}
	}
	if devices.Swap > 0 {
		if err := turnSwapOn(ctx, n, opener("swap", swapNumber, devices.Swap)); err != nil {
			return err
		}
	}
	if devices.Block > 0 {
		return addBlock(n, user.User, opener("block", blockNumber, devices.Block))
	}
	return nil
}

func mountNodesDir(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	mounted, err := mountinfo.Mounted(dir)
	if err == nil && !mounted {
		err = unix.Mount("dac-devices", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NOEXEC, "size=64k,mode=711")
	}
	if err != nil {
		return fmt.Errorf("mount %s: %w", dir, err)
	}
	return nil
}

func openLoop(n service.Node, name string, size model.Size) (*os.File, error) {
	dir := n.InBuffer(filesDir)
	if err := n.MakeDir(dir, model.User{}, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	_ = unix.Fallocate(int(f.Fd()), 0, 0, int64(size)) // where the file system can, it holds the room
	if err := errors.Join(f.Truncate(int64(size)), f.Close()); err != nil {
		return nil, err
	}
	return loop.Attach(f.Name(), loop.Window{Direct: true})
}

func makeNode(path string, device *os.File) error {
	var st unix.Stat_t
	if err := errors.Join(unix.Fstat(int(device.Fd()), &st), revokeNode(path)); err != nil {
		return err
	}
	return unix.Mknod(path, unix.S_IFBLK|0o600, int(st.Rdev))
}

// revokeNode takes the rights away before it removes the node. Otherwise somebody
// who has kept a descriptor of the node could open the next device with its number.
func revokeNode(path string) error {
	if err := errors.Join(os.Lchown(path, 0, 0), os.Chmod(path, 0), os.Remove(path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// addBlock leaves a process that holds the device open, so that its number stays the job's.
func addBlock(n service.Node, user model.User, open func() (*os.File, error)) error {
	node := filepath.Join(nodesDir(n), blockName)
	held, err := supervise.Running(n.State(holderEntry))
	if err != nil {
		return err
	}
	if !held {
		device, err := open()
		if err != nil {
			return fmt.Errorf("get the block device: %w", err)
		}
		defer device.Close()
		if err := makeNode(node, device); err != nil {
			return err
		}
		holder := supervise.Program{Dir: n.State(holderEntry), Path: "sleep", Args: []string{"infinity"}, File: device}
		if err := supervise.Launch(holder); err != nil {
			return err
		}
	}
	return errors.Join(os.Lchown(node, int(user.UID), int(user.GID)), renameio.Symlink(node, n.Beside(blockName)))
}

// Detach turns the swap off, and takes the devices away.
func (Service) Detach(ctx context.Context, n service.Node) error {
	dir := nodesDir(n)
	nodes, _ := os.ReadDir(dir) // there are none without the directory
	for _, node := range nodes {
		path := filepath.Join(dir, node.Name())
		if err := turnSwapOff(ctx, n, path); err != nil {
			return err
		}
		if node.Name() == blockName {
			releaseLoop(n, path)
		}
		if err := revokeNode(path); err != nil {
			return err
		}
	}
	return errors.Join(
		files.Remove(n.Beside(blockName)), supervise.Stop(ctx, n.State(holderEntry)),
		n.DisconnectRemote(n.Buffer), gate.DetachMount(dir), files.Remove(dir),
	)
}

// releaseLoop makes a loop device go at its last close. It was made so, but its user may have changed that.
func releaseLoop(n service.Node, node string) {
	if held, _ := supervise.Running(n.State(holderEntry)); !held {
		return // the number may be another job's by now
	}
	if device, err := os.Open(node); err == nil {
		_ = unix.IoctlSetInt(int(device.Fd()), unix.LOOP_CLR_FD, 0) // NVMe knows no such call
		device.Close()
	}
}
