package refresh

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"iter"
	"slices"
	"strings"

	"dataaccelerator/internal/service/dataset/catalog"
)

// A tree is a source's listing, in a catalog's order.
type tree struct {
	top         catalog.Entry
	directories []*directory
}

// A directory has its entries in order of name. One that is to be left out has no mode.
type directory struct {
	path     string
	entries  []catalog.Entry
	children map[string]*directory
}

// A file is an entry, and where it is.
type file struct {
	*catalog.Entry
	dir *directory
}

func (f file) path() string { return f.dir.pathOf(f.Name) }

func (d *directory) pathOf(name string) string { return strings.TrimSuffix(d.path, "/") + "/" + name }

func isLeftOut(e catalog.Entry) bool { return e.Mode == 0 }

func newTree(top catalog.Entry, root *directory) *tree {
	t := &tree{top: top, directories: []*directory{root}}
	for i := 0; i < len(t.directories); i++ {
		d := t.directories[i]
		for j := range d.entries {
			if e := &d.entries[j]; e.IsDir() {
				t.directories = append(t.directories, d.children[e.Name])
			}
		}
		d.children = nil
	}
	return t
}

// files yields the regular ones.
func (t *tree) files() iter.Seq[file] {
	return func(yield func(file) bool) {
		for _, d := range t.directories {
			for i := range d.entries {
				if e := &d.entries[i]; e.IsFile() && !yield(file{e, d}) {
					return
				}
			}
		}
	}
}

// firstNames yields each regular file once, under the first of its names.
func (t *tree) firstNames() iter.Seq[file] {
	return func(yield func(file) bool) {
		var shared uint32
		for f := range t.files() {
			if f.Shared > 0 && f.Shared <= shared {
				continue
			}
			shared = max(shared, f.Shared)
			if !yield(f) {
				return
			}
		}
	}
}

// share numbers the files that have several names in the tree, and makes the later names like the first.
// Identity returns what the names of one file have in common, or false for a file that has only one.
func share[Identity comparable](t *tree, identity func(*catalog.Entry) (Identity, bool)) {
	names := map[Identity]uint32{}
	for f := range t.files() {
		if id, linked := identity(f.Entry); linked {
			names[id]++
		}
	}
	first := map[Identity]*catalog.Entry{}
	for f := range t.files() {
		id, linked := identity(f.Entry)
		switch {
		case !linked || names[id] == 1:
			f.Shared, f.Names = 0, 0
		case first[id] == nil:
			first[id] = f.Entry
			f.Shared, f.Names = uint32(len(first)), names[id]
		default:
			name := f.Name
			*f.Entry = *first[id]
			f.Name = name
		}
	}
}

// tidy follows the fetching. It drops the entries that are left out, and gives later names the extents of the first.
func (t *tree) tidy() {
	for _, d := range t.directories {
		d.entries = slices.DeleteFunc(d.entries, isLeftOut)
	}
	share(t, func(e *catalog.Entry) (uint32, bool) { return e.Shared, e.Shared > 0 })
}

// digest is the same for two trees if a job could not tell them apart.
func (t *tree) digest() string {
	sum := sha256.New()
	b := t.top.AppendListing(nil)
	for _, d := range t.directories {
		for i := range d.entries {
			if e := &d.entries[i]; !isLeftOut(*e) {
				sum.Write(e.AppendListing(b))
				b = b[:0]
			}
		}
		b = binary.AppendUvarint(b, 0) // no name is empty
	}
	sum.Write(b)
	return hex.EncodeToString(sum.Sum(nil))
}
