package refresh

import (
	"context"
	"runtime"
	"sync"

	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/service/dataset/store"
	"dataaccelerator/internal/transfer/mover"
)

// batchesAtOnce and filesAtOnce are one host's. More files than its cores can serve only slow its client of central storage.
const batchesAtOnce = 4

var filesAtOnce = min(max(8*runtime.NumCPU(), 16), 64)

// A fetcher is one host's means to read pieces, and to store them. It is safe for concurrent use.
type fetcher struct {
	ctx   context.Context
	meter *mover.Meter
	*packer
	// buffers holds one for each batch that may be under way. They are made when they are first needed.
	buffers chan []byte
	reading chan struct{}
}

func newFetcher(ctx context.Context, s store.Store, meter *mover.Meter, verify bool) *fetcher {
	f := &fetcher{
		ctx: ctx, meter: meter, packer: newPacker(s, verify),
		buffers: make(chan []byte, batchesAtOnce), reading: make(chan struct{}, filesAtOnce),
	}
	for range batchesAtOnce {
		f.buffers <- nil
	}
	return f
}

// takeBuffer returns an empty one with room for a batch. It must be sent back to f.buffers.
func (f *fetcher) takeBuffer() []byte {
	if buffer := <-f.buffers; buffer != nil {
		return buffer[:0]
	}
	return make([]byte, 0, pieceBytes)
}

// A placement says where a batch's pieces are stored.
type placement struct {
	Pack   string   `json:"pack,omitempty"`
	Pieces []placed `json:"pieces,omitempty"`
}

// A placed piece has no extents if it is all zeros. Their Pack is not filled in.
type placed struct {
	Done    bool             `json:"done,omitempty"`
	Extents []catalog.Extent `json:"extents,omitempty"`
	// err stays on its host, since the leader repeats what fails elsewhere.
	err error
}

// read reads a batch into a buffer, side by side, each piece starting at a block.
func (f *fetcher) read(top string, pieces []piece, buffer []byte) ([]placed, []byte) {
	results := make([]placed, len(pieces))
	var group sync.WaitGroup
	for i, p := range pieces {
		start := len(buffer)
		buffer = buffer[:start+int(padded(p.length()))]
		data := buffer[start:]
		f.reading <- struct{}{}
		group.Go(func() {
			defer func() { <-f.reading }()
			err := f.meter.Wait(f.ctx, int(p.length()))
			if err == nil {
				clear(data[p.length():])
				err = p.read(top+string(p.Path), data[:p.length()])
			}
			results[i] = placed{Done: err == nil, err: err}
			f.meter.Step()
		})
	}
	group.Wait()
	return results, squeeze(pieces, results, buffer)
}

// squeeze closes the gaps that holes and failed pieces leave in a buffer. It gives the others their extents in what it returns.
func squeeze(pieces []piece, results []placed, buffer []byte) []byte {
	kept, rest := buffer[:0], buffer
	for i, p := range pieces {
		data := rest[:padded(p.length())]
		rest = rest[len(data):]
		if !results[i].Done {
			continue
		}
		results[i].Extents = p.extents(data)
		for j, x := range results[i].Extents {
			results[i].Extents[j].At = uint32(len(kept) / catalog.BlockSize)
			kept = append(kept, data[int64(x.At)*catalog.BlockSize:][:x.Length()]...)
		}
	}
	return kept
}

// place appends what squeeze has returned to a pack.
func (f *fetcher) place(results []placed, data []byte) (placement, error) {
	pack, at, err := f.append(data)
	if err != nil {
		return placement{}, err
	}
	f.meter.Step()
	for _, r := range results {
		for j := range r.Extents {
			r.Extents[j].At += at
		}
	}
	return placement{pack, results}, nil
}
