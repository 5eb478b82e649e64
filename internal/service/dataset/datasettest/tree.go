// Package datasettest makes source trees for tests, and describes trees so that two can be compared.
package datasettest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/zeebo/xxh3"
)

// A Tree maps each path, with "." for the top, to all that a job can see of it.
type Tree map[string]Facts

// Facts leave out the owner, who is the job's user in a data set.
type Facts struct {
	Mode     fs.FileMode
	Modified int64
	// Contents is a link's text, or a file's size and digest.
	Contents string
	// SameAs is the first name of a file that has several.
	SameAs string
}

// Describe reads a whole tree.
func Describe(t testing.TB, top string) Tree {
	t.Helper()
	tree, names := Tree{}, map[uint64][]string{}
	Must(t, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		name, _ := filepath.Rel(top, path) // the walk has put them together
		facts := Facts{Mode: info.Mode(), Modified: info.ModTime().UnixNano()}
		switch info.Mode().Type() {
		case fs.ModeSymlink:
			facts.Contents, err = os.Readlink(path)
		case 0:
			inode := info.Sys().(*syscall.Stat_t).Ino
			names[inode] = append(names[inode], name)
			facts.Contents, err = digestFile(path)
		}
		tree[name] = facts
		return err
	}))
	for _, ofOneFile := range names {
		if len(ofOneFile) > 1 {
			tree.Link(ofOneFile)
		}
	}
	return tree
}

// Link notes all the names of one file.
func (tree Tree) Link(names []string) {
	for _, name := range names {
		facts := tree[name]
		facts.SameAs = slices.Min(names)
		tree[name] = facts
	}
}

func digestFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return Digest(file)
}

// Digest returns a file's Contents.
func Digest(from io.Reader) (string, error) {
	sum := xxh3.New()
	size, err := io.Copy(sum, from)
	return fmt.Sprintf("%d bytes, %x", size, sum.Sum64()), err
}

// ReadOnly returns the tree as an unpacked set shows it.
func (tree Tree) ReadOnly() Tree {
	changed := Tree{}
	for name, facts := range tree {
		if facts.Mode.Type() != fs.ModeSymlink {
			facts.Mode &= fs.ModeType | 0o555
		}
		changed[name] = facts
	}
	return changed
}

// Equal ends the test unless two trees are the same.
func Equal(t testing.TB, want, got Tree) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("the trees differ (-want +got):\n%s", diff)
	}
}

// Bytes returns data that is the same for one seed.
func Bytes(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // it never fails
	return data
}

// Write makes a file, and the directories above it.
func Write(t testing.TB, path string, data []byte) {
	t.Helper()
	Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)))
}

// SparseSize is that of Sample's file "sparse", which has three bytes of data.
const SparseSize = 40 << 20

// Sample returns a new directory that has one of everything that a data set treats differently.
func Sample(t testing.TB) string {
	t.Helper()
	top := t.TempDir()
	in := func(name string) string { return filepath.Join(top, name) }
	for name, size := range map[string]int{
		"empty": 0, "byte": 1, "block": 4096, "a/more": 4097, "a/b/c/deep": 70_000, "pieces": 16<<20 + 5,
		" sorts before the dots": 3, "not \xff UTF-8\n": 4, strings.Repeat("n", 255): 5,
	} {
		Write(t, in(name), Bytes(byte(size), size))
	}
	Write(t, in("zeros inside"), bytes.Join([][]byte{{1}, {2}}, make([]byte, 200_000)))
	for i := range 300 { // their names fill several blocks
		Write(t, in(fmt.Sprintf("many/%040d", i)), Bytes(byte(i), i))
	}
	sparse, err := os.Create(in("sparse"))
	Must(t, err)
	_, err = sparse.WriteAt([]byte("mid"), 20<<20)
	Must(t, errors.Join(err, sparse.Truncate(SparseSize), sparse.Close(),
		os.Mkdir(in("a/nothing"), 0o700), os.Chmod(in("byte"), 0o500), os.Chmod(in("a/b"), 0o750|fs.ModeSetgid|fs.ModeSticky),
		os.Link(in("a/more"), in("many/again")), os.Link(in("a/more"), in("a/b/again")),
		os.Symlink("a/more", in("link")), os.Symlink("../byte", in("a/up")), os.Symlink("/no/such/file", in("dangling")),
		os.Symlink(strings.Repeat("x/", 2040), in("long link")),
		os.Chtimes(in("block"), time.Time{}, time.Unix(-1000, 5)), os.Chtimes(in("a"), time.Time{}, time.Unix(1<<32+7, 999_999_999)),
	))
	return top
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
