// Package fusefs is a node's mount of a cache. It asks the cache's server about
// names, and reads and writes the slots in the buffer itself.
package fusefs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/cache"
)

// Argument is the first argument that tells a program's main to call Main.
const Argument = "cache-client"

// LargestCall is the most bytes in one read or write.
const LargestCall = 1 << 20

// Main serves a mount whose FUSE device is already open, given that descriptor and the slots' directory.
func Main(args []string) int {
	if len(args) != 2 {
		fmt.Fprintln(os.Stderr, Argument, "is only for the daemon to start")
		return 2
	}
	var server *fuse.Server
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

// A mount is what all of its nodes share.
type mount struct {
	cache.Client
	passthrough bool

	mu sync.Mutex
	// released holds the files that the kernel has closed, and the server has yet to hear of.
	released []*file
}

// Mount serves a cache at dir. With passthrough, where the kernel has it, reads and writes bypass this process.
func Mount(dir, slots string, passthrough bool) (*fuse.Server, error) {
	m := &mount{Client: cache.Client{Slots: slots}, passthrough: passthrough}
	// Nothing is cached by name, so every node sees the others' changes at once.
	server, err := fs.Mount(dir, &node{mount: m}, &fs.Options{NullPermissions: true, MountOptions: fuse.MountOptions{
		DirectMount: true, AllowOther: true, DisableXAttrs: true, DisableReadDirPlus: true, MaxWrite: LargestCall, MaxBackground: 64,
		ExtraCapabilities: fuse.CAP_ATOMIC_O_TRUNC, // or a file would be fetched only to be emptied
	}})
	if err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() { server.Wait(); close(ended) }()
	go m.reportReleases(ended)
	return server, nil
}

// ask gives up only for a caller that is being killed. Others do not expect EINTR from a file system.
func (m *mount) ask(ctx context.Context, r cache.Request) cache.Reply {
	return m.Do(r, func() bool {
		caller, _ := fuse.FromContext(ctx)
		return ctx.Err() != nil && (caller == nil || isBeingKilled(caller.Pid))
	})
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
