package fusefs

import (
	"cmp"
	"context"
	"path"
	"slices"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/cache"
)

// A node is one inode of the mount. Its methods are those that go-fuse looks for.
type node struct {
	fs.Inode
	mount *mount

	mu    sync.RWMutex
	files []*file
}

func (n *node) path() string { return n.Path(n.Root()) }

// anchor identifies a directory, which another node may have renamed.
func (n *node) anchor() cache.Anchor {
	if n.IsRoot() || !n.IsDir() {
		return cache.Anchor{}
	}
	return cache.Anchor{Path: n.path(), Inode: n.StableAttr().Ino}
}

// at names an entry of the node.
func (n *node) at(name string, r cache.Request) cache.Request {
	r.In = n.anchor()
	r.Path = path.Join(r.In.Path, name)
	return r
}

// towards names an entry of the node as the second path.
func (n *node) towards(name string, r cache.Request) cache.Request {
	r.ToIn = n.anchor()
	r.To = path.Join(r.ToIn.Path, name)
	return r
}

// about names the node itself.
func (n *node) about(op cache.Op) cache.Request {
	r := cache.Request{Op: op, Path: n.path(), In: n.anchor()}
	if name, parent := n.Parent(); parent != nil && !n.IsDir() {
		r = parent.Operations().(*node).at(name, r)
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	if len(n.files) > 0 {
		r.Handle = n.files[0].handle
	}
	return r
}

// eachWriter holds the files open meanwhile.
func (n *node) eachWriter(do func(*file)) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	for _, f := range n.files {
		if f.writes {
			do(f)
		}
	}
}

// show adds what this node has written and not yet closed, which the server cannot see.
func (n *node) show(st syscall.Stat_t, out *fuse.Attr) {
	n.eachWriter(func(f *file) {
		var own unix.Stat_t
		if unix.Fstat(f.fd, &own) == nil {
			cache.Overlay(&st, own.Size, own.Mtim)
		}
	})
	out.FromStat(&st)
}

func (n *node) adopt(ctx context.Context, reply cache.Reply, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	if reply.Errno != 0 {
		return nil, reply.Errno
	}
	out.FromStat(&reply.Stat)
	return n.NewInode(ctx, &node{mount: n.mount}, fs.StableAttr{Mode: reply.Stat.Mode & unix.S_IFMT, Ino: reply.Stat.Ino, Gen: reply.Generation}), 0
}

func (n *node) make(ctx context.Context, r cache.Request, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.adopt(ctx, n.mount.ask(ctx, n.at(name, r)), out)
}

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	reply := n.mount.ask(ctx, n.at(name, cache.Request{Op: cache.Stat}))
	inode, errno := n.adopt(ctx, reply, out)
	if known := n.GetChild(name); errno == 0 && known != nil && known.StableAttr() == inode.StableAttr() {
		known.Operations().(*node).show(reply.Stat, &out.Attr)
	}
	return inode, errno
}

func (n *node) Getattr(ctx context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	reply := n.mount.ask(ctx, n.about(cache.Stat))
	if reply.Errno != 0 || reply.Stat.Mode&unix.S_IFMT != n.Mode() || n.Mode() == unix.S_IFREG && reply.Stat.Ino != n.StableAttr().Ino {
		// A server that has restarted does not know what was open, and the name may be another file's by now.
		n.mu.RLock()
		open := len(n.files) > 0
		if open {
			reply.Stat = n.files[0].opened
		}
		n.mu.RUnlock()
		if !open {
			return cmp.Or(reply.Errno, syscall.ESTALE)
		}
	}
	n.show(reply.Stat, &out.Attr)
	return 0
}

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
		do(cache.Chmod, func(r *cache.Request) { r.Mode = mode })
	}
	if in.Valid&(fuse.FATTR_ATIME|fuse.FATTR_MTIME) != 0 && !resizes {
		n.eachWriter(func(f *file) { errno = cmp.Or(errno, f.sync()) }) // a write that arrived later would undo the time
		do(cache.Utimes, func(r *cache.Request) {
			r.Times[0] = timeOf(in, fuse.FATTR_ATIME, fuse.FATTR_ATIME_NOW, in.Atime, in.Atimensec)
			r.Times[1] = timeOf(in, fuse.FATTR_MTIME, fuse.FATTR_MTIME_NOW, in.Mtime, in.Mtimensec)
		})
		n.eachWriter(func(f *file) { f.refresh() })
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
		if r.Flags = unix.O_WRONLY; size == 0 {
			r.Flags |= unix.O_TRUNC
		}
		var reply cache.Reply
		if f, reply = n.mount.open(ctx, r); f == nil {
			return reply.Errno
		}
		defer n.mount.release(f)
	}
	return errnoOf(cache.Uninterrupted(func() error { return unix.Ftruncate(f.fd, size) }))
}

