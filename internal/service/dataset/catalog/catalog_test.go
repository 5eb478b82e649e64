package catalog_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/service/dataset/erofs"
)

var top = catalog.Entry{Mode: unix.S_IFDIR | 0o755, Seconds: -5}

func sample() [][]catalog.Entry {
	file := catalog.Entry{
		Name: "a", Mode: unix.S_IFREG | 0o640, GID: 7, Size: 5*catalog.BlockSize - 1, Key: catalog.Key{1}, Shared: 1, Names: 2, Nanoseconds: 9,
		Extents: []catalog.Extent{{Start: 0, Blocks: 1, At: 3}, {Start: 3, Blocks: 2, Pack: 1}},
	}
	return [][]catalog.Entry{{file, {Name: "d", Mode: unix.S_IFDIR}, {Name: "l", Mode: unix.S_IFLNK, Link: "d/a"}}, {file}}
}

func encode(t testing.TB, top catalog.Entry, directories [][]catalog.Entry) []byte {
	var data bytes.Buffer
	if err := catalog.Write(&data, top, directories); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

func decode(data []byte) (catalog.Entry, [][]catalog.Entry, error) {
	r, err := catalog.NewReader(bytes.NewReader(data))
	if err != nil {
		return catalog.Entry{}, nil, err
	}
	lists := map[int][]catalog.Entry{}
	err = r.Each(func(directory int, e *catalog.Entry) error {
		lists[directory] = append(lists[directory], *e)
		return nil
	})
	var directories [][]catalog.Entry
	for i := 0; i < r.Directories && err == nil; i++ {
		directories = append(directories, lists[i])
	}
	return r.Top, directories, err
}

// nowhere takes an index, and keeps none of it.
type nowhere struct{}

func (nowhere) WriteAt(b []byte, _ int64) (int, error) { return len(b), nil }

func index(data []byte) error {
	r, err := catalog.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return erofs.Write(nowhere{}, r, []uint32{4, 2}, 0)
}

func TestOnlyAWholeCatalogIsRead(t *testing.T) {
	data := encode(t, top, sample())
	_, got, err := decode(data)
	if diff := cmp.Diff(sample(), got); diff != "" || errors.Join(err, index(data)) != nil {
		t.Fatalf("%v, %v: %s", err, index(data), diff)
	}
	for length := range data {
		if err := index(data[:length]); !errors.Is(err, catalog.ErrInvalid) {
			t.Errorf("%d of %d bytes gave %v", length, len(data), err)
		}
	}
	if err := index(append(data, 0)); !errors.Is(err, catalog.ErrInvalid) {
		t.Errorf("a byte too many gave %v", err)
	}
}

func TestNoIndexIsBuiltOfWhatIsNoTree(t *testing.T) {
	for name, spoil := range map[string]func(entries []catalog.Entry){
		"a slash":               func(e []catalog.Entry) { e[0].Name = "a/b" },
		"the parent":            func(e []catalog.Entry) { e[0].Name = ".." },
		"a long name":           func(e []catalog.Entry) { e[0].Name = strings.Repeat("a", 256) },
		"a name twice":          func(e []catalog.Entry) { e[0].Name = "d" },
		"a device":              func(e []catalog.Entry) { e[2].Mode = unix.S_IFBLK },
		"an empty link":         func(e []catalog.Entry) { e[2].Link = "" },
		"a list without a name": func(e []catalog.Entry) { e[1] = catalog.Entry{Name: "d", Mode: unix.S_IFREG} },
		"a name without a list": func(e []catalog.Entry) { e[2].Mode = unix.S_IFDIR },
		"a link to no file":     func(e []catalog.Entry) { e[0].Shared = 2 },
		"extents that overlap":  func(e []catalog.Entry) { e[0].Extents[0].Blocks = 4 },
		"beyond the file":       func(e []catalog.Entry) { e[0].Size = catalog.BlockSize * 4 },
		"beyond the pack":       func(e []catalog.Entry) { e[0].Extents[0].At = 4 },
		"another pack":          func(e []catalog.Entry) { e[0].Extents[0].Pack = 2 },
		"a vast index":          func(e []catalog.Entry) { e[0].Size = catalog.MaxFileSize },
	} {
		directories := sample()
		spoil(directories[0])
		if err := index(encode(t, top, directories)); !errors.Is(err, catalog.ErrInvalid) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func FuzzCatalog(f *testing.F) {
	f.Add(encode(f, top, sample()))
	f.Fuzz(func(t *testing.T, data []byte) {
		indexErr := index(data)
		top, directories, err := decode(data)
		if indexErr != nil && !errors.Is(indexErr, catalog.ErrInvalid) || indexErr == nil && err != nil {
			t.Fatalf("reading gave %v, and indexing %v", err, indexErr)
		}
		if err != nil {
			return
		}
		if _, again, err := decode(encode(t, top, directories)); err != nil || !cmp.Equal(directories, again) {
			t.Fatalf("it does not read back: %v", err)
		}
	})
}
