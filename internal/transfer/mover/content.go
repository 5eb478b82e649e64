package mover

import (
	"fmt"
	"io"
)

// copyContent writes a file of a Stream.
func (w worker) copyContent(o *output) error {
	return w.writeNew(o, attributes{rights: o.status.rights()}, func(to int) error {
		// A reader cannot say where its holes are.
		s := &dataCopy{copier: w.copier, out: o, from: -1, to: to, findZeros: true, hinting: make(chan struct{}, 1)}
		s.window.Store(chunkBytes)
		defer s.end()
		return s.copyFrom(w.content.Content, w.content.Size)
	})
}

// copyFrom copies until the reader ends. That must be after size bytes, unless size is negative.
func (s *dataCopy) copyFrom(r io.Reader, size int64) error {
	var sum *checksum
	if s.Verify {
		sum = new(checksum)
	}
	buf := takeBuffer()
	defer buffers.Put(buf)
	var offset int64
	for ended := r == nil; !ended; {
		length, last, err := s.fill(r, buf[:])
		if err != nil {
			return err
		}
		ended = last
		if end := offset + int64(length); size < 0 {
			s.out.status.size = end
			s.tally.foundBytes.Add(int64(length))
		} else if end > size {
			return fmt.Errorf("it has more than the %d bytes that were announced", size)
		}
		if err := s.writeNext(buf[:length], offset, sum); err != nil {
			return err
		}
		offset += int64(length)
	}
	if offset < size {
		return fmt.Errorf("it ends after %d of %d bytes", offset, size)
	}
	if err := s.extend(); err != nil {
		return err
	}
	return s.verify(sum)
}

// fill is io.ReadFull, except that it tells the reader's end from the reader's own io.ErrUnexpectedEOF.
func (s *dataCopy) fill(r io.Reader, buf []byte) (length int, ended bool, _ error) {
	for length < len(buf) {
		if s.stopped() {
			return 0, false, errStopped
		}
		n, err := r.Read(buf[length:])
		length += n
		// Only a bare io.EOF is the end. A wrapped one says that something is missing.
		if err == io.EOF {
			return length, true, nil
		}
		if err != nil {
			return 0, false, fmt.Errorf("read: %w", err)
		}
		if n > 0 {
			s.tally.step()
		}
	}
	return length, false, nil
}

func (s *dataCopy) writeNext(data []byte, offset int64, sum *checksum) error {
	if !s.waitForRate(len(data)) {
		return errStopped
	}
	if err := s.write(data, offset); err != nil {
		return failed("write", s.out.final(), err)
	}
	s.advance(int64(len(data)))
	if end := offset + int64(len(data)); len(data) > 0 && end%chunkBytes == 0 {
		if err := s.writeBack(end-chunkBytes, chunkBytes); err != nil {
			return failed("flush", s.out.final(), err)
		}
	}
	if sum == nil {
		return nil
	}
	sum.add(data, offset)
	if sum.bytes < verifyBytes {
		return nil
	}
	if err := s.extend(); err != nil { // what is read back may end in a hole
		return err
	}
	return s.verify(sum)
}
