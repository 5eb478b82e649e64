package files

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// RenameNew is a rename that fails with fs.ErrExist rather than replace anything.
func RenameNew(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if err == nil {
		return nil
	} else if !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	// Lustre and NFS lack that flag, but a hard link is as exclusive.
	if err := os.Link(from, to); err == nil {
		return os.Remove(from)
	}
	// What is left is mostly a directory, and that can replace only an empty one.
	if _, err := os.Lstat(to); err == nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: unix.EEXIST}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(from, to)
}

// Within reports whether path is dir, or lies below it. Both are clean, and no link is followed.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// ConflictInfix stands between NAME and WRITER in the name of one writer's version of a file that somebody else changed too.
const ConflictInfix = ".conflict-"

// Suffixed returns the nth name, counted from 1, for a file that goes beside another: NAME+suffix, then NAME+suffix.2.
// It shortens NAME if the whole would be too long.
func Suffixed(name, suffix string, n int) string {
	if n > 1 {
		suffix += "." + strconv.Itoa(n)
	}
	if room := unix.NAME_MAX - len(suffix); len(name) > room {
		name = strings.ToValidUTF8(name[:room], "") // some file systems refuse half a character
	}
	return name + suffix
}

// FlushDirIfAble is FlushDir, but succeeds if the user may not read the directory, or its file system cannot flush one.
func FlushDirIfAble(path string) error {
	err := FlushDir(path)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
