package catalog

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrInvalid means that a catalog is cut short, or describes no tree.
var ErrInvalid = errors.New("the catalog is not valid")

// A Reader trusts nothing of a catalog, since root builds what the kernel mounts from one that a user's process has made.
type Reader struct {
	Top Entry
	// Directories counts them all, with the top.
	Directories int

	in *bufio.Reader
	// err is the first failure. Whatever is read after it is zero.
	err error
}

// NewReader reads the start of a catalog.
func NewReader(from io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReaderSize(from, 1<<20)}
	start := make([]byte, len(header))
	r.fill(start)
	r.require(string(start) == header, "its first line")
	r.Directories = int(r.number(MaxEntries))
	r.Top = r.entry()
	r.require(r.Directories > 0 && r.Top.IsDir() && r.Top.Name == "", "its top")
	return r, r.err
}

// Each calls visit for every entry, with the number of its directory. The top has the number 0.
func (r *Reader) Each(visit func(directory int, e *Entry) error) error {
	found, entries, shared := 1, 0, uint32(0)
	for directory := 0; directory < r.Directories && r.err == nil; directory++ {
		r.require(directory < found, "a directory without a name")
		count := int(r.number(uint64(MaxEntries - entries)))
		entries += count
		for previous := ""; count > 0 && r.err == nil; count-- {
			e := r.entry()
			r.require(IsName(e.Name) && e.Name > previous, "a name")
			r.require(e.Shared <= shared+1, "a hard link")
			previous, shared = e.Name, max(shared, e.Shared)
			if e.IsDir() {
				found++
				r.require(found <= r.Directories, "a directory without a list")
			}
			if r.err == nil {
				r.err = visit(directory, &e)
			}
		}
	}
	if r.err == nil {
		_, err := r.in.ReadByte()
		r.require(errors.Is(err, io.EOF), "its end")
	}
	return r.err
}

// IsName reports whether a directory can have an entry of that name.
func IsName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= MaxNameBytes && !strings.ContainsAny(name, "/\x00")
}

func (r *Reader) entry() (e Entry) {
	e.Name = r.text(MaxNameBytes)
	if r.err == nil {
		var err error
		e.Seconds, err = binary.ReadVarint(r.in)
		r.fail(err)
	}
	e.Nanoseconds = uint32(r.number(999_999_999))
	e.Mode = uint32(r.number(unix.S_IFMT | 0o7777))
	e.GID = r.uint32()
	switch {
	case e.IsLink():
		e.Link = r.text(MaxLinkBytes)
		r.require(e.Link != "" && !strings.Contains(e.Link, "\x00"), "a link")
	case e.IsFile():
		e.Size = int64(r.number(MaxFileSize))
		e.Shared, e.Names = r.uint32(), r.uint32()
		r.fill(e.Key[:])
		e.Extents = r.extents(Blocks(e.Size))
	default:
		r.require(e.IsDir(), "a type")
	}
	return e
}

func (r *Reader) extents(blocks int64) (all []Extent) {
	var end int64
	for count := r.number(uint64(blocks)); count > 0 && r.err == nil; count-- {
		x := Extent{Start: r.uint32(), Blocks: r.uint32(), Pack: r.uint32(), At: r.uint32()}
		r.require(x.Blocks > 0 && int64(x.Start) >= end, "an extent")
		end = int64(x.Start) + int64(x.Blocks)
		r.require(end <= blocks, "an extent")
		all = append(all, x)
	}
	return all
}

func (r *Reader) uint32() uint32 { return uint32(r.number(math.MaxUint32)) }

func (r *Reader) number(most uint64) uint64 {
	if r.err != nil {
		return 0
	}
	n, err := binary.ReadUvarint(r.in)
	r.fail(err)
	r.require(n <= most, "a number")
	if r.err != nil {
		return 0
	}
	return n
}

func (r *Reader) text(most uint64) string {
	text := make([]byte, r.number(most))
	r.fill(text)
	return string(text)
}

func (r *Reader) fill(b []byte) {
	if r.err == nil {
		_, err := io.ReadFull(r.in, b)
		r.fail(err)
	}
}

// fail tells a fault of the file system from one of the catalog.
func (r *Reader) fail(err error) {
	if _, isErrno := errors.AsType[unix.Errno](err); isErrno {
		r.err = cmp.Or(r.err, err)
	}
	r.require(err == nil, "its end")
}

func (r *Reader) require(holds bool, what string) {
	if !holds && r.err == nil {
		r.err = fmt.Errorf("%w, at %s", ErrInvalid, what)
	}
}
