package refresh

import (
	"bytes"
	"errors"
	"math/bits"
	"slices"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/service/dataset/catalog"
)

const (
	// pieceBytes is the most that is read, or written to a pack, at one go.
	pieceBytes = 16 << 20
	// batchPieces bounds the small files that are written together.
	batchPieces = 512
	// leastHole is the shortest run of zeros that is left out of a file which is not known to have holes.
	leastHole = 64 << 10
	// holesInFile bounds the size of the index, for all but the largest files.
	holesInFile = 4096
)

// A span is one piece of a file, as the leader knows it.
type span struct {
	file
	offset int64
}

func (s span) length() int64 { return min(s.Size-s.offset, pieceBytes) }

func padded(length int64) int64 { return catalog.Blocks(length) * catalog.BlockSize }

// bytesOf returns the most that spans take in packs.
func bytesOf(spans []span) (sum int64) {
	for _, s := range spans {
		sum += padded(s.length())
	}
	return sum
}

// spansOf gives every file at least one, so that the user is shown to be able to read it.
func (w *walk) spansOf(files []file) []span {
	spans := make([]span, 0, len(files))
	for _, f := range files {
		spans = append(spans, span{f, 0})
		if f.Size > pieceBytes {
			for _, offset := range w.laterPieces(f) {
				spans = append(spans, span{f, offset})
			}
		}
	}
	return spans
}

// laterPieces leaves out those that are known to be holes. A change since the walk shows when the pieces are read.
func (w *walk) laterPieces(f file) (offsets []int64) {
	fd := -1
	if w.sparse[f.Entry] {
		var err error
		fd, err = open(f.path(), 0)
		if err == nil {
			defer unix.Close(fd)
		}
	}
	for offset := int64(pieceBytes); offset < f.Size; offset += pieceBytes {
		if fd >= 0 {
			data, err := unix.Seek(fd, offset, unix.SEEK_DATA)
			if errors.Is(err, unix.ENXIO) || err == nil && data >= f.Size {
				break
			} else if err == nil {
				offset = data - data%pieceBytes
			}
		}
		offsets = append(offsets, offset)
	}
	return offsets
}

// A piece is a span as any host can read it. Paths are bytes, as they need not be UTF-8.
type piece struct {
	// Path is relative to the source.
	Path []byte `json:"path,omitempty"`
	Key  []byte `json:"key,omitempty"`
	// Size is that of the whole file.
	Size   int64 `json:"size,omitempty"`
	Offset int64 `json:"offset,omitempty"`
	Sparse bool  `json:"sparse,omitempty"`
}

func (p piece) length() int64 { return min(p.Size-p.Offset, pieceBytes) }

// read fails unless the file is still the one that the key stands for. Its change time then shows that it has been so all along.
func (p piece) read(path string, into []byte) error {
	fd, err := open(path, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
		return errChanged
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	failure := readAt(fd, into, p.Offset)
	s, err := statAt(fd, "")
	if errors.Is(err, unix.ESTALE) || errors.Is(err, unix.ENOENT) {
		return errChanged
	} else if err != nil {
		return err
	}
	if key := keyOf(path, &s); !bytes.Equal(key[:], p.Key) {
		return errChanged
	}
	return failure
}

// holeSize returns the unit, a power of two, in which a file's zeros are left out.
func (p piece) holeSize() int {
	size := 1 << bits.Len64(uint64(max(p.Size-1, 0)/holesInFile))
	if !p.Sparse {
		size = max(size, leastHole)
	}
	return min(max(size, catalog.BlockSize), pieceBytes)
}

// extents returns the parts of a piece's data, which is padded to whole blocks, that are no holes. At counts from its start.
func (p piece) extents(data []byte) (all []catalog.Extent) {
	at := uint32(0)
	for part := range slices.Chunk(data, p.holeSize()) {
		blocks := uint32(len(part) / catalog.BlockSize)
		last := len(all) - 1
		switch {
		case isZero(part):
		case last >= 0 && all[last].At+all[last].Blocks == at:
			all[last].Blocks += blocks
		default:
			all = append(all, catalog.Extent{Start: uint32(p.Offset/catalog.BlockSize) + at, Blocks: blocks, At: at})
		}
		at += blocks
	}
	return all
}

func isZero(b []byte) bool { return b[0] == 0 && bytes.Equal(b[:len(b)-1], b[1:]) }
