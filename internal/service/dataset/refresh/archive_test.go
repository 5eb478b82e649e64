package refresh_test

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/datasettest"
	"dataaccelerator/internal/service/dataset/refresh"
)

func pack(t *testing.T, tree, archive string) {
	t.Helper()
	if output, err := exec.Command("tar", "--format=posix", "--sparse", "-caf", archive, "-C", tree, ".").CombinedOutput(); err != nil {
		t.Fatalf("tar: %v: %s", err, output)
	}
}

func TestATarIsASource(t *testing.T) {
	need.Program(t, "zstd", "zstd")
	tree := datasettest.Sample(t)
	must(t, os.Chmod(tree+"/a/b", 0o750|fs.ModeSticky)) // an archive's setgid bits are dropped, as tar drops them
	for _, name := range []string{"x.tar", "x.tgz", "x.tar.zst"} {
		t.Run(name, func(t *testing.T) {
			s := newSet(t, filepath.Join(t.TempDir(), name))
			pack(t, tree, s.source)
			first := s.refresh()
			equal(t, describe(t, tree), s.read(first.Dataset.Name))
			s.fsck(first.Dataset.Name)
			if v := first.Dataset; v.Files != sampleFiles || v.Stored > v.Bytes-datasettest.SparseSize+2*model.MiB {
				t.Errorf("the version is %+v", v)
			}
			if again := s.refresh(); again.Files != 0 || again.Dataset.Name != first.Dataset.Name {
				t.Errorf("an unchanged archive gave %+v", again)
			}
			guests := s.refresh(func(o *refresh.Options) { o.Reader = "guest" })
			equal(t, describe(t, tree), s.read(guests.Dataset.Name))
			if guests.Files != 0 {
				t.Errorf("%d files were fetched for a guest", guests.Files)
			}
		})
	}
}

func TestVersionsOfATarShareTheirData(t *testing.T) {
	tree := many(t, 50, 20_000)
	s := newSet(t, filepath.Join(t.TempDir(), "x.tar"))
	pack(t, tree, s.source)
	s.InUse = []string{s.refresh().Dataset.Name}
	before := s.stored()
	rewrite(t, filepath.Join(tree, nameOf(3)), 99)
	pack(t, tree, s.source)
	equal(t, describe(t, tree), s.read(s.refresh().Dataset.Name))
	if added := s.stored() - before; added > before/10 {
		t.Errorf("the second version added %d bytes to %d", added, before)
	}
}

// tarOf gives each regular member its Uname for contents.
func tarOf(t testing.TB, members ...tar.Header) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, h := range members {
		h.Mode, h.Size = 0o644, int64(len(h.Uname))
		must(t, w.WriteHeader(&h))
		_, err := w.Write([]byte(h.Uname))
		must(t, err)
	}
	must(t, w.Close())
	return data.Bytes()
}

func TestTheLastMemberOfANameWins(t *testing.T) {
	s := newSet(t, filepath.Join(t.TempDir(), "x.tar"))
	write(t, s.source, tarOf(t,
		tar.Header{Name: "/implied/a", Uname: "first"}, tar.Header{Name: "b", Typeflag: tar.TypeLink, Linkname: "implied/a"},
		tar.Header{Name: "./implied//a", Uname: "the second"}))
	tree := s.read(s.refresh().Dataset.Name)
	if a, b := tree["implied/a"], tree["b"]; !strings.HasPrefix(a.Contents, "10 bytes") || !strings.HasPrefix(b.Contents, "5 bytes") || len(tree) != 4 {
		t.Errorf("the tree is %+v", tree)
	}
}

func TestABadTarMakesNoVersion(t *testing.T) {
	s := newSet(t, filepath.Join(t.TempDir(), "x.tar"))
	link := tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "/etc"}
	for want, data := range map[string][]byte{
		"leads out":           tarOf(t, tar.Header{Name: "a/../../b"}),
		"which is no dir":     tarOf(t, link, tar.Header{Name: "l/passwd"}),
		"no earlier file":     tarOf(t, link, tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: "l/passwd"}),
		"both a directory":    tarOf(t, tar.Header{Name: "d/a"}, tar.Header{Name: "d"}),
		"no file can have":    tarOf(t, tar.Header{Name: strings.Repeat("n", 256)}),
		"cut short":           tarOf(t, tar.Header{Name: "a", Uname: "contents"})[:515],
		"no symbolic link ca": tarOf(t, tar.Header{Name: "l", Typeflag: tar.TypeSymlink}),
	} {
		write(t, s.source, data)
		if transfer, err := s.try(t.Context()); err == nil || !strings.Contains(err.Error(), want) || transfer.Dataset != nil {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
