package fusefs

import (
	"cmp"
	"context"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/service/cache"
)

// A file is one opening of a slot.
type file struct {
	mount  *mount
	node   *node
	handle cache.Handle
	slot   string
	fd     int
	// maps means that it is open for reading and writing, which a writable mapping needs.
	writes, maps, appends bool
	passthrough           bool
	opened                syscall.Stat_t
	openedAt              time.Time

	// lastWrite is nil while the server has heard of all writes. flushed is when a descriptor of it was last closed.
	lastWrite, flushed atomic.Pointer[time.Time]
	// dropped means that a write has dropped the setuid and setgid bits.
	dropped atomic.Bool

	// mu is held during a sync, and guards the rest.
	mu sync.Mutex
	// appender is the slot opened with O_APPEND, or -1.
	appender int
	closed   bool
}

// open returns nil after a failure.
func (m *mount) open(ctx context.Context, r cache.Request) (*file, cache.Reply) {
	r.New = cache.Handle(rand.Uint64() | 1)
	reply := m.ask(ctx, r)
	access := r.Flags & unix.O_ACCMODE
	f := &file{
		mount: m, handle: r.New, slot: reply.Text, fd: -1, appender: -1, opened: reply.Stat, openedAt: time.Now(),
		writes: access != unix.O_RDONLY, maps: access == unix.O_RDWR, appends: r.Flags&unix.O_APPEND != 0,
	}
	// The user can stand in for the server, and must not have this process open one of its own files in /proc.
	if reply.Errno == 0 && strings.Contains(f.slot, "/") {
		reply.Errno = syscall.EIO
	}
	if reply.Errno == 0 {
		if f.writes {
			access = unix.O_RDWR // the kernel reads around a partial page
		}
		var err error
		f.fd, err = f.openSlot(access)
		reply.Errno = errnoOf(err)
	}
	if reply.Errno != 0 {
		m.release(f) // the server may have pinned it, or may yet
		return nil, reply
	}
	_, _, _ = cache.FreshStat(f.fd, "") // this drops the size that the node remembers; a failure shows in the next read or write
	if f.writes {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.writers[f] = true
	}
	return f, reply
}

