package store_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/service/dataset/datasettest"
	"dataaccelerator/internal/service/dataset/store"
	"dataaccelerator/test/fixture"
)

var must = datasettest.Must

const released = "1-b74xwn3u"

func TestTheManifestOfFormat1OpensWhole(t *testing.T) {
	fixture.Check(t, "v1/dataset/"+released+".json", "dataset/"+released+".json", func(top string) (any, error) {
		v, err := store.ReadVersion(store.Path(top, false), released)
		if _, sweepErr := (store.Directory{Top: top, Attempt: 2}).Sweep(); (sweepErr == nil) != (err == nil) {
			t.Errorf("reading gave %v, and a sweep %v", err, sweepErr)
		}
		return v, err
	})
}

func TestAVersionOfFormat1OpensWhole(t *testing.T) {
	d := store.Directory{Top: t.TempDir(), Attempt: 2}
	must(t, os.CopyFS(d.Top, os.DirFS("testdata/v1")))
	held, err := d.Sweep()
	if err != nil || len(held.Versions) != 1 {
		t.Fatalf("it holds %+v: %v", held, err)
	}
	dir, v := store.Path(d.Top, false), held.Versions[0]
	packs, closePacks, err := store.OpenPacks(dir, v)
	must(t, err)
	defer closePacks()
	var got []string
	must(t, store.ReadCatalog(dir, v, func(r *catalog.Reader) error {
		return r.Each(func(parent int, e *catalog.Entry) error {
			start := make([]byte, min(e.Size, 5))
			err := e.ReadAt(start, 0, packs)
			got = append(got, fmt.Sprintf("%d/%s %o %d.%d %d %q%s, names %d", parent, e.Name, e.Mode, e.Seconds, e.Nanoseconds, e.Size, start, e.Link, e.Names))
			return err
		})
	}))
	want := []string{
		`0/b 100640 1700000000.500000000 5 "hello", names 2`,
		`0/d 40755 1700000000.500000000 0 "", names 0`,
		`0/hole 100644 1700000000.500000000 1048576 "\x00\x00\x00\x00\x00", names 0`,
		`0/link 120777 1700000000.500000000 0 ""d/a, names 0`,
		`1/a 100640 1700000000.500000000 5 "hello", names 2`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestNoNameLeadsOutOfAStore(t *testing.T) {
	d := store.Directory{Top: "testdata/v1"}
	for _, name := range []string{"../dataset/" + released + ".json", "/etc/passwd", "", ".", released + ".json/"} {
		if file, err := d.Open(name); err == nil {
			file.Close()
			t.Errorf("%q was opened", name)
		}
	}
}
