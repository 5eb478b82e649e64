package mover

import (
	"context"
	"sync"
	"time"
)

const (
	// mostBatches bounds the threads and descriptors of a copy with many helpers.
	mostBatches = 1024
	// splitBytes is the size above which helpers take a file in pieces.
	splitBytes = 16 << 20
	// leastPiece is large beside what a piece costs to open, read ahead and flush.
	leastPiece = 4 << 20
)

// A dispatcher divides the data that cross a network among this host and any
// helpers. Whichever has the most room takes the next file or piece.
type dispatcher struct {
	mu sync.Mutex
	// room wakes the files that wait for a slot, and roomForBatch wakes feed.
	room, roomForBatch sync.Cond
	self               copyHost
	helpers            map[string]*helper
	// batches counts those that are being copied.
	batches int
	stopped bool
}

// A copyHost is this host or a helper, with what it has in flight.
type copyHost struct {
	window
	// helper is nil for this host.
	helper *helper
}

// A slot is a place in a host's window.
type slot struct {
	*copyHost
	dispatcher *dispatcher
	weight     int64
	taken      time.Time
}

func newDispatcher(ctx context.Context) *dispatcher {
	d := &dispatcher{self: copyHost{window: newWindow()}, helpers: map[string]*helper{}}
	d.room.L = &d.mu
	d.roomForBatch.L = &d.mu
	context.AfterFunc(ctx, func() { d.change(func() { d.stopped = true }) })
	return d
}

// change runs do under the lock, and wakes all who wait for room.
func (d *dispatcher) change(do func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	do()
	d.room.Broadcast()
	if d.takesBatch() {
		d.roomForBatch.Signal()
	}
}

// take waits for room on any host, or only on this one.
func (d *dispatcher) take(size int64, onlyHere bool) (slot, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for ; !d.stopped; d.room.Wait() {
		var best *copyHost
		if d.self.admits(size) {
			best = &d.self
		}
		for _, h := range d.helpers {
			usable := !onlyHere && h.available() && h.admits(size)
			if usable && (best == nil || h.load() < best.load()) {
				best = &h.copyHost
			}
		}
		if best != nil {
			return slot{best, d, best.enter(size), time.Now()}, nil
		}
	}
	return slot{}, errStopped
}

func (t slot) end(size int64, succeeded bool) {
	t.dispatcher.change(func() {
		if succeeded {
			t.learn(size, time.Since(t.taken))
		}
		t.leave(t.weight)
	})
}

// run copies one part on the slot's host. If that is a helper and fails, this host takes the part over.
func (d *dispatcher) run(t slot, size int64, there func(*helper) bool, here func() error) (err error) {
	if t.helper != nil {
		done := there(t.helper)
		t.end(size, done)
		if done {
			return nil
		}
		t, err = d.take(size, true)
		if err != nil {
			return err
		}
	}
	err = here()
	t.end(size, err == nil)
	return err
}

// feed starts batches as the windows allow. It starts none to spare, as each file that ends would wake those in vain.
func (d *dispatcher) feed(batches <-chan batch, work func(batch)) {
	for b := range batches {
		d.mu.Lock()
		for !d.takesBatch() {
			d.roomForBatch.Wait()
		}
		d.batches++
		d.mu.Unlock()
		go func() {
			work(b)
			d.change(func() { d.batches-- })
		}()
	}
}

func (d *dispatcher) takesBatch() bool { return d.batches < min(d.fileLimit(), mostBatches) }

func (d *dispatcher) fileLimit() int {
	limit := d.self.fileLimit
	for _, h := range d.helpers {
		limit += h.fileLimit
	}
	return limit
}

func (d *dispatcher) inFlight() int {
	count := d.self.files
	for _, h := range d.helpers {
		count += h.files
	}
	return count
}

// rateOf divides a limit on the rate among the hosts, in proportion to their files in flight.
func (d *dispatcher) rateOf(m *copyHost, limit int64) int64 {
	if limit == 0 {
		return 0
	}
	own := max(m.files, 1) // an idle one may get work at any moment
	return max(limit*int64(own)/int64(d.inFlight()-m.files+own), 1)
}
