// Package cache shows a central directory through a buffer.
//
// One server, which runs as the user on a storage server, does everything that
// touches the directory. Names and rights live there and only there. The contents
// of files live in slots: files in the buffer, which nodes read and write directly.
package cache

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// An Op is what a node asks for.
type Op int

// The operations. Those on a file take its Handle if the node has it open, and otherwise its Path.
const (
	Stat Op = iota
	List
	Open
	Close
	Mkdir
	Mknod
	Symlink
	Readlink
	Link
	Unlink
	Rmdir
	Rename
	Chmod
	Chown
	Utimes
	Access
	Statfs
)

// A Handle is a node's name for one opening of a file. It is never zero.
type Handle uint64

// An Anchor is a directory as a node last saw it. The zero value is the top.
type Anchor struct {
	Path  string
	Inode uint64
}

// A Request is an Op, and those of its arguments that it takes. Paths are relative to the directory.
type Request struct {
	Op       Op
	Path, To string
	// In and ToIn are the directories that Path and To start from.
	In, ToIn Anchor
	Handle   Handle
	// New is the handle that Open gives, and Closed those that Close ends.
	New      Handle
	Closed   []Handle
	Flags    int
	Mode     uint32
	UID, GID int
	Times    [2]unix.Timespec
}

// A Reply answers a Request.
type Reply struct {
	Errno syscall.Errno
	Stat  syscall.Stat_t
	// Generation differs between files that have had the same inode number, or different slots.
	Generation uint64
	// Text is a link's target, or the name of an opened file's slot.
	Text    string
	Entries []Entry
	Statfs  syscall.Statfs_t
}

// An Entry is one name in a directory.
type Entry struct {
	Name  string
	Mode  uint32
	Inode uint64
}

// FreshStat asks the buffer's servers, where a plain stat may answer from this host's cache.
func FreshStat(fd int, name string) (size int64, mtime unix.Timespec, err error) {
	var x unix.Statx_t
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Statx(fd, name, unix.AT_EMPTY_PATH|unix.AT_STATX_FORCE_SYNC, unix.STATX_SIZE|unix.STATX_MTIME, &x)
	}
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