func (n *node) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	r := n.about(cache.Open)
	r.Flags = int(flags) &^ (unix.O_CREAT | unix.O_EXCL)
	f, reply := n.mount.open(ctx, r)
	if f == nil {
		return nil, 0, reply.Errno
	}
	if reply.Stat.Ino != n.StableAttr().Ino || !n.hold(f) {
		n.mount.release(f)
		return nil, 0, syscall.ESTALE // the kernel looks the name up again
	}
	return f, f.openFlags(), 0
}

// hold refuses a second slot, since the kernel would go on using the first.
func (n *node) hold(f *file) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.files) > 0 && n.files[0].slot != f.slot {
		return false
	}
	f.node, n.files = n, append(n.files, f)
	return true
}

func (n *node) drop(f *file) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.files = slices.DeleteFunc(n.files, func(other *file) bool { return other == f })
}

func (n *node) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	f, reply := n.mount.open(ctx, n.at(name, cache.Request{Op: cache.Open, Flags: int(flags) | unix.O_CREAT, Mode: mode & 0o7777}))
	inode, errno := n.adopt(ctx, reply, out)
	if errno != 0 {
		return nil, nil, 0, errno
	}
	inode.Operations().(*node).hold(f) // it is new, and has no other
	return inode, f, f.openFlags(), 0
}

func (n *node) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, cache.Request{Op: cache.Mkdir, Mode: mode}, name, out)
}

func (n *node) Mknod(ctx context.Context, name string, mode, _ uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, cache.Request{Op: cache.Mknod, Mode: mode}, name, out)
}

func (n *node) Symlink(ctx context.Context, target, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, cache.Request{Op: cache.Symlink, To: target}, name, out)
}

func (n *node) Link(ctx context.Context, target fs.InodeEmbedder, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.adopt(ctx, n.mount.ask(ctx, n.towards(name, target.(*node).about(cache.Link))), out)
}

func (n *node) Readlink(ctx context.Context) ([]byte, syscall.Errno) {
	reply := n.mount.ask(ctx, n.about(cache.Readlink))
	return []byte(reply.Text), reply.Errno
}

func (n *node) Unlink(ctx context.Context, name string) syscall.Errno {
	return n.mount.ask(ctx, n.at(name, cache.Request{Op: cache.Unlink, Lost: inodeAt(n, name)})).Errno
}

func (n *node) Rmdir(ctx context.Context, name string) syscall.Errno {
	return n.mount.ask(ctx, n.at(name, cache.Request{Op: cache.Rmdir, Lost: inodeAt(n, name)})).Errno
}

func (n *node) Rename(ctx context.Context, name string, parent fs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	r := cache.Request{Op: cache.Rename, Flags: int(flags), Moved: inodeAt(n, name), Lost: inodeAt(parent, newName)}
	return n.mount.ask(ctx, parent.(*node).towards(newName, n.at(name, r))).Errno
}

// inodeAt returns what this node's kernel has found under a name, or 0.
func inodeAt(dir fs.InodeEmbedder, name string) uint64 {
	if child := dir.EmbeddedInode().GetChild(name); child != nil {
		return child.StableAttr().Ino
	}
	return 0
}

func (n *node) Access(ctx context.Context, mask uint32) syscall.Errno {
	r := n.about(cache.Access)
	r.Mode = mask
	return n.mount.ask(ctx, r).Errno
}

func (n *node) Opendir(ctx context.Context) syscall.Errno { return n.Access(ctx, unix.R_OK) }

func (n *node) Readdir(ctx context.Context) (fs.DirStream, syscall.Errno) {
	reply := n.mount.ask(ctx, n.about(cache.List))
	entries := make([]fuse.DirEntry, len(reply.Entries))
	for i, e := range reply.Entries {
		entries[i] = fuse.DirEntry{Name: e.Name, Mode: e.Mode, Ino: e.Inode}
	}
	return fs.NewListDirStream(entries), reply.Errno
}

func (n *node) Statfs(ctx context.Context, out *fuse.StatfsOut) syscall.Errno {
	reply := n.mount.ask(ctx, cache.Request{Op: cache.Statfs})
	out.FromStatfsT(&reply.Statfs)
	return reply.Errno
}
