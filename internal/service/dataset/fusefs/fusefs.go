// Package fusefs serves a version of a data set through FUSE, on a node whose kernel cannot mount it.
// It keeps the catalog in memory.
package fusefs

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/service/dataset/store"
)

const subtype = "dac-dataset"

// Type is that of the mount.
const Type = "fuse." + subtype

// forever is how long the kernel may cache, since nothing ever changes.
const forever = 365 * 24 * time.Hour

// Serve mounts a version that lies in a store's directory, and returns when it has been unmounted.
func Serve(dir, version, mountPoint string) error {
	v, err := store.ReadVersion(dir, version)
	if err != nil {
		return err
	}
	packs, closePacks, err := store.OpenPacks(dir, v)
	if err != nil {
		return err
	}
	defer closePacks()
	f := &fileSystem{RawFileSystem: fuse.NewDefaultRawFileSystem(), packs: packs, owner: v.Owner}
	if err := store.ReadCatalog(dir, v, f.load); err != nil {
		return err
	}
	server, err := fuse.NewServer(f, mountPoint, &fuse.MountOptions{
		Name: subtype, FsName: subtype, AllowOther: true, Options: []string{"default_permissions"},
		DirectMountStrict: true, DirectMountFlags: unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV,
		DisableXAttrs: true, DisableReadDirPlus: true, EnableSymlinkCaching: true, MaxBackground: 64,
	})
	if err != nil {
		return err
	}
	server.Serve()
	return nil
}

type fileSystem struct {
	fuse.RawFileSystem
	packs []io.ReaderAt
	owner uint32
	// nodes are in the catalog's order. One's id is its place, counted from 1.
	nodes []node
}

type node struct {
	*catalog.Entry
	// id is that of the first name of the same file.
	id, parent uint32
	// A directory's entries lie from first on.
	first, count uint32
}

func (f *fileSystem) load(r *catalog.Reader) error {
	r.Top.Names = 2
	f.nodes = []node{{Entry: &r.Top, id: fuse.FUSE_ROOT_ID, parent: fuse.FUSE_ROOT_ID}}
	directories, shared := []uint32{fuse.FUSE_ROOT_ID}, []uint32{}
	return r.Each(func(directory int, e *catalog.Entry) error {
		n := node{Entry: e, id: uint32(len(f.nodes) + 1), parent: directories[directory]}
		parent := f.node(uint64(n.parent))
		if parent.count == 0 {
			parent.first = uint32(len(f.nodes))
		}
		parent.count++
		switch {
		case e.IsDir():
			directories = append(directories, n.id)
			e.Names = 2
			parent.Names++
		case int(e.Shared) > len(shared):
			shared = append(shared, n.id)
		case e.Shared > 0:
			n.id = shared[e.Shared-1]
		}
		f.nodes = append(f.nodes, n)
		return nil
	})
}

func (f *fileSystem) node(id uint64) *node { return &f.nodes[id-1] }

func (f *fileSystem) entries(dir *node) []node { return f.nodes[dir.first:][:dir.count] }

func (f *fileSystem) attributes(n *node) fuse.Attr {
	size := n.Size + int64(len(n.Link))
	a := fuse.Attr{
		Ino: uint64(n.id), Size: uint64(size), Blocks: uint64(catalog.Blocks(size) * catalog.BlockSize / 512), Blksize: catalog.BlockSize,
		Mode: n.Mode, Nlink: max(n.Names, 1), Owner: fuse.Owner{Uid: f.owner, Gid: n.GID},
	}
	modified := n.ModTime()
	a.SetTimes(&modified, &modified, &modified)
	return a
}

func (f *fileSystem) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	entries := f.entries(f.node(in.NodeId))
	out.SetEntryTimeout(forever)
	// An answer without a node lets the kernel remember that the name is missing.
	if i, found := slices.BinarySearchFunc(entries, name, func(n node, name string) int { return strings.Compare(n.Name, name) }); found {
		out.NodeId = uint64(entries[i].id)
		out.Attr = f.attributes(&entries[i])
		out.SetAttrTimeout(forever)
	}
	return fuse.OK
}

func (f *fileSystem) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	out.Attr = f.attributes(f.node(in.NodeId))
	out.SetTimeout(forever)
	return fuse.OK
}

func (f *fileSystem) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	return []byte(f.node(in.NodeId).Link), fuse.OK
}

func (f *fileSystem) Open(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE
	return fuse.OK
}

func (f *fileSystem) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status {
	return fuse.ENOSYS // the kernel then stops asking
}

func (f *fileSystem) Read(_ <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	n := f.node(in.NodeId)
	buffer = buffer[:max(min(int64(in.Size), n.Size-int64(in.Offset)), 0)]
	if n.ReadAt(buffer, int64(in.Offset), f.packs) != nil {
		return nil, fuse.EIO
	}
	return fuse.ReadResultData(buffer), fuse.OK
}

func (f *fileSystem) OpenDir(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_CACHE_DIR
	return fuse.OK
}

func (f *fileSystem) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	dir := f.node(in.NodeId)
	dots := []fuse.DirEntry{{Name: ".", Ino: uint64(dir.id), Mode: unix.S_IFDIR}, {Name: "..", Ino: uint64(dir.parent), Mode: unix.S_IFDIR}}
	for place := in.Offset; place < uint64(dir.count)+2; place++ {
		var e fuse.DirEntry
		if place < 2 {
			e = dots[place]
		} else {
			n := f.entries(dir)[place-2]
			e = fuse.DirEntry{Name: n.Name, Ino: uint64(n.id), Mode: n.Mode}
		}
		e.Off = place + 1
		if !out.AddDirEntry(e) {
			break
		}
	}
	return fuse.OK
}

func (f *fileSystem) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	*out = fuse.StatfsOut{Bsize: catalog.BlockSize, Frsize: catalog.BlockSize, Files: uint64(len(f.nodes)), NameLen: catalog.MaxNameBytes}
	return fuse.OK
}
