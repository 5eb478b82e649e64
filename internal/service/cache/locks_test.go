package cache

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/need"
)

// startAcquire asks for keys in the background. The result is nil until they are granted.
func startAcquire(table *lockTable, keys ...lockKey) *atomic.Pointer[lockRequest] {
	held := new(atomic.Pointer[lockRequest])
	go func() {
		r, _ := table.acquire(keys, 0)
		held.Store(r)
	}()
	synctest.Wait()
	return held
}

var keyA, keyB = lockKey{path: "a"}, lockKey{inode: 2}

func TestARequestThatWaitsForAHungOneHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table lockTable
		hung := startAcquire(&table, keyA)
		writer := startAcquire(&table, keyA.in(exclusive), keyB.in(exclusive))
		reader := startAcquire(&table, keyA, keyB)
		if writer.Load() != nil || reader.Load() != nil {
			t.Fatal("a request has jumped the queue")
		}
		time.Sleep(firstTolerance)
		synctest.Wait()
		if writer.Load() != nil || reader.Load() == nil {
			t.Fatalf("behind a hung call, the writer has %v and the reader %v", writer.Load(), reader.Load())
		}
		table.release(hung.Load())
		synctest.Wait()
		if writer.Load() != nil {
			t.Fatal("the writer has the reader's locks")
		}
		table.release(reader.Load())
		synctest.Wait()
		table.release(writer.Load())
		if len(table.requests) > 0 {
			t.Errorf("the table keeps %v", table.requests)
		}
	})
}

func TestSlowReadersDoNotStarveAWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table lockTable
		var readers sync.WaitGroup
		const rounds, call = 20, 2 * time.Second
		for range 4 {
			readers.Go(func() {
				for range rounds {
					r, _ := table.acquire([]lockKey{keyA}, 0)
					time.Sleep(call)
					table.release(r)
				}
			})
			time.Sleep(call / 4) // so that some reader always holds it
		}
		began := time.Now()
		r, _ := table.acquire([]lockKey{keyA.in(exclusive)}, 0)
		table.release(r)
		if waited := time.Since(began); waited > 5*call {
			t.Errorf("the writer waited for %v", waited)
		}
		readers.Wait()
	})
}

func TestAPlanLooksAgainAfterAChange(t *testing.T) {
	var s Server
	inode := uint64(1)
	var seen uint64
	unlock := s.lock(func(p *lockPlan) {
		seen = inode
		p.path("d/f", shared)
		p.inode(seen, shared)
		if inode == 1 { // a rename of the directory comes between the look and the lock
			s.lock(func(p *lockPlan) { p.path("d", exclusive) })()
			inode = 2
		}
	})
	defer unlock()
	if seen != 2 || len(s.locks.requests[lockKey{inode: 2}]) != 1 || len(s.locks.requests[lockKey{inode: 1}]) != 0 {
		t.Errorf("it has seen inode %d, and holds %v", seen, s.locks.requests)
	}
}

// Write-backs, renames and changes of mode race with each other and with lookups, through two links
// and through open files. None of them may pass for somebody else's change, or give a file another number.
func TestConcurrentCallsAreNoConflict(t *testing.T) {
	need.Patience(t)
	const rounds = 15
	s := newRestartable(t)
	s.shell("mkdir d; echo old | tee d/replaced >d/patched; ln d/patched link")
	var numbers atomic.Uint64
	do := func(r Request) (reply Reply) {
		r.ID = CallID{1, numbers.Add(1)}
		if err := s.do(t.Context(), r, &reply); err != nil {
			t.Errorf("%+v: %v", r, err)
		}
		return reply
	}
	var writers, others sync.WaitGroup
	var done atomic.Bool
	repeat := func(step func()) {
		others.Go(func() {
			for !done.Load() && !t.Failed() {
				step()
			}
		})
	}
	watch := func(r Request) {
		want := do(r).Stat.Ino
		repeat(func() {
			if st := do(r).Stat; st.Ino != want || st.Nlink == 0 {
				t.Errorf("%+v: inode %d is now %d, with %d links", r, want, st.Ino, st.Nlink)
			}
		})
	}
	watch(Request{Op: Stat, Path: "link"})
	for i, path := range []string{"d/replaced", "d/patched"} {
		reader, writer := Handle(1+i), Handle(11+i)
		do(Request{Op: Open, Path: path, New: reader})
		s.mu.Lock()
		f := s.handles[reader].file
		s.mu.Unlock()
		watch(Request{Op: Stat, Handle: reader})
		writers.Go(func() {
			for round := range rounds {
				slot := do(Request{Op: Open, Handle: reader, New: writer, Flags: unix.O_WRONLY | unix.O_TRUNC}).Text
				if err := os.WriteFile(s.slotPath(slot), fmt.Appendln(nil, round), 0o600); err != nil {
					t.Error(err)
				}
				do(Request{Op: Wrote, Handle: writer})
				do(Request{Op: Close, Closed: []Handle{writer}})
				var chmod sync.WaitGroup
				chmod.Go(func() { do(Request{Op: Chmod, Handle: reader, Mode: 0o600 + uint32(round%2)<<5}) })
				if err := s.saveNow(t.Context(), f); err != nil {
					t.Errorf("%s: %v", path, err)
				}
				chmod.Wait()
			}
		})
	}
	repeat(func() {
		do(Request{Op: Rename, Path: "d", To: "e"})
		do(Request{Op: Rename, Path: "e", To: "d"})
	})
	repeat(func() { // these files get the inodes that the write-backs free
		made := do(Request{Op: Open, Path: "new", New: 21, Flags: unix.O_RDONLY | unix.O_CREAT | unix.O_EXCL, Mode: 0o600}).Stat.Ino
		if now := do(Request{Op: Stat, Path: "new"}).Stat.Ino; now != made {
			t.Errorf("a new file's inode %d is now %d", made, now)
		}
		do(Request{Op: Close, Closed: []Handle{21}})
		do(Request{Op: Unlink, Path: "new"})
	})
	writers.Wait()
	done.Store(true)
	others.Wait()
	s.wantSaved(fmt.Sprintf("test $(grep -lx %d d/* link | wc -l) = 3; test $(find . -type f | wc -l) = 3", rounds-1))
}
