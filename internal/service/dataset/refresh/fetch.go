package refresh

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/service/dataset/catalog"
)

const (
	// A fetch calls for help, which costs each helper a mount, if it has this much to do.
	helpBytes  = 2 * pieceBytes
	helpPieces = 2000
	// leastPatience is how long a helper may keep a batch. The leader's own slowest batch raises that.
	leastPatience = 10 * time.Second
)

// A fetch hands out batches of pieces, to this host and to its helpers.
type fetch struct {
	*walk

	mu sync.Mutex
	// fresh pieces are for any host. Those that a helper has not done are returned, for this one.
	fresh, returned []span
	loans           map[int]loan
	lastLoan        int
	// barred holds the helpers that have let the leader down, and helpers all that have answered.
	barred, helpers map[string]bool
	patience        time.Duration
	changed         map[*catalog.Entry]file
}

// A loan is a batch that a helper has. Once the leader has taken it back, the helper's work on it is dead data.
type loan struct {
	spans []span
	host  string
	since time.Time
}

// fetch gives files their extents, and returns those that have changed since they were examined.
func (w *walk) fetch(files []file, spans []span, withHelp bool) (changed []file, _ error) {
	f := &fetch{
		walk: w, fresh: spans, patience: leastPatience,
		loans: map[int]loan{}, barred: map[string]bool{}, helpers: map[string]bool{}, changed: map[*catalog.Entry]file{},
	}
	for _, file := range files {
		w.meter.Found(file.Size)
		w.meter.Moved(0, file.Size) // what is no span is a hole, and the rest is taken off again below
	}
	for _, s := range spans {
		w.meter.Moved(0, -s.length())
	}
	group, ctx := errgroup.WithContext(w.ctx)
	for range batchesAtOnce {
		group.Go(func() error { return f.work(ctx) })
	}
	worthIt := len(spans) >= helpPieces || bytesOf(spans) >= helpBytes
	var leading sync.WaitGroup
	if withHelp && worthIt && w.Peers != nil && w.Peers.Helpers > 0 {
		leading.Go(func() { f.lead(ctx) })
	}
	err := group.Wait()
	leading.Wait()
	w.hosts.Store(1)
	for _, file := range files {
		slices.SortFunc(file.Extents, func(a, b catalog.Extent) int { return cmp.Compare(a.Start, b.Start) })
	}
	for _, file := range f.changed {
		w.meter.Moved(-1, -file.Size)
	}
	return slices.Collect(maps.Values(f.changed)), cmp.Or(err, w.failure())
}

// work does batches on this host until none is left anywhere.
func (f *fetch) work(ctx context.Context) error {
	for ctx.Err() == nil {
		spans, more := f.take()
		if !more {
			break
		}
		if spans == nil {
			f.meter.Step() // waiting for a helper is no stall
			wait.Sleep(ctx, 5*time.Millisecond)
			continue
		}
		began := time.Now()
		buffer := f.fetcher.takeBuffer()
		p, err := f.place(f.fetcher.read(f.top, f.piecesOf(spans), buffer))
		f.fetcher.buffers <- buffer
		if err != nil {
			return err
		}
		f.mu.Lock()
		f.patience = max(f.patience, 4*time.Since(began))
		for i, s := range spans {
			f.record(s, p.Pack, p.Pieces[i])
		}
		f.mu.Unlock()
	}
	return nil
}

// take returns a batch for this host. With none, it reports whether a helper may yet fail one.
func (f *fetch) take() (_ []span, more bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, l := range f.loans {
		if time.Since(l.since) > f.patience {
			f.returned = append(f.returned, l.spans...)
			f.barred[l.host] = true
			delete(f.loans, id)
		}
	}
	for _, from := range []*[]span{&f.returned, &f.fresh} {
		if len(*from) > 0 {
			return cutBatch(from), true
		}
	}
	return nil, len(f.loans) > 0
}

func cutBatch(from *[]span) []span {
	all, count := *from, 0
	for size := int64(0); count < min(len(all), batchPieces); count++ {
		size += padded(all[count].length())
		if size > pieceBytes {
			break
		}
	}
	*from = all[count:]
	return all[:count:count]
}

func (f *fetch) piecesOf(spans []span) []piece {
	pieces := make([]piece, len(spans))
	for i, s := range spans {
		pieces[i] = piece{Path: []byte(strings.TrimPrefix(s.path(), f.top)), Key: s.Key[:], Size: s.Size, Offset: s.offset, Sparse: f.sparse[s.Entry]}
	}
	return pieces
}

// record takes the last word on a piece. It needs the lock.
func (f *fetch) record(s span, pack string, p placed) {
	switch {
	case p.Done:
		s.Extents = append(s.Extents, f.packs.enter(pack, p.Extents)...)
	case errors.Is(p.err, errChanged):
		f.changed[s.Entry] = s.file
	case f.ctx.Err() != nil:
		return
	default:
		if s.offset == 0 || f.meter.Err() == nil {
			f.meter.Fail(s.path(), p.err)
		}
		// No version can come of this, so the user hears of it at once.
		f.fresh = nil
		return
	}
	if s.offset == 0 {
		f.meter.Moved(1, 0)
	}
	f.meter.Moved(0, s.length())
}
