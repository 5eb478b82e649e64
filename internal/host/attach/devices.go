package attach

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/base/loop"
	"dataaccelerator/internal/host/network/fabrics"
	"dataaccelerator/internal/host/supervise"
	"dataaccelerator/internal/model"
)

// ErrSwapping means that the job's swap is still on.
var ErrSwapping = errors.New("the job's swap cannot be turned off")

var (
	mkswap  = backend.Program{Name: "mkswap", Package: "util-linux", Dir: "/sbin"}
	swapon  = backend.Program{Name: "swapon", Package: "mount", Dir: "/sbin"}
	swapoff = backend.Program{Name: "swapoff", Package: "mount", Dir: "/sbin"}
)

const (
	// swapPrefix begins the name of a swap's device node, which is unique among all that share a kernel.
	swapPrefix = "dac-swap-"
	blockNode  = "block"
)

// nodesDir is a tmpfs, so that no device node outlasts a reboot, after which its number means another device.
func (j job) nodesDir() string {
	gate, _ := gated(j.beside("devices"))
	return gate
}

func (j job) addDevices(ctx context.Context, id model.ID, seat model.NodeDevice, user model.User) error {
	dir := j.nodesDir()
	if err := backend.MakeMountPoint(dir); err != nil {
		return err
	}
	mounted, err := mountinfo.Mounted(dir)
	if err == nil && !mounted {
		err = unix.Mount("dac-devices", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NOEXEC, "size=64k,mode=711")
	}
	if err != nil {
		return fmt.Errorf("mount %s: %w", dir, err)
	}
	open := func(kind fabrics.Kind, size model.Size) (*os.File, error) {
		if seat.Key != "" {
			return fabrics.Open(ctx, id, seat, kind)
		}
		return j.openLoop(fmt.Sprint(j.Name, ".", kind), size)
	}
	if seat.Swap > 0 {
		err = turnSwapOn(ctx, filepath.Join(dir, swapPrefix+string(id)+"-"+j.Name), func() (*os.File, error) { return open(fabrics.Swap, seat.Swap) })
	}
	if err == nil && seat.Block > 0 {
		err = j.addBlock(user, func() (*os.File, error) { return open(fabrics.Block, seat.Block) })
	}
	return err
}

func (j job) openLoop(name string, size model.Size) (*os.File, error) {
	dir := j.inBuffer(model.DevicesDir)
	if err := backend.MakeDir(dir, model.User{}, 0o700); err != nil {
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

// revokeNode also disarms a descriptor that somebody has kept of the node, which could open the number's next device.
func revokeNode(path string) error {
	if err := errors.Join(os.Lchown(path, 0, 0), os.Chmod(path, 0), os.Remove(path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Swaps lists the device nodes of all jobs' swaps that are on.
func Swaps() (paths []string, err error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	swaps, err := proc.Swaps()
	if errors.Is(err, fs.ErrNotExist) { // a kernel without swap
		return nil, nil
	}
	for _, s := range swaps {
		if strings.HasPrefix(filepath.Base(s.Filename), swapPrefix) {
			paths = append(paths, strings.ReplaceAll(s.Filename, `\040`, " "))
		}
	}
	return paths, err
}

func swapIsOn(node string) (bool, error) {
	swaps, err := Swaps()
	return slices.ContainsFunc(swaps, func(path string) bool { return filepath.Base(path) == filepath.Base(node) }), err
}

func turnSwapOn(ctx context.Context, node string, open func() (*os.File, error)) error {
	if on, err := swapIsOn(node); on || err != nil {
		return err
	}
	device, err := open()
	if err != nil {
		return fmt.Errorf("get the swap device: %w", err)
	}
	defer device.Close()
	if err := makeNode(node, device); err != nil {
		return err
	}
	return backend.Host{}.Shell().Do(ctx, mkswap.With(node), swapon.With("--priority", "100", node))
}

// addBlock leaves a process that holds the device open, so that its number stays the job's.
func (j job) addBlock(user model.User, open func() (*os.File, error)) error {
	node := filepath.Join(j.nodesDir(), blockNode)
	held, err := supervise.Running(j.own(blockHolder))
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
		if err := supervise.Launch(supervise.Program{Dir: j.own(blockHolder), Path: "sleep", Args: []string{"infinity"}, File: device}); err != nil {
			return err
		}
	}
	return errors.Join(os.Lchown(node, int(user.UID), int(user.GID)), renameio.Symlink(node, j.beside(model.BlockThing)))
}

func (j job) removeDevices(ctx context.Context) error {
	dir := j.nodesDir()
	nodes, _ := os.ReadDir(dir) // there are none without the directory
	for _, node := range nodes {
		path := filepath.Join(dir, node.Name())
		on, err := swapIsOn(path)
		if on {
			err = backend.Host{}.Shell().Do(ctx, swapoff.With(path))
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrSwapping, err)
		}
		if node.Name() == blockNode {
			j.releaseLoop(path)
		}
		if err := revokeNode(path); err != nil {
			return err
		}
	}
	id, _ := os.ReadFile(j.own(bufferNote)) // nothing is connected before it is written
	return errors.Join(files.Remove(j.beside(model.BlockThing)), supervise.Stop(ctx, j.own(blockHolder)),
		fabrics.Disconnect(model.ID(id)), detachMount(dir), files.Remove(dir))
}

// releaseLoop makes a loop device go at its last close, which its user may have undone.
func (j job) releaseLoop(node string) {
	if held, _ := supervise.Running(j.own(blockHolder)); !held {
		return // the number may be another job's by now
	}
	if device, err := os.Open(node); err == nil {
		_ = unix.IoctlSetInt(int(device.Fd()), unix.LOOP_CLR_FD, 0) // NVMe knows no such call
		device.Close()
	}
}
