package fusefs

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/cache"
)

// A file is one opening of a slot.
type file struct {
	mount  *mount
	node   *node
	handle cache.Handle
	slot   string
	fd     int
	writes bool
	opened syscall.Stat_t
}

// open returns nil after a failure.
func (m *mount) open(ctx context.Context, r cache.Request) (*file, cache.Reply) {
	r.New = cache.Handle(rand.Uint64() | 1)
	reply := m.ask(ctx, r)
	f := &file{mount: m, handle: r.New, slot: reply.Text, fd: -1, writes: r.Flags&unix.O_ACCMODE != unix.O_RDONLY, opened: reply.Stat}
	// The user can stand in for the server, and must not have this process open one of its own files in /proc.
	if reply.Errno == 0 && strings.Contains(f.slot, "/") {
		reply.Errno = syscall.EIO
	}
	if reply.Errno == 0 {
		flags := unix.O_RDONLY
		if f.writes {
			flags = unix.O_RDWR // the kernel reads around a partial page
		}
		reply.Errno = errnoOf(cache.Uninterrupted(func() (err error) {
			f.fd, err = unix.Open(filepath.Join(m.Slots, f.slot), flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
			return err
		}))
	}
	if reply.Errno != 0 {
		m.release(f) // the server may have pinned it, or may yet
		return nil, reply
	}
	f.refresh()
	return f, reply
}

// refresh drops the size that this node remembers from the slot's last use.
func (f *file) refresh() { _, _, _ = cache.FreshStat(f.fd, "") } // a failure shows in the next read or write

func (f *file) sync() syscall.Errno {
	if !f.writes {
		return 0
	}
	return errnoOf(cache.Uninterrupted(func() error { return unix.Fsync(f.fd) }))
}

// openFlags keeps a writer's calls from passing through. The kernel would make them
// on a descriptor of its own, and MooseFS flushes only the one that has written.
func (f *file) openFlags() uint32 {
	if f.writes && f.mount.passthrough {
		return fuse.FOPEN_DIRECT_IO
	}
	return 0
}

func (f *file) PassthroughFd() (int, bool) { return f.fd, f.mount.passthrough }

func (f *file) Read(_ context.Context, buf []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	read := 0
	for n := 1; n > 0 && read < len(buf); read += n {
		if err := cache.Uninterrupted(func() (err error) { n, err = unix.Pread(f.fd, buf[read:], offset+int64(read)); return err }); err != nil {
			return nil, errnoOf(err)
		}
	}
	return fuse.ReadResultData(buf[:read]), 0
}

func (f *file) Write(_ context.Context, data []byte, offset int64) (uint32, syscall.Errno) {
	var n int
	err := cache.Uninterrupted(func() (err error) { n, err = unix.Pwrite(f.fd, data, offset); return err })
	return uint32(max(n, 0)), errnoOf(err)
}

func (f *file) Allocate(_ context.Context, offset, size uint64, mode uint32) syscall.Errno {
	return errnoOf(cache.Uninterrupted(func() error { return unix.Fallocate(f.fd, mode, int64(offset), int64(size)) }))
}

// Flush comes with each close, and is what shows the writes to other nodes.
func (f *file) Flush(context.Context) syscall.Errno { return f.sync() }

func (f *file) Fsync(context.Context, uint32) syscall.Errno { return f.sync() }

func (f *file) Release(context.Context) syscall.Errno {
	f.node.drop(f)
	f.mount.release(f)
	return 0
}
