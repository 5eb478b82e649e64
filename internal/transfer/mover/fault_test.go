package mover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

func TestEachFileIsFlushedBeforeItIsNamed(t *testing.T) {
	t.Parallel()
	source, _ := ends(t)
	varied(t, source)
	central := serve(t, nil)
	for range 2 { // as hidden trees, then file by file
		mustCopy(t, source, central.mount, Options{})
		wantSameTree(t, source, central.store)
		central.mu.Lock()
		if len(central.unflushed) > 0 || len(central.premature) > 0 {
			t.Errorf("%d files are unflushed; named too early: %q", len(central.unflushed), central.premature)
		}
		central.mu.Unlock()
	}
}

func TestFailedStepLeavesTheOlderFile(t *testing.T) {
	for _, failing := range []string{"write", "fsync", "rename"} {
		t.Run(failing, func(t *testing.T) {
			t.Parallel()
			source, _ := ends(t)
			put(t, source+"/file", "new")
			central := serve(t, func(operation string) syscall.Errno {
				if operation == failing {
					return syscall.EDQUOT
				}
				return 0
			})
			put(t, central.store+"/file", "old")
			transfer, err := Copy(t.Context(), []Item{{Source: source, Destination: central.mount}}, Options{})
			if !errors.Is(err, syscall.EDQUOT) || transfer.Files != 0 || transfer.Bytes != 0 {
				t.Errorf("got %+v, %v", transfer, err)
			}
			wantContent(t, central.store+"/file", "old")
			wantNoTemporaries(t, central.store)
		})
	}
}

func TestFullDestination(t *testing.T) {
	t.Parallel()
	source, _ := ends(t)
	central := smallDisk(t, "size=1m")
	put(t, central+"/results", "older")
	put(t, source+"/results", noise(2<<20))
	put(t, source+"/new/big", noise(2<<20))
	put(t, source+"/new/empty", "")
	_, err := Copy(t.Context(), []Item{{Source: source, Destination: central}}, Options{})
	wantError(t, err, central+`/results": no space left`, central+`/new/big": no space left`)
	wantContent(t, central+"/results", "older")
	if tree := describe(t, central); len(tree) != 3 || tree["new/empty"] == "" {
		t.Errorf("the destination holds %v", tree)
	}
}

// The loop device takes writes that the tmpfs below it has no room for, so they
// fail only when they are flushed.
func TestWritesLostAtTheFlush(t *testing.T) {
	t.Parallel()
	image, central := smallDisk(t, "size=8m")+"/image", t.TempDir()
	run(t, need.Program(t, "mkfs.ext4", "e2fsprogs"), "-q", "-O", "^has_journal", image, "128M")
	run(t, need.Program(t, "mount", "mount"), "-o", "loop,errors=continue", image, central)
	t.Cleanup(func() { must(t, syscall.Unmount(central, syscall.MNT_DETACH)) })
	source, _ := ends(t)
	for i := range 160 {
		put(t, fmt.Sprint(source, "/", i), noise(100<<10))
	}
	transfer, err := Copy(t.Context(), []Item{{Source: source, Destination: central + "/out"}}, Options{})
	wantError(t, err, "flush")
	names, err := os.ReadDir(central + "/out")
	must(t, err)
	if len(names) != int(transfer.Files) || len(names) > 80 {
		t.Errorf("%d files are named and %d reported, but 80 fill the disk", len(names), transfer.Files)
	}
}

func TestZerosBecomeHolesWhereNoneAreReported(t *testing.T) {
	t.Parallel()
	_, destination := ends(t)
	flash := serve(t, nil)
	file, err := os.Create(flash.store + "/sparse")
	must(t, err)
	for _, offset := range []int64{5000, rangeBytes - 100, rangeBytes + bufferBytes} {
		_, err = file.WriteAt([]byte(noise(5000)), offset)
		must(t, err)
	}
	must(t, errors.Join(file.Truncate(rangeBytes+chunkBytes+1), file.Close(), os.Chtimes(file.Name(), time.Time{}, time.Unix(1e9, 0))))
	mustCopy(t, flash.mount, destination, Options{})
	wantSameTree(t, flash.store, destination)
	var copied unix.Stat_t
	must(t, unix.Stat(destination+"/sparse", &copied))
	if copied.Blocks*512 > 1<<20 {
		t.Errorf("the copy takes %d blocks", copied.Blocks)
	}
}

