package archive

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strings"
	"time"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"

	"dataaccelerator/internal/transfer/mover"
)

const (
	maxLinkBytes = 4095
	// maxIndexBytes bounds a zip's list of members, which the library holds in memory.
	maxIndexBytes = 512 << 20

	encryptedFlag = 1
	// The systems that a zip can say it was made on, and that have modes.
	madeOnUnix, madeOnMacOS = 3, 19
)

var errLongIndex = refusal(fmt.Sprintf("a zip's list of members can take %d MiB at most; use a tar, such as .tar.zst", maxIndexBytes>>20))

// A rationedReader fails once it has read so many bytes.
type rationedReader struct {
	from io.ReaderAt
	left int64
}

func (r *rationedReader) ReadAt(b []byte, offset int64) (int, error) {
	r.left -= int64(len(b))
	if r.left < 0 {
		return 0, errLongIndex
	}
	return r.from.ReadAt(b, offset)
}

func (r *Reader) readIndex() (*zip.Reader, error) {
	from := &rationedReader{r.file, maxIndexBytes + 1<<20} // the library also reads the end, to find the list
	index, err := zip.NewReader(from, r.size)
	if err != nil {
		return nil, err
	}
	from.left = math.MaxInt64
	// Members are read one at a time, so one decoder can serve them all.
	inflater := flate.NewReader(nil)
	index.RegisterDecompressor(zip.Deflate, func(compressed io.Reader) io.ReadCloser {
		_ = inflater.(flate.Resetter).Reset(compressed, nil) // it never fails
		return inflater
	})
	index.RegisterDecompressor(zstd.ZipMethodWinZip, zstd.ZipDecompressor())
	return index, nil
}

// bytesOfZip leaves an error for Entries to report.
func (r *Reader) bytesOfZip() int64 {
	index, err := r.index()
	if err != nil {
		return 0
	}
	var sum uint64
	for _, f := range index.File {
		sum = min(sum+min(f.UncompressedSize64, math.MaxInt64), math.MaxInt64)
	}
	return int64(sum)
}

func (r *Reader) eachOfZip(more func(mover.Entry) bool) error {
	index, err := r.index()
	if err != nil {
		return err
	}
	for _, f := range index.File {
		if goOn, err := r.yieldOfZip(f, more); !goOn {
			return err
		}
	}
	return nil
}

func (r *Reader) yieldOfZip(f *zip.File, more func(mover.Entry) bool) (goOn bool, _ error) {
	if f.Flags&encryptedFlag != 0 {
		return false, refusal(fmt.Sprintf("its member %q is encrypted; make the zip without a password", f.Name))
	}
	if f.UncompressedSize64 > math.MaxInt64 {
		return false, zip.ErrFormat
	}
	content, err := f.Open()
	if errors.Is(err, zip.ErrAlgorithm) {
		return false, refusal(fmt.Sprintf("its member %q is compressed by method %d, which is not deflate; pack it again with zip or tar", f.Name, f.Method))
	} else if err != nil {
		return false, err
	}
	defer content.Close()
	e := entryOfZip(f)
	e.Content = explained{content}
	if e.Mode&fs.ModeSymlink != 0 {
		text, err := io.ReadAll(io.LimitReader(content, maxLinkBytes+1))
		if err != nil {
			return false, err
		}
		e.Link = string(text)
	}
	r.read.Add(int64(f.CompressedSize64))
	return more(e), nil
}

func entryOfZip(f *zip.File) mover.Entry {
	name, mode := f.Name, f.Mode()
	system := f.CreatorVersion >> 8
	hasModes := system == madeOnUnix || system == madeOnMacOS
	if !hasModes {
		name = strings.ReplaceAll(name, `\`, "/") // against the standard, as PowerShell does
	}
	if strings.HasSuffix(name, "/") {
		mode = mode&^fs.ModeType | fs.ModeDir
	}
	if !hasModes || f.ExternalAttrs>>16 == 0 {
		// The library would let everybody write.
		const readOnly = 1
		switch {
		case mode.IsDir():
			mode = fs.ModeDir | 0o755
		case f.ExternalAttrs&readOnly != 0:
			mode = 0o444
		default:
			mode = 0o644
		}
	}
	t := f.Modified
	if t.Location() == time.UTC && f.ModifiedDate != 0 { // it has no zone, and unzip takes it for local
		t = time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, time.Local)
	}
	return mover.Entry{Path: relative(name), Mode: mode, ModTime: t, Size: int64(f.UncompressedSize64)}
}
