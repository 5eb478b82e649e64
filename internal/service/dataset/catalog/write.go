package catalog

import (
	"bufio"
	"io"
)

const header = "dac-catalog 1\n"

// Write writes a catalog. The directories' entries must be in the order that the package describes.
func Write(to io.Writer, top Entry, directories [][]Entry) error {
	w := bufio.NewWriterSize(to, 1<<20)
	b := top.AppendListing(appendNumbers([]byte(header), uint32(len(directories))))
	for _, entries := range directories {
		b = appendNumbers(b, uint32(len(entries)))
		for i := range entries {
			b = entries[i].append(b)
			if _, err := w.Write(b); err != nil {
				return err
			}
			b = b[:0]
		}
	}
	if _, err := w.Write(b); err != nil {
		return err
	}
	return w.Flush()
}

func (e *Entry) append(b []byte) []byte {
	b = e.AppendListing(b)
	if e.IsFile() {
		b = appendNumbers(b, uint32(len(e.Extents)))
		for _, x := range e.Extents {
			b = appendNumbers(b, x.Start, x.Blocks, x.Pack, x.At)
		}
	}
	return b
}
