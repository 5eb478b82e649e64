package mover

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/zeebo/xxh3"

	"dataaccelerator/internal/model"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// put writes a file and its missing parents.
func put(t testing.TB, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

// noise returns bytes that depend only on size.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(data)
	return string(data)
}

// ends returns an empty source directory, and a destination that does not exist.
func ends(t testing.TB) (source, destination string) {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Cleanup(func() { openUp(dir) })
	must(t, os.Mkdir(dir+"/source", 0o755))
	return dir + "/source", dir + "/destination"
}

// openUp lets an ordinary user remove read-only directories.
func openUp(dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o755)
		}
		return nil
	})
}

// describe maps each path below root to all that a copy has to keep of it.
func describe(t testing.TB, root string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	firstNames := map[uint64]string{}
	must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return err
		}
		name := strings.TrimPrefix(path, root+"/")
		tree[name] = fmt.Sprint(info.Mode(), " ", info.ModTime().UnixNano())
		switch {
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := os.Readlink(path)
			tree[name] += " -> " + target
			return err
		case info.Mode().IsRegular():
			number := info.Sys().(*syscall.Stat_t).Ino
			if firstNames[number] == "" {
				firstNames[number] = name
			}
			data, err := os.ReadFile(path)
			tree[name] += fmt.Sprintf(" %d bytes %x, first named %s", len(data), xxh3.Hash(data), firstNames[number])
			return err
		}
		return nil
	}))
	return tree
}

func wantSameTree(t testing.TB, source, destination string) {
	t.Helper()
	if diff := cmp.Diff(describe(t, source), describe(t, destination)); diff != "" {
		t.Fatalf("trees differ (-source +destination):\n%s", diff)
	}
}

func wantContent(t testing.TB, path, want string) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	if string(data) != want {
		t.Fatalf("%s holds %d bytes %.40q, want %d bytes %.40q", path, len(data), data, len(want), want)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("error is %v, want one with %q", err, part)
		}
	}
}

func wantNoTemporaries(t testing.TB, root string) {
	t.Helper()
	must(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if strings.Contains(path, temporaryPrefix) {
			t.Fatalf("%s remains", path)
		}
		return err
	}))
}

func mustCopy(t testing.TB, source, destination string, o Options) model.Transfer {
	t.Helper()
	transfer, err := Copy(t.Context(), []Item{{Source: source, Destination: destination}}, o)
	must(t, err)
	if transfer.Files != transfer.FoundFiles || transfer.Bytes != transfer.FoundBytes {
		t.Fatalf("a whole copy reports %+v", transfer)
	}
	return transfer
}
