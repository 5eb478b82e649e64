package cache

import (
	"math/rand/v2"
	"sync"
	"syscall"
)

// An inodeTable keeps the number that the job sees for a file, although each write-back gives the file a new inode.
// Programs compare those numbers, and locks go by them. Most files are not in the table, and show their own.
type inodeTable struct {
	mu    sync.Mutex
	shown map[uint64]uint64
	// unlogged holds the entries that the log lacks.
	unlogged map[uint64]uint64
}

func (t *inodeTable) of(central uint64) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if shown, ok := t.shown[central]; ok {
		return shown
	}
	return central
}

func (t *inodeTable) set(central, shown uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unlogged == nil {
		t.unlogged = map[uint64]uint64{}
	}
	t.unlogged[central] = shown
	assign(t.shown, central, shown)
}

func assign(shown map[uint64]uint64, central, number uint64) {
	shown[central] = number
	if central == number {
		delete(shown, central)
	}
}

// swap exchanges two numbers. So a file that reuses the replaced inode does not share a number with the replacement.
func (t *inodeTable) swap(a, b uint64) {
	first, second := t.of(a), t.of(b)
	t.set(a, second)
	t.set(b, first)
}

// retire leaves an inode's number to a deleted file that is still open. The inode's next file gets another.
func (t *inodeTable) retire(central uint64) { t.set(central, 1<<62|rand.Uint64()>>2) }

func (t *inodeTable) takeUnlogged() map[uint64]uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	unlogged := t.unlogged
	t.unlogged = nil
	return unlogged
}

// centralInode keeps apart the files of file systems that are mounted below the directory.
func (s *Server) centralInode(st *syscall.Stat_t) uint64 { return st.Ino ^ (st.Dev^s.device)<<40 }

// inodeOf returns the number that the job sees. The caller holds the inode since it took st.
func (s *Server) inodeOf(st *syscall.Stat_t) uint64 { return s.inodes.of(s.centralInode(st)) }
