package backendtest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

const (
	// chunk is the unit in which both the mover and MooseFS divide a file.
	chunk     = 64 * model.MiB
	attribute = "user.origin"
)

func stage(t *testing.T, from, to string, in bool) {
	t.Helper()
	items := []mover.Item{{Source: from, Destination: to, Kind: mover.Directory}}
	_, err := mover.Copy(t.Context(), items, mover.Options{Scratch: in, StallLimit: patience})
	Must(t, err)
}

// roundTrip stages a tree in on one host and out on another, and returns where it then lies.
func roundTrip(t *testing.T, source, here, there string) string {
	t.Helper()
	saved := t.TempDir()
	stage(t, source, here, true)
	stage(t, there, saved, false)
	if diff := cmp.Diff(describe(t, source), describe(t, saved)); diff != "" {
		t.Errorf("the tree came back changed (-in +out):\n%s", diff)
	}
	return saved
}

// describe returns all that staging keeps of a tree, with times in whole seconds.
func describe(t *testing.T, root string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	firstName := map[uint64]string{}
	Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err := errors.Join(err, unix.Lstat(path, &stat)); err != nil || path == root {
			return err
		}
		name := strings.TrimPrefix(path, root)
		if first, seen := firstName[stat.Ino]; seen {
			tree[name] = "a hard link to " + first
			return nil
		}
		firstName[stat.Ino] = name
		var content string
		if entry.Type().IsRegular() {
			content, err = digest(path)
		} else if !entry.IsDir() {
			content, err = os.Readlink(path)
		}
		value := make([]byte, 100)
		n, _ := unix.Lgetxattr(path, attribute, value) // most have none
		tree[name] = fmt.Sprintf("mode %o, time %d, %q, attribute %q", stat.Mode, stat.Mtim.Sec, content, value[:max(n, 0)])
		return err
	}))
	return tree
}

// digest sums up a file's size and those of its pages that are not all zero.
func digest(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := sha256.New()
	page := make([]byte, 4096)
	for at := int64(0); ; at += int64(len(page)) {
		at, err = f.Seek(at, unix.SEEK_DATA)
		if err != nil {
			break
		}
		clear(page)
		if n, err := f.Read(page); n == 0 {
			return "", err
		}
		if [4096]byte(page) != [4096]byte{} {
			fmt.Fprint(sum, at)
			sum.Write(page)
		}
	}
	if !errors.Is(err, unix.ENXIO) {
		return "", err
	}
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d bytes, %x", info.Size(), sum.Sum(nil)), nil
}

func names(t *testing.T, here, there string) {
	source := t.TempDir()
	for _, name := range []string{
		"T=300K+v1.2", "two words", "-rf", "new\nline", "$(date)", `back\slash`, "a,b%2C(c)|d", "ünï 文", "\xff\xfe",
		"Case", "case", ".hidden", ".stats", strings.Repeat("n", 255),
	} {
		Must(t, os.Mkdir(filepath.Join(source, name), 0o755), os.WriteFile(filepath.Join(source, name, name), []byte(name), 0o644))
	}
	roundTrip(t, source, here, there)
}

// links has more hard links than the volume would hold as copies.
func links(t *testing.T, here, there string) {
	source := t.TempDir()
	Must(t, os.Mkdir(source+"/sub", 0o755), os.WriteFile(source+"/data", Noise(8, 4*model.MiB), 0o644),
		os.Symlink("../data", source+"/sub/relative"), os.Symlink("/no/such/file", source+"/dangling"), os.Symlink("sub", source+"/directory"))
	for i := range 300 {
		Must(t, os.Link(source+"/data", fmt.Sprint(source, "/sub/link", i)))
	}
	roundTrip(t, source, here, there)
	Must(t, os.RemoveAll(here))
}

// holes has a file that is larger than the volume, and ends in a hole.
func holes(t *testing.T, here, there string) {
	source := t.TempDir()
	f, err := os.Create(source + "/sparse")
	Must(t, err)
	hole := model.GiB
	if testing.Short() { // BeeGFS sends every zero, which takes a guest many minutes
		hole = chunk
	}
	_, err = f.WriteAt(Noise(9, 4096), int64(hole+12345))
	Must(t, err, f.Truncate(int64(hole+hole/8)), f.Close())
	var stat unix.Stat_t
	Must(t, unix.Stat(roundTrip(t, source, here, there)+"/sparse", &stat))
	if stat.Blocks*512 > int64(model.MiB) {
		t.Errorf("4KiB of data came back as %d blocks", stat.Blocks)
	}
}

func chunkBoundaries(t *testing.T, here, there string) {
	source := t.TempDir()
	for i, size := range []model.Size{0, 1, 65535, 65536, 65537, chunk - 1, chunk, chunk + 1} {
		Must(t, os.WriteFile(fmt.Sprint(source, "/", i), Noise(i, size), 0o644))
	}
	roundTrip(t, source, here, there)
}

func attributes(t *testing.T, here, there string) {
	source := t.TempDir()
	then := time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)
	Must(t, os.Mkdir(source+"/directory", 0o750))
	paths := []string{source + "/directory"}
	for _, mode := range []fs.FileMode{0o400, 0o640, 0o755} {
		paths = append(paths, fmt.Sprintf("%s/directory/%o", source, mode))
		Must(t, os.WriteFile(paths[len(paths)-1], []byte("text"), mode))
	}
	for _, path := range paths {
		Must(t, unix.Setxattr(path, attribute, []byte("run\x007"), 0), os.Chtimes(path, then, then))
	}
	roundTrip(t, source, here, there)
}

func emptyFiles(t *testing.T, here, there string) {
	source := t.TempDir()
	for i := range 500 {
		Must(t, os.WriteFile(fmt.Sprint(source, "/", i), nil, 0o644))
	}
	roundTrip(t, source, here, there)
}
