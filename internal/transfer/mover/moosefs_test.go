package mover

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"dataaccelerator/internal/base/need"
)

// These tests have a server that goes by MooseFS's name. Those of the real one are with its backend.
const mooseName = "mfs#10.0.0.1:9421"

func smallFiles(t *testing.T, dir string, count int) {
	for i := range count {
		put(t, fmt.Sprintf("%s/%d/%d", dir, i%5, i), noise(100+i))
	}
}

func TestFewFilesWaitForAFlushOnMooseFS(t *testing.T) {
	for name, limited := range map[string]bool{mooseName: true, "another": false} {
		t.Run(name, func(t *testing.T) {
			source, _ := ends(t)
			smallFiles(t, source, 200)
			// The first flushes are held, so that as many files gather as the mover allows.
			var written, flushed atomic.Int64
			crowded := make(chan struct{})
			noteCrowd := sync.OnceFunc(func() { close(crowded) })
			patience := time.Minute
			if limited {
				patience = 300 * time.Millisecond
			}
			deadline := time.Now().Add(patience)
			s := serveAs(t, name, func(operation string) syscall.Errno {
				if operation == "write" && written.Add(1)-flushed.Load() > mooseWriters {
					noteCrowd()
				} else if operation == "fsync" {
					select {
					case <-crowded:
					case <-time.After(time.Until(deadline)):
					}
					flushed.Add(1)
				}
				return 0
			})
			mustCopy(t, source, s.mount, Options{})
			select {
			case <-crowded:
				if limited {
					t.Errorf("more than %d files were unflushed at once", mooseWriters)
				}
			default:
				if !limited {
					t.Error("it was limited like MooseFS")
				}
			}
			if len(s.premature) > 0 {
				t.Errorf("%q had their names before they were flushed", s.premature)
			}
			for i := range 200 {
				wantContent(t, fmt.Sprintf("%s/%d/%d", s.store, i%5, i), noise(100+i))
			}
		})
	}
}

func TestAMooseFSWithLittleRoomGetsFewerWriters(t *testing.T) {
	for free, want := range map[uint64]int{0: 1, 1 << 30: 2, 4 << 30: 7, 1 << 50: mooseWriters} {
		if got := writersFor(free); got != want {
			t.Errorf("%d free bytes give %d writers, want %d", free, got, want)
		}
	}
}

func TestFilesThatFailOnMooseFSLeaveTheirTurnToOthers(t *testing.T) {
	const failing = 3 * mooseWriters
	source, _ := ends(t)
	smallFiles(t, source, 100)
	var writes atomic.Int64
	s := serveAs(t, mooseName, func(operation string) syscall.Errno {
		if operation == "write" && writes.Add(1) <= failing {
			return syscall.EIO
		}
		return 0
	})
	o := Options{Journal: filepath.Join(t.TempDir(), "journal"), StallLimit: time.Minute}
	transfer, err := Copy(t.Context(), []Item{{Source: source, Destination: s.mount}}, o)
	if transfer.FailureCount != failing || transfer.Files != 100-failing {
		t.Fatalf("%d files were copied and %d failed: %v", transfer.Files, transfer.FailureCount, err)
	}
	if retry := mustCopy(t, source, s.mount, o); retry.Files != 100 {
		t.Errorf("the retry has %d files", retry.Files)
	}
	wantNoTemporaries(t, s.store)
}

func TestATreeComesOutOfMooseFSWhole(t *testing.T) {
	need.Patience(t)
	s := serveAs(t, mooseName, nil)
	for i := range 2*namesAtOnce + 1 {
		put(t, fmt.Sprintf("%s/wide/%d/file", s.store, i), noise(i))
	}
	smallFiles(t, s.store+"/files", 50)
	must(t, os.Symlink("files/0/0", s.store+"/link"))
	_, destination := ends(t)
	mustCopy(t, s.mount, destination, Options{})
	wantSameTree(t, s.mount, destination)
}
