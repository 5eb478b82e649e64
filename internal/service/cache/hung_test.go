package cache_test

import (
	"context"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// A hang holds up the calls to central storage that match a pattern, such as "unlink d/f".
type hang struct {
	pattern string
	reached atomic.Bool
	over    chan struct{}
}

// A hangingNode is central storage on which some calls hang. Those that change something do so first.
type hangingNode struct {
	*fs.LoopbackNode
	hang *atomic.Pointer[hang]
}

func (n *hangingNode) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	return &hangingNode{child.(*fs.LoopbackNode), n.hang}
}

func (n *hangingNode) pass(call, name string) {
	h := n.hang.Load()
	if h == nil {
		return
	}
	if matches, _ := path.Match(h.pattern, call+" "+path.Join(n.Path(n.Root()), name)); matches {
		h.reached.Store(true)
		<-h.over
	}
}

func (n *hangingNode) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	n.pass("lookup", name)
	return n.LoopbackNode.Lookup(ctx, name, out)
}

func (n *hangingNode) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	n.pass("open", "")
	return n.LoopbackNode.Open(ctx, flags)
}

func (n *hangingNode) Setattr(ctx context.Context, f fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	defer n.pass("setattr", "")
	return n.LoopbackNode.Setattr(ctx, f, in, out)
}

func (n *hangingNode) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	defer n.pass("mkdir", name)
	return n.LoopbackNode.Mkdir(ctx, name, mode, out)
}

func (n *hangingNode) Unlink(ctx context.Context, name string) syscall.Errno {
	n.pass("unlink", name) // beforehand, or else a file that the test makes could get its inode
	return n.LoopbackNode.Unlink(ctx, name)
}

func (n *hangingNode) Rename(ctx context.Context, name string, parent fs.InodeEmbedder, to string, flags uint32) syscall.Errno {
	n.pass("rename", to)
	return n.LoopbackNode.Rename(ctx, name, parent, to, flags)
}

func (n *hangingNode) Fsync(ctx context.Context, f fs.FileHandle, flags uint32) syscall.Errno {
	n.pass("fsync", "")
	return f.(fs.FileFsyncer).Fsync(ctx, flags)
}

func TestAHungCentralCallDelaysNoOtherFile(t *testing.T) {
	for name, c := range map[string]struct {
		// The first script meets the call that hangs. The second, if any, then has to wait for it.
		pattern, first, second string
		atEnd                  string
	}{
		"stat":                  {"lookup d/f", "stat d/f", "", "grep old d/f"},
		"open":                  {"open d/f", "grep old d/f", "chmod 600 d/f", "test $(stat -c %a d/f) = 600"},
		"open, then a rename":   {"open d/f", "grep old d/f", "mv d moved", "grep old moved/f; mv moved d"},
		"chmod":                 {"setattr d/f", "chmod 600 d/f", "echo new >>d/f", "grep new d/f"},
		"a directory's time":    {"setattr d", "touch d", "", "test -d d"},
		"mkdir":                 {"mkdir d/new", "mkdir d/new", "", "test -d d/new"},
		"unlink":                {"unlink d/f", "rm d/f", "", "test ! -e d/f"},
		"rename":                {"rename d/g", "mv d/f d/g", "", "grep old d/g"},
		"a write-back's rename": {"rename d/f", "echo new >d/f", "grep new d/f", "grep new d/f"},
		"a write-back's fsync":  {"fsync d/.dacpart-*", "echo new >d/f", "chmod 555 d", "grep new d/f; chmod 755 d"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			h := &hang{pattern: c.pattern, over: make(chan struct{})}
			current := s.mountHanging("mkdir d e; echo old | tee d/f d/read d/written >e/saved")
			s.begin()
			s.sh(s.b, "cat d/read d/written e/saved")

			var scripts sync.WaitGroup
			defer scripts.Wait()
			release := sync.OnceFunc(func() { close(h.over) })
			defer release()
			start := func(script string) {
				scripts.Go(func() {
					if output, err := s.try(s.a, script); err != nil {
						t.Errorf("%s: %v: %s", script, err, output)
					}
				})
			}
			current.Store(h)
			start(c.first)
			s.await("the call that hangs", h.reached.Load)
			start(c.second)

			// If the other node has to wait, the watchdog ends the hang, and so the test.
			watchdog := time.AfterFunc(30*time.Second, release)
			output, err := s.try(s.b, `echo new >e/saved; until grep -qs new $C/e/saved; do sleep 0.1; done
				mkdir e/made; chmod 600 d/read; cat d/read; echo new >>d/written; cat d/written`)
			if !watchdog.Stop() {
				t.Error("other files were served only once the hang had ended")
			} else if err != nil || strings.Join(strings.Fields(output), " ") != "old old new" {
				t.Errorf("got %q: %v", output, err)
			}
			release()
			scripts.Wait()
			s.end(0)
			s.sh(s.Central, c.atEnd+"; grep new d/written")
		})
	}
}

// mountHanging puts central storage on a file system that obeys the hang to which the result points. A script fills it.
func (s *site) mountHanging(script string) *atomic.Pointer[hang] {
	below := s.top + "/below"
	s.must(os.Mkdir(below, 0o755), os.Chown(below, user, user))
	s.sh(below, script)
	root, err := fs.NewLoopbackRoot(below)
	s.must(err)
	current := new(atomic.Pointer[hang])
	_, err = fs.Mount(s.Central, &hangingNode{root.(*fs.LoopbackNode), current}, &fs.Options{
		MountOptions: fuse.MountOptions{DirectMount: true, AllowOther: true, DisabledCapabilities: fuse.CAP_PASSTHROUGH},
	})
	s.must(err)
	s.Cleanup(func() { _ = unix.Unmount(s.Central, unix.MNT_DETACH) })
	return current
}
