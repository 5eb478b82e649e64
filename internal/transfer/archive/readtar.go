package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"dataaccelerator/internal/transfer/mover"
)

const (
	blockBytes = 512
	// maxHeaderBytes bounds all that comes before one member's data.
	maxHeaderBytes = 4 << 20
	// maxPaddingBytes bounds the zeros after the end, which real tars round up to a tape's record.
	maxPaddingBytes = 64 << 20

	// GNU tar's types that the library has no names for.
	typeDumpedDirectory = 'D'
	typeContinued       = 'M'
	typeVolumeLabel     = 'V'
)

// eachOfTar has the library read each header, and reads the data itself. The library
// would hide where a member's holes are, and take a tar that is cut between members for whole.
func eachOfTar(from io.Reader, more func(mover.Entry) bool) error {
	var headers bytes.Buffer
	for {
		headers.Reset()
		h, err := tar.NewReader(io.TeeReader(io.LimitReader(from, maxHeaderBytes), &headers)).Next()
		switch {
		case headers.Len() == maxHeaderBytes, errors.Is(err, tar.ErrFieldTooLong):
			return refusal("a member has over 1 MiB of name, attributes or list of holes; pack it without --xattrs or --sparse")
		case errors.Is(err, io.EOF) && bytes.Equal(headers.Bytes(), make([]byte, 2*blockBytes)):
			return readPadding(from) // a checksum comes last
		case err != nil:
			return err
		case h.Typeflag == typeContinued:
			return refusal("the archive is a later volume of several; make one archive of them")
		}
		e := entryOfTar(h)
		data := &exactReader{from, e.Size}
		e.Content = explained{data}
		if isSparse(h) {
			var extents []mover.Extent
			extents, data.left, err = extentsOf(h, headers.Bytes())
			if err != nil {
				return err
			}
			e.Content = &mover.SparseReader{Size: e.Size, Extents: extents, Data: e.Content}
		}
		padding := -data.left & (blockBytes - 1)
		isMember := h.Typeflag != tar.TypeXGlobalHeader && h.Typeflag != typeVolumeLabel
		if isMember && !more(e) {
			return nil
		}
		if _, err := io.Copy(io.Discard, data); err != nil {
			return err
		}
		// The library stops at the end of a global header's text.
		if _, err := io.CopyN(io.Discard, from, padding+int64(-headers.Len()&(blockBytes-1))); err != nil {
			return err
		}
	}
}

func entryOfTar(h *tar.Header) mover.Entry {
	e := mover.Entry{Path: relative(h.Name), Mode: h.FileInfo().Mode() &^ fs.ModeType, ModTime: h.ModTime}
	switch h.Typeflag {
	case tar.TypeLink:
		e.HardLink = relative(h.Linkname)
	case tar.TypeSymlink:
		e.Mode |= fs.ModeSymlink
		e.Link = h.Linkname
	case tar.TypeDir:
		e.Mode |= fs.ModeDir
	case tar.TypeFifo:
		e.Mode |= fs.ModeNamedPipe
	case tar.TypeChar, tar.TypeBlock:
		e.Mode |= fs.ModeDevice
	case typeDumpedDirectory:
		e.Mode |= fs.ModeDir
		e.Size = h.Size
	default:
		e.Size = h.Size
		if h.Size == 0 && h.Name != "" && h.Name[len(h.Name)-1] == '/' { // as tars before POSIX wrote a directory
			e.Mode |= fs.ModeDir
		}
	}
	return e
}

// readPadding reads to the end. Data there would be members that are lost, as a hole in a tar looks like its end.
func readPadding(from io.Reader) error {
	buf := make([]byte, 32<<10)
	for total := 0; total <= maxPaddingBytes; {
		n, err := from.Read(buf)
		total += n
		switch {
		case len(bytes.TrimLeft(buf[:n], "\x00")) > 0:
			return refusal("the archive goes on after its end, so it is damaged or is several in a row; copy it again, or join the parts with tar --concatenate")
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		}
	}
	return refusal(fmt.Sprintf("the archive ends in over %d MiB of zeros, so a part of it was never written; copy or make it again", maxPaddingBytes>>20))
}

// An exactReader is an io.LimitedReader that fails if the bytes are not there.
type exactReader struct {
	from io.Reader
	left int64
}

func (r *exactReader) Read(b []byte) (int, error) {
	if r.left <= 0 {
		return 0, io.EOF
	}
	n, err := r.from.Read(b[:min(int64(len(b)), r.left)])
	r.left -= int64(n)
	if err == io.EOF && r.left > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
