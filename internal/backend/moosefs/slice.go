package moosefs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/buffer"
)

const (
	// logSize is the smallest log that XFS takes. The default would be slow to clear.
	logSize = 64 * buffer.MiB
	// bookkeeping covers what XFS uses of an empty slice, and the daemons' own files.
	bookkeeping = 64 * buffer.MiB
	// spare is the room that each slice shows beyond its size, and that the master
	// holds back. It exceeds a chunk, so a volume that is not full can take one somewhere.
	spare = 96 * buffer.MiB
)

// xfsOptions has allocsize, or XFS would count room that it only expects a growing chunk to need.
const xfsOptions = "nouuid,allocsize=4k"

// margin is the rest of a slice, which takes the chunks that are under way when it becomes full.
func margin(s buffer.Slice) buffer.Size {
	headers := s.Size / 1000
	return max(s.Length-logSize-bookkeeping-spare-headers-s.Size, 0)
}

// hidden is the free room that a slice's chunkserver does not report.
func (p part) hidden(index int) buffer.Size {
	if index == 0 {
		return margin(p.Slices[0]) - p.ballast()
	}
	return margin(p.Slices[index])
}

func freeRoom(path string) (buffer.Size, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	return buffer.Size(stat.Bavail) * buffer.Size(stat.Bsize), err
}

// sliceUUID marks a file system as one slice of one volume.
func sliceUUID(id buffer.ID, index int) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "dac moosefs slice 1/%s/%d", id, index))
	return sum[:16]
}

func (p part) mountSlice(ctx context.Context, index int) error {
	dir := p.sliceDir(index)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if mounted, err := mountinfo.Mounted(dir); mounted || err != nil {
		return err
	}
	device, err := p.host.Device(ctx, p.Slices[index])
	if err != nil {
		return err
	}
	// The mkfs of a dacd that was killed may still hold the device.
	return retry(ctx, listenLimit, func() error {
		err := p.mountDevice(ctx, index, device)
		if err != nil && !strings.Contains(err.Error(), "resource busy") {
			return finalError{err}
		}
		return err
	})
}

// mountDevice formats a slice only if it is neither finished nor already this volume's.
func (p part) mountDevice(ctx context.Context, index int, device string) error {
	uuid := sliceUUID(p.ID, index)
	switch ours, err := holdsXFS(device, uuid); {
	case err != nil:
		return err
	case !ours && index < p.Made:
		return fmt.Errorf("%s no longer holds this buffer's file system, and is left as it is; was the drive overwritten?", device)
	case !ours:
		if err := mkfs.run(ctx, formatArguments(device, uuid)...); err != nil {
			return err
		}
	}
	const flags = unix.MS_NOATIME | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := unix.Mount(device, p.sliceDir(index), "xfs", flags, xfsOptions); err != nil {
		return fmt.Errorf("mount %s as XFS: %w", device, err)
	}
	return nil
}

// holdsXFS reports whether the device has a finished XFS with that UUID.
func holdsXFS(device string, uuid []byte) (bool, error) {
	const uuidAt, unfinishedAt = 32, 126
	f, err := os.Open(device)
	if err != nil {
		return false, err
	}
	defer f.Close()
	super := make([]byte, 512)
	if _, err := f.ReadAt(super, 0); err != nil {
		return false, err
	}
	return bytes.HasPrefix(super, []byte("XFSB")) && bytes.HasPrefix(super[uuidAt:], uuid) && super[unfinishedAt] == 0, nil
}

// formatArguments leaves out the features for which XFS reserves a share of the slice.
func formatArguments(device string, uuid []byte) []string {
	features := fmt.Sprintf("reflink=0,rmapbt=0,finobt=0,inobtcount=0,uuid=%x-%x-%x-%x-%x",
		uuid[:4], uuid[4:6], uuid[6:8], uuid[8:10], uuid[10:])
	return []string{"-q", "-f", "-K", "-m", features, "-l", fmt.Sprintf("size=%d", int64(logSize)), device}
}

// releaseSlice unmounts a slice. Removing the directory also takes the mount out
// of any namespace that has a copy, where it would keep the device busy.
func releaseSlice(ctx context.Context, dir string) error {
	// A child that the master forked to save its metadata may still be ending.
	err := retry(ctx, stopLimit, func() error {
		err := within(ctx, stopLimit, func() error { return unix.Unmount(dir, unix.UMOUNT_NOFOLLOW) })
		if errors.Is(err, unix.EINVAL) || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("unmount %s: %w", dir, err)
	}
	return os.RemoveAll(dir)
}

// isFormatted reports whether all of a chunkserver's slices hold this volume's file system.
func (p part) isFormatted(ctx context.Context, c chunkserver) bool {
	for _, i := range c.indexes {
		device, err := p.host.Device(ctx, p.Slices[i])
		if err != nil {
			return false
		}
		if ours, _ := holdsXFS(device, sliceUUID(p.ID, i)); !ours {
			return false
		}
	}
	return true
}
