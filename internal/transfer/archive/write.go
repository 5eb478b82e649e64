package archive

import (
	"archive/tar"
	"archive/zip"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"math"
	"runtime"
	"strings"
	"time"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

const (
	// Each core that compresses holds several windows. This is the one that the zstd program uses.
	zstdWindowBytes = 2 << 20
	maxZstdCores    = 8
	copyBytes       = 256 << 10
	// indexEntryBytes is the most that a member adds to a zip's list, beside its name.
	indexEntryBytes = 46 + 9 + 28
)

// A Format implements mover.Format.
type Format model.ArchiveFormat

// HasHardLinks implements mover.Format.
func (f Format) HasHardLinks() bool { return model.ArchiveFormat(f) != model.Zip }

// NewWriter implements mover.Format.
func (f Format) NewWriter(to io.Writer) (mover.Writer, error) {
	switch model.ArchiveFormat(f) {
	case model.Tar:
		return newTarWriter(to, func() error { return nil }), nil
	case model.TarGzip:
		compressor := gzip.NewWriter(to)
		return newTarWriter(compressor, compressor.Close), nil
	case model.TarZstd:
		compressor, err := zstd.NewWriter(to, zstd.WithWindowSize(zstdWindowBytes),
			zstd.WithConcurrentBlocks(true), zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), maxZstdCores)))
		if err != nil {
			return nil, err
		}
		return newTarWriter(compressor, compressor.Close), nil
	case model.Zip:
		return newZipWriter(to)
	}
	return nil, fmt.Errorf("the name gives no format; end it in %s", model.ArchiveEndings)
}

type tarWriter struct {
	members *tar.Writer
	to      io.Writer
	// end ends the compression.
	end    func() error
	buffer []byte
}

func newTarWriter(to io.Writer, end func() error) *tarWriter {
	return &tarWriter{tar.NewWriter(to), to, end, make([]byte, copyBytes)}
}

func (w *tarWriter) Add(e mover.Entry) error {
	h := &tar.Header{
		Typeflag: tar.TypeReg, Name: e.Path, Mode: int64(e.Mode.Perm()), ModTime: e.ModTime, Size: e.Size,
		Uid: int(e.UID), Gid: int(e.GID), Format: tar.FormatPAX, // the others round times to seconds
	}
	if e.Mode&fs.ModeSticky != 0 {
		h.Mode |= 0o1000
	}
	sparse, hasHoles := e.Content.(*mover.SparseReader)
	switch {
	case e.HardLink != "":
		h.Typeflag, h.Linkname = tar.TypeLink, e.HardLink
	case e.Mode.IsDir():
		h.Typeflag, h.Name = tar.TypeDir, e.Path+"/"
	case e.Mode&fs.ModeSymlink != 0:
		h.Typeflag, h.Linkname = tar.TypeSymlink, e.Link
	case hasHoles:
		if err := w.members.Flush(); err != nil {
			return err
		}
		return writeSparse(w.to, h, sparse)
	}
	err := w.members.WriteHeader(h)
	if err == nil && h.Size > 0 {
		_, err = io.CopyBuffer(w.members, e.Content, w.buffer)
	}
	return err
}

func (w *tarWriter) Close() error { return cmp.Or(w.members.Close(), w.end()) }

type zipWriter struct {
	members    *zip.Writer
	indexBytes int
	buffer     []byte
}

func newZipWriter(to io.Writer) (*zipWriter, error) {
	deflater, err := flate.NewWriter(nil, flate.DefaultCompression)
	w := &zipWriter{members: zip.NewWriter(to), buffer: make([]byte, copyBytes)}
	w.members.RegisterCompressor(zip.Deflate, func(to io.Writer) (io.WriteCloser, error) {
		deflater.Reset(to)
		return deflater, nil
	})
	return w, err
}

func (w *zipWriter) Add(e mover.Entry) error {
	if e.Path == "." {
		return nil // unzip would warn of it
	}
	w.indexBytes += indexEntryBytes + len(e.Path)
	if w.indexBytes > maxIndexBytes {
		return errLongIndex
	}
	// A time that the format cannot hold would wrap around.
	h := &zip.FileHeader{Name: e.Path, Modified: time.Unix(min(max(e.ModTime.Unix(), 0), math.MaxUint32), 0)}
	h.SetMode(e.Mode)
	switch {
	case e.Mode.IsDir():
		h.Name += "/"
	case e.Mode&fs.ModeSymlink != 0:
		e.Content = strings.NewReader(e.Link)
	default:
		h.Method = zip.Deflate // some readers cannot find the end of a stored member
	}
	to, err := w.members.CreateHeader(h)
	if err == nil && e.Content != nil {
		_, err = io.CopyBuffer(to, e.Content, w.buffer)
	}
	return err
}

func (w *zipWriter) Close() error { return w.members.Close() }
