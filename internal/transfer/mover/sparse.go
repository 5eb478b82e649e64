package mover

import "io"

// An Extent is a range of a sparse file that is no hole.
type Extent struct{ Offset, Length int64 }

// A SparseReader reads a file with holes, which it fills with zeros. Whoever
// keeps the holes can instead read the fields, before any call of Read.
type SparseReader struct {
	Size int64
	// Extents are in order, and within Size. Reading uses them up.
	Extents []Extent
	// Data has their bytes, one after another.
	Data io.Reader

	offset int64
}

// next returns the extent that holds the offset or follows it. At the end that is an empty one.
func (r *SparseReader) next() Extent {
	for ; len(r.Extents) > 0; r.Extents = r.Extents[1:] {
		if e := r.Extents[0]; e.Length > 0 && e.Offset+e.Length > r.offset {
			return e
		}
	}
	return Extent{Offset: r.Size}
}

func (r *SparseReader) Read(buf []byte) (n int, err error) {
	e := r.next()
	switch {
	case r.offset >= r.Size:
		return 0, io.EOF
	case r.offset < e.Offset:
		n = int(min(int64(len(buf)), e.Offset-r.offset))
		clear(buf[:n])
	default:
		n, err = io.ReadFull(r.Data, buf[:min(int64(len(buf)), e.Offset+e.Length-r.offset)])
		if err == io.EOF {
			err = io.ErrUnexpectedEOF
		}
	}
	r.offset += int64(n)
	return n, err
}

// skipHole steps over the whole blocks of a hole, so that its length costs no time.
// It returns their bytes, and those of the blocks from there to the next hole.
func (r *SparseReader) skipHole() (hole, data int64) {
	e := r.next()
	hole = max(e.Offset-r.offset, 0) / holeBytes * holeBytes
	r.offset += hole
	return hole, (max(e.Offset+e.Length-r.offset, 1)-1)/holeBytes*holeBytes + holeBytes
}

// storedBytes returns those of the blocks that hold data.
func (r *SparseReader) storedBytes() int64 {
	var blocks, next int64
	for _, e := range r.Extents {
		if e.Length > 0 {
			end := (e.Offset+e.Length-1)/holeBytes + 1
			blocks += end - max(e.Offset/holeBytes, next)
			next = end
		}
	}
	return blocks * holeBytes
}
