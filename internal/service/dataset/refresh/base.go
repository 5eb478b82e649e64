package refresh

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/service/dataset/store"
)

// unpackedAlready is the pack of an extent that an unpacked set has as a file.
const unpackedAlready = math.MaxUint32

// A base says where the newest version has the contents for each key. It holds no pointers, so a large one costs little.
type base struct {
	reader string
	// files are in order of key.
	files   []baseFile
	extents []catalog.Extent
}

type baseFile struct {
	key          catalog.Key
	first, count uint32
}

// loadBase also enters the version's packs in the table. With no version, or a damaged one, all is fetched.
func (r *refresh) loadBase(versions []store.Version) (*base, error) {
	if len(versions) == 0 {
		return new(base), nil
	}
	v := versions[0]
	b, err := r.readBase(v)
	if errors.Is(err, catalog.ErrInvalid) {
		return new(base), nil
	} else if err != nil {
		return nil, fmt.Errorf("read the data set's catalog: %w", err)
	}
	r.packs.inherit(v.Packs)
	slices.SortFunc(b.files, func(x, y baseFile) int { return x.compare(y.key) })
	return b, nil
}

func (r *refresh) readBase(v store.Version) (*base, error) {
	file, err := r.Store.Open(v.CatalogFile())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := catalog.NewReader(file)
	if err != nil {
		return nil, err
	}
	expected := min(v.Files, catalog.MaxEntries)
	b := &base{reader: v.Reader, files: make([]baseFile, 0, expected), extents: make([]catalog.Extent, 0, expected)}
	return b, entries.Each(func(_ int, e *catalog.Entry) error {
		r.meter.Step()
		if e.IsFile() {
			b.files = append(b.files, baseFile{e.Key, uint32(len(b.extents)), uint32(len(e.Extents))})
		}
		for _, x := range e.Extents {
			if r.Unpacked {
				x.Pack = unpackedAlready
			} else if int(x.Pack) >= len(v.Packs) {
				return catalog.ErrInvalid
			}
			b.extents = append(b.extents, x)
		}
		return nil
	})
}

func (f baseFile) compare(key catalog.Key) int { return bytes.Compare(f.key[:], key[:]) }

func (b *base) find(key catalog.Key) ([]catalog.Extent, bool) {
	i, found := slices.BinarySearchFunc(b.files, key, baseFile.compare)
	if !found {
		return nil, false
	}
	f := b.files[i]
	return slices.Clip(b.extents[f.first : f.first+f.count]), true
}
