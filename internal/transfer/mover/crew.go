package mover

import (
	"context"
	"sync"
	"time"
)

const (
	// mostBatches bounds the threads and descriptors of a large crew.
	mostBatches = 1024
	// splitBytes is the size above which helpers take a file in pieces.
	splitBytes = 16 << 20
	// leastPiece is large beside what a piece costs to open, read ahead and flush.
	leastPiece = 4 << 20
)

// A crew is the hosts that move a copy's data across a network: this one, and
// any helpers. Whichever has the most room takes the next file or piece.
type crew struct {
	mu      sync.Mutex
	room    sync.Cond
	self    member
	helpers map[string]*helper
	// batches counts those that are being copied.
	batches int
	stopped bool
}

type member struct {
	window
	// helper is nil for this host.
	helper *helper
}

// A ticket is a place in a member's window.
type ticket struct {
	*member
	crew   *crew
	weight int64
	taken  time.Time
}

func newCrew(ctx context.Context) *crew {
	cr := &crew{self: member{window: newWindow()}, helpers: map[string]*helper{}}
	cr.room.L = &cr.mu
	context.AfterFunc(ctx, func() { cr.change(func() { cr.stopped = true }) })
	return cr
}

func (cr *crew) change(do func()) {
	cr.mu.Lock()
	defer cr.mu.Unlock()
	do()
	cr.room.Broadcast()
}

// take waits for room on any host, or only on this one.
func (cr *crew) take(size int64, onlyHere bool) (ticket, error) {
	cr.mu.Lock()
	defer cr.mu.Unlock()
	for ; !cr.stopped; cr.room.Wait() {
		var best *member
		if cr.self.admits(size) {
			best = &cr.self
		}
		for _, h := range cr.helpers {
			if !onlyHere && h.available() && h.admits(size) && (best == nil || h.load() < best.load()) {
				best = &h.member
			}
		}
		if best != nil {
			return ticket{best, cr, best.enter(size), time.Now()}, nil
		}
	}
	return ticket{}, errStopped
}

func (t ticket) end(size int64, succeeded bool) {
	t.crew.change(func() {
		if succeeded {
			t.learn(size, time.Since(t.taken))
		}
		t.leave(t.weight)
	})
}

// run has the crew do one thing: there, on a helper, or otherwise here.
func (cr *crew) run(t ticket, size int64, there func(*helper) bool, here func() error) (err error) {
	if t.helper != nil {
		done := there(t.helper)
		t.end(size, done)
		if done {
			return nil
		}
		t, err = cr.take(size, true)
		if err != nil {
			return err
		}
	}
	err = here()
	t.end(size, err == nil)
	return err
}

// feed starts batches as the windows allow, with some to spare for those that are opening their directories.
func (cr *crew) feed(batches <-chan batch, work func(batch)) {
	for b := range batches {
		cr.mu.Lock()
		for cr.batches >= min(cr.fileLimit()*5/4, mostBatches) {
			cr.room.Wait()
		}
		cr.batches++
		cr.mu.Unlock()
		go func() {
			work(b)
			cr.change(func() { cr.batches-- })
		}()
	}
}

func (cr *crew) fileLimit() int {
	limit := cr.self.fileLimit
	for _, h := range cr.helpers {
		limit += h.fileLimit
	}
	return limit
}

func (cr *crew) inFlight() int {
	count := cr.self.files
	for _, h := range cr.helpers {
		count += h.files
	}
	return count
}

// rateOf returns a member's part of a limit on bandwidth, by its part of the work.
func (cr *crew) rateOf(m *member, limit int64) int64 {
	if limit == 0 {
		return 0
	}
	own := max(m.files, 1) // an idle one may get work at any moment
	return max(limit*int64(own)/int64(cr.inFlight()-m.files+own), 1)
}
