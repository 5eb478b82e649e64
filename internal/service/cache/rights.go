package cache

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	accessACL = "system.posix_acl_access"
	// attributeBytes is Linux's limit on a file's list of names, and on one value.
	attributeBytes = 64 << 10
)

// readSized asks for the size first, since most files have no attributes and need no buffer.
func readSized(read func([]byte) (int, error)) ([]byte, error) {
	size, err := read(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	buf := make([]byte, attributeBytes)
	size, err = read(buf)
	return bytes.Clone(buf[:max(size, 0)]), err
}

func getAttribute(path, name string) ([]byte, error) {
	return readSized(func(buf []byte) (int, error) { return unix.Lgetxattr(path, name, buf) })
}

func listAttributes(path string) ([]byte, error) {
	return readSized(func(buf []byte) (int, error) { return unix.Llistxattr(path, buf) })
}

// keptAttributes reads those that a replacement must have: the user's, the ACL and a security label.
// The others belong to the file system, or would not outlast a write.
func keptAttributes(list func([]byte) (int, error), get func(string, []byte) (int, error)) (map[string][]byte, error) {
	names, err := readSized(list)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	}
	values := map[string][]byte{}
	for name := range strings.SplitSeq(string(names), "\x00") {
		if err == nil && (strings.HasPrefix(name, "user.") || strings.HasPrefix(name, "system.") || name == "security.selinux") {
			values[name], err = readSized(func(buf []byte) (int, error) { return get(name, buf) })
		}
	}
	return values, err
}

// takeOwners gives a new file an original's group. It fails if their owners differ, which a user cannot mend.
func takeOwners(file *os.File, original *syscall.Stat_t) error {
	st, err := takeGroup(file, original)
	if err == nil && st.Uid != original.Uid {
		return unix.EPERM
	}
	return err
}

func takeGroup(file *os.File, original *syscall.Stat_t) (syscall.Stat_t, error) {
	st, err := fstat(file)
	if err != nil || st.Gid == original.Gid {
		return st, err
	}
	if err := file.Chown(-1, int(original.Gid)); err != nil {
		return st, err
	}
	st, err = fstat(file)
	if err == nil && st.Gid != original.Gid { // some mounts only pretend
		err = unix.EPERM
	}
	return st, err
}

// takeRights gives a private file the group, attributes, ACL and mode of the original at a path, in an order that
// never opens it to anybody else. One that is not to take the original's place gets no setuid or setgid bit.
func takeRights(file *os.File, path string, original *syscall.Stat_t, replaces bool) error {
	if _, err := takeGroup(file, original); err != nil {
		return err
	}
	fd := int(file.Fd())
	wanted, err := keptAttributes(
		func(buf []byte) (int, error) { return unix.Llistxattr(path, buf) },
		func(name string, buf []byte) (int, error) { return unix.Lgetxattr(path, name, buf) })
	if err != nil {
		return err
	}
	found, err := keptAttributes(
		func(buf []byte) (int, error) { return unix.Flistxattr(fd, buf) },
		func(name string, buf []byte) (int, error) { return unix.Fgetxattr(fd, name, buf) })
	if err != nil {
		return err
	}
	for name := range found { // such as the directory's default ACL
		if _, keep := wanted[name]; !keep {
			if err := unix.Fremovexattr(fd, name); err != nil {
				return err
			}
		}
	}
	// The user's attributes come before the ACL, which may take away the right to set them.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(wanted))) {
		if value, has := found[name]; !has || !bytes.Equal(value, wanted[name]) {
			if err := unix.Fsetxattr(fd, name, wanted[name], 0); err != nil {
				return err
			}
		}
	}
	mode := original.Mode
	if !replaces {
		mode &^= unix.S_ISUID | unix.S_ISGID
	}
	// A needless chmod would rewrite an NFSv4 ACL.
	st, err := fstat(file)
	if err != nil || st.Mode == mode {
		return err
	}
	if err := unix.Fchmod(fd, mode); err != nil {
		return err
	}
	st, err = fstat(file)
	if err == nil && st.Mode != mode {
		return unix.EPERM
	}
	return err
}
