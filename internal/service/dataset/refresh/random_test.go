package refresh_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"dataaccelerator/internal/service/dataset/datasettest"
	"dataaccelerator/internal/service/dataset/refresh"
	"dataaccelerator/internal/service/dataset/store"
	"dataaccelerator/test/seeded"
)

func TestEachJobSeesItsSourceWhateverChanges(t *testing.T) {
	seeded.Use(t, 12)
	rapid.Check(t, func(r *rapid.T) {
		s := &set{t: t, Directory: store.Directory{Top: t.TempDir()}, source: t.TempDir()}
		running := map[string]datasettest.Tree{}
		for range 8 {
			for range rapid.IntRange(0, 12).Draw(r, "changes") {
				change(t, r, s.source)
			}
			reader := rapid.SampledFrom([]string{"owner", "owner", "guest"}).Draw(r, "reader")
			name := s.refresh(func(o *refresh.Options) { o.Reader = reader }).Dataset.Name
			s.fsck(name)
			running[name] = describe(t, s.source)
			for _, name := range slices.Sorted(maps.Keys(running)) {
				equal(t, running[name], s.read(name))
			}
			if rapid.IntRange(0, 2).Draw(r, "jobs end") == 0 {
				clear(running)
			}
			s.InUse = slices.Collect(maps.Keys(running))
		}
	})
}

// change does one thing to a tree of few names, so that each is often used again for something else.
// What the tree's state does not allow is no change.
func change(t *testing.T, r *rapid.T, top string) {
	path := func() string {
		parts := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 3).Draw(r, "path")
		return filepath.Join(top, filepath.Join(parts...))
	}
	at, seed := path(), rapid.Byte().Draw(r, "seed")
	size := rapid.SampledFrom([]int{0, 1, 4096, 9000, 70_000, 300_000}).Draw(r, "size")
	info, err := os.Lstat(at)
	isFile := err == nil && info.Mode().IsRegular()
	_ = os.MkdirAll(filepath.Dir(at), 0o755)
	switch rapid.IntRange(0, 11).Draw(r, "change") {
	case 0, 1, 2:
		_ = os.WriteFile(at, noise(seed, size), 0o644)
	case 3, 4:
		if isFile {
			rewrite(t, at, seed)
		}
	case 5:
		_ = os.RemoveAll(at)
	case 6:
		_ = os.Rename(path(), at)
	case 7:
		_ = os.Link(path(), at)
	case 8:
		_ = os.Symlink(fmt.Sprint("missing/", seed), at)
	case 9:
		_ = os.Chmod(at, os.FileMode(seed)&0o77|0o700)
	case 10:
		_ = os.Chtimes(at, time.Time{}, time.Unix(int64(seed), 0))
	case 11:
		_ = os.Truncate(at, int64(size)*7)
	}
}
