package fusefs

import (
	"cmp"
	"context"
	"path"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/service/cache"
)

// A node is one inode of the mount. Its methods are those that go-fuse looks for.
type node struct {
	fs.Inode
	mount *mount

	mu    sync.RWMutex
	files []*file
	// passthrough is the kernel's mode for all of the files, which is chosen with the first.
	passthrough, wasOpened bool
}

func (n *node) path() string { return n.Path(n.Root()) }

// anchor identifies a directory, which another node may have renamed.
func (n *node) anchor() cache.Anchor {
	if n.IsRoot() || !n.IsDir() {
		return cache.Anchor{}
	}
	return cache.Anchor{Path: n.path(), Inode: n.StableAttr().Ino}
}

// at sets a request's Path to an entry of the node.
func (n *node) at(name string, r cache.Request) cache.Request {
	r.In = n.anchor()
	r.Path = path.Join(r.In.Path, name)
	return r
}

// towards sets a request's To to an entry of the node.
func (n *node) towards(name string, r cache.Request) cache.Request {
	r.ToIn = n.anchor()
	r.To = path.Join(r.ToIn.Path, name)
	return r
}

// about returns a request about the node itself.
func (n *node) about(op cache.Op) cache.Request {
	r := cache.Request{Op: op, Path: n.path(), In: n.anchor()}
	if name, parent := n.Parent(); parent != nil && !n.IsDir() {
		r = parent.Operations().(*node).at(name, r)
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	if len(n.files) > 0 {
		r.Handle, r.Slot = n.files[0].handle, n.files[0].slot
	}
	return r
}

// each calls do for each of the node's open files, none of which is closed meanwhile.
func (n *node) each(do func(*file)) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	for _, f := range n.files {
		do(f)
	}
}

// sync shows the other nodes all that this one has written to the file.
func (n *node) sync(ctx context.Context) (errno syscall.Errno) {
	n.mu.RLock()
	files := slices.Clone(n.files)
	n.mu.RUnlock()
	for _, f := range files {
		errno = cmp.Or(errno, f.sync(ctx))
	}
	return errno
}

// unreported returns the size and time of what this node has written and not yet flushed, which the server cannot see.
func (n *node) unreported() (size int64, last time.Time) {
	n.each(func(f *file) {
		if wrote := f.lastWrite.Load(); wrote != nil && wrote.After(last) {
			if own, _, err := cache.FreshStat(f.fd, ""); err == nil {
				size, last = own, *wrote
			}
		}
	})
	return size, last
}

// stat asks for the status of the file that n may still be. It looks at this node's writes
// first, since a flush that ended during the call would otherwise be missed by both.
func (n *node) stat(ctx context.Context, r cache.Request) cache.Reply {
	size, last := n.unreported()
	reply := n.mount.ask(ctx, r)
	if st := &reply.Stat; !last.IsZero() && st.Ino == n.StableAttr().Ino {
		st.Size, st.Blocks = size, (size+511)/512
		st.Mtim = syscall.NsecToTimespec(last.UnixNano())
		st.Ctim = st.Mtim
	}
	return reply
}

func (n *node) adopt(ctx context.Context, reply cache.Reply, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	if reply.Errno != 0 {
		return nil, reply.Errno
	}
	out.FromStat(&reply.Stat)
	identity := fs.StableAttr{Mode: reply.Stat.Mode & unix.S_IFMT, Ino: reply.Stat.Ino, Gen: reply.Generation}
	return n.NewInode(ctx, &node{mount: n.mount}, identity), 0
}

func (n *node) make(ctx context.Context, r cache.Request, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.adopt(ctx, n.mount.ask(ctx, n.at(name, r)), out)
}

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	known := n
	if child := n.GetChild(name); child != nil {
		known = child.Operations().(*node)
	}
	return n.adopt(ctx, known.stat(ctx, n.at(name, cache.Request{Op: cache.Stat})), out)
}

