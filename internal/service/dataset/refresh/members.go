package refresh

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/transfer/mover"
)

// members is the tree that an archive's entries make. They come in any order, and a later one replaces an earlier.
type members struct {
	top   member
	count int
	// implied is what a directory is like that has no entry of its own.
	implied catalog.Entry
}

// A member's entry is the same for all names of a file.
type member struct {
	entry    *catalog.Entry
	children map[string]member
}

func newMembers(archive *unix.Statx_t) *members {
	m := &members{implied: entryOf("", archive)}
	m.implied.Mode = unix.S_IFDIR | 0o755
	m.implied.GID = uint32(os.Getegid())
	m.top = m.newDirectory()
	return m
}

func (m *members) newDirectory() member {
	return member{new(m.implied), map[string]member{}}
}

// entryFor returns nil for what a data set cannot hold.
func (m *members) entryFor(from mover.Entry) *catalog.Entry {
	e := new(m.implied)
	e.Mode = uint32(from.Mode.Perm())
	if from.Mode&fs.ModeSticky != 0 {
		e.Mode |= unix.S_ISVTX
	}
	if !from.ModTime.IsZero() {
		e.Seconds, e.Nanoseconds = from.ModTime.Unix(), uint32(from.ModTime.Nanosecond())
	}
	switch from.Mode.Type() {
	case 0:
		e.Mode |= unix.S_IFREG
		e.Size = from.Size
	case fs.ModeDir:
		e.Mode |= unix.S_IFDIR
	case fs.ModeSymlink:
		e.Mode = unix.S_IFLNK | 0o777
		e.Link = from.Link
	default:
		return nil
	}
	return e
}

// add gives an entry a path, which is clean.
func (m *members) add(path string, e *catalog.Entry) error {
	switch {
	case e.Size < 0 || e.Size > catalog.MaxFileSize:
		return errTooLarge
	case e.IsLink() && (e.Link == "" || len(e.Link) > catalog.MaxLinkBytes || strings.Contains(e.Link, "\x00")):
		return errors.New("no symbolic link can have its text")
	case path == "." && e.IsDir():
		*m.top.entry = *e
		return nil
	}
	parent, name, err := m.parentOf(path)
	if err != nil {
		return err
	}
	old := parent.children[name]
	switch {
	case old.entry != nil && old.entry.IsDir() != e.IsDir():
		return errors.New("it is both a directory and something else in the archive")
	case old.entry != nil && e.IsDir():
		*old.entry = *e
		return nil
	case e.IsDir():
		return m.put(parent, name, member{e, map[string]member{}})
	}
	return m.put(parent, name, member{entry: e})
}

func (m *members) put(parent member, name string, child member) error {
	m.count++
	if m.count > catalog.MaxEntries {
		return errTooMany
	}
	parent.children[strings.Clone(name)] = child // the name alone, and not the path that it is a part of
	return nil
}

// parentOf adds the directories that a path implies.
func (m *members) parentOf(path string) (parent member, name string, _ error) {
	if !filepath.IsLocal(path) {
		return parent, "", errors.New("it leads out of the destination")
	}
	names := strings.Split(path, "/")
	if len(path) > catalog.MaxLinkBytes || slices.ContainsFunc(names, func(name string) bool { return !catalog.IsName(name) }) {
		return parent, "", errors.New("no file can have its name")
	}
	parent = m.top
	for _, name := range names[:len(names)-1] {
		child := parent.children[name]
		if child.entry == nil {
			child = m.newDirectory()
			if err := m.put(parent, name, child); err != nil {
				return parent, "", err
			}
		} else if !child.entry.IsDir() {
			return parent, "", fmt.Errorf("it lies below %q, which is no directory", name)
		}
		parent = child
	}
	return parent, names[len(names)-1], nil
}

// link gives an earlier member another name.
func (m *members) link(path, earlier string) error {
	at := m.top
	for name := range strings.SplitSeq(filepath.Clean(earlier), "/") {
		at = at.children[name]
	}
	if at.entry == nil || at.entry.IsDir() {
		return fmt.Errorf("it is another name of %q, which is no earlier file of the archive", earlier)
	}
	if at.entry.IsFile() && at.entry.Shared == 0 {
		at.entry.Shared = uint32(m.count) + 1 // any number will do that no other file has
	}
	return m.add(path, at.entry)
}

// tree uses the members up.
func (m *members) tree() *tree {
	t := newTree(*m.top.entry, m.top.directory())
	t.tidy()
	return t
}

func (m member) directory() *directory {
	d := &directory{entries: make([]catalog.Entry, len(m.children)), children: map[string]*directory{}}
	for i, name := range slices.Sorted(maps.Keys(m.children)) {
		child := m.children[name]
		delete(m.children, name)
		d.entries[i] = *child.entry
		d.entries[i].Name = name
		if child.entry.IsDir() {
			d.children[name] = child.directory()
		}
	}
	return d
}
