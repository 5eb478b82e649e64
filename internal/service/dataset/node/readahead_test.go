package node

import (
	"math"
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/datasettest"
	"dataaccelerator/internal/service/dataset/refresh"
	"dataaccelerator/internal/service/dataset/store"
)

func TestAllSetsTogetherStayWithinTheBound(t *testing.T) {
	var b readAheadBudget
	got := [4]int64{b.take("a", 60, 100), b.take("b", 60, 100), b.take("c", 60, 100)}
	b.giveBack("a")
	got[3] = b.take("d", 500, 100)
	if got != [4]int64{60, 40, 0, 60} {
		t.Errorf("they were given %v", got)
	}
}

func TestReadingAheadFillsThePageCacheUpToItsLimit(t *testing.T) {
	const size = 48 << 20
	source, d := t.TempDir(), store.Directory{Top: t.TempDir()}
	datasettest.Write(t, source+"/large", datasettest.Bytes(1, size))
	transfer, err := refresh.Run(t.Context(), refresh.Options{Source: source, Store: d, Room: func() model.Size { return math.MaxInt64 }})
	datasettest.Must(t, err)
	dir := store.Path(d.Top, false)
	packs, _ := filepath.Glob(dir + "/*.pack")
	if cachedAfter(t, packs, func() {}) > 0 {
		t.Skip("the temporary directory is in memory")
	}
	for limit, want := range map[int64][2]int{4 << 20: {3 << 20, size * 3 / 4}, math.MaxInt64: {size, size}} {
		o := imageOrder{Store: dir, Version: transfer.Dataset.Name, Limit: limit}
		// The kernel reads some way beyond what it is asked for.
		if got := cachedAfter(t, packs, func() { datasettest.Must(t, o.readAhead()) }); got < want[0] || got > want[1] {
			t.Errorf("a limit of %d had %d bytes read", limit, got)
		}
	}
}

// cachedAfter returns how many bytes of some files a function brings into the page cache.
func cachedAfter(t *testing.T, paths []string, do func()) (bytes int) {
	var maps [][]byte
	for _, path := range paths {
		file, err := os.Open(path)
		datasettest.Must(t, err)
		defer file.Close()
		info, err := file.Stat()
		datasettest.Must(t, err)
		datasettest.Must(t, unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
		mapped, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
		datasettest.Must(t, err)
		defer func() { datasettest.Must(t, unix.Munmap(mapped)) }()
		maps = append(maps, mapped)
	}
	do()
	for _, mapped := range maps {
		pages := make([]byte, (len(mapped)+os.Getpagesize()-1)/os.Getpagesize())
		if _, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), uintptr(len(mapped)), uintptr(unsafe.Pointer(&pages[0]))); errno != 0 {
			t.Fatal(errno)
		}
		for _, page := range pages {
			bytes += int(page&1) * os.Getpagesize()
		}
	}
	return bytes
}
