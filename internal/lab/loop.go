package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxLoopNumber ends the search for a free device.
const maxLoopNumber = 1 << 14

// attachLoop puts a loop device other than avoid on an image. The kernel
// detaches it at its last close, so it cannot outlive its host.
func attachLoop(image, avoid string) (*os.File, error) {
	backing, err := os.OpenFile(image, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer backing.Close()
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, fmt.Errorf("%w; load the driver with modprobe loop", err)
	}
	defer control.Close()
	first, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return nil, fmt.Errorf("find a free loop device: %w", err)
	}
	config := unix.LoopConfig{Fd: uint32(backing.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	copy(config.Info.File_name[:unix.LO_NAME_SIZE-1], image)
	for n := first; n < maxLoopNumber; n++ {
		path := fmt.Sprint("/dev/loop", n)
		if path == avoid || backingFile(filepath.Base(path)) != "" {
			continue
		}
		if err := unix.IoctlSetInt(int(control.Fd()), unix.LOOP_CTL_ADD, n); err != nil && !errors.Is(err, unix.EEXIST) {
			return nil, fmt.Errorf("make %s: %w", path, err)
		}
		device, err := configureLoop(path, &config)
		// These mean that somebody else is taking, making or leaving the device.
		if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) && !errors.Is(err, unix.ENOENT) {
			return device, err
		}
		if errors.Is(err, unix.ENOENT) && n > first+maxDrives {
			return nil, fmt.Errorf("%w; daclab needs /dev to be the kernel's devtmpfs", err)
		}
	}
	return nil, errors.New("no loop device is free")
}

func configureLoop(path string, config *unix.LoopConfig) (*os.File, error) {
	device, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	if err = unix.IoctlLoopConfigure(int(device.Fd()), config); err == nil {
		err = dropPartitions(device)
	}
	if err != nil {
		device.Close()
		return nil, fmt.Errorf("attach %s: %w", path, err)
	}
	return device, nil
}

// dropPartitions removes those that some kernels keep from a device's last use.
func dropPartitions(device *os.File) error {
	name := filepath.Base(device.Name())
	entries, err := os.ReadDir("/sys/block/" + name)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		number, err := strconv.ParseInt(strings.TrimPrefix(entry.Name(), name+"p"), 10, 32)
		if err != nil {
			continue
		}
		partition := unix.BlkpgPartition{Pno: int32(number)}
		request := unix.BlkpgIoctlArg{
			Op: unix.BLKPG_DEL_PARTITION, Datalen: int32(unsafe.Sizeof(partition)), Data: (*byte)(unsafe.Pointer(&partition)),
		}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, device.Fd(), unix.BLKPG, uintptr(unsafe.Pointer(&request))); errno != 0 && errno != unix.ENXIO {
			return fmt.Errorf("remove %s: %w", entry.Name(), errno)
		}
	}
	return nil
}

// backingFile is empty for a device that is not an attached loop device.
func backingFile(device string) string {
	text, _ := os.ReadFile(filepath.Join("/sys/block", device, "loop/backing_file"))
	return strings.TrimSuffix(string(text), "\n")
}

// loopsOn returns the names of the loop devices whose images are under dir.
func loopsOn(dir string) []string {
	devices, _ := os.ReadDir("/sys/block") // without it none was attached
	var names []string
	for _, device := range devices {
		if strings.HasPrefix(backingFile(device.Name()), dir+"/") {
			names = append(names, device.Name())
		}
	}
	return names
}

// releaseLoops returns when no image under dir has a loop device.
func releaseLoops(ctx context.Context, dir string) error {
	return await(ctx, "the drives to be detached", func(context.Context) error {
		for _, name := range loopsOn(dir) {
			detachLoop(name, dir)
		}
		if left := loopsOn(dir); len(left) > 0 {
			return fmt.Errorf("something outside the lab uses %s; unmount or close it, and try again", strings.Join(left, ", "))
		}
		return nil
	})
}

// detachLoop leaves it to its caller to see whether the device went.
func detachLoop(name, dir string) {
	device, err := os.Open("/dev/" + name)
	if err != nil {
		return
	}
	defer device.Close()
	// Only while the device is open can it not pass to somebody else.
	if strings.HasPrefix(backingFile(name), dir+"/") {
		_ = unix.IoctlSetInt(int(device.Fd()), unix.LOOP_CLR_FD, 0)
	}
}
