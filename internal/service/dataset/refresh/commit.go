package refresh

import (
	"fmt"
	"io"
	"os"

	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/service/dataset/store"
	"dataaccelerator/internal/transfer/mover"
)

// commit makes a version of a tree whose contents are all in packs, and then has the store drop what that outdates.
func (r *refresh) commit(t *tree, source string) (store.Version, error) {
	if err := r.failure(); err != nil {
		return store.Version{}, err
	}
	r.fetcher.close()
	v := store.Version{Source: source, Reader: r.Reader, Packs: r.packs.keepLive(t)}
	for f := range t.firstNames() {
		v.Files++
		v.Bytes += f.Size
	}
	from, to, err := os.Pipe()
	if err != nil {
		return v, err
	}
	defer from.Close()
	directories := make([][]catalog.Entry, len(t.directories))
	for i, d := range t.directories {
		directories[i] = d.entries
	}
	go func() {
		defer to.Close()
		_ = catalog.Write(stepper{to, &r.meter}, t.top, directories) // the store refuses one that is cut short
	}()
	v, err = r.Store.Commit(v, from)
	if err == nil {
		_, err = r.Store.Sweep()
	}
	if err != nil {
		return v, fmt.Errorf("finish the data set: %w", err)
	}
	return v, nil
}

// keepLive returns the packs that a tree uses, and numbers its extents by that list.
func (t *packTable) keepLive(in *tree) (live []store.Pack) {
	t.countLive(in)
	numbers := make([]uint32, len(t.all))
	for i, p := range t.all {
		numbers[i] = uint32(len(live))
		if p.Live > 0 {
			live = append(live, p)
		}
	}
	for f := range in.firstNames() { // later names have the same extents, and not copies
		for i, x := range f.Extents {
			if x.Pack != unpackedAlready {
				f.Extents[i].Pack = numbers[x.Pack]
			}
		}
	}
	return live
}

// A stepper counts each write as progress.
type stepper struct {
	io.Writer
	meter *mover.Meter
}

func (s stepper) Write(b []byte) (int, error) {
	s.meter.Step()
	return s.Writer.Write(b)
}
