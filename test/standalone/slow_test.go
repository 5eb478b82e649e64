package standalone_test

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"dataaccelerator/internal/base/need"
)

// A slowFile is a central file that cannot be opened until wait returns.
type slowFile struct {
	fs.MemRegularFile
	wait func(context.Context)
}

func (f *slowFile) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	f.wait(ctx)
	select {
	case <-ctx.Done():
		return nil, 0, syscall.EINTR
	default:
		return f.MemRegularFile.Open(ctx, flags)
	}
}

// mountSlow serves a central directory of slow files.
func (h home) mountSlow(dir string, contents files, wait func(context.Context)) {
	h.t.Helper()
	need.Root(h.t)
	h.sh("mkdir " + dir)
	root := new(fs.Inode)
	_, err := fs.Mount(h.path(dir), root, &fs.Options{
		MountOptions: fuse.MountOptions{AllowOther: true, DirectMountStrict: true},
		OnAdd: func(ctx context.Context) {
			for name, text := range contents {
				file := &slowFile{wait: wait}
				file.Data, file.Attr.Mode = []byte(text), 0o644
				root.AddChild(name, root.NewPersistentInode(ctx, file, fs.StableAttr{}), false)
			}
		},
	})
	must(h.t, err)
	// Force frees a mover that is still waiting.
	h.t.Cleanup(func() { must(h.t, syscall.Unmount(h.path(dir), syscall.MNT_FORCE|syscall.MNT_DETACH)) })
}

// stall provides the list that listIn and listOut name, on storage that hangs until resume.
func (h home) stall(entries string) (resume func()) {
	h.t.Helper()
	resumed := make(chan struct{})
	h.mountSlow("hung", files{"list": h.expand(entries)}, func(ctx context.Context) {
		select {
		case <-resumed:
		case <-ctx.Done():
		}
	})
	resume = sync.OnceFunc(func() { close(resumed) })
	h.t.Cleanup(resume)
	return resume
}

// trickle provides $C/in, which yields one of its files after each pause.
func (h home) trickle(count int, pause time.Duration) files {
	h.t.Helper()
	contents := files{}
	for n := range count {
		contents[fmt.Sprint(n)] = fmt.Sprint("input ", n)
	}
	var turn sync.Mutex
	h.mountSlow("in", contents, func(context.Context) {
		turn.Lock()
		defer turn.Unlock()
		time.Sleep(pause)
	})
	return contents
}
