package cache_test

import (
	"bytes"
	"context"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// A faultyNode is central storage that refuses times, and spoils what is written while it is told to.
type faultyNode struct {
	*fs.LoopbackNode
	spoils *atomic.Bool
}

func (n *faultyNode) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	return &faultyNode{child.(*fs.LoopbackNode), n.spoils}
}

func (n *faultyNode) Setattr(ctx context.Context, f fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if in.Valid&fuse.FATTR_MTIME != 0 && in.Valid&fuse.FATTR_SIZE == 0 {
		return syscall.EPERM
	}
	return n.LoopbackNode.Setattr(ctx, f, in, out)
}

func (n *faultyNode) Write(ctx context.Context, f fs.FileHandle, data []byte, offset int64) (uint32, syscall.Errno) {
	if n.spoils.Load() {
		data = bytes.ReplaceAll(data, []byte("new"), []byte("bad"))
	}
	return f.(fs.FileWriter).Write(ctx, data, offset)
}

func TestFaultyCentralStorage(t *testing.T) {
	s := newSite(t)
	below := s.top + "/below"
	s.must(os.Mkdir(below, 0o755), os.Chown(below, user, user))
	s.sh(below, "echo old | tee replaced >patched; ln patched link")
	root, err := fs.NewLoopbackRoot(below)
	s.must(err)
	var spoils atomic.Bool
	_, err = fs.Mount(s.Central, &faultyNode{root.(*fs.LoopbackNode), &spoils}, &fs.Options{
		MountOptions: fuse.MountOptions{DirectMount: true, AllowOther: true, DisabledCapabilities: fuse.CAP_PASSTHROUGH},
	})
	s.must(err)
	t.Cleanup(func() { _ = unix.Unmount(s.Central, unix.MNT_DETACH) })
	spoils.Store(true)
	s.Verify = true
	s.begin()
	s.sh(s.a, "echo new | tee replaced >patched")
	if e := s.finish(); len(e.Failures) != 2 || !strings.Contains(e.Error, "reads back differently") {
		t.Errorf("got %+v", e)
	}
	s.want(below, "cat *; ls -A | wc -l", "old\nold\nold\n3")
	spoils.Store(false)
	if e := s.finish(); e.Error != "" || len(e.Warnings) != 1 || !strings.Contains(e.Warnings[0].Reason, "its time could not be set") {
		t.Errorf("got %+v", e)
	}
	s.want(below, "cat *; ls -A | wc -l", "new\nnew\nnew\n3")
}
