// Package cache shows a central directory through a buffer.
//
// One server, which runs as the user on a storage server, does everything that
// touches the directory. Names and rights live there and only there. The contents
// of files live in slots: files in the buffer, which nodes read and write directly.
package cache

import (
	"slices"
	"syscall"
	"time"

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
	// Wrote says that a node has flushed writes to a slot.
	Wrote
	Getxattr
	Listxattr
	Setxattr
	Removexattr
)

// A Handle is a node's name for one opening of a file. It is never zero.
type Handle uint64

// An Anchor is a directory as a node last saw it. The zero value is the top.
type Anchor struct {
	Path  string
	Inode uint64
}

// A CallID is the same in every copy of a request, so that the request acts once.
type CallID struct {
	Client uint64 `json:"client"`
	Number uint64 `json:"number"`
}

// A Request is an Op, and those of its arguments that it takes. Paths are relative to the directory.
type Request struct {
	Op       Op
	Path, To string
	// In and ToIn are the directories that Path and To start from.
	In, ToIn Anchor
	// Handle and Slot name an open file. A server that has restarted knows it only by its slot.
	Handle Handle
	Slot   string
	// New is the handle that Open gives, and Closed those that Close ends.
	New      Handle
	Closed   []Handle
	Flags    int
	Mode     uint32
	UID, GID int
	Times    [2]unix.Timespec
	// Masked holds the bits that the caller's umask has taken from Mode. Under a default ACL they count.
	Masked uint32
	// Name and Value are an extended attribute's.
	Name  string
	Value []byte
	// Age is the time since the last write that Wrote reports.
	Age time.Duration

	// ID is set on the requests that must act once. The client will repeat none whose number is below Oldest.
	ID     CallID
	Oldest uint64
	// Repeat says that an earlier copy got no answer, and may have been carried out.
	Repeat bool
	// Moved is the inode that Rename moves, and Lost the one whose name is removed.
	Moved, Lost uint64

	// movesSeen is the server's count of moves when it began to correct the paths. It is not sent.
	movesSeen int
}

func (r Request) changes() bool {
	if r.Op == Open {
		return r.writes() || r.Flags&unix.O_CREAT != 0
	}
	return !slices.Contains([]Op{Stat, List, Close, Readlink, Access, Statfs, Getxattr, Listxattr}, r.Op)
}

func (r Request) writes() bool {
	return r.Flags&unix.O_ACCMODE != unix.O_RDONLY || r.Flags&unix.O_TRUNC != 0
}

// A Reply answers a Request.
type Reply struct {
	Errno syscall.Errno
	Stat  syscall.Stat_t
	// Generation differs between files that have had the same inode number, or different slots.
	Generation uint64
	// Text is a link's target, or the name of an opened file's slot.
	Text    string
	Value   []byte
	Entries []Entry
	Statfs  syscall.Statfs_t
}

// An Entry is one name in a directory.
type Entry struct {
	Name  string
	Mode  uint32
	Inode uint64
}
