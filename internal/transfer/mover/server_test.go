package mover

import (
	"context"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"dataaccelerator/internal/base/need"
)

// A server is a FUSE file system over a directory. Like MooseFS it keeps whole
// seconds, reports no holes, and ignores syncfs.
type server struct {
	mount, store string
	// before runs ahead of each "read", "write", "fsync" and "rename", and can fail or delay it.
	before func(operation string) syscall.Errno

	// folds makes it take names that differ only in case for one.
	folds atomic.Bool
	// nfs4 holds NFSv4 ACLs by inode number. A new file starts with its directory's.
	nfs4 sync.Map

	mu        sync.Mutex
	unflushed map[uint64]bool // by inode number
	premature []string        // names that a rename gave to unflushed files
}

func serve(t *testing.T, before func(operation string) syscall.Errno) *server {
	t.Helper()
	return serveAs(t, "", before)
}

// serveAs gives the mount a name, by which the mover knows some file systems.
func serveAs(t *testing.T, name string, before func(operation string) syscall.Errno) *server {
	t.Helper()
	need.Root(t)
	if before == nil {
		before = func(string) syscall.Errno { return 0 }
	}
	s := &server{mount: t.TempDir(), store: t.TempDir(), before: before, unflushed: map[uint64]bool{}}
	root := &serverNode{&fs.LoopbackNode{RootData: &fs.LoopbackRoot{Path: s.store}}, s}
	options := &fs.Options{MountOptions: fuse.MountOptions{DirectMountStrict: true, FsName: name}, NullPermissions: true}
	mounted, err := fs.Mount(s.mount, root, options)
	must(t, err)
	t.Cleanup(func() {
		if mounted.Unmount() != nil { // an abandoned copy may still hold a file
			must(t, syscall.Unmount(s.mount, syscall.MNT_DETACH))
		}
	})
	return s
}

type serverNode struct {
	*fs.LoopbackNode
	server *server
}

func (n *serverNode) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	return &serverNode{child.(*fs.LoopbackNode), n.server}
}

func coarsen(a *fuse.Attr) {
	a.Mtimensec, a.Ctimensec, a.Blocks = 0, 0, (a.Size+511)/512
}

func (n *serverNode) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	defer coarsen(&out.Attr)
	if n.server.folds.Load() {
		entries, _ := os.ReadDir(n.server.store + "/" + n.Path(nil))
		for _, e := range entries {
			if strings.EqualFold(e.Name(), name) {
				name = e.Name()
			}
		}
	}
	return n.LoopbackNode.Lookup(ctx, name, out)
}

func (n *serverNode) Getattr(ctx context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	defer coarsen(&out.Attr)
	return n.LoopbackNode.Getattr(ctx, nil, out)
}

func (n *serverNode) Setattr(ctx context.Context, _ fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	defer coarsen(&out.Attr)
	return n.LoopbackNode.Setattr(ctx, nil, in, out)
}

func (n *serverNode) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	file, _, errno := n.LoopbackNode.Open(ctx, flags)
	if errno != 0 {
		return nil, 0, errno
	}
	return &serverFile{file.(storedFile), n.server, n.StableAttr().Ino}, fuse.FOPEN_DIRECT_IO, 0
}

func (n *serverNode) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	node, file, _, errno := n.LoopbackNode.Create(ctx, name, flags, mode, out)
	if errno != 0 {
		return nil, nil, 0, errno
	}
	coarsen(&out.Attr)
	n.server.nfs4.Delete(node.StableAttr().Ino)
	if acl, ok := n.server.nfs4.Load(n.StableAttr().Ino); ok {
		n.server.nfs4.Store(node.StableAttr().Ino, acl)
	}
	return node, &serverFile{file.(storedFile), n.server, node.StableAttr().Ino}, fuse.FOPEN_DIRECT_IO, 0
}

func (n *serverNode) CopyFileRange(context.Context, fs.FileHandle, uint64, *fs.Inode, fs.FileHandle, uint64, uint64, uint64) (uint32, syscall.Errno) {
	return 0, syscall.ENOSYS
}

func (n *serverNode) Rename(ctx context.Context, name string, parent fs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	if errno := n.server.before("rename"); errno != 0 {
		return errno
	}
	if flags != 0 {
		return syscall.EINVAL
	}
	if n.server.holdsUnflushed(n.GetChild(name)) {
		n.server.mu.Lock()
		n.server.premature = append(n.server.premature, newName)
		n.server.mu.Unlock()
	}
	return n.LoopbackNode.Rename(ctx, name, parent, newName, flags)
}

func (s *server) holdsUnflushed(node *fs.Inode) bool {
	for _, child := range node.Children() {
		if s.holdsUnflushed(child) {
			return true
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unflushed[node.StableAttr().Ino]
}

type storedFile interface {
	fs.FileReader
	fs.FileWriter
	fs.FileReleaser
}

type serverFile struct {
	storedFile
	server *server
	number uint64
}

func (f *serverFile) Read(ctx context.Context, buf []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	if errno := f.server.before("read"); errno != 0 {
		return nil, errno
	}
	return f.storedFile.Read(ctx, buf, offset)
}

func (f *serverFile) Write(ctx context.Context, data []byte, offset int64) (uint32, syscall.Errno) {
	if errno := f.server.before("write"); errno != 0 {
		return 0, errno
	}
	f.server.mu.Lock()
	f.server.unflushed[f.number] = true
	f.server.mu.Unlock()
	return f.storedFile.Write(ctx, data, offset)
}

func (f *serverFile) Fsync(context.Context, uint32) syscall.Errno {
	if errno := f.server.before("fsync"); errno != 0 {
		return errno
	}
	f.server.mu.Lock()
	defer f.server.mu.Unlock()
	delete(f.server.unflushed, f.number)
	return 0
}

// Lseek answers as a file system that knows of no holes.
func (f *serverFile) Lseek(context.Context, uint64, uint32) (uint64, syscall.Errno) {
	return 0, syscall.ENOSYS
}

// smallDisk mounts a tmpfs with the given options.
func smallDisk(t *testing.T, options string) string {
	t.Helper()
	need.Root(t)
	dir := t.TempDir()
	must(t, os.NewSyscallError("mount", syscall.Mount("tmpfs", dir, "tmpfs", 0, options)))
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}
