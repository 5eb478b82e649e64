package refresh

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/catalog"
)

// What the catalog and the index take, at most, beside names and links.
const (
	entryCost     = 192
	directoryCost = 2 * catalog.BlockSize
	sparseCost    = 32 * holesInFile
)

func costOf(e *catalog.Entry) int64 {
	cost := int64(entryCost + 2*len(e.Name) + 3*len(e.Link))
	if e.IsDir() {
		cost += directoryCost
	}
	return cost
}

// withMargin allows for the file system's own needs, and for work that is done twice.
func withMargin(bytes int64) model.Size { return model.Size(bytes + bytes/50 + 16*catalog.BlockSize) }

// reserveFor waits until the volume can take a new version.
func (r *refresh) reserveFor(t *tree, newBytes, moving int64, sparse int) error {
	index := int64(sparse) * sparseCost
	for _, d := range t.directories {
		for i := range d.entries {
			index += costOf(&d.entries[i])
		}
	}
	var kept int64
	for f := range t.firstNames() {
		for _, x := range f.Extents {
			kept += x.Length()
		}
	}
	return r.reserve(model.RoomNeed{
		Least:  withMargin(r.stored + r.footprint(newBytes) + moving + index),
		Afresh: withMargin(r.footprint(kept+newBytes) + index),
	})
}

// footprint is the room for new contents. Those of an unpacked set are in packs first.
func (r *refresh) footprint(bytes int64) int64 {
	if r.Unpacked {
		return 2 * bytes
	}
	return bytes
}

// reserve waits for room. The controller ends a refresh whose need can never be met.
func (r *refresh) reserve(need model.RoomNeed) error {
	if r.Room() >= need.Least {
		return nil
	}
	r.need.Store(&need)
	defer r.need.Store(nil)
	for r.Room() < need.Least && r.ctx.Err() == nil {
		r.meter.Step()
		wait.Sleep(r.ctx, 10*time.Millisecond)
	}
	// On Lustre and BeeGFS, a file stays on the drives that there were when it was made.
	r.fetcher.close()
	return context.Cause(r.ctx)
}

// mostOverflows ends the growth of a volume that is full for another reason, as a directory pool's may be.
const mostOverflows = 3

type overflows struct {
	sync.Mutex
	count int
}

// place is fetcher.place on the leader, which can ask for more room than it had expected to need.
func (r *refresh) place(results []placed, data []byte) (placement, error) {
	for {
		room := r.Room()
		p, err := r.fetcher.place(results, data)
		if !errors.Is(err, unix.ENOSPC) || !r.growBeyond(room) {
			return p, err
		}
	}
}

func (r *refresh) growBeyond(room model.Size) bool {
	r.overflows.Lock()
	defer r.overflows.Unlock()
	if r.Room() > room {
		return true
	}
	r.overflows.count++
	more := room + max(room/4, pieceBytes)
	return r.overflows.count <= mostOverflows && r.reserve(model.RoomNeed{Least: more, Afresh: more}) == nil
}
