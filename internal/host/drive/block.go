package drive

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// blockSize is the unit of direct I/O. It suits 512-byte and 4 KiB sectors.
	blockSize = 4096
	// busyLimit is how long a device may stay busy, as it is while udev looks at it.
	busyLimit = 3 * time.Second
)

// newBlock returns zeros that are aligned for direct I/O.
func newBlock() []byte {
	b := make([]byte, 2*blockSize)
	skip := -uintptr(unsafe.Pointer(&b[0])) % blockSize
	return b[skip : skip+blockSize]
}

// openDevice bypasses the page cache, and fails unless path is the device that is meant.
func openDevice(path string, number uint64, flags int) (*os.File, error) {
	f, err := os.OpenFile(path, flags|unix.O_DIRECT, 0)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFBLK || stat.Rdev != number {
		f.Close()
		return nil, errors.Join(fmt.Errorf("%s now names another device", path), err)
	}
	return f, nil
}

// openExclusively opens a device for writing. The kernel refuses with EBUSY while it is
// mounted or open exclusively, in any namespace. While we have it open, nobody can mount it.
func openExclusively(ctx context.Context, path string, number uint64) (f *os.File, err error) {
	err = whileBusy(ctx, func() error {
		f, err = openDevice(path, number, os.O_RDWR|unix.O_EXCL)
		return err
	})
	return f, err
}

func whileBusy(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(busyLimit)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		if err := try(); !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func ioctl(f *os.File, request uintptr, argument unsafe.Pointer) error {
	status, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), request, uintptr(argument))
	switch {
	case errno != 0:
		return errno
	case status != 0:
		return fmt.Errorf("the drive answered with status %#x", status)
	}
	return nil
}

func readLabel(f *os.File) (label, error) {
	block := newBlock()
	if _, err := f.ReadAt(block, 0); err != nil {
		return label{}, err
	}
	return decodeLabel(block)
}

// writeLabel replaces the first block. With no sector it wipes the label.
func writeLabel(f *os.File, sector []byte) error {
	block := newBlock()
	copy(block, sector)
	if _, err := f.WriteAt(block, 0); err != nil {
		return err
	}
	return f.Sync()
}
