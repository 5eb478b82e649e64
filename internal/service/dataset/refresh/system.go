package refresh

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/service/dataset/catalog"
)

// The kernel is called directly, since an os.File costs several more calls for each small file.

// uninterrupted repeats a call that one of Go's own signals cut short, as they do on network file systems.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// statAt follows no link. It asks the server, since an NFS client's cache may be a minute old. An empty name means dir itself.
func statAt(dir int, name string) (s unix.Statx_t, err error) {
	const flags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH | unix.AT_STATX_FORCE_SYNC
	err = uninterrupted(func() error { return unix.Statx(dir, name, flags, unix.STATX_BASIC_STATS, &s) })
	return s, err
}

// open does not wait for the writer of a pipe that has taken a file's place.
func open(path string, flags int) (fd int, err error) {
	err = uninterrupted(func() error {
		fd, err = unix.Open(path, flags|unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		return err
	})
	return fd, err
}

// readAt fills b, unless the file has shrunk.
func readAt(fd int, b []byte, offset int64) error {
	for len(b) > 0 {
		n, err := unix.Pread(fd, b, offset)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case n == 0:
			return errChanged
		}
		b, offset = b[n:], offset+int64(n)
	}
	return nil
}

var errChanged = errors.New("it keeps changing while it is read; let whatever writes it finish first")

// keyOf changes with the file's contents or rights, since no user can set a change time.
// It leaves out the device, which each host numbers differently.
func keyOf(path string, s *unix.Statx_t) catalog.Key {
	return hashKey(path, s.Ino, s.Size, uint64(s.Mode), uint64(s.Uid), uint64(s.Gid),
		uint64(s.Mtime.Sec), uint64(s.Mtime.Nsec), uint64(s.Ctime.Sec), uint64(s.Ctime.Nsec))
}

func hashKey(path string, numbers ...uint64) catalog.Key {
	b := make([]byte, 0, 256)
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	sum := sha256.Sum256(append(b, path...))
	return catalog.Key(sum[:])
}
