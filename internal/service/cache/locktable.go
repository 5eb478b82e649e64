package cache

import (
	"hash/maphash"
	"slices"
	"sync"
	"time"
)

const (
	// A request leaves the queue once the one that it waits for is firstTolerance old. The tolerance
	// doubles with each return, up to longestTolerance, so that a stream of slow calls does not starve it.
	firstTolerance   = 250 * time.Millisecond
	longestTolerance = 16 * time.Second
)

type lockMode bool

const (
	shared    lockMode = false
	exclusive lockMode = true
)

// A lockKey is one lock, in one mode. Exactly one of its other fields names the thing that is locked.
type lockKey struct {
	mode lockMode
	path string
	// inode and entries are central inode numbers: of a file, and of a directory whose entries are meant.
	inode, entries uint64
}

func (k lockKey) in(mode lockMode) lockKey {
	k.mode = mode
	return k
}

// A lockTable grants sets of readers-writer locks, each set as a whole, so that they need no order among themselves.
//
// Requests that conflict are granted in the order of their arrival. But a queue would let one hung call stop
// everything: a request that waits for it would hold up later ones that need only its other locks. So a request that
// waits for a slow one leaves the queue until that has ended. The zero value is ready for use.
type lockTable struct {
	mu sync.Mutex
	// requests holds those that are granted or queued.
	requests map[lockKey][]*lockRequest
	// releases counts the releases of exclusive locks. lastRelease holds that count by the hash of the key.
	releases    uint64
	lastRelease [1024]uint64
}

type lockRequest struct {
	keys    []lockKey
	arrived time.Time
	// granted is guarded by the table's mu.
	granted bool
	// left is closed when the request is released, or leaves the queue.
	left chan struct{}
}

var lockSeed = maphash.MakeSeed()

func (t *lockTable) lastReleaseOf(key lockKey) *uint64 {
	return &t.lastRelease[maphash.Comparable(lockSeed, key.in(exclusive))%uint64(len(t.lastRelease))]
}

// mark returns the present moment, for acquire.
func (t *lockTable) mark() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.releases
}

// acquire returns once the keys are held. It reports undisturbed only if it did not wait, and
// nobody has held any of them exclusively since the mark. What was read after the mark then still holds.
func (t *lockTable) acquire(keys []lockKey, mark uint64) (r *lockRequest, undisturbed bool) {
	undisturbed = true
	for tolerance := firstTolerance; ; tolerance = min(2*tolerance, longestTolerance) {
		var ahead []*lockRequest
		r, ahead = t.enqueue(keys)
		undisturbed = undisturbed && len(ahead) == 0
		slow := awaitAll(ahead, tolerance)
		if slow == nil {
			break
		}
		t.release(r)
		<-slow.left
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	r.granted = true
	changed := slices.ContainsFunc(keys, func(key lockKey) bool { return *t.lastReleaseOf(key) > mark })
	return r, undisturbed && !changed
}

// enqueue adds a request, and returns with it the earlier ones that conflict with it.
func (t *lockTable) enqueue(keys []lockKey) (r *lockRequest, ahead []*lockRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		ahead = append(ahead, t.requests[key.in(exclusive)]...)
		if key.mode == exclusive {
			ahead = append(ahead, t.requests[key.in(shared)]...)
		}
	}
	if t.requests == nil {
		t.requests = map[lockKey][]*lockRequest{}
	}
	r = &lockRequest{keys: keys, arrived: time.Now(), left: make(chan struct{})}
	for _, key := range keys {
		t.requests[key] = append(t.requests[key], r)
	}
	return r, ahead
}

// awaitAll returns nil once all the requests have left, or else the first that is still there at the age of tolerance.
func awaitAll(requests []*lockRequest, tolerance time.Duration) (slow *lockRequest) {
	slices.SortFunc(requests, func(a, b *lockRequest) int { return a.arrived.Compare(b.arrived) })
	for _, r := range requests {
		select {
		case <-r.left:
			continue
		default:
		}
		select {
		case <-r.left:
		case <-time.After(tolerance - time.Since(r.arrived)):
			return r
		}
	}
	return nil
}

func (t *lockTable) release(r *lockRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range r.keys {
		t.requests[key] = slices.DeleteFunc(t.requests[key], func(other *lockRequest) bool { return other == r })
		if len(t.requests[key]) == 0 {
			delete(t.requests, key)
		}
		if key.mode == exclusive && r.granted {
			t.releases++
			*t.lastReleaseOf(key) = t.releases
		}
	}
	close(r.left)
}

// awaitWriter returns once whoever now holds a key exclusively has released it. It takes no place in the queue.
func (t *lockTable) awaitWriter(key lockKey) {
	var writer *lockRequest
	t.mu.Lock()
	for _, r := range t.requests[key.in(exclusive)] {
		if r.granted {
			writer = r
		}
	}
	t.mu.Unlock()
	if writer != nil {
		<-writer.left
	}
}
