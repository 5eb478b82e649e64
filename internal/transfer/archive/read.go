// Package archive reads and writes tar and zip files as streams of the mover's entries.
package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"dataaccelerator/internal/transfer/mover"
)

const (
	readBytes    = 4 << 20
	maxLinkBytes = 4095
)

// A Reader is an open archive. Its first bytes say what kind, as they do for tar itself.
type Reader struct {
	file *os.File
	size int64
	read atomic.Int64
}

// Open reads nothing yet.
func Open(path string) (*Reader, error) {
	// Opening a named pipe would otherwise wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is no file; for a directory, write type=directory")
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return &Reader{file: file, size: info.Size()}, nil
}

// Close lets go of the file.
func (r *Reader) Close() error { return r.file.Close() }

// Position returns how many of the file's bytes have been used, and its size.
func (r *Reader) Position() (read, size int64) { return r.read.Load(), r.size }

// Entries implements mover.Stream. It ends at the first error.
func (r *Reader) Entries(ctx context.Context) iter.Seq2[mover.Entry, error] {
	return func(yield func(mover.Entry, error) bool) {
		more := func(e mover.Entry) bool { return ctx.Err() == nil && yield(e, nil) }
		if err := r.each(more); err != nil {
			yield(mover.Entry{}, err)
		}
	}
}

func (r *Reader) each(more func(mover.Entry) bool) error {
	buffered := bufio.NewReaderSize(io.NewSectionReader(r.file, 0, r.size), readBytes)
	start, _ := buffered.Peek(4) // reading says what is wrong
	var from io.Reader = counter{buffered, &r.read}
	switch {
	case bytes.HasPrefix(start, []byte("PK\x03\x04")), bytes.HasPrefix(start, []byte("PK\x05\x06")):
		return r.eachOfZip(more)
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		plain, err := gzip.NewReader(from)
		if err != nil {
			return damaged(err)
		}
		from = plain
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")):
		plain, err := zstd.NewReader(from)
		if err != nil {
			return damaged(err)
		}
		defer plain.Close()
		from = plain
	}
	return eachOfTar(from, more)
}

func damaged(err error) error {
	if _, isErrno := errors.AsType[syscall.Errno](err); isErrno || err == nil {
		return err
	}
	return fmt.Errorf("it is damaged, or no tar (plain, gzip or zstd) or zip: %w", err)
}

func eachOfTar(from io.Reader, more func(mover.Entry) bool) error {
	members := tar.NewReader(from)
	for {
		h, err := members.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, from) // the checksum comes last
			return damaged(err)
		} else if err != nil {
			return damaged(err)
		}
		e := mover.Entry{Path: strings.TrimLeft(h.Name, "/"), Mode: h.FileInfo().Mode(), ModTime: h.ModTime, Size: h.Size, Content: members}
		switch h.Typeflag {
		case tar.TypeXGlobalHeader:
			continue
		case tar.TypeLink:
			e.HardLink = strings.TrimLeft(h.Linkname, "/")
		case tar.TypeSymlink:
			e.Link = h.Linkname
		}
		if !more(e) {
			return nil
		}
	}
}

func (r *Reader) eachOfZip(more func(mover.Entry) bool) error {
	members, err := zip.NewReader(r.file, r.size)
	if err != nil {
		return damaged(err)
	}
	for _, f := range members.File {
		content, err := f.Open()
		if err != nil {
			return damaged(err)
		}
		e := mover.Entry{Path: strings.TrimLeft(f.Name, "/"), Mode: f.Mode(), ModTime: f.Modified, Size: int64(f.UncompressedSize64), Content: content}
		if e.Mode&fs.ModeSymlink != 0 {
			text, err := io.ReadAll(io.LimitReader(content, maxLinkBytes+1))
			if err != nil {
				return damaged(err)
			}
			e.Link = string(text)
		}
		r.read.Add(int64(f.CompressedSize64))
		goOn := more(e)
		content.Close()
		if !goOn {
			break
		}
	}
	return nil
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
