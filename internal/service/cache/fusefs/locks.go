package fusefs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/service/cache"
)

// A lock in the cache is a lock in the buffer, whose file system knows all nodes. So it needs nothing of the cache's
// server, and ends with this process. It goes by the inode number that the job sees, since a file's slot can change:
// fcntl's ranges lie in an empty file of that name, and flock's whole files are single bytes of one more.

const (
	// A waiter polls, because a call that waits in the kernel could not be given up.
	firstPause, longestPause = time.Millisecond, 50 * time.Millisecond
	// releaseLag allows for the kernel's telling us of a last close only after close(2) has returned.
	releaseLag = 250 * time.Millisecond
	// clockSkew is how far the buffer's clock is taken to be from this node's, at most.
	clockSkew = time.Minute
)

type locks struct {
	dir string

	mu sync.Mutex
	// holders are by inode.
	holders map[uint64]map[owner]*holder
}

// An owner is a process or an open file, as the kernel names it.
type owner struct {
	id    uint64
	flock bool
}

// A holder is the description through which the buffer holds one owner's locks on one file.
type holder struct {
	*os.File
	through *file
}

// holder returns nil for an owner that has none, unless it is to make one.
func (l *locks) holder(f *file, o owner, create bool) (*holder, error) {
	inode := f.opened.Ino
	l.mu.Lock()
	h := l.holders[inode][o]
	l.mu.Unlock()
	if h != nil || !create {
		return h, nil
	}
	name := fmt.Sprint(inode)
	if o.flock {
		name = "flock"
	}
	opened, err := l.open(name)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holders[inode] == nil {
		l.holders[inode] = map[owner]*holder{}
	}
	if l.holders[inode][o] == nil {
		l.holders[inode][o] = &holder{opened, f}
	} else { // another thread of the owner's was faster
		opened.Close()
	}
	return l.holders[inode][o], nil
}

// open goes by a directory that it has opened itself, so that no link of the user's leads this process elsewhere.
func (l *locks) open(name string) (*os.File, error) {
	if err := os.Mkdir(l.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	dir, err := os.OpenFile(l.dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	path := filepath.Join(cache.ProcPath(int(dir.Fd())), name)
	opened, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if errors.Is(err, fs.ErrExist) { // MooseFS says so to the loser of a race
		return os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
	}
	return opened, err
}

func (h *holder) fcntl(command int, lock *unix.Flock_t) (err error) {
	conn, connErr := h.SyscallConn()
	if connErr != nil {
		return connErr
	}
	if conn.Control(func(fd uintptr) {
		err = cache.Uninterrupted(func() error { return unix.FcntlFlock(fd, command, lock) })
	}) != nil {
		return os.ErrClosed
	}
	return err
}

// end releases the holders on f's inode that match.
func (l *locks) end(f *file, matches func(owner, *holder) bool) {
	var ended []*holder
	l.mu.Lock()
	for o, h := range l.holders[f.opened.Ino] {
		if matches(o, h) {
			ended = append(ended, h)
			delete(l.holders[f.opened.Ino], o)
		}
	}
	if len(l.holders[f.opened.Ino]) == 0 {
		delete(l.holders, f.opened.Ino)
	}
	l.mu.Unlock()
	for _, h := range ended {
		_ = h.fcntl(unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}) // the close does the same, but later
		h.Close()
	}
}

// releaseThrough ends the locks that belong to an open file: flock's, and fcntl's of the F_OFD kind.
func (l *locks) releaseThrough(f *file) {
	l.end(f, func(_ owner, h *holder) bool { return h.through == f })
}

// mayBeReleased reports whether another holder on this node has just had a descriptor closed, which may be its last.
func (l *locks) mayBeReleased(f *file) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range l.holders[f.opened.Ino] {
		if flushed := h.through.flushed.Load(); h.through != f && flushed != nil && time.Since(*flushed) < releaseLag {
			return true
		}
	}
	return false
}

