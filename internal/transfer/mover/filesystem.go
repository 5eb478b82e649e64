package mover

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/transfer/stripe"
)

const (
	lustreMagic = 0x0BD00BD0
	// flushedAlone is how many files and directories are flushed one by one
	// before syncfs takes over. It keeps a small copy from waiting for
	// everything that other programs have written.
	flushedAlone = 16
)

// A fileSystem is one that is mounted on either side of the copy.
type fileSystem struct {
	device uint64
	// local file systems answer quickly, report holes and honour syncfs.
	local bool
	// reportsHoles means that a file with no hole by SEEK_HOLE has none.
	reportsHoles bool
	// listsACLs means that listxattr(2) shows them, which it does not on MooseFS.
	listsACLs bool
	// inMemory is for tmpfs, where a write through a mapping may leave the times as they are.
	inMemory bool
	layouts  stripe.FileSystem
	mooseFS  bool
	// writers holds a token for each turn that is taken, on MooseFS.
	writers chan struct{}
	// cannotExchange is set once it has refused to swap two names in one call.
	cannotExchange atomic.Bool

	// fd is for syncfs, which reports the write errors since fd was opened.
	// It is -1 where syncfs proves nothing.
	fd    int
	path  string
	alone atomic.Int64 // requests to flush alone, so far
	dirty atomic.Bool  // something waits for the next syncfs
	// broken is a failure of syncfs. It lasts, because the kernel reports a
	// lost write once and does not say whose it was.
	broken atomic.Pointer[error]

	flushing atomic.Int64 // flushes under way
	written  string       // the device's counter when the supervisor last looked
}

// fileSystems holds those that a copy has met.
type fileSystems struct{ byDevice sync.Map }

// of returns the file system of path, which lies on device.
func (all *fileSystems) of(device uint64, path string) *fileSystem {
	if known, ok := all.byDevice.Load(device); ok {
		return known.(*fileSystem)
	}
	v := &fileSystem{device: device, path: path, fd: -1}
	var fs unix.Statfs_t
	if uninterrupted(func() error { return unix.Statfs(path, &fs) }) == nil {
		v.layouts = stripe.On(&fs)
		v.inMemory = fs.Type == unix.TMPFS_MAGIC
		switch uint32(fs.Type) {
		case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC:
			v.local, v.reportsHoles, v.listsACLs = true, true, true
		case lustreMagic, unix.OVERLAYFS_SUPER_MAGIC:
			v.reportsHoles, v.listsACLs = true, true
		case unix.FUSE_SUPER_MAGIC:
			v.mooseFS = isMooseFS(device)
			v.writers = make(chan struct{}, writersFor(fs.Bavail*uint64(fs.Bsize)))
		}
	}
	if v.local && syncfsReportsErrors() {
		v.fd, _ = openAt(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_NONBLOCK) // without it, files are flushed alone
	}
	known, raced := all.byDevice.LoadOrStore(device, v)
	if raced {
		v.close()
	}
	return known.(*fileSystem)
}

// syncfsReportsErrors is true from Linux 5.8. Before, it hid failed writes.
var syncfsReportsErrors = sync.OnceValue(func() bool {
	var name unix.Utsname
	var major, minor int
	if unix.Uname(&name) != nil {
		return false
	}
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return err == nil && (major > 5 || (major == 5 && minor >= 8))
})

func (all *fileSystems) each(yield func(*fileSystem) bool) {
	all.byDevice.Range(func(_, v any) bool { return yield(v.(*fileSystem)) })
}

func (all *fileSystems) close() {
	for v := range all.each {
		v.close()
	}
}

func (v *fileSystem) close() {
	if v.fd >= 0 {
		unix.Close(v.fd)
	}
}

// flush makes durable whatever was left for syncfs before the call.
func (all *fileSystems) flush() (err error) {
	for v := range all.each {
		if v.dirty.Swap(false) {
			if err := v.wait(func() error { return unix.Syncfs(v.fd) }); err != nil {
				err = failed("flush the file system of", v.path, err)
				v.broken.Store(&err)
			}
		}
		err = errors.Join(err, v.err())
	}
	return err
}

func (v *fileSystem) err() error {
	if err := v.broken.Load(); err != nil {
		return *err
	}
	return nil
}

// flushesAlone reports whether the next file or directory gets its own fsync.
// If not, the caller marks v dirty once it has finished writing.
func (v *fileSystem) flushesAlone() bool { return v.fd < 0 || v.alone.Add(1) <= flushedAlone }

func (v *fileSystem) fsync(fd int) error { return v.wait(func() error { return unix.Fsync(fd) }) }

// wait runs a call that waits for the device.
func (v *fileSystem) wait(call func() error) error {
	v.flushing.Add(1)
	defer v.flushing.Add(-1)
	return uninterrupted(call)
}

// flushDirectory makes a directory's names durable, now or at the next flush.
func (v *fileSystem) flushDirectory(path string) error {
	if v.flushesAlone() {
		fd, err := openDirectory(path, unix.O_RDONLY)
		if err == nil {
			defer unix.Close(fd)
			err = v.fsync(fd)
		}
		// A directory that we may write but not read cannot be opened, and some file systems have no fsync for directories.
		if !isAny(err, unix.EACCES, unix.EINVAL, errors.ErrUnsupported) {
			return failed("flush", path, err)
		}
	}
	if v.fd >= 0 {
		v.dirty.Store(true)
	}
	return nil
}

// flushFile makes durable, at once, a file or directory that somebody else has written.
func (v *fileSystem) flushFile(path string, s status) error {
	if s.is(unix.S_IFLNK) {
		return nil
	}
	fd, err := openAt(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_NONBLOCK)
	if err == nil {
		defer unix.Close(fd)
		err = v.fsync(fd)
	}
	if isAny(err, unix.EINVAL, unix.EROFS, errors.ErrUnsupported) {
		return nil
	}
	return failed("flush", path, err)
}

// flushAdvanced reports whether a device that a flush waits for has written
// anything since the last call. Only the supervisor calls it.
func (all *fileSystems) flushAdvanced() (advanced bool) {
	const sectorsWritten = 6 // the field's index in a block device's stat file
	for v := range all.each {
		if v.flushing.Load() == 0 {
			continue
		}
		text, _ := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(v.device), unix.Minor(v.device)))
		if fields := strings.Fields(string(text)); len(fields) > sectorsWritten && fields[sectorsWritten] != v.written {
			v.written = fields[sectorsWritten]
			advanced = true
		}
	}
	return advanced
}
