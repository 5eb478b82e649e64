package archive

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"dataaccelerator/internal/transfer/mover"
)

// FuzzMembers unpacks tars whose members try each other's names, and every way out. Three bytes choose a member's type, name and link.
func FuzzMembers(f *testing.F) {
	f.Add(true, []byte{2, 0, 6, 0, 2, 0, 1, 1, 2})
	f.Add(false, []byte{0, 0, 0, 1, 1, 0, 0, 0, 0, 1, 1, 0, 0, 7, 0})
	f.Add(true, []byte{2, 0, 9, 1, 1, 0, 0, 1, 0, 3, 0, 0, 1, 3, 9})
	f.Add(false, []byte{0, 2, 0, 3, 0, 0, 0, 2, 0, 1, 3, 2})
	f.Fuzz(func(t *testing.T, scratch bool, choices []byte) {
		const mostMembers = 12
		base, err := filepath.EvalSymlinks(t.TempDir())
		must(t, err)
		// No chain of these links can climb out of base, even if they were followed.
		buffer := base + strings.Repeat("/up", 2*mostMembers)
		outside := buffer + "/outside"
		must(t, os.MkdirAll(outside, 0o755))
		must(t, os.WriteFile(outside+"/f", []byte("kept"), 0o644))
		names := []string{"a", "b", "a/f", "b/f", "./a", ".", "../outside", "../outside/f", outside, outside + "/f", "a/../b"}

		var packed bytes.Buffer
		w := tar.NewWriter(&packed)
		want := map[string]string{}
		for i, c := range slices.Collect(slices.Chunk(choices[:min(len(choices)/3, mostMembers)*3], 3)) {
			kind := []byte{tar.TypeReg, tar.TypeLink, tar.TypeSymlink, tar.TypeDir}[c[0]%4]
			h := &tar.Header{Typeflag: kind, Name: names[int(c[1])%len(names)], Mode: 0o755, Linkname: names[int(c[2])%len(names)]}
			text := ""
			if kind == tar.TypeReg {
				text = strconv.Itoa(i)
			}
			h.Size = int64(len(text))
			must(t, w.WriteHeader(h))
			_, err := w.Write([]byte(text))
			must(t, err)
			if kind == tar.TypeLink {
				text = want[filepath.Clean(relative(h.Linkname))]
			}
			want[filepath.Clean(relative(h.Name))] = text
		}
		must(t, w.Close())
		must(t, os.WriteFile(base+"/in.tar", packed.Bytes(), 0o644))

		item := mover.Item{Source: base + "/in.tar", Destination: buffer + "/x", Unpack: func(path string) (mover.Stream, error) { return Open(path) }}
		_, failure := mover.Copy(t.Context(), []mover.Item{item}, mover.Options{Scratch: scratch, View: mover.View{Buffers: []string{buffer}}})

		must(t, filepath.Walk(base, func(path string, info fs.FileInfo, err error) error {
			switch {
			case err != nil:
				return err
			case mover.IsTemporary(info.Name()):
				t.Errorf("%s is left", path)
			case strings.HasPrefix(path+"/", buffer+"/x/"), strings.HasPrefix(outside, path), path == item.Source:
			case path != outside+"/f" || info.Size() != 4 || info.Mode()&0o111 != 0 || info.Sys().(*syscall.Stat_t).Nlink != 1:
				t.Errorf("%s has been made or changed", path)
			}
			return nil
		}))
		for name, text := range want {
			if failure != nil || text == "" {
				continue
			}
			if got, err := os.ReadFile(buffer + "/x/" + name); string(got) != text {
				t.Errorf("%s has %q and not %q: %v", name, got, text, err)
			}
		}
	})
}
