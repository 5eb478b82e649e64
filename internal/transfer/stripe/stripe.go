// Package stripe chooses the layout of a file that is created on Lustre. A file that replaces another gets that one's
// layout, and a new large file is striped widely, unless its directory's default layout says how.
package stripe

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	// LargeBytes is the size from which a new file is striped widely.
	LargeBytes = 1 << 30
	// A large file gets a stripe for each LargeBytes, within these bounds. Lustre gives no more than it has OSTs.
	fewestStripes, mostStripes = 4, 160

	lustreMagic = 0x0BD00BD0
	// delayCreate is O_LOV_DELAY_CREATE. Without it, opening a file for writing fixes its layout for good.
	delayCreate = unix.O_NOCTTY | unix.O_ASYNC
	// attributeBytes is Linux's limit on an attribute's value.
	attributeBytes = 64 << 10
)

// A FileSystem creates files on one mounted file system. The zero value stands for any but Lustre.
type FileSystem struct {
	// attribute is the extended attribute that holds a layout.
	attribute string
}

// On returns the FileSystem that statfs(2) has described.
func On(fs *unix.Statfs_t) FileSystem {
	if uint32(fs.Type) != lustreMagic {
		return FileSystem{}
	}
	return FileSystem{attribute: "lustre.lov"}
}

// A File describes a file that is about to be written.
type File struct {
	// Directory is the path of the directory that it is created in.
	Directory string
	// Replaces is the path of the file whose place it will take. It may be empty, or name nothing.
	Replaces string
	// Size is how long it will be.
	Size int64
}

// Create is openat(2) with O_CREAT and O_EXCL added to flags. On Lustre it also gives the file its layout, for which
// mode must let the owner write. If the layout cannot be had, the file gets its directory's default, and warning says why.
// On any other file system it makes that one system call and no other.
func (fs FileSystem) Create(dir int, name string, flags int, mode uint32, f File) (fd int, warning, err error) {
	flags |= unix.O_CREAT | unix.O_EXCL
	wanted, warning := fs.choose(f)
	if wanted != nil {
		fd, err = unix.Openat(dir, name, flags|delayCreate, mode)
		if err != nil {
			return -1, nil, err
		}
		refusal := uninterrupted(func() error { return unix.Fsetxattr(fd, fs.attribute, wanted.encode(), 0) })
		if refusal == nil {
			return fd, warning, nil
		}
		// A file without a layout takes no bytes, so it is made anew.
		warning = fmt.Errorf("it has its directory's default striping, because Lustre refused another: %w", refusal)
		unix.Close(fd)
		if err := uninterrupted(func() error { return unix.Unlinkat(dir, name, 0) }); err != nil {
			return -1, nil, err
		}
	}
	fd, err = unix.Openat(dir, name, flags, mode)
	if err != nil {
		return -1, nil, err
	}
	return fd, warning, nil
}

// choose returns nil where Lustre's own choice stands.
func (fs FileSystem) choose(f File) (wanted *layout, warning error) {
	if fs.attribute == "" {
		return nil, nil
	}
	if f.Replaces != "" {
		old, err := fs.read(unix.Lgetxattr, f.Replaces)
		switch {
		case err != nil:
			warning = fmt.Errorf("it lacks the striping of the file that it replaces: %w", err)
		case old != nil && !old.holds(f.Size):
			warning = errors.New("it lacks the striping of the file that it replaces, whose layout ends before it does")
		case old != nil:
			return old, nil
		}
	}
	if f.Size < LargeBytes {
		return nil, warning
	}
	// For a directory without a default layout, Lustre answers with that of the file system's root, if there is one.
	inherited, err := fs.read(unix.Getxattr, f.Directory)
	if err != nil || (inherited != nil && inherited.decidesWidth()) {
		return nil, warning // a default that we cannot read may be somebody's choice too
	}
	var wide component
	if inherited != nil {
		wide = inherited.components[0] // for its pool and stripe size
	}
	wide.stripes = uint16(min(max(f.Size/LargeBytes, fewestStripes), mostStripes))
	return &layout{components: []component{wide}}, warning
}

// read returns nil if there is no such file, or if it has no layout.
func (fs FileSystem) read(get func(path, attribute string, value []byte) (int, error), path string) (*layout, error) {
	var value []byte
	var size int
	for _, room := range []int{1 << 10, attributeBytes} { // most layouts are small, and a copy may read a million
		value = make([]byte, room)
		err := uninterrupted(func() (err error) {
			size, err = get(path, fs.attribute, value)
			return err
		})
		switch {
		case err == nil:
			return decode(value[:size])
		case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENODATA):
			return nil, nil
		case !errors.Is(err, unix.ERANGE):
			return nil, err
		}
	}
	return nil, unix.ERANGE
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
