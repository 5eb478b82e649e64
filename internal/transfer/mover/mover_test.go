package mover

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/base/need"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// varied fills dir with one of everything that a copy keeps.
func varied(t testing.TB, dir string) {
	t.Helper()
	for _, name := range []string{"T=300K+v1.2", "a b\n\x1b[31m\xff", "-rf", strings.Repeat("n", unix.NAME_MAX),
		strings.Repeat("d", unix.NAME_MAX) + "/inside", "sub/deeper/file", "locked/inner/file"} {
		put(t, dir+"/"+name, name)
	}
	for i := range 3 * flushedAlone {
		put(t, fmt.Sprintf("%s/many/%d", dir, i), noise(i*100))
	}
	must(t, os.Mkdir(dir+"/empty", 0o700))
	must(t, os.Symlink("../T=300K+v1.2", dir+"/sub/relative"))
	must(t, os.Symlink("/nowhere", dir+"/dangling"))
	must(t, os.Symlink("sub", dir+"/to-directory"))
	for _, name := range []string{"hard", "many/hard", "empty-no-more", "locked/hard"} {
		must(t, os.Link(dir+"/sub/deeper/file", dir+"/"+name))
	}
	for name, mode := range map[string]uint32{"-rf": 0o777, "many/1": 0o400, "many/2": 0o4755, "sub": 0o1777, "locked/inner": 0o500, "locked": 0o555} {
		must(t, unix.Chmod(dir+"/"+name, mode))
	}
	must(t, os.Chtimes(dir+"/many/3", time.Time{}, time.Unix(86400, 123456789)))
	must(t, os.Chtimes(dir+"/sub", time.Time{}, time.Unix(1e9, 5)))
}

func TestCopyKeepsEverything(t *testing.T) {
	for name, o := range map[string]Options{"durable": {}, "scratch": {Scratch: true}, "sparing": {SpareAfter: time.Now()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, destination := ends(t)
			varied(t, source)
			destination += "/missing/parents"
			for range 2 { // into nothing, then over the first copy
				mustCopy(t, source+"/", destination+"//", o)
				wantSameTree(t, source, destination)
			}
		})
	}
}

func TestSizesAroundEachBoundary(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	source, destination := ends(t)
	for _, boundary := range []int{1, holeBytes, bufferBytes, batchBytes, chunkBytes} {
		for size := boundary - 1; size <= boundary+1; size++ {
			for i := range min(20, chunkBytes/boundary) {
				put(t, fmt.Sprintf("%s/%d-%d", source, size, i), noise(size))
			}
		}
	}
	mustCopy(t, source, destination, Options{})
	wantSameTree(t, source, destination)
}

func TestHolesAndLinksTakeNoSpace(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	file, err := os.Create(source + "/sparse")
	must(t, err)
	_, err = file.WriteAt([]byte(noise(4096)), 5<<30)
	must(t, errors.Join(err, file.Truncate(10<<30), file.Close()))
	put(t, source+"/linked", noise(1<<20))
	for i := range 5 {
		must(t, os.Link(source+"/linked", fmt.Sprint(source, "/link", i)))
	}

	if transfer := mustCopy(t, source, destination, Options{}); transfer.Files != 7 || transfer.Bytes != 10<<30+1<<20 {
		t.Errorf("transfer is %+v", transfer)
	}
	var sparse, linked unix.Stat_t
	must(t, errors.Join(unix.Stat(destination+"/sparse", &sparse), unix.Stat(destination+"/linked", &linked)))
	if sparse.Size != 10<<30 || sparse.Blocks*512 > 1<<20 || linked.Nlink != 6 {
		t.Errorf("sparse has %d bytes in %d blocks; linked has %d names", sparse.Size, sparse.Blocks, linked.Nlink)
	}
	file, err = os.Open(destination + "/sparse")
	must(t, err)
	defer file.Close()
	data := make([]byte, 4098)
	if _, err := file.ReadAt(data, 5<<30-1); err != nil || string(data) != "\x00"+noise(4096)+"\x00" {
		t.Errorf("the data between the holes differ (%v)", err)
	}
}

func TestUserAttributes(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	put(t, source+"/dir/file", "x")
	for _, name := range []string{"/dir", "/dir/file"} {
		must(t, unix.Setxattr(source+name, "user.origin", []byte(name), 0))
		defer func() {
			value := make([]byte, 100)
			size, err := unix.Getxattr(destination+name, "user.origin", value)
			if err != nil || string(value[:size]) != name {
				t.Errorf("%s lost its attribute (%v)", name, err)
			}
		}()
	}
	must(t, os.Chmod(source+"/dir/file", 0o444))
	mustCopy(t, source, destination, Options{})
}

func TestPipesAreSkippedAndListed(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	must(t, unix.Mkfifo(source+"/pipe", 0o644))
	transfer := mustCopy(t, source, destination, Options{})
	if transfer.SkippedCount != 1 || transfer.Skipped[0].Path != source+"/pipe" || len(describe(t, destination)) != 0 {
		t.Errorf("transfer is %+v", transfer)
	}
}

