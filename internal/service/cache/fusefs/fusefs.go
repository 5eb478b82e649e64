// Package fusefs is a node's mount of a cache. It asks the cache's server about
// names, and reads and writes the slots in the buffer itself.
package fusefs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/service/cache"
)

// Main serves a mount whose FUSE device is already open, given that descriptor and the slots' directory.
func Main(args []string) int {
	if len(args) != 2 {
		fmt.Fprintln(os.Stderr, cache.ClientArgument, "is only for the daemon to start")
		return 2
	}
	var server Mounted
	err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // it has a capability that its user lacks
	if err == nil {
		server, err = Mount("/dev/fd/"+args[0], args[1], true)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	server.Wait()
	return 0
}

// A mount holds what all the inodes of one FUSE mount have in common.
type mount struct {
	cache.Client
	// passthrough lets readers bypass this process. mapsDirect means that a file without a page cache can be mapped.
	passthrough, mapsDirect bool
	// isFUSE means that the buffer is a FUSE file system, as MooseFS is.
	isFUSE bool
	// releasing counts the kernel's releases that are being served.
	releasing atomic.Int64
	locks     locks
	// serving ends with the unmount.
	serving context.Context

	mu sync.Mutex
	// writers holds the files that are open for writing.
	writers map[*file]bool
	// released holds the files that the kernel has closed, and the server has yet to hear of.
	released []*file
	// closing holds those of which it is being told, each with a channel that is closed afterwards.
	closing map[*file]chan struct{}
}

// A Mounted cache is served until it is unmounted.
type Mounted struct {
	*fuse.Server
	flushed chan struct{}
}

// Wait returns once the cache is unmounted, and all that was written has reached the buffer.
func (m Mounted) Wait() { <-m.flushed }

// Mount serves a cache at dir. With passthrough, where the kernel has it, reads bypass this process.
func Mount(dir, slots string, passthrough bool) (Mounted, error) {
	var buffer unix.Statfs_t
	if err := unix.Statfs(slots, &buffer); err != nil {
		return Mounted{}, fmt.Errorf("%s: %w", slots, err)
	}
	m := &mount{Client: cache.Client{Slots: slots}, isFUSE: buffer.Type == unix.FUSE_SUPER_MAGIC}
	m.writers = map[*file]bool{}
	m.closing = map[*file]chan struct{}{}
	m.locks.dir = filepath.Join(slots, "locks")
	m.locks.holders = map[uint64]map[owner]*holder{}
	// Nothing is cached by name, so every node sees the others' changes at once.
	options := &fs.Options{NullPermissions: true, MountOptions: fuse.MountOptions{
		DirectMount: true, AllowOther: true, EnableLocks: true, DisableReadDirPlus: true,
		MaxWrite: cache.LargestCall, MaxBackground: 64,
		// Without the first, a file would be fetched only to be emptied. The second leaves the umask to the directory.
		ExtraCapabilities: fuse.CAP_ATOMIC_O_TRUNC | fuse.CAP_DONT_MASK | fuse.CAP_DIRECT_IO_ALLOW_MMAP,
	}}
	server, err := fuse.NewServer(raw{fs.NewNodeFS(&node{mount: m}, options), m}, dir, &options.MountOptions)
	if err != nil {
		return Mounted{}, err
	}
	kernel := server.KernelSettings().Flags64()
	// On tmpfs, a write through a mapping need not change the file's time, by which the server would notice it.
	m.passthrough = passthrough && kernel&fuse.CAP_PASSTHROUGH != 0 && buffer.Type != unix.TMPFS_MAGIC
	m.mapsDirect = kernel&fuse.CAP_DIRECT_IO_ALLOW_MMAP != 0
	mounted := Mounted{server, make(chan struct{})}
	serving, end := context.WithCancel(context.Background())
	m.serving = serving
	go func() { server.Serve(); end() }()
	go func() { m.reportReleases(); close(mounted.flushed) }()
	return mounted, server.WaitMount()
}

func (m *mount) ask(ctx context.Context, r cache.Request) cache.Reply {
	return m.Do(r, func() bool { return m.abandons(ctx) })
}

// abandons reports whether a call stops waiting for the server: at the unmount, or if its
// caller is being killed. Other callers do not expect EINTR from a file system.
func (m *mount) abandons(ctx context.Context) bool {
	caller, _ := fuse.FromContext(ctx)
	if m.serving.Err() != nil {
		return true
	}
	return ctx.Err() != nil && (caller == nil || isBeingKilled(caller.Pid))
}

func isBeingKilled(pid uint32) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, pending, _ := bytes.Cut(status, []byte("SigPnd:\t"))
	pending, _, _ = bytes.Cut(pending, []byte("\n"))
	signals, _ := strconv.ParseUint(string(pending), 16, 64) // what cannot be read is no signal
	return err == nil && signals&(1<<(unix.SIGKILL-1)) != 0
}

func errnoOf(err error) syscall.Errno {
	if errors.Is(err, unix.EINTR) {
		return syscall.EIO
	}
	return fs.ToErrno(err)
}