// inBuffer returns the lock that stands for one in the cache.
func (f *file) inBuffer(o owner, lock *fuse.FileLock) *unix.Flock_t {
	there := &unix.Flock_t{Type: int16(lock.Typ), Start: int64(lock.Start)}
	if o.flock {
		there.Start, there.Len = int64(f.opened.Ino%math.MaxInt64), 1
	} else if lock.End < math.MaxInt64 {
		there.Len = int64(lock.End - lock.Start + 1)
	}
	return there
}

func (f *file) Getlk(_ context.Context, id uint64, lock *fuse.FileLock, _ uint32, out *fuse.FileLock) syscall.Errno {
	o := owner{id: id}
	h, err := f.mount.locks.holder(f, o, true)
	found := f.inBuffer(o, lock)
	if err == nil {
		err = h.fcntl(unix.F_OFD_GETLK, found)
	}
	// The holder may be on another node, so it has no process id here.
	*out = fuse.FileLock{Typ: uint32(found.Type), Start: uint64(found.Start), End: math.MaxInt64}
	if found.Len > 0 {
		out.End = uint64(found.Start + found.Len - 1)
	}
	return errnoOf(err)
}

func (f *file) Setlk(ctx context.Context, id uint64, lock *fuse.FileLock, flags uint32) syscall.Errno {
	began := time.Now()
	return f.lock(ctx, owner{id, flags&fuse.LK_FLOCK != 0}, lock, func() bool {
		return time.Since(began) < releaseLag && f.mount.locks.mayBeReleased(f)
	})
}

func (f *file) Setlkw(ctx context.Context, id uint64, lock *fuse.FileLock, flags uint32) syscall.Errno {
	return f.lock(ctx, owner{id, flags&fuse.LK_FLOCK != 0}, lock, func() bool { return true })
}

// lock tries again after a conflict for as long as waits returns true.
func (f *file) lock(ctx context.Context, o owner, lock *fuse.FileLock, waits func() bool) syscall.Errno {
	if lock.Typ == unix.F_UNLCK {
		return f.unlock(ctx, o, lock)
	}
	if h, _ := f.mount.locks.holder(f, o, false); h != nil && (o.flock || lock.Typ == unix.F_RDLCK) {
		if errno := f.node.sync(ctx); errno != 0 { // this may let readers in
			return errno
		}
	}
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		mayWait := waits()
		h, err := f.mount.locks.holder(f, o, true)
		if err == nil {
			err = h.fcntl(unix.F_OFD_SETLK, f.inBuffer(o, lock))
		}
		switch {
		case err == nil:
			f.node.each((*file).forgetContent)
			return 0
		case errors.Is(err, os.ErrClosed): // another thread of the owner's has closed the file
			continue
		case !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES):
			return errnoOf(err)
		case o.flock: // it gives up its old lock, or two readers that both want to write would wait for ever
			_ = h.fcntl(unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}) // a failure shows in the next attempt
		}
		if !mayWait {
			return syscall.EAGAIN
		}
		wait.Sleep(ctx, pause)
		if ctx.Err() != nil {
			return syscall.EINTR // the kernel repeats the call, unless the signal's handler asks otherwise
		}
	}
}

// unlock first shows the next holder what was written under the lock.
func (f *file) unlock(ctx context.Context, o owner, lock *fuse.FileLock) syscall.Errno {
	h, _ := f.mount.locks.holder(f, o, false)
	if h == nil {
		return 0
	}
	errno := f.node.sync(ctx)
	if lock.Start == 0 && lock.End >= math.MaxInt64 {
		f.mount.locks.end(f, func(other owner, _ *holder) bool { return other == o })
	} else if err := h.fcntl(unix.F_OFD_SETLK, f.inBuffer(o, lock)); err != nil && !errors.Is(err, os.ErrClosed) {
		return errnoOf(err)
	}
	return errno
}

// forgetContent drops what this node remembers of a slot that another may have written since it was opened.
func (f *file) forgetContent() {
	if _, mtime, err := cache.FreshStat(f.fd, ""); err == nil && time.Unix(mtime.Unix()).After(f.openedAt.Add(-clockSkew)) {
		_ = unix.Fadvise(f.fd, 0, 0, unix.FADV_DONTNEED) // a file system that ignores this keeps its nodes in step itself
	}
}
