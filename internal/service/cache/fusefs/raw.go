package fusefs

import (
	"math"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/service/cache"
)

// raw sees the kernel's requests before go-fuse's tree of nodes does, which would drop some of their fields.
// It moves those into spare bits of the fields that are passed on.
type raw struct {
	fuse.RawFileSystem
	mount *mount
}

const (
	// umaskShift is where a mode carries the caller's umask.
	umaskShift = 16
	// atEnd is the offset of a write that appends, and fromMapping a bit in that of a page which the kernel writes back.
	atEnd       int64 = -1
	fromMapping int64 = math.MinInt64
)

// creation returns a request to make a name, given a mode that carries a umask.
func creation(op cache.Op, flags int, mode uint32) cache.Request {
	mode, umask := mode&(1<<umaskShift-1), mode>>umaskShift
	return cache.Request{Op: op, Flags: flags, Mode: mode &^ umask, Masked: mode & umask}
}

func (r raw) Create(cancel <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	in.Mode |= in.Umask << umaskShift
	return r.RawFileSystem.Create(cancel, in, name, out)
}

func (r raw) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	in.Mode |= in.Umask << umaskShift
	return r.RawFileSystem.Mkdir(cancel, in, name, out)
}

func (r raw) Mknod(cancel <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	in.Mode |= in.Umask << umaskShift
	return r.RawFileSystem.Mknod(cancel, in, name, out)
}

func (r raw) Write(cancel <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	return r.RawFileSystem.Write(cancel, marked(in), data)
}

func (r raw) Writev(cancel <-chan struct{}, in *fuse.WriteIn, data [][]byte) (uint32, fuse.Status) {
	return r.RawFileSystem.Writev(cancel, marked(in), data)
}

// marked returns a write whose offset tells its kind.
func marked(in *fuse.WriteIn) *fuse.WriteIn {
	offset := int64(in.Offset)
	if in.WriteFlags&fuse.WRITE_CACHE != 0 {
		offset |= fromMapping
	} else if in.Flags&unix.O_APPEND != 0 {
		offset = atEnd
	}
	in.Offset = uint64(offset)
	return in
}

// Flush ends the fcntl locks that the closing process has on the file, as POSIX demands.
func (r raw) Flush(cancel <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	status := r.RawFileSystem.Flush(cancel, in)
	all := fuse.FileLock{End: math.MaxInt64, Typ: unix.F_UNLCK}
	if unlocked := r.SetLk(cancel, &fuse.LkIn{InHeader: in.InHeader, Fh: in.Fh, Owner: in.LockOwner, Lk: all}); status.Ok() {
		return unlocked
	}
	return status
}

func (r raw) Release(cancel <-chan struct{}, in *fuse.ReleaseIn) {
	r.mount.releasing.Add(1)
	defer r.mount.releasing.Add(-1)
	r.RawFileSystem.Release(cancel, in)
}
