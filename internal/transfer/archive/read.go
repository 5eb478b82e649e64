// Package archive reads and writes tar and zip files as streams of the mover's entries.
package archive

import (
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"dataaccelerator/internal/transfer/mover"
)

const (
	readBytes = 4 << 20
	// maxWindowBytes bounds the memory that a zstd stream can ask for.
	maxWindowBytes = 512 << 20
)

// A Reader is an open archive. Its first bytes say what kind, as they do for tar itself.
type Reader struct {
	file *os.File
	size int64
	kind kind
	read atomic.Int64
	// index returns a zip's list of members.
	index func() (*zip.Reader, error)
}

type kind int

const (
	plainTar kind = iota
	gzipTar
	zstdTar
	zipFile
)

// Open reads only the first bytes.
func Open(path string) (*Reader, error) {
	// Opening a named pipe would otherwise wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	r := &Reader{file: file}
	r.index = sync.OnceValues(r.readIndex)
	if err := r.identify(); err != nil {
		file.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) identify() error {
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is no file; for a directory, write type=directory")
	}
	r.size = info.Size()
	start := make([]byte, blockBytes)
	if _, err := r.file.ReadAt(start, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	has := func(prefix string) bool { return bytes.HasPrefix(start, []byte(prefix)) }
	switch {
	case has("PK\x03\x04"), has("PK\x05\x06"):
		r.kind = zipFile
	case has("\x1f\x8b"):
		r.kind = gzipTar
	case has("\x28\xb5\x2f\xfd"), start[0]&0xf0 == 0x50 && string(start[1:4]) == "\x2a\x4d\x18": // pzstd starts with a frame to skip
		r.kind = zstdTar
	case has("\xfd7zXZ\x00"), has("7z\xbc\xaf"), has("BZh") && string(start[4:10]) == "1AY&SY":
		return errors.New("it is compressed with xz, bzip2 or 7z; compress it with zstd or gzip, or stage it with type=file")
	}
	return nil
}

// Close lets go of the file.
func (r *Reader) Close() error { return r.file.Close() }

// Position returns how many of the file's bytes have been used, and its size.
func (r *Reader) Position() (read, size int64) { return r.read.Load(), r.size }

// KnownBytes implements mover.Stream.
func (r *Reader) KnownBytes() int64 {
	switch r.kind {
	case plainTar:
		return r.size
	case zipFile:
		return r.bytesOfZip()
	}
	return 0
}

// Entries implements mover.Stream. It ends at the first error, or with none when ctx ends.
func (r *Reader) Entries(ctx context.Context) iter.Seq2[mover.Entry, error] {
	return func(yield func(mover.Entry, error) bool) {
		more := func(e mover.Entry) bool {
			if ctx.Err() != nil {
				return false
			}
			if max(len(e.Path), len(e.Link), len(e.HardLink)) >= syscall.PathMax {
				yield(mover.Entry{}, refusal(fmt.Sprintf(
					"its member %.100q has a name or a link of more than %d bytes; pack it again without that member", e.Path, syscall.PathMax-1)))
				return false
			}
			// A pax value is a part of its whole header, which would stay in memory for as long as the entry.
			e.Path, e.Link, e.HardLink = strings.Clone(e.Path), strings.Clone(e.Link), strings.Clone(e.HardLink)
			return yield(e, nil)
		}
		if err := r.each(more); err != nil {
			yield(mover.Entry{}, explain(err))
		}
	}
}

func (r *Reader) each(more func(mover.Entry) bool) error {
	if r.kind == zipFile {
		return r.eachOfZip(more)
	}
	buffered := bufio.NewReaderSize(io.NewSectionReader(r.file, 0, r.size), int(min(r.size, readBytes)))
	from := counter{buffered, &r.read}
	switch r.kind {
	case gzipTar:
		compressed := bufio.NewReader(from)
		plain, err := gzip.NewReader(compressed)
		if err != nil {
			return err
		}
		plain.Multistream(false)
		return eachOfTar(&gzipMembers{plain: plain, compressed: compressed}, more)
	case zstdTar:
		plain, err := zstd.NewReader(from, zstd.WithDecoderMaxWindow(maxWindowBytes))
		if err != nil {
			return err
		}
		defer plain.Close()
		return eachOfTar(plain, more)
	}
	return eachOfTar(from, more)
}

// gzipMembers reads a gzip file's members as one. Unlike the library, it takes the zeros that some tars add after the last.
type gzipMembers struct {
	plain      *gzip.Reader
	compressed *bufio.Reader
	err        error
}

func (g *gzipMembers) Read(b []byte) (n int, _ error) {
	for n == 0 && len(b) > 0 && g.err == nil {
		n, g.err = g.plain.Read(b)
		if errors.Is(g.err, io.EOF) {
			g.err = g.nextMember()
		}
	}
	return n, g.err
}

func (g *gzipMembers) nextMember() error {
	next, err := g.compressed.Peek(1)
	if err != nil {
		return err
	}
	if next[0] == 0 {
		if err := readPadding(g.compressed); err != nil {
			return err
		}
		return io.EOF
	}
	err = g.plain.Reset(g.compressed)
	g.plain.Multistream(false)
	return err
}

// A refusal is an error that already names its cause and its fix.
type refusal string

func (r refusal) Error() string { return string(r) }

// explain words what a decoder says of an archive. A fault of the storage stays as it is.
func explain(err error) error {
	_, isErrno := errors.AsType[syscall.Errno](err)
	_, isRefusal := errors.AsType[refusal](err)
	switch {
	case err == nil || isErrno || isRefusal:
		return err
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return refusal(fmt.Sprintf("the archive needs a zstd window above %d MiB; compress it with --long=29 or less", maxWindowBytes>>20))
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return refusal("the archive is cut short, or is no tar or zip; copy or make it again")
	}
	return refusal(fmt.Sprintf("the archive is damaged, or is no tar (plain, gzip or zstd) or zip (%v); copy or make it again", err))
}

// explained is a member's content, with explain for its errors.
type explained struct{ io.Reader }

func (e explained) Read(b []byte) (int, error) {
	n, err := e.Reader.Read(b)
	if err == io.EOF {
		return n, io.EOF
	}
	return n, explain(err)
}

// relative drops the leading slashes of a member's name, as tar and unzip do.
func relative(name string) string {
	if name := strings.TrimLeft(name, "/"); name != "" {
		return name
	}
	return "."
}

type counter struct {
	io.Reader
	count *atomic.Int64
}

func (c counter) Read(b []byte) (int, error) {
	n, err := c.Reader.Read(b)
	c.count.Add(int64(n))
	return n, err
}
