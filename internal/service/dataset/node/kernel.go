package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/loop"
	"dataaccelerator/internal/service/dataset/store"
)

const kernelType = "erofs"

// readableByKernel lists the file systems whose files EROFS can read through the page cache by itself.
// The clients of Lustre and BeeGFS expect a caller to have opened the file, as a loop device's driver has.
var readableByKernel = []int64{unix.FUSE_SUPER_MAGIC, unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.NFS_SUPER_MAGIC}

func (o *imageOrder) mount() error {
	v, err := store.ReadVersion(o.Store, o.Version)
	if err != nil {
		return err
	}
	mount, err := openImage(o.Store, v)
	if err != nil {
		return err
	}
	defer unix.Close(mount)
	return unix.MoveMount(mount, "", unix.AT_FDCWD, o.Top, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// openImage returns a mount that is not attached anywhere yet. Linux before 6.12 needs a loop device for each file.
func openImage(dir string, v store.Version) (int, error) {
	directory, err := os.Open(dir)
	if err != nil {
		return -1, err
	}
	defer directory.Close()
	var paths []string
	for _, name := range append([]string{v.IndexFile()}, v.PackFiles()...) {
		paths = append(paths, fmt.Sprintf("/proc/self/fd/%d/%s", directory.Fd(), name)) // the kernel takes only 255 bytes
	}
	var under unix.Statfs_t
	if unix.Fstatfs(int(directory.Fd()), &under) == nil && slices.Contains(readableByKernel, under.Type) {
		if mount, err := openDevices(paths); err == nil {
			return mount, nil
		}
	}
	return openByLoop(dir, v)
}

func openByLoop(dir string, v store.Version) (int, error) {
	var devices []string
	for _, name := range append([]string{v.IndexFile()}, v.PackFiles()...) {
		device, err := loop.Attach(filepath.Join(dir, name), loop.Window{ReadOnly: true})
		if err != nil {
			return -1, err
		}
		defer device.Close()
		devices = append(devices, device.Name())
	}
	return openDevices(devices)
}

// openDevices takes the index, and then the packs.
func openDevices(paths []string) (int, error) {
	config, err := unix.Fsopen(kernelType, unix.FSOPEN_CLOEXEC)
	if errors.Is(err, unix.ENODEV) {
		return -1, errors.New("it has no EROFS")
	} else if err != nil {
		return -1, fmt.Errorf("open EROFS: %w", err)
	}
	defer unix.Close(config)
	err = errors.Join(unix.FsconfigSetFlag(config, "ro"), unix.FsconfigSetString(config, "source", paths[0]))
	for _, path := range paths[1:] {
		if err == nil {
			err = unix.FsconfigSetString(config, "device", path)
		}
	}
	if err == nil {
		err = unix.FsconfigCreate(config)
	}
	if err != nil {
		return -1, fmt.Errorf("mount EROFS: %w", err)
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
}
