package mover

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// attributeBytes is Linux's limit on a file's list of names, and on one value.
const attributeBytes = 64 << 10

// attributes are what a source has beside its status.
type attributes struct {
	rights   rights
	defaults *rights  // a directory's default ACL
	user     []string // the names of its user.* attributes
}

// readAttributes costs one system call for a file that has none, or two where ACLs have to be asked for.
func readAttributes(fd int, s status, v *fileSystem) (a attributes, err error) {
	a.rights = s.rights()
	var names []string
	if !s.bare {
		names, err = listAttributes(fd)
		if err != nil {
			return a, err
		}
	}
	acl := func(name string) (*rights, error) {
		if v.listsACLs && !slices.Contains(names, name) {
			return nil, nil
		}
		return readACL(s.rights(), func(value []byte) (int, error) { return unix.Fgetxattr(fd, name, value) })
	}
	access, err := acl(accessACL)
	if access != nil {
		a.rights = *access
	}
	if err == nil && slices.Contains(names, nfs4Attribute) {
		var entries nfs4ACL
		entries, err = readNFS4(func(value []byte) (int, error) { return unix.Fgetxattr(fd, nfs4Attribute, value) })
		a.rights = entries.limit(a.rights)
	}
	if err == nil && s.is(unix.S_IFDIR) {
		a.defaults, err = acl(defaultACL)
	}
	a.user = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "user.") })
	return a, err
}

func listAttributes(fd int) ([]string, error) {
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
	case errors.Is(err, errors.ErrUnsupported) || (err == nil && size == 0):
		return nil, nil
	case errors.Is(err, unix.ERANGE):
		return nil, errChanged
	case err != nil:
		return nil, fmt.Errorf("list attributes: %w", err)
	}
	return strings.Split(string(buf[:size]), "\x00"), nil
}

// readValue returns nil if get finds no ACL.
func readValue(get func(value []byte) (int, error)) (value []byte, err error) {
	var size int
	for _, room := range []int{256, attributeBytes} {
		value = make([]byte, room)
		err = uninterrupted(func() (err error) {
			size, err = get(value)
			return err
		})
		if !errors.Is(err, unix.ERANGE) {
			break
		}
	}
	if isAny(err, unix.ENODATA, unix.ENOENT, errors.ErrUnsupported) || (err == nil && size == 0) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read an ACL: %w", err)
	}
	return value[:size], nil
}

// readACL returns nil if get finds none.
func readACL(r rights, get func(value []byte) (int, error)) (*rights, error) {
	value, err := readValue(get)
	if len(value) <= 4 {
		return nil, err
	}
	r, err = r.withACL(value)
	return &r, err
}

func readDefaults(dir string) (*rights, error) {
	return readACL(rights{}, func(value []byte) (int, error) { return unix.Getxattr(dir, defaultACL, value) })
}

func rightsAt(path string, s status) (rights, error) {
	acl, err := readACL(s.rights(), func(value []byte) (int, error) { return unix.Lgetxattr(path, accessACL, value) })
	if errors.Is(err, unix.EACCES) { // some servers show it only to those who may read the file
		return s.rights().limited(0, 0), nil
	} else if acl == nil {
		return s.rights(), err
	}
	return *acl, err
}

// copyAttributes copies the named attributes, as far as the destination takes them.
func copyAttributes(from, to int, names []string, refused *warnings) error {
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
		if errors.Is(err, unix.ENODATA) {
			continue
		}
		if err := refused.tolerate(fmt.Sprintf("attribute %q", name), err); err != nil {
			return err
		}
	}
	return nil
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
		_, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0)
		if errno != 0 {
			return errno
		}
		return nil
	})
}
