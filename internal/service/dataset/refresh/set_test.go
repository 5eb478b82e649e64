package refresh_test

import (
	"context"
	"io"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/service/dataset/datasettest"
	"dataaccelerator/internal/service/dataset/refresh"
	"dataaccelerator/internal/service/dataset/store"
)

var (
	must     = datasettest.Must
	describe = datasettest.Describe
	equal    = datasettest.Equal
	write    = datasettest.Write
	noise    = datasettest.Bytes
)

// A set is a data set in a directory, with a test in the controller's place.
type set struct {
	t testing.TB
	store.Directory
	source string
}

func newSet(t *testing.T, source string) *set {
	t.Parallel()
	return &set{t: t, Directory: store.Directory{Top: t.TempDir()}, source: source}
}

func (s *set) dir() string           { return store.Path(s.Top, s.Unpacked) }
func (s *set) in(name string) string { return filepath.Join(s.source, name) }

func (s *set) try(ctx context.Context, changes ...func(*refresh.Options)) (model.Transfer, error) {
	s.Attempt++
	o := refresh.Options{Source: s.source, Store: s.Directory, Reader: "owner", Unpacked: s.Unpacked, Room: func() model.Size { return math.MaxInt64 }}
	for _, change := range changes {
		change(&o)
	}
	return refresh.Run(ctx, o)
}

func (s *set) refresh(changes ...func(*refresh.Options)) model.Transfer {
	s.t.Helper()
	transfer, err := s.try(context.Background(), changes...)
	must(s.t, err)
	return transfer
}

// wantSource refreshes, and requires the version to be the source, with so many files fetched.
func (s *set) wantSource(fetched int64, changes ...func(*refresh.Options)) model.Transfer {
	s.t.Helper()
	transfer := s.refresh(changes...)
	equal(s.t, describe(s.t, s.source), s.read(transfer.Dataset.Name))
	if transfer.Files != fetched {
		s.t.Fatalf("%d files were fetched, want %d", transfer.Files, fetched)
	}
	return transfer
}

func (s *set) version(name string) store.Version {
	s.t.Helper()
	v, err := store.ReadVersion(s.dir(), name)
	must(s.t, err)
	return v
}

// read describes a version from its catalog. The tests of the node package read its index.
func (s *set) read(name string) datasettest.Tree {
	s.t.Helper()
	v := s.version(name)
	packs, closePacks, err := store.OpenPacks(s.dir(), v)
	must(s.t, err)
	defer closePacks()
	tree, shared := datasettest.Tree{}, map[uint32][]string{}
	must(s.t, store.ReadCatalog(s.dir(), v, func(r *catalog.Reader) error {
		tree["."] = factsOf(&r.Top)
		directories := []string{"."}
		return r.Each(func(parent int, e *catalog.Entry) (err error) {
			path, facts := filepath.Join(directories[parent], e.Name), factsOf(e)
			if e.IsDir() {
				directories = append(directories, path)
			} else if e.IsFile() {
				facts.Contents, err = datasettest.Digest(io.NewSectionReader(contents{e, packs}, 0, e.Size))
				shared[e.Shared] = append(shared[e.Shared], path)
			}
			tree[path] = facts
			return err
		})
	}))
	delete(shared, 0)
	for _, names := range shared {
		tree.Link(names)
	}
	return tree
}

type contents struct {
	entry *catalog.Entry
	packs []io.ReaderAt
}

func (c contents) ReadAt(b []byte, offset int64) (int, error) {
	return len(b), c.entry.ReadAt(b, offset, c.packs)
}

func factsOf(e *catalog.Entry) datasettest.Facts {
	mode := fs.FileMode(e.Mode & 0o777)
	for bit, has := range map[fs.FileMode]bool{
		fs.ModeDir: e.IsDir(), fs.ModeSymlink: e.IsLink(), fs.ModeSetgid: e.Mode&unix.S_ISGID != 0, fs.ModeSticky: e.Mode&unix.S_ISVTX != 0,
	} {
		if has {
			mode |= bit
		}
	}
	return datasettest.Facts{Mode: mode, Modified: e.ModTime().UnixNano(), Contents: e.Link}
}

// fsck has erofs-utils check a version's index, and read all of its data.
func (s *set) fsck(name string) {
	s.t.Helper()
	v := s.version(name)
	args := []string{"--extract"}
	for _, pack := range v.PackFiles() {
		args = append(args, "--device="+pack)
	}
	cmd := exec.Command(need.Program(s.t, "fsck.erofs", "erofs-utils"), append(args, v.IndexFile())...)
	cmd.Dir = s.dir()
	if output, err := cmd.CombinedOutput(); err != nil || len(output) > 0 {
		s.t.Fatalf("fsck.erofs: %v\n%s", err, output)
	}
}

// stored returns the size of all of the set's files.
func (s *set) stored() (bytes int64) {
	s.t.Helper()
	must(s.t, filepath.Walk(s.dir(), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			bytes += info.Size()
		}
		return err
	}))
	return bytes
}

// linked makes a job's tree of a version of an unpacked set.
func (s *set) linked(name string) string {
	s.t.Helper()
	tree := s.t.TempDir()
	s.t.Cleanup(func() {
		must(s.t, exec.Command("find", tree, "-type", "d", "-exec", "chmod", "u+rwx", "{}", "+").Run())
	})
	must(s.t, store.LinkTree(s.Top, name, tree, func() error { return nil }))
	return tree
}

// rewrite changes a file's contents, and keeps its size and its time.
func rewrite(t testing.TB, path string, seed byte) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	must(t, os.WriteFile(path, noise(seed, int(info.Size())), 0))
	must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
}
