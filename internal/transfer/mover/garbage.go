package mover

import (
	"runtime/debug"
	"sync"
)

// leastGarbage is what may gather between two collections, however small the heap is.
const leastGarbage = 16 << 20

var (
	pacing sync.Mutex
	// ballast counts as heap. It is never touched, so it takes no memory.
	ballast []byte
)

// PaceCollector lets the heap of a process that copies grow by percent between collections, and by leastGarbage.
// A small heap would otherwise be collected every few hundred files.
func PaceCollector(percent int) {
	pacing.Lock()
	defer pacing.Unlock()
	debug.SetGCPercent(percent)
	if ballast == nil {
		ballast = make([]byte, leastGarbage/percent*100)
	}
}
