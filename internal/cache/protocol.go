// Package cache shows a central directory through a buffer.
//
// One server, which runs as the user on a storage server, does everything that
// touches the directory. Names and rights live there and only there. The contents
// of files live in slots: files in the buffer, which nodes read and write directly.
package cache

import (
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
	// Repeat says that an earlier copy got no answer, and may have been carried out.
	Repeat bool
	// Moved is the inode that Rename moves, and Lost the one whose name is removed or replaced. A repeat goes by them.
	Moved, Lost uint64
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
