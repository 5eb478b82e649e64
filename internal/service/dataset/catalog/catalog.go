// Package catalog is the list of all that one version of a data set holds, and where the contents lie.
//
// A catalog starts with the top directory. The entries of each directory follow in order of name, and
// directories are numbered, and listed, in the order in which they appear. So it can only describe a tree.
package catalog

import (
	"encoding/binary"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

// BlockSize is the unit in which contents are stored.
const BlockSize = 4096

// The limits on a data set.
const (
	MaxEntries = 50_000_000
	// MaxFileSize is what 32-bit block numbers can address.
	MaxFileSize  = (1<<32 - 1) * BlockSize
	MaxNameBytes = 255
	MaxLinkBytes = 4095
)

// A Key stands for a file's path and version in the source. Files with one key have the same contents.
type Key [16]byte

// An Entry is a file, a directory or a symbolic link.
type Entry struct {
	Name string
	// Link is a symbolic link's text.
	Link string
	// Extents are in order, and what they leave out is a hole.
	Extents []Extent
	Key     Key
	Size    int64
	// Seconds and Nanoseconds are the time of modification.
	Seconds     int64
	Nanoseconds uint32
	// Mode has the type and the permissions, as in stat(2).
	Mode, GID uint32
	// Shared numbers, from 1, the files that have several names. Names counts those of this one.
	Shared, Names uint32
}

// An Extent says that some blocks of a file, from Start on, lie in a pack from its block At on.
type Extent struct{ Start, Blocks, Pack, At uint32 }

// IsDir reports whether e is a directory.
func (e *Entry) IsDir() bool { return e.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsFile reports whether e is a regular file.
func (e *Entry) IsFile() bool { return e.Mode&unix.S_IFMT == unix.S_IFREG }

// IsLink reports whether e is a symbolic link.
func (e *Entry) IsLink() bool { return e.Mode&unix.S_IFMT == unix.S_IFLNK }

// ModTime returns the time of modification.
func (e *Entry) ModTime() time.Time { return time.Unix(e.Seconds, int64(e.Nanoseconds)) }

// ReadOnlyMode returns e's permissions, without any to write.
func (e *Entry) ReadOnlyMode() fs.FileMode { return fs.FileMode(e.Mode & 0o555) }

// Blocks returns how many blocks hold so many bytes.
func Blocks(bytes int64) int64 { return (bytes + BlockSize - 1) / BlockSize }

// AppendListing appends all of e but its extents. Two trees are the same if their listings are.
func (e *Entry) AppendListing(b []byte) []byte {
	b = appendText(b, e.Name)
	b = binary.AppendVarint(b, e.Seconds)
	b = appendNumbers(b, e.Nanoseconds, e.Mode, e.GID)
	switch {
	case e.IsLink():
		b = appendText(b, e.Link)
	case e.IsFile():
		b = binary.AppendUvarint(b, uint64(e.Size))
		b = appendNumbers(b, e.Shared, e.Names)
		b = append(b, e.Key[:]...)
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func appendNumbers(b []byte, numbers ...uint32) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}
