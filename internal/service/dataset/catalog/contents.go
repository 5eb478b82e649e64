package catalog

import (
	"io"
	"sort"
)

// ReadAt fills b with a file's bytes from an offset on. It must not reach beyond the file's size.
func (e *Entry) ReadAt(b []byte, offset int64, packs []io.ReaderAt) error {
	clear(b)
	end := offset + int64(len(b))
	first := sort.Search(len(e.Extents), func(i int) bool { return e.Extents[i].End() > offset })
	for _, x := range e.Extents[first:] {
		if x.Offset() >= end {
			break
		}
		from, to := max(offset, x.Offset()), min(end, x.End())
		if _, err := packs[x.Pack].ReadAt(b[from-offset:to-offset], int64(x.At)*BlockSize+from-x.Offset()); err != nil {
			return err
		}
	}
	return nil
}

// Offset is that of x's first byte in its file.
func (x Extent) Offset() int64 { return int64(x.Start) * BlockSize }

// Length is x's size in bytes. The last block of a file is padded with zeros.
func (x Extent) Length() int64 { return int64(x.Blocks) * BlockSize }

// End is the offset that follows x.
func (x Extent) End() int64 { return x.Offset() + x.Length() }