func (n *node) Getattr(ctx context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	reply := n.stat(ctx, n.about(cache.Stat))
	otherKind := reply.Stat.Mode&unix.S_IFMT != n.Mode()
	otherFile := n.Mode() == unix.S_IFREG && reply.Stat.Ino != n.StableAttr().Ino
	if reply.Errno != 0 || otherKind || otherFile {
		// A server that has restarted does not know what was open, and the name may be another file's by now.
		n.mu.RLock()
		open := len(n.files) > 0
		if open {
			reply.Stat = n.files[0].opened
			if size, _, err := cache.FreshStat(n.files[0].fd, ""); err == nil {
				reply.Stat.Size = size
			}
		}
		n.mu.RUnlock()
		if !open {
			return cmp.Or(reply.Errno, syscall.ESTALE)
		}
	}
	out.FromStat(&reply.Stat)
	return 0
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

// hold adds an open file to the node. It refuses one with another slot, since the kernel would go on using the first.
func (n *node) hold(f *file) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.files) > 0 && n.files[0].slot != f.slot {
		return false
	}
	// Writes through a mapping must come by this process, so that it sees them fail. The mode stays as it is while
	// a release is under way, because go-fuse may not yet have counted this node's last file off.
	if len(n.files) == 0 && (!n.wasOpened || n.mount.releasing.Load() == 0) {
		n.passthrough = n.mount.passthrough && !f.maps
	}
	f.node = n
	f.passthrough = n.passthrough
	n.files = append(n.files, f)
	n.wasOpened = true
	return true
}

func (n *node) drop(f *file) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.files = slices.DeleteFunc(n.files, func(other *file) bool { return other == f })
}

func (n *node) Create(
	ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut,
) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	f, reply := n.mount.open(ctx, n.at(name, creation(cache.Open, int(flags)|unix.O_CREAT, mode&^unix.S_IFMT)))
	inode, errno := n.adopt(ctx, reply, out)
	if errno != 0 {
		return nil, nil, 0, errno
	}
	inode.Operations().(*node).hold(f) // it is new, and has no other
	return inode, f, f.openFlags(), 0
}

func (n *node) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, creation(cache.Mkdir, 0, mode), name, out)
}

func (n *node) Mknod(ctx context.Context, name string, mode, _ uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, creation(cache.Mknod, 0, mode), name, out)
}

func (n *node) Symlink(ctx context.Context, target, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, cache.Request{Op: cache.Symlink, To: target}, name, out)
}

func (n *node) Link(ctx context.Context, target fs.InodeEmbedder, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.adopt(ctx, n.mount.askAfterCloses(ctx, n.towards(name, target.(*node).about(cache.Link))), out)
}

func (n *node) Readlink(ctx context.Context) ([]byte, syscall.Errno) {
	reply := n.mount.ask(ctx, n.about(cache.Readlink))
	return []byte(reply.Text), reply.Errno
}

func (n *node) Unlink(ctx context.Context, name string) syscall.Errno {
	return n.mount.askAfterCloses(ctx, n.at(name, cache.Request{Op: cache.Unlink, Lost: inodeAt(n, name)})).Errno
}

func (n *node) Rmdir(ctx context.Context, name string) syscall.Errno {
	return n.mount.ask(ctx, n.at(name, cache.Request{Op: cache.Rmdir, Lost: inodeAt(n, name)})).Errno
}

func (n *node) Rename(ctx context.Context, name string, parent fs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	if child := n.GetChild(name); child != nil { // if it replaces another file, it is written back first
		if errno := child.Operations().(*node).sync(ctx); errno != 0 {
			return errno
		}
	}
	r := cache.Request{Op: cache.Rename, Flags: int(flags), Moved: inodeAt(n, name)}
	return n.mount.askAfterCloses(ctx, parent.(*node).towards(newName, n.at(name, r))).Errno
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