func (f *file) openSlot(flags int) (fd int, err error) {
	err = cache.Uninterrupted(func() error {
		fd, err = unix.Open(filepath.Join(f.mount.Slots, f.slot), flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		return err
	})
	return fd, err
}

// mapsSlot reports whether the file could have a writable mapping whose pages bypass this process.
func (f *file) mapsSlot() bool { return f.maps && f.passthrough }

// close flushes and closes the slot. No caller is left to take an error, so a failed flush shows only in the slot's mode.
func (f *file) close() {
	if f.fd < 0 {
		return
	}
	_ = f.sync(f.mount.serving)
	f.mount.mu.Lock()
	delete(f.mount.writers, f)
	f.mount.mu.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed { // flushAll has met a release
		return
	}
	if f.appender >= 0 {
		unix.Close(f.appender)
	}
	unix.Close(f.fd)
	f.closed = true
}

// sync flushes the file's writes to the buffer's servers, and reports them to the cache's.
func (f *file) sync(ctx context.Context) syscall.Errno {
	f.mu.Lock()
	defer f.mu.Unlock()
	wrote := f.lastWrite.Load()
	mapsSlot := f.mapsSlot()
	if f.closed || wrote == nil && !mapsSlot {
		return 0
	}
	errno := errnoOf(f.flushSlot(mapsSlot))
	if errno != 0 {
		f.markDamaged()
	}
	if wrote == nil {
		return errno // the slot's time tells the server of writes through a mapping
	}
	reply := f.mount.ask(ctx, cache.Request{Op: cache.Wrote, Handle: f.handle, Slot: f.slot, Age: time.Since(*wrote)})
	switch reply.Errno {
	case 0, syscall.ENOSYS: // the first release's server, on a host that is yet to be upgraded, needs no report
		f.lastWrite.CompareAndSwap(wrote, nil)
	case syscall.ENOTCONN, syscall.EINTR: // the next sync tries again
	default:
		errno = cmp.Or(errno, reply.Errno)
	}
	return errno
}

// markDamaged keeps the slot from replacing its central file.
func (f *file) markDamaged() {
	_ = cache.Uninterrupted(func() error { return unix.Fchmod(f.fd, cache.DamagedMode) }) // the job is told of the first failure
}

func (f *file) flushSlot(mapsSlot bool) error {
	for _, fd := range []int{f.fd, f.appender} {
		if fd < 0 {
			continue
		}
		if err := cache.Uninterrupted(func() error { return unix.Fsync(fd) }); err != nil {
			return err
		}
	}
	if !f.mount.isFUSE {
		return nil
	}
	_, mtime, err := cache.FreshStat(f.fd, "")
	if err != nil || cache.IsUntouched(mtime) {
		return err
	}
	if mapsSlot {
		if err := f.flushMappings(); err != nil {
			return err
		}
	}
	// MooseFS tells its master of a write's time only seconds later, unless the time is set.
	return cache.Uninterrupted(func() error {
		return unix.UtimesNano(cache.ProcPath(f.fd), []unix.Timespec{{Nsec: unix.UTIME_OMIT}, mtime})
	})
}

// flushMappings waits for pages that the kernel has written on a descriptor of its own. MooseFS
// flushes only the descriptor that has written, but all of them before it serves a read.
func (f *file) flushMappings() error {
	fd, err := f.openSlot(unix.O_RDONLY | unix.O_DIRECT)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return cache.Uninterrupted(func() error {
		_, err := unix.Pread(fd, make([]byte, 1), 0)
		return err
	})
}

// openFlags keeps a writer's calls from passing through, for the reason that flushMappings gives. It also keeps reads
// and writes out of this mount's page cache where it can: that would ask the server before each read, and would put
// appended bytes at the offset that the kernel had guessed.
func (f *file) openFlags() uint32 {
	if f.passthrough && !f.writes {
		return 0
	}
	writeOnly := f.writes && !f.maps
	mapsWithoutPageCache := f.mount.passthrough && f.mount.mapsDirect
	if f.passthrough || f.appends || writeOnly || mapsWithoutPageCache {
		return fuse.FOPEN_DIRECT_IO
	}
	return 0
}

func (f *file) PassthroughFd() (int, bool) { return f.fd, f.passthrough }

func (f *file) Read(_ context.Context, buf []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	read := 0
	for n := 1; n > 0 && read < len(buf); read += n {
		err := cache.Uninterrupted(func() (err error) {
			n, err = unix.Pread(f.fd, buf[read:], offset+int64(read))
			return err
		})
		if err != nil {
			return nil, errnoOf(err)
		}
	}
	return fuse.ReadResultData(buf[:read]), 0
}

// change makes a call that changes the slot.
func (f *file) change(call func() error) syscall.Errno {
	err := cache.Uninterrupted(call)
	if err == nil {
		f.lastWrite.Store(new(time.Now()))
	}
	return errnoOf(err)
}

func (f *file) Write(ctx context.Context, data []byte, offset int64) (uint32, syscall.Errno) {
	var n int
	errno := f.change(func() (err error) {
		if offset == atEnd {
			n, err = f.append(data)
		} else {
			n, err = unix.Pwrite(f.fd, data, offset&^fromMapping)
		}
		return err
	})
	mapped := offset != atEnd && offset&fromMapping != 0
	privileged := cache.WithoutPrivileges(f.opened.Mode) != f.opened.Mode
	if mapped && (errno != 0 || n < len(data)) {
		f.markDamaged()
		errno = cmp.Or(errno, syscall.ENOSPC)
	} else if errno == 0 && privileged && f.dropped.CompareAndSwap(false, true) {
		errno = f.sync(ctx) // the server drops a setuid bit when it hears of a write
	}
	return uint32(max(n, 0)), errno
}

// append leaves the offset to the buffer's file system, which knows the end of the file on every node.
func (f *file) append(data []byte) (n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.appender < 0 {
		f.appender, err = f.openSlot(unix.O_WRONLY | unix.O_APPEND)
		if err != nil {
			return 0, err
		}
	}
	return unix.Write(f.appender, data)
}

func (f *file) Allocate(_ context.Context, offset, size uint64, mode uint32) syscall.Errno {
	return f.change(func() error { return unix.Fallocate(f.fd, mode, int64(offset), int64(size)) })
}

// Flush comes with each close, and is what shows the writes to other nodes.
func (f *file) Flush(ctx context.Context) syscall.Errno {
	f.flushed.Store(new(time.Now()))
	if !f.writes {
		return 0
	}
	return f.node.sync(ctx) // the kernel may have sent a mapping's pages by way of another file
}

func (f *file) Fsync(ctx context.Context, _ uint32) syscall.Errno { return f.node.sync(ctx) }

func (f *file) Release(context.Context) syscall.Errno {
	f.mount.locks.releaseThrough(f)
	f.node.drop(f)
	f.mount.release(f)
	return 0
}
