package node

import (
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/store"
)

// A first epoch would read the packs at random, a file at a time. They are read into the page cache in
// large pieces instead, while the job starts. The kernel takes that memory back whenever a job needs it.

const (
	// headStart is how long the job waits for that. Its own small reads would slow the large ones, and cost many times as much.
	headStart    = 2 * time.Second
	readersAhead = 4
	// stretchBytes is what one reader reads in order, in calls of callBytes.
	stretchBytes = 64 << 20
	callBytes    = 4 << 20
)

// A readAheadBudget divides the bound among the images that are mounted.
type readAheadBudget struct {
	mu    sync.Mutex
	given map[string]int64
}

// take gives an image as much of its size as is left of the bound.
func (b *readAheadBudget) take(image string, size int64, bound model.Size) int64 {
	left := int64(bound)
	if bound == 0 {
		left = defaultBound()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.given == nil {
		b.given = map[string]int64{}
	}
	for _, given := range b.given {
		left -= given
	}
	b.given[image] = max(min(left, size), 0)
	return b.given[image]
}

func (b *readAheadBudget) giveBack(image string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.given, image)
}

// defaultBound is a quarter of the node's memory, but at most half of what is available.
func defaultBound() int64 {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	memory, err := proc.Meminfo()
	if err != nil || memory.MemTotalBytes == nil || memory.MemAvailableBytes == nil {
		return 0
	}
	return int64(min(*memory.MemTotalBytes/4, *memory.MemAvailableBytes/2))
}

// readAhead starts with the index, which every file needs.
func (o *imageOrder) readAhead() error {
	v, err := store.ReadVersion(o.Store, o.Version)
	if err != nil {
		return err
	}
	var readers errgroup.Group
	readers.SetLimit(readersAhead)
	buffers := sync.Pool{New: func() any { return new([callBytes]byte) }}
	left := o.Limit
	for _, name := range append([]string{v.IndexFile()}, v.PackFiles()...) {
		file, err := os.Open(filepath.Join(o.Store, name))
		if err != nil {
			return err
		}
		defer file.Close()
		size, err := file.Seek(0, io.SeekEnd)
		if err != nil {
			return err
		}
		size = min(size, left)
		left -= size
		for start := int64(0); start < size; start += stretchBytes {
			readers.Go(func() error {
				buffer := buffers.Get().(*[callBytes]byte)
				defer buffers.Put(buffer)
				return readRange(file, start, min(start+stretchBytes, size), buffer[:])
			})
		}
	}
	return readers.Wait()
}

func readRange(file *os.File, from, to int64, buffer []byte) error {
	for ; from < to; from += callBytes {
		if _, err := file.ReadAt(buffer[:min(callBytes, to-from)], from); err != nil {
			return err
		}
	}
	return nil
}
