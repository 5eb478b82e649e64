package mover

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// attributeBytes is Linux's limit on a file's list of names, and on one value.
const attributeBytes = 64 << 10

// userAttributes lists the names of a file's user.* attributes.
func userAttributes(fd int) ([]string, error) {
	var size int
	var buf []byte
	listInto := func() (err error) {
		size, err = unix.Flistxattr(fd, buf)
		return err
	}
	err := uninterrupted(listInto) // most files have none, and need no buffer
	if err == nil && size > 0 {
		buf = make([]byte, min(2*size, attributeBytes))
		err = uninterrupted(listInto)
	}
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return nil, nil
	case errors.Is(err, unix.ERANGE):
		return nil, errChanged
	case err != nil:
		return nil, fmt.Errorf("list attributes: %w", err)
	}
	var names []string
	for name := range strings.SplitSeq(string(buf[:size]), "\x00") {
		if strings.HasPrefix(name, "user.") {
			names = append(names, name)
		}
	}
	return names, nil
}

// copyAttributes copies the named attributes, if the destination can hold any.
func copyAttributes(from, to int, names []string) error {
	if len(names) == 0 {
		return nil
	}
	buf := takeBuffer()
	defer buffers.Put(buf)
	for _, name := range names {
		err := uninterrupted(func() error {
			size, err := unix.Fgetxattr(from, name, buf[:attributeBytes])
			if err != nil {
				return err
			}
			return unix.Fsetxattr(to, name, buf[:size], 0)
		})
		if err != nil && !isAny(err, errors.ErrUnsupported, unix.ENODATA) {
			return failed("copy the attribute", name, err)
		}
	}
	return nil
}

// keptMode is the source's mode, less any bit that would run a program as a
// user or group other than the source's.
func keptMode(source, copied status) uint32 {
	mode := source.permissions()
	if copied.uid != source.uid {
		mode &^= unix.S_ISUID
	}
	if copied.gid != source.gid {
		mode &^= unix.S_ISGID
	}
	return mode
}

func onlyModified(mtime unix.Timespec) [2]unix.Timespec {
	return [2]unix.Timespec{{Nsec: unix.UTIME_OMIT}, mtime}
}

func setTimeAt(dir int, name string, mtime unix.Timespec, flags int) error {
	times := onlyModified(mtime)
	return uninterrupted(func() error { return unix.UtimesNanoAt(dir, name, times[:], flags) })
}

// setTime is futimens(3), which x/sys offers only by way of /proc.
func setTime(fd int, mtime unix.Timespec) error {
	times := onlyModified(mtime)
	return uninterrupted(func() error {
		if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
			return errno
		}
		return nil
	})
}

func copyDirectoryAttributes(d *directory) error {
	return errors.Join(
		copyDirectoryUserAttributes(d),
		failed("set the time of", d.final, setTimeAt(unix.AT_FDCWD, d.path, d.status.mtime, 0)),
		failed("set the mode of", d.final, chmod(d.path, d.status.permissions())))
}

func copyDirectoryUserAttributes(d *directory) error {
	from, err := openDirectory(d.source, unix.O_RDONLY|unix.O_NOFOLLOW)
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	defer unix.Close(from)
	names, err := userAttributes(from)
	if len(names) == 0 {
		return err
	}
	to, err := openDirectory(d.path, unix.O_RDONLY)
	if err != nil {
		return failed("open", d.final, err)
	}
	defer unix.Close(to)
	return copyAttributes(from, to, names)
}
