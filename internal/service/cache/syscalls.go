package cache

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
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

// withUmask makes a call under a caller's umask, which the directory applies or not as it would for that caller.
func withUmask(mask uint32, call func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread ends with this goroutine
		err := unix.Unshare(unix.CLONE_FS)
		if err == nil {
			unix.Umask(int(mask))
			err = call()
		}
		result <- err
	}()
	return <-result
}

// FreshStat asks the buffer's servers, where a plain stat may answer from this host's cache.
func FreshStat(fd int, name string) (size int64, mtime unix.Timespec, err error) {
	var x unix.Statx_t
	err = Uninterrupted(func() error {
		return unix.Statx(fd, name, unix.AT_EMPTY_PATH|unix.AT_STATX_FORCE_SYNC, unix.STATX_SIZE|unix.STATX_MTIME|unix.STATX_MODE, &x)
	})
	return int64(x.Size), unix.Timespec{Sec: x.Mtime.Sec, Nsec: int64(x.Mtime.Nsec)}, err
}

// ProcPath is a name for what a descriptor has open.
func ProcPath(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

// at gives call a name for a path in the directory that is short enough for the kernel, however deep it lies.
// The call is repeated if a signal interrupts it.
func (s *Server) at(path string, call func(name string) error) error {
	const shortestStep = 64 // longer than a ProcPath, so that each step shortens the name
	name := s.central(path)
	for len(name) >= unix.PathMax {
		cut := strings.LastIndexByte(name[:unix.PathMax-1], '/')
		if cut < shortestStep {
			return unix.ENAMETOOLONG
		}
		var dir int
		if err := Uninterrupted(func() (err error) {
			dir, err = unix.Open(name[:cut], unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
			return err
		}); err != nil {
			return err
		}
		defer unix.Close(dir)
		name = ProcPath(dir) + name[cut:]
	}
	return Uninterrupted(func() error { return call(name) })
}

func (s *Server) lstat(path string) (st syscall.Stat_t, err error) {
	err = s.at(path, func(name string) error { return syscall.Lstat(name, &st) })
	return st, err
}

func (s *Server) openCentral(path string, flags int) (*os.File, error) {
	var fd int
	if err := s.at(path, func(name string) (err error) {
		fd, err = unix.Open(name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		return err
	}); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), s.central(path)), nil
}

func fstat(file *os.File) (st syscall.Stat_t, err error) {
	err = Uninterrupted(func() error { return syscall.Fstat(int(file.Fd()), &st) })
	return st, err
}

func setMtime(name string, mtime syscall.Timespec) error {
	return Uninterrupted(func() error {
		return unix.UtimesNano(name, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.Timespec(mtime)})
	})
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func isRegular(st *syscall.Stat_t) bool   { return st.Mode&unix.S_IFMT == unix.S_IFREG }
func isDirectory(st *syscall.Stat_t) bool { return st.Mode&unix.S_IFMT == unix.S_IFDIR }
