package stage

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

// A foldingNode finds a name in whatever case it was made.
type foldingNode struct{ *fs.LoopbackNode }

func (n *foldingNode) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	return &foldingNode{child.(*fs.LoopbackNode)}
}

func (n *foldingNode) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	entries, _ := os.ReadDir(n.RootData.Path + "/" + n.Path(nil))
	for _, e := range entries {
		if strings.EqualFold(e.Name(), name) {
			name = e.Name()
		}
	}
	return n.LoopbackNode.Lookup(ctx, name, out)
}

func TestLinesThatTheDestinationTakesForOne(t *testing.T) {
	t.Parallel()
	need.Root(t)
	s := newSite(t)
	s.mkdir(s.dir + "/store")
	root := &foldingNode{&fs.LoopbackNode{RootData: &fs.LoopbackRoot{Path: s.dir + "/store"}}}
	mounted, err := fs.Mount(s.central, root, &fs.Options{MountOptions: fuse.MountOptions{DirectMountStrict: true, AllowOther: true}})
	s.check(err)
	t.Cleanup(func() { s.check(mounted.Unmount()) })
	s.write(s.striped+"/a/Result", "a")
	s.write(s.striped+"/b/result", "b")
	for _, lines := range [][]model.Stage{
		{line(model.File, s.central+"/1/R", "a/Result"), line(model.File, s.central+"/1/r", "b/result")},
		{line(model.Directory, s.central+"/2", "a"), line(model.File, s.central+"/2/result", "b/result")},
		{line(model.Directory, s.central+"/Out", "a"), line(model.Directory, s.central+"/out", "b")},
	} {
		s.fail(s.job(true, lines...), "can hold only one")
	}
}
