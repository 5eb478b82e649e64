package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

var formats = []model.ArchiveFormat{model.Tar, model.TarGzip, model.TarZstd, model.Zip}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sample(t testing.TB, format model.ArchiveFormat) []byte {
	var packed bytes.Buffer
	w, err := Format(format).NewWriter(&packed)
	must(t, err)
	holes := &mover.SparseReader{Size: 9000, Extents: []mover.Extent{{Offset: 4096, Length: 4}}, Data: strings.NewReader("data")}
	for _, e := range []mover.Entry{
		{Path: "d", Mode: fs.ModeDir | 0o755},
		{Path: "d/f", Mode: 0o644, Size: 5, Content: strings.NewReader("first")},
		{Path: "holes", Mode: 0o644, Size: holes.Size, Content: holes},
		{Path: strings.Repeat("n", 200), Mode: fs.ModeSymlink | 0o777, Link: "d/f"},
	} {
		e.ModTime = time.Unix(1_500_000_000, 0)
		must(t, w.Add(e))
	}
	must(t, w.Close())
	return packed.Bytes()
}

// mostRead keeps a fuzzer's bombs cheap.
const mostRead = 1 << 20

// A reading holds one file for many archives.
type reading struct {
	testing.TB
	path string
}

func newReading(t testing.TB) reading { return reading{t, t.TempDir() + "/archive"} }

// members describes each member that comes before any error.
func (r reading) members(archive []byte) (members []string, _ error) {
	_ = os.Remove(r.path) // ext4 flushes a file that is rewritten
	must(r, os.WriteFile(r.path, archive, 0o600))
	opened, err := Open(r.path)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	for e, err := range opened.Entries(r.Context()) {
		var content []byte
		if err == nil && e.Mode.IsRegular() {
			content, err = io.ReadAll(io.LimitReader(e.Content, mostRead))
		}
		if err != nil {
			return members, err
		}
		members = append(members, fmt.Sprintf("%s %v %s%s", e.Path, e.Mode, e.Link, content))
	}
	return members, nil
}

func TestAnArchiveThatIsCutAnywhereFails(t *testing.T) {
	r := newReading(t)
	for _, format := range formats {
		whole := sample(t, format)
		if members, err := r.members(whole); err != nil || len(members) != 4 {
			t.Fatalf("%s: %d members, and %v", format, len(members), err)
		}
		step := 1
		if format == model.Tar {
			step = 64
		}
		for length := 0; length < len(whole); length += step {
			if _, err := r.members(whole[:length]); err == nil || !strings.Contains(err.Error(), "make it again") {
				t.Errorf("%s of %d bytes, cut to %d: %v", format, len(whole), length, err)
			}
		}
	}
}

func TestDamageToACompressedTarNeverPassesUnseen(t *testing.T) {
	r := newReading(t)
	for _, format := range []model.ArchiveFormat{model.TarGzip, model.TarZstd} {
		whole := sample(t, format)
		want, _ := r.members(whole)
		for at := range whole {
			damaged := slices.Clone(whole)
			damaged[at] ^= 4
			if got, err := r.members(damaged); err == nil && !slices.Equal(got, want) {
				t.Errorf("%s, changed at byte %d, gives %q", format, at, got)
			}
		}
	}
}

func zipOf(t testing.TB, headers ...zip.FileHeader) []byte {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	for _, h := range headers {
		h.CompressedSize64, h.UncompressedSize64 = uint64(len(h.Comment)), uint64(len(h.Comment))
		to, err := w.CreateRaw(&h)
		must(t, err)
		_, err = io.WriteString(to, h.Comment)
		must(t, err)
	}
	must(t, w.Close())
	return packed.Bytes()
}

func TestWhatCannotBeReadSaysWhy(t *testing.T) {
	plain := sample(t, model.Tar)
	var attributes bytes.Buffer
	must(t, tar.NewWriter(&attributes).WriteHeader(&tar.Header{Name: "f", PAXRecords: map[string]string{"comment": "c"}}))
	r := newReading(t)
	for _, c := range []struct {
		archive []byte
		want    string
	}{
		{slices.Concat(plain, plain), "tar --concatenate"},
		{slices.Concat(sample(t, model.TarGzip), sample(t, model.TarGzip)), "tar --concatenate"},
		{slices.Concat(plain[:512], make([]byte, 1024), plain[1536:]), "damaged"},
		{bytes.Replace(plain, []byte("4096\n4\n"), []byte("4096\n3\n"), 1), "list of holes"},
		{bytes.Repeat(attributes.Bytes()[:1024], 5000), "over 1 MiB"},
		{bytes.Repeat([]byte("text\n"), 200), "no tar"},
		{[]byte("\xfd7zXZ\x00"), "xz"},
		{[]byte("\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00"), "--long"},
		{zipOf(t, zip.FileHeader{Name: "f", Flags: encryptedFlag}), "password"},
		{zipOf(t, zip.FileHeader{Name: "f", Method: 9}), "method 9"},
		{zipOf(t, zip.FileHeader{Name: "f", Comment: "text", CRC32: 1}), "checksum"},
	} {
		if _, err := r.members(c.archive); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q, got %v", c.want, err)
		}
	}
}

func TestZipsOfOtherSystemsGetUsableNamesAndModes(t *testing.T) {
	got, err := newReading(t).members(zipOf(t,
		zip.FileHeader{Name: `windows\`},
		zip.FileHeader{Name: `windows\f`, Comment: "text"},
		zip.FileHeader{Name: `\locked`, ExternalAttrs: 1},
		zip.FileHeader{Name: `mac\name`, CreatorVersion: madeOnMacOS << 8, ExternalAttrs: 0o100750 << 16},
		zip.FileHeader{Name: "modeless", CreatorVersion: madeOnUnix << 8},
	))
	must(t, err)
	want := []string{"windows/ drwxr-xr-x ", "windows/f -rw-r--r-- text", "locked -r--r--r-- ", `mac\name -rwxr-x--- `, "modeless -rw-r--r-- "}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// FuzzRead checks that no input panics, and that a plain tar which we take whole has the members that the library finds.
func FuzzRead(f *testing.F) {
	for _, format := range formats {
		f.Add(sample(f, format))
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		got, err := newReading(t).members(archive)
		if err != nil {
			return
		}
		var want []string
		for members := tar.NewReader(bytes.NewReader(archive)); ; {
			h, err := members.Next()
			if err == io.EOF {
				break
			} else if err != nil {
				return // it is compressed
			}
			e := entryOfTar(h)
			var content []byte
			if e.Mode.IsRegular() {
				content, _ = io.ReadAll(io.LimitReader(members, mostRead)) // an error shows as a difference
			}
			if h.Typeflag != tar.TypeXGlobalHeader && h.Typeflag != typeVolumeLabel {
				want = append(want, fmt.Sprintf("%s %v %s%s", e.Path, e.Mode, e.Link, content))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %.200q, want %.200q", got, want)
		}
	})
}
