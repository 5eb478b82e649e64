package mover

import (
	"runtime"
	"runtime/debug"
	"sync"
)

const (
	// leastProcessors is about how many threads of a copy wait in system calls at once.
	leastProcessors = 64
	// leastGarbage is what may gather between two collections, however small the heap is.
	leastGarbage = 16 << 20
)

var (
	tuned sync.Once
	// ballast counts as heap. It is never touched, so it takes no memory.
	ballast []byte
)

// TuneProcess suits Go's runtime to a process that is there to copy, and whose heap
// may grow by garbagePercent between collections. Only the first call counts.
func TuneProcess(garbagePercent int) {
	tuned.Do(func() {
		// With no processor to spare, the runtime takes that of each thread that waits
		// in a system call, and wakes another thread for it. That costs more than many calls do.
		runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), leastProcessors))
		debug.SetGCPercent(garbagePercent)
		ballast = make([]byte, leastGarbage/garbagePercent*100)
		runtime.KeepAlive(ballast)
	})
}
