package sizing

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
)

// walkers is how many goroutines walk at once, which hides the round trips of a network file system.
const walkers = 32

// A Tally is what some trees would take of a buffer.
type Tally struct {
	Inodes int64 `json:"inodes"`
	// Apparent is the files' lengths, and Data that without their holes. Hard links count once.
	Apparent model.Size `json:"apparent_bytes"`
	Data     model.Size `json:"data_bytes"`
	// Stored is Data in the pool's blocks.
	Stored model.Size `json:"stored_bytes"`
}

// stored returns the room that a file with so much data takes.
func stored(backend string, data model.Size) model.Size {
	if backend == "moosefs" && data > 0 {
		const block, chunk, header = 64 * model.KiB, 64 * model.MiB, 8 * model.KiB
		return data.RoundUp(block) + data.RoundUp(chunk)/chunk*header
	}
	return data.RoundUp(4 * model.KiB)
}

type walk struct {
	ctx     context.Context
	backend string
	group   *errgroup.Group

	mu    sync.Mutex
	tally Tally
	// linked holds the device and inode of each file with several names.
	linked map[[2]uint64]bool
}

// Walk counts as staging copies: it follows a link that is named, and none below. It fails on what it cannot read.
func Walk(ctx context.Context, paths []string, backend string) (Tally, error) {
	w := &walk{backend: backend, linked: map[[2]uint64]bool{}}
	w.group, w.ctx = errgroup.WithContext(ctx)
	w.group.SetLimit(walkers)
	for _, path := range paths {
		w.group.Go(func() error {
			info, err := os.Stat(path)
			if err != nil {
				return err
			}
			return w.visit(path, info)
		})
	}
	err := w.group.Wait()
	return w.tally, err
}

func (w *walk) visit(path string, info fs.FileInfo) error {
	stat := info.Sys().(*syscall.Stat_t)
	data := model.Size(info.Size())
	if !info.Mode().IsRegular() {
		data = 0
	} else if stat.Blocks*512 < stat.Size { // holes, or else compression, which the buffer will not do
		data = dataIn(path, stat.Size)
	}
	w.mu.Lock()
	if key := [2]uint64{stat.Dev, stat.Ino}; !w.linked[key] {
		if info.Mode().IsRegular() {
			w.tally.Apparent += model.Size(stat.Size)
			if stat.Nlink > 1 {
				w.linked[key] = true
			}
		}
		w.tally.Inodes++
		w.tally.Data += data
		w.tally.Stored += stored(w.backend, data)
	}
	w.mu.Unlock()
	if info.IsDir() {
		return w.list(path)
	}
	return nil
}

func (w *walk) list(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	for w.ctx.Err() == nil {
		entries, err := dir.ReadDir(256)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := w.spawn(func() error { return w.visitAll(path, entries) }); err != nil {
			return err
		}
	}
	return context.Cause(w.ctx)
}

func (w *walk) visitAll(dir string, entries []fs.DirEntry) error {
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil {
			err = w.visit(filepath.Join(dir, entry.Name()), info)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// spawn gives work to another walker, or does it itself if none is free.
func (w *walk) spawn(work func() error) error {
	if w.group.TryGo(work) {
		return nil
	}
	return work()
}

// dataIn returns the whole length where it cannot find the holes.
func dataIn(path string, length int64) (data model.Size) {
	file, err := os.Open(path)
	if err != nil {
		return model.Size(length)
	}
	defer file.Close()
	for at := int64(0); at < length; {
		start, err := file.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		}
		end, holeErr := file.Seek(start, unix.SEEK_HOLE)
		if err != nil || holeErr != nil || end <= at {
			return model.Size(length)
		}
		data += model.Size(end - start)
		at = end
	}
	return data
}

// Ask returns what to ask a pool for, with headroom in percent. Inodes is zero if the capacity brings enough.
func (t Tally) Ask(pool model.Pool, output model.Size, headroom int64) (capacity model.Size, inodes int64) {
	bytes := t.Stored + output
	bytes = max(bytes+bytes/100*model.Size(headroom), 1)
	inodes = t.Inodes + t.Inodes*headroom/100
	// A buffer has metadata on only some of its slices unless it asks, so well below the limit is not certain to fit.
	capacity = pool.Needs(bytes, inodes)
	if inodes <= pool.InodesPerGrain || pool.InodesPerGrain == 0 {
		inodes = 0
	}
	return capacity, inodes
}
