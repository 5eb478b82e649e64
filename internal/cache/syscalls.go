package cache

import (
	"errors"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Uninterrupted repeats a system call for as long as signals interrupt it.
func Uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// unmasked makes a call without the daemon's umask, since the node has applied the user's.
func unmasked(call func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread ends with this goroutine
		err := unix.Unshare(unix.CLONE_FS)
		if err == nil {
			unix.Umask(0)
			err = Uninterrupted(call)
		}
		result <- err
	}()
	return <-result
}

// FreshStat asks the buffer's servers, where a plain stat may answer from this host's cache.
func FreshStat(fd int, name string) (size int64, mtime unix.Timespec, err error) {
	var x unix.Statx_t
	err = Uninterrupted(func() error {
		return unix.Statx(fd, name, unix.AT_EMPTY_PATH|unix.AT_STATX_FORCE_SYNC, unix.STATX_SIZE|unix.STATX_MTIME, &x)
	})
	return int64(x.Size), unix.Timespec{Sec: x.Mtime.Sec, Nsec: int64(x.Mtime.Nsec)}, err
}

// Overlay shows a slot's size and time in its file's status. A buffer may keep
// only whole seconds, so within the same second the finer time stands.
func Overlay(st *syscall.Stat_t, size int64, mtime unix.Timespec) {
	st.Size, st.Blocks = size, (size+511)/512
	if mtime.Nsec != 0 || mtime.Sec != st.Mtim.Sec {
		st.Mtim = syscall.Timespec(mtime)
	}
}
