package refresh

import (
	"fmt"
	"os"
	"slices"
	"sync"

	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/service/dataset/store"
)

const (
	// A pack is small if it has less than this part of a set. Once manySmall are, they are merged.
	smallPart = 256
	manySmall = 8
)

// A packTable numbers the packs that a new version may use. It is safe for concurrent use.
type packTable struct {
	mu  sync.Mutex
	all []store.Pack
	// leaving holds those of the last version that the new one is to do without.
	leaving map[uint32]bool
}

// inherit starts the table with an earlier version's packs, so that its extents stay right.
func (t *packTable) inherit(packs []store.Pack) { t.all = slices.Clone(packs) }

// enter fills in the number of the pack that has some new extents.
func (t *packTable) enter(name string, extents []catalog.Extent) []catalog.Extent {
	if len(extents) == 0 {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	number := slices.IndexFunc(t.all, func(p store.Pack) bool { return p.Name == name })
	if number < 0 {
		number = len(t.all)
		t.all = append(t.all, store.Pack{Name: name})
	}
	for i, x := range extents {
		extents[i].Pack = uint32(number)
		t.all[number].Blocks = max(t.all[number].Blocks, x.At+x.Blocks)
	}
	return extents
}

// countLive notes how much of each pack a tree uses.
func (t *packTable) countLive(in *tree) {
	for i := range t.all {
		t.all[i].Live = 0
	}
	for f := range in.firstNames() {
		for _, x := range f.Extents {
			if x.Pack != unpackedAlready {
				t.all[x.Pack].Live += x.Blocks
			}
		}
	}
}

// chooseLeaving picks the packs that are mostly dead, and the small ones if there are many. It returns their live bytes.
func (t *packTable) chooseLeaving(newBytes int64) (moving int64) {
	total := catalog.Blocks(newBytes)
	for _, p := range t.all {
		total += int64(p.Live)
	}
	isSmall := func(p store.Pack) bool { return int64(p.Live) < total/smallPart }
	small := 0
	for _, p := range t.all {
		if isSmall(p) && p.Live > 0 {
			small++
		}
	}
	t.leaving = map[uint32]bool{}
	for i, p := range t.all {
		if p.Live < (p.Blocks+1)/2 || isSmall(p) && small >= manySmall {
			t.leaving[uint32(i)] = true
			moving += int64(p.Live) * catalog.BlockSize
		}
	}
	return moving
}

// chooseMoves returns how many bytes move will copy.
func (r *refresh) chooseMoves(t *tree, newBytes int64) int64 {
	r.packs.countLive(t)
	return r.packs.chooseLeaving(newBytes)
}

// move copies what a tree uses of the packs that are leaving into new ones. Central storage has no part in that.
func (r *refresh) move(t *tree) error {
	m := &move{refresh: r, from: map[uint32]*os.File{}, buffer: r.fetcher.takeBuffer()}
	defer m.close()
	for f := range t.firstNames() {
		for i, x := range f.Extents {
			if !r.packs.leaving[x.Pack] {
				continue
			}
			if err := m.add(f.Extents[i : i+1]); err != nil {
				return fmt.Errorf("repack the data set: %w", err)
			}
		}
	}
	return m.flush()
}

type move struct {
	*refresh
	from   map[uint32]*os.File
	buffer []byte
	// batch holds the extents that are in the buffer. They are the tree's own.
	batch []placed
}

func (m *move) add(one []catalog.Extent) (err error) {
	x := &one[0]
	if len(m.buffer)+int(x.Length()) > pieceBytes {
		if err := m.flush(); err != nil {
			return err
		}
	}
	if m.from[x.Pack] == nil {
		m.from[x.Pack], err = m.Store.Open(m.packs.all[x.Pack].Name)
		if err != nil {
			return err
		}
	}
	start := len(m.buffer)
	m.buffer = append(m.buffer, make([]byte, x.Length())...)
	_, err = m.from[x.Pack].ReadAt(m.buffer[start:], int64(x.At)*catalog.BlockSize)
	x.At = uint32(start / catalog.BlockSize)
	m.batch = append(m.batch, placed{Extents: one})
	m.meter.Step()
	return err
}

func (m *move) flush() error {
	p, err := m.place(m.batch, m.buffer)
	for _, moved := range p.Pieces {
		m.packs.enter(p.Pack, moved.Extents)
	}
	m.batch, m.buffer = nil, m.buffer[:0]
	if err != nil {
		return err
	}
	return m.ctx.Err()
}

func (m *move) close() {
	m.fetcher.buffers <- m.buffer
	for _, file := range m.from {
		file.Close()
	}
}
