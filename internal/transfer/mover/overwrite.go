package mover

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// These calls move the contents of files that are already open, for a caller that looks after names and rights itself.
// They obey the Options for rate, stalls, progress and verification.

// ErrChanged means that a source changed while it was read.
var ErrChanged = errChanged

// PartPrefix starts the temporary names that copies pass over.
const PartPrefix = temporaryPrefix

// Overwrite gives one file the content of another, and flushes it. It reuses the file's blocks, so holes
// are filled. It fails with ErrChanged if the source changes meanwhile.
func Overwrite(ctx context.Context, from, to *os.File, o Options) error {
	return withDataCopy(ctx, from, to, o, func(s *dataCopy) error {
		if err := (worker{copier: s.copier}).awaitSettledSource(s.out); err != nil {
			return err
		}
		s.hasHoles, s.findZeros = false, false
		err := s.copyWhole()
		if now, statErr := fstat(s.from); statErr != nil || !now.sameVersion(s.out.status) {
			return cmp.Or(statErr, errChanged)
		}
		return err
	})
}

// Fill copies a file into an empty one, with its holes, and flushes that. What the source gains meanwhile is left out.
func Fill(ctx context.Context, from, to *os.File, o Options) error {
	return withDataCopy(ctx, from, to, o, (*dataCopy).copyWhole)
}

// Patch gives one file the content of another by writing only the blocks that differ, and flushes it. It shortens
// the file last. So until then the old content can be put back without any new room.
func Patch(ctx context.Context, from, to *os.File, o Options) error {
	return withDataCopy(ctx, from, to, o, func(s *dataCopy) error {
		var sum *checksum
		if s.Verify {
			sum = new(checksum)
		}
		err := s.scan([]int{s.from, s.to}, func(offset int64, blocks [][]byte) error {
			wanted, found := blocks[0], blocks[1]
			clear(found[len(found):cap(found)]) // past its end, the file will read as zeros
			if sum != nil {
				sum.add(wanted, offset)
			}
			s.advance(int64(len(wanted)))
			if err := s.writeDifferences(wanted, found[:len(wanted)], offset); err != nil {
				return failed("write", s.out.final(), err)
			}
			return failed("flush", s.out.final(), s.writeBack(offset, int64(len(wanted))))
		})
		if err == nil {
			err = s.extend()
		}
		if err == nil {
			err = s.verify(sum)
		}
		return s.flushAfter(err)
	})
}

// Compare shows visit the files side by side, a block at a time, as far as the first one reaches. A shorter file
// has shorter blocks. Compare reports whether visit returned true for all of them.
func Compare(ctx context.Context, files []*os.File, o Options, visit func(offset int64, blocks [][]byte) bool) (bool, error) {
	errDiffers := errors.New("they differ")
	err := supervised(ctx, files, o, func(c *copier, fds []int) error {
		return c.scan(fds, func(offset int64, blocks [][]byte) error {
			if !visit(offset, blocks) {
				return errDiffers
			}
			return nil
		})
	})
	if errors.Is(err, errDiffers) {
		return false, nil
	}
	return err == nil, err
}

// supervised gives the work descriptors of its own, since it may be left behind in a call that hangs.
func supervised(ctx context.Context, files []*os.File, o Options, work func(c *copier, fds []int) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var fds []int
	closeAll := func() (err error) {
		for _, fd := range fds {
			err = errors.Join(err, unix.Close(fd))
		}
		return err
	}
	for _, file := range files {
		fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return errors.Join(err, closeAll())
		}
		fds = append(fds, fd)
	}
	c := &copier{Options: o, ctx: ctx, started: time.Now(), dispatcher: newDispatcher(ctx)}
	c.applyRate()
	done := make(chan error, 1)
	go func() {
		defer c.fileSystems.close()
		err := work(c, fds)
		if closeErr := closeAll(); err == nil {
			err = closeErr
		}
		done <- err
	}()
	err := c.supervise(done, stop)
	c.report()
	return cmp.Or(context.Cause(ctx), err)
}

func withDataCopy(ctx context.Context, from, to *os.File, o Options, work func(*dataCopy) error) error {
	return supervised(ctx, []*os.File{from, to}, o, func(c *copier, fds []int) (err error) {
		out := &output{
			entry: entry{source: from.Name(), name: filepath.Base(to.Name())},
			dir:   &directory{final: filepath.Dir(to.Name())},
		}
		out.status, err = fstat(fds[0])
		if err != nil {
			return err
		}
		out.copied, err = fstat(fds[1])
		if err != nil {
			return err
		}
		out.dir.fileSystem = c.fileSystems.of(out.copied.device, out.final())
		c.tally.found(out.status.size)
		s := c.newDataCopy(out, fds[0], fds[1])
		defer s.end()
		if err := work(s); err != nil {
			return err
		}
		c.tally.files.Add(1)
		return nil
	})
}

func (s *dataCopy) copyWhole() error {
	if err := s.extend(); err != nil {
		return err
	}
	if s.out.status.size > rangeBytes {
		return s.flushAfter(s.copyInPieces(s.out.status.size))
	}
	return s.flushAfter(s.copySpans(s.from, span{0, s.out.status.size}))
}

func (s *dataCopy) flushAfter(err error) error {
	if err != nil {
		return err
	}
	return failed("flush", s.out.final(), s.out.dir.fileSystem.fsync(s.to))
}

// scan reads the files in step, up to the size that the first one has at the start.
func (c *copier) scan(fds []int, visit func(offset int64, blocks [][]byte) error) error {
	sizes, blocks := make([]int64, len(fds)), make([][]byte, len(fds))
	for i, fd := range fds {
		status, err := fstat(fd)
		if err != nil {
			return err
		}
		buf := takeBuffer()
		defer buffers.Put(buf)
		sizes[i] = status.size
		blocks[i] = buf[:]
	}
	for offset := int64(0); offset < sizes[0]; offset += bufferBytes {
		for i, fd := range fds {
			blocks[i] = blocks[i][:min(max(sizes[i]-offset, 0), bufferBytes)]
			if err := readAt(fd, blocks[i], offset); err != nil {
				return err
			}
		}
		if !c.waitForRate(len(blocks[0])) {
			return errStopped
		}
		if err := visit(offset, blocks); err != nil {
			return err
		}
		c.tally.step()
	}
	return nil
}

// writeDifferences goes by pages, so that the holes between them stay.
func (s *dataCopy) writeDifferences(wanted, found []byte, offset int64) error {
	start := 0 // of the pages that differ and are still to write
	for at := 0; at < len(wanted); at += holeBytes {
		if end := min(at+holeBytes, len(wanted)); bytes.Equal(wanted[at:end], found[at:end]) {
			if err := writeAt(s.to, wanted[start:at], offset+int64(start)); err != nil {
				return err
			}
			start = end
		}
	}
	return writeAt(s.to, wanted[start:], offset+int64(start))
}
