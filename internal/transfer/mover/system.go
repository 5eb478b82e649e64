package mover

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// The mover calls the kernel directly: an os.File costs several more system
// calls for each file, which shows on trees of small ones.

// A status is the part of stat(2) that the mover uses. Times are in
// nanoseconds apart from mtime, which users can set beyond that range.
type status struct {
	inode
	size   int64
	mtime  unix.Timespec
	ctime  int64
	mode   uint32
	uid    uint32
	gid    uint32
	names  uint16 // the low bits of the count of hard links
	linked bool   // has more than one name
	sparse bool   // has fewer blocks than its size needs
	bare   bool   // is known to list no attributes
}

type inode struct{ device, number uint64 }

func statusOf(s *unix.Stat_t) status {
	return status{
		inode: inode{s.Dev, s.Ino}, size: s.Size, mtime: s.Mtim, ctime: s.Ctim.Nano(),
		mode: s.Mode, uid: s.Uid, gid: s.Gid, names: uint16(s.Nlink), linked: s.Nlink > 1, sparse: s.Blocks*512 < s.Size,
	}
}

func (s status) is(format uint32) bool { return s.mode&unix.S_IFMT == format }
func (s status) permissions() uint32   { return s.mode &^ unix.S_IFMT }

// sameVersion reports whether s and other show one file with no change between.
func (s status) sameVersion(other status) bool {
	return s.inode == other.inode && s.size == other.size && s.mtime == other.mtime && s.ctime == other.ctime
}

// sameData is sameVersion for a file that has been renamed or linked to, which changes its ctime.
func (s status) sameData(other status) bool {
	return s.inode == other.inode && s.size == other.size && s.mtime == other.mtime && s.mode == other.mode && s.gid == other.gid
}

// relinked reports whether s shows the same file with more or fewer names.
func (s status) relinked(other status) bool { return s.names != other.names && s.sameData(other) }

// uninterrupted repeats a call that a signal cut short, as Go's own signals do
// on FUSE and network file systems.
func uninterrupted(call func() error) error {
	for {
		if err := call(); err == nil || !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func statAt(dir int, name string, flags int) (status, error) {
	var s unix.Stat_t
	err := uninterrupted(func() error { return unix.Fstatat(dir, name, &s, flags) })
	return statusOf(&s), err
}

func stat(path string) (status, error)  { return statAt(unix.AT_FDCWD, path, 0) }
func lstat(path string) (status, error) { return statAt(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW) }

// freshStat is lstat, but asks the server. An NFS client would otherwise answer from a cache that is up to a minute old.
func freshStat(path string) (status, error) {
	var x unix.Statx_t
	err := uninterrupted(func() error {
		return unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, &x)
	})
	return status{
		inode: inode{unix.Mkdev(x.Dev_major, x.Dev_minor), x.Ino}, size: int64(x.Size),
		mtime: unix.Timespec{Sec: x.Mtime.Sec, Nsec: int64(x.Mtime.Nsec)}, ctime: x.Ctime.Sec*1e9 + int64(x.Ctime.Nsec),
		mode: uint32(x.Mode), uid: x.Uid, gid: x.Gid, names: uint16(x.Nlink), linked: x.Nlink > 1, sparse: x.Blocks*512 < x.Size,
	}, err
}

func fstat(fd int) (status, error) {
	var s unix.Stat_t
	err := uninterrupted(func() error { return unix.Fstat(fd, &s) })
	return statusOf(&s), err
}

// deviceOf asks no server, as a file's device cannot change.
func deviceOf(fd int) (uint64, error) {
	var x unix.Statx_t
	err := uninterrupted(func() error { return unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, 0, &x) })
	return unix.Mkdev(x.Dev_major, x.Dev_minor), err
}

func openAt(dir int, name string, flags int) (fd int, err error) {
	err = uninterrupted(func() error {
		fd, err = unix.Openat(dir, name, flags|unix.O_CLOEXEC, 0)
		return err
	})
	return fd, err
}

func openDirectory(path string, flags int) (int, error) {
	return openAt(unix.AT_FDCWD, path, flags|unix.O_DIRECTORY)
}

func mkdir(path string, mode uint32) error {
	return uninterrupted(func() error { return unix.Mkdir(path, mode) })
}

func rmdir(path string) error {
	return uninterrupted(func() error { return unix.Rmdir(path) })
}

func chmod(path string, mode uint32) error {
	return uninterrupted(func() error { return unix.Chmod(path, mode) })
}

func rename(from, to string) error {
	return uninterrupted(func() error { return unix.Rename(from, to) })
}

// unlinkAt succeeds if name is already gone.
func unlinkAt(dir int, name string) error {
	err := uninterrupted(func() error { return unix.Unlinkat(dir, name, 0) })
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// readAt fills buf, unless the file ends first.
func readAt(fd int, buf []byte, offset int64) error {
	for len(buf) > 0 {
		n, err := unix.Pread(fd, buf, offset)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return fmt.Errorf("read: %w", err)
		case n == 0:
			return errChanged
		}
		buf, offset = buf[n:], offset+int64(n)
	}
	return nil
}

func writeAt(fd int, buf []byte, offset int64) error {
	for len(buf) > 0 {
		n, err := unix.Pwrite(fd, buf, offset)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case n == 0:
			return io.ErrShortWrite
		}
		buf, offset = buf[n:], offset+int64(n)
	}
	return nil
}

// namesAtOnce bounds the memory that one directory's listing takes.
const namesAtOnce = 512

// list calls visit with a directory's names, some at a time, until it returns
// false. A small directory is closed before the call, so that deep recursion
// holds few descriptors.
func list(path string, flags int, visit func(names []string) bool) error {
	return listNames(path, flags, false, visit)
}

// listNames is list, which can keep the directory open until the last call has returned.
func listNames(path string, flags int, keepOpen bool, visit func(names []string) bool) error {
	fd, err := openDirectory(path, unix.O_RDONLY|flags)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), path)
	defer dir.Close()
	names, err := dir.Readdirnames(namesAtOnce)
	for len(names) > 0 {
		var next []string
		if err == nil {
			next, err = dir.Readdirnames(namesAtOnce)
		}
		if err != nil && !keepOpen {
			dir.Close()
		}
		if !visit(names) {
			return nil
		}
		names = next
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return withoutPath(err)
}

// join is filepath.Join for a clean directory and one name, without the cleaning.
func join(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }

// failed names a step and the path that it failed on. It keeps nil as it is.
func failed(step, path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %q: %w", step, path, withoutPath(err))
}

// withoutPath drops the path that package os puts, unquoted, in its errors.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		return linkErr.Err
	}
	return err
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

// inParallel calls do for 0 to count-1, on at most limit goroutines.
func inParallel(count, limit int, do func(i int)) {
	var next atomic.Int64
	var running sync.WaitGroup
	for range min(count, limit) {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	running.Wait()
}