func TestExistingDestination(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	target, outside := destination+"-target", destination+"-outside"
	for _, name := range []string{"old", "was-link", "nested/file"} {
		put(t, source+"/"+name, "new")
	}
	put(t, target+"/old", "older and longer")
	put(t, target+"/other", "kept")
	put(t, outside+"/victim", "kept")
	must(t, os.Symlink(outside+"/victim", target+"/was-link"))
	must(t, os.Symlink(outside, target+"/nested"))
	must(t, os.Symlink(target, destination))
	must(t, os.Chmod(target, 0o700))

	mustCopy(t, source, destination, Options{})
	for path, want := range map[string]string{target + "/old": "new", target + "/was-link": "new", outside + "/file": "new",
		target + "/other": "kept", outside + "/victim": "kept"} {
		wantContent(t, path, want)
	}
	if s, err := lstat(destination); err != nil || !s.is(unix.S_IFLNK) {
		t.Errorf("the link is gone (%v)", err)
	}
	if s, _ := stat(target); s.permissions() != 0o700 {
		t.Errorf("the destination's own mode became %o", s.permissions())
	}
}

func TestSingleFiles(t *testing.T) {
	source, destination := ends(t)
	put(t, source+"/file", "content")
	must(t, os.Symlink("file", source+"/link"))
	t.Chdir(source)
	for _, c := range []struct{ from, to, arrives string }{
		{"file", destination + "/a/renamed", "/a/renamed"},
		{"file", destination + "/a", "/a/file"},
		{"./file", "../destination/b/", "/b/file"},
		{"link", destination, "/link"},
	} {
		mustCopy(t, c.from, c.to, Options{})
		wantContent(t, destination+c.arrives, "content")
	}
}

func TestBadItemsDoNotStopGoodOnes(t *testing.T) {
	source, destination := ends(t)
	put(t, source+"/good", "good")
	put(t, source+"/dir/clash", "file")
	put(t, destination+"/taken/clash/kept", "kept")
	must(t, os.Symlink(source, destination+"/alias"))
	for want, bad := range map[string]Item{
		`absent": no such file`: {Source: source + "/absent", Destination: destination + "/absent"},
		"use type=directory":    {Source: source + "/dir", Destination: destination + "/x", Kind: File},
		"use type=file":         {Source: source + "/good", Destination: destination + "/x", Kind: Directory},
		"inside the source":     {Source: source, Destination: destination + "/alias/dir/new"},
		"the source itself":     {Source: source + "/good", Destination: destination + "/alias"},
		"is a directory":        {Source: source + "/dir", Destination: destination + "/taken"},
		"is not a directory":    {Source: source + "/dir", Destination: destination + "/taken/clash/kept"},
		"a path is empty":       {Source: source},
		"file name too long":    {Source: source + "/good", Destination: destination + "/" + strings.Repeat("n", 256)},
	} {
		t.Run(want, func(t *testing.T) {
			before := describe(t, source)
			must(t, os.RemoveAll(destination+"/good"))
			transfer, err := Copy(t.Context(), []Item{bad, {Source: source + "/good", Destination: destination + "/good"}}, Options{})
			wantError(t, err, want)
			wantContent(t, destination+"/good", "good")
			wantContent(t, destination+"/taken/clash/kept", "kept")
			wantNoTemporaries(t, destination)
			if transfer.FailureCount != 1 || fmt.Sprint(before) != fmt.Sprint(describe(t, source)) {
				t.Errorf("transfer is %+v, or the source has changed", transfer)
			}
		})
	}
}

func TestDepthLimit(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	source, destination := ends(t)
	deepest := strings.Repeat("/d", maxDepth)
	put(t, source+deepest+"/file", "within")
	put(t, source+deepest+"/d/file", "beyond")
	_, err := Copy(t.Context(), []Item{{Source: source, Destination: destination}}, Options{})
	wantError(t, err, "more than 1000 directories deep", "pack it with tar")
	wantContent(t, destination+deepest+"/file", "within")
}

func TestCopiesIntoOneDirectoryAtOnce(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	errs := make([]error, 4)
	for task := range errs {
		for i := range 40 {
			put(t, fmt.Sprintf("%s/%d/results/%d/task%d", source, task, i%5, task*100+i), "x")
		}
	}
	inParallel(len(errs), len(errs), func(task int) {
		_, errs[task] = Copy(t.Context(), []Item{{Source: fmt.Sprint(source, "/", task), Destination: destination}}, Options{})
	})
	must(t, errors.Join(errs...))
	wantNoTemporaries(t, destination)
	if files, _ := filepath.Glob(destination + "/results/*/task*"); len(files) != 160 {
		t.Errorf("%d files arrived, want 160", len(files))
	}
}

// Any list of items must end as if they had been copied one after another.
func TestLaterItemsWin(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	inTree := []string{"f", "a/f", "a/a/f"}
	for i := range 3 {
		for _, name := range inTree {
			put(t, fmt.Sprintf("%s/%d/%s", source, i, name), fmt.Sprint(i, name))
		}
	}
	items := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Item {
		item := Item{
			Source:      fmt.Sprint(source, "/", rapid.IntRange(0, 2).Draw(t, "tree")),
			Destination: rapid.SampledFrom([]string{"", "/a", "/a/a", "/b"}).Draw(t, "place"),
		}
		if rapid.Bool().Draw(t, "file") {
			item = Item{Source: item.Source + "/f", Destination: item.Destination + "/f", Kind: File}
		}
		return item
	}), 2, 6)
	for seed := range 20 {
		list, root, want := items.Example(seed), fmt.Sprint(destination, seed), map[string]string{}
		for i := range list {
			item := &list[i]
			item.Destination = root + item.Destination
			if item.Kind == File {
				want[item.Destination] = filepath.Base(filepath.Dir(item.Source)) + "f"
				continue
			}
			for _, name := range inTree {
				want[item.Destination+"/"+name] = filepath.Base(item.Source) + name
			}
		}
		_, err := Copy(t.Context(), list, Options{Scratch: seed%4 != 0})
		must(t, err)
		for path, content := range want {
			wantContent(t, path, content)
		}
	}
}