func TestSourceThatChanges(t *testing.T) {
	t.Parallel()
	source, _ := ends(t)
	put(t, source+"/file", "version 0")
	var changes atomic.Int64
	central := serve(t, func(operation string) syscall.Errno {
		if operation == "write" {
			if left := changes.Add(-1); left >= 0 && os.WriteFile(source+"/file", fmt.Append(nil, "version ", left+1), 0) != nil {
				return syscall.EIO
			}
		}
		return 0
	})
	changes.Store(attempts - 1)
	mustCopy(t, source, central.mount, Options{})
	wantContent(t, central.store+"/file", "version 1")

	changes.Store(attempts)
	_, err := Copy(t.Context(), []Item{{Source: source, Destination: central.mount}}, Options{})
	wantError(t, err, "changed while it was copied")
	wantContent(t, central.store+"/file", "version 1")
	wantNoTemporaries(t, central.store)
}

func TestSlowCopyIsNoStall(t *testing.T) {
	t.Parallel()
	source, _ := ends(t)
	put(t, source+"/file", noise(30*bufferBytes))
	central := serve(t, func(string) syscall.Errno {
		time.Sleep(100 * time.Millisecond)
		return 0
	})
	const limit = 3 * time.Second
	seen := map[model.Size]bool{}
	transfer := mustCopy(t, source, central.mount, Options{StallLimit: limit, Progress: func(t model.Transfer) { seen[t.Bytes] = true }})
	if transfer.Seconds < limit.Seconds() || len(seen) < 3 {
		t.Errorf("the copy took %.1f s and showed %d states", transfer.Seconds, len(seen))
	}
}

// hangAt returns a server's hook that blocks one kind of operation until thaw.
func hangAt(hanging string) (hook func(string) syscall.Errno, reached <-chan struct{}, thaw func()) {
	arrived, thawed := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	return func(operation string) syscall.Errno {
		if operation == hanging {
			arrive()
			<-thawed
		}
		return 0
	}, arrived, sync.OnceFunc(func() { close(thawed) })
}

func TestHungServer(t *testing.T) {
	for _, c := range []struct {
		hanging string
		limit   time.Duration
		want    error
	}{{"write", time.Second, ErrStalled}, {"fsync", time.Second, ErrStalled}, {"fsync", 0, context.Canceled}} {
		t.Run(c.hanging, func(t *testing.T) {
			t.Parallel()
			source, _ := ends(t)
			put(t, source+"/file", "content")
			hook, reached, thaw := hangAt(c.hanging)
			central := serve(t, hook)
			defer thaw()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if c.limit == 0 {
				go func() { <-reached; cancel() }()
			}
			journal := t.TempDir() + "/journal"
			_, err := Copy(ctx, []Item{{Source: source, Destination: central.mount}}, Options{StallLimit: c.limit, Journal: journal})
			if !errors.Is(err, c.want) {
				t.Fatalf("got %v, want %v", err, c.want)
			}

			thaw()
			awaitUnlocked(t, journal)
			if _, err := os.Lstat(central.store + "/file"); err == nil {
				t.Error("the file was named after Copy had returned")
			}
			mustCopy(t, source, central.mount, Options{Journal: journal})
			wantSameTree(t, source, central.store)
		})
	}
}

// awaitUnlocked returns once no copy uses the journal.
func awaitUnlocked(t *testing.T, journal string) {
	file, err := os.Open(journal)
	must(t, err)
	defer file.Close()
	must(t, uninterrupted(func() error { return unix.Flock(int(file.Fd()), unix.LOCK_EX) }))
	must(t, unix.Flock(int(file.Fd()), unix.LOCK_UN))
}

func TestSetuidNeverChangesHands(t *testing.T) {
	t.Parallel()
	need.Root(t)
	source, destination := ends(t)
	put(t, source+"/program", "#!/bin/sh")
	must(t, errors.Join(os.Chown(source+"/program", nobody, nobody), unix.Chmod(source+"/program", 0o6755)))
	mustCopy(t, source, destination, Options{})
	if s, _ := stat(destination + "/program"); s.permissions() != 0o755 {
		t.Errorf("root's copy has mode %o", s.permissions())
	}
}
