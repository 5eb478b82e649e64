package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"dataaccelerator/internal/transfer/mover"
)

func tarOfHeaders(t *testing.T, headers ...tar.Header) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, h := range headers {
		must(t, w.WriteHeader(&h))
	}
	must(t, w.Close())
	return packed.Bytes()
}

func TestNamesAndLinksThatNoPathCanHoldAreRefused(t *testing.T) {
	r := newReading(t)
	for _, length := range []int{syscall.PathMax - 1, syscall.PathMax} {
		long := strings.Repeat("n", length)
		for name, archive := range map[string][]byte{
			"name":      tarOfHeaders(t, tar.Header{Name: long}),
			"link":      tarOfHeaders(t, tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: long}),
			"hard link": tarOfHeaders(t, tar.Header{Name: "l", Typeflag: tar.TypeLink, Linkname: long}),
			"zip name":  zipOf(t, zip.FileHeader{Name: long}),
		} {
			_, err := r.members(archive)
			refused := err != nil && strings.Contains(err.Error(), "more than 4095 bytes")
			if refused != (length == syscall.PathMax) {
				t.Errorf("a %s of %d bytes: %v", name, length, err)
			}
		}
	}
}

func TestEntriesDoNotKeepTheirHeadersInMemory(t *testing.T) {
	const count, headerBytes = 32, 512 << 10
	long := strings.Repeat("n", 200)
	var headers []tar.Header
	for i := range count {
		headers = append(headers, tar.Header{
			Name: long, Linkname: long, Typeflag: []byte{tar.TypeLink, tar.TypeSymlink}[i%2],
			PAXRecords: map[string]string{"comment": strings.Repeat("c", headerBytes)},
		})
	}
	path := t.TempDir() + "/archive"
	must(t, os.WriteFile(path, tarOfHeaders(t, headers...), 0o600))
	opened, err := Open(path)
	must(t, err)
	defer opened.Close()

	before := liveBytes()
	var kept []mover.Entry
	for e, err := range opened.Entries(t.Context()) {
		must(t, err)
		e.Content = nil
		kept = append(kept, e)
	}
	if grown := liveBytes() - before; grown > count*headerBytes/4 {
		t.Errorf("%d entries hold %d bytes", len(kept), grown)
	}
	runtime.KeepAlive(kept)
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
