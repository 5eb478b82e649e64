package fusefs

import (
	"cmp"
	"context"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/service/cache"
)

func (n *node) Setattr(ctx context.Context, handle fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) (errno syscall.Errno) {
	do := func(op cache.Op, fill func(*cache.Request)) {
		if r := n.about(op); errno == 0 {
			fill(&r)
			errno = n.mount.ask(ctx, r).Errno
		}
	}
	size, resizes := in.GetSize()
	if resizes {
		errno = n.truncate(ctx, handle, int64(size))
	}
	if in.Valid&(fuse.FATTR_UID|fuse.FATTR_GID) != 0 {
		uid, _ := in.GetUID() // -1 if it is to stay
		gid, _ := in.GetGID()
		do(cache.Chown, func(r *cache.Request) { r.UID, r.GID = int(int32(uid)), int(int32(gid)) })
	}
	if mode, ok := in.GetMode(); ok {
		if cache.WithoutPrivileges(mode) != mode { // a write that was reported later would drop those bits
			errno = cmp.Or(errno, n.sync(ctx))
		}
		do(cache.Chmod, func(r *cache.Request) { r.Mode = mode })
	}
	if in.Valid&(fuse.FATTR_ATIME|fuse.FATTR_MTIME) != 0 && !resizes {
		errno = cmp.Or(errno, n.sync(ctx)) // a write that arrived later would undo the time
		do(cache.Utimes, func(r *cache.Request) {
			r.Times[0] = timeOf(in, fuse.FATTR_ATIME, fuse.FATTR_ATIME_NOW, in.Atime, in.Atimensec)
			r.Times[1] = timeOf(in, fuse.FATTR_MTIME, fuse.FATTR_MTIME_NOW, in.Mtime, in.Mtimensec)
		})
	}
	if errno != 0 {
		return errno
	}
	return n.Getattr(ctx, nil, out)
}

func timeOf(in *fuse.SetAttrIn, given, now uint32, seconds uint64, nanoseconds uint32) unix.Timespec {
	switch {
	case in.Valid&now != 0:
		return unix.Timespec{Nsec: unix.UTIME_NOW}
	case in.Valid&given != 0:
		return unix.Timespec{Sec: int64(seconds), Nsec: int64(nanoseconds)}
	}
	return unix.Timespec{Nsec: unix.UTIME_OMIT}
}

func (n *node) truncate(ctx context.Context, handle fs.FileHandle, size int64) syscall.Errno {
	f, _ := handle.(*file)
	if f == nil || !f.writes {
		r := n.about(cache.Open)
		r.Flags = unix.O_WRONLY
		if size == 0 {
			r.Flags |= unix.O_TRUNC
		}
		var reply cache.Reply
		f, reply = n.mount.open(ctx, r)
		if f == nil {
			return reply.Errno
		}
		defer n.mount.release(f)
	}
	if errno := f.change(func() error { return unix.Ftruncate(f.fd, size) }); errno != 0 {
		return errno
	}
	return f.sync(ctx)
}

// isPassedOn is true of the user's attributes and of ACLs. The kernel asks for security.capability before writes.
func isPassedOn(attribute string) bool {
	return strings.HasPrefix(attribute, "user.") || strings.HasPrefix(attribute, "system.")
}

func fit(value, into []byte) (uint32, syscall.Errno) {
	if copy(into, value) < len(value) {
		return uint32(len(value)), syscall.ERANGE
	}
	return uint32(len(value)), 0
}

func (n *node) Getxattr(ctx context.Context, name string, into []byte) (uint32, syscall.Errno) {
	if !isPassedOn(name) {
		return 0, syscall.ENODATA
	}
	r := n.about(cache.Getxattr)
	r.Name = name
	reply := n.mount.ask(ctx, r)
	if reply.Errno != 0 {
		return 0, reply.Errno
	}
	return fit(reply.Value, into)
}

func (n *node) Listxattr(ctx context.Context, into []byte) (uint32, syscall.Errno) {
	reply := n.mount.ask(ctx, n.about(cache.Listxattr))
	if reply.Errno != 0 {
		return 0, reply.Errno
	}
	var names []byte
	for name := range strings.SplitAfterSeq(string(reply.Value), "\x00") {
		if isPassedOn(name) {
			names = append(names, name...)
		}
	}
	return fit(names, into)
}

func (n *node) Setxattr(ctx context.Context, name string, value []byte, flags uint32) syscall.Errno {
	r := n.about(cache.Setxattr)
	r.Name, r.Value, r.Flags = name, value, int(flags)
	if !isPassedOn(name) {
		return syscall.ENOTSUP
	}
	return n.mount.ask(ctx, r).Errno
}

func (n *node) Removexattr(ctx context.Context, name string) syscall.Errno {
	r := n.about(cache.Removexattr)
	r.Name = name
	if !isPassedOn(name) {
		return syscall.ENODATA
	}
	return n.mount.ask(ctx, r).Errno
}
