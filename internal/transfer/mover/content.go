package mover

import (
	"fmt"
	"io"
)

// copyContent fills an open file from a reader. The claim, if any, shrinks as the bytes are written.
func (w worker) copyContent(o *output, to int, r io.Reader, size int64, room *claim) error {
	// Most readers cannot say where their holes are.
	s := &dataCopy{copier: w.copier, out: o, from: -1, to: to, findZeros: true, digests: w.RoundTrip != nil, claim: room}
	s.hinting = make(chan struct{}, 1)
	s.window.Store(chunkBytes)
	defer s.end()
	err := s.copyFrom(r, size)
	o.digest = digestOfFile(s.sum.Load(), o.status.size)
	return err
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
	sparse, _ := r.(*SparseReader)
	for ended := false; !ended; {
		next := buf[:]
		if sparse != nil {
			hole, data := sparse.skipHole()
			offset += hole
			s.advance(hole)
			next = buf[:min(data, bufferBytes)]
		}
		length, last, err := s.fill(r, next)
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
	if s.reached.Load() < offset {
		if err := s.extend(); err != nil {
			return err
		}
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
	s.out.turn.take()
	if err := s.write(data, offset); err != nil {
		return failed("write", s.out.final(), err)
	}
	s.advance(int64(len(data)))
	s.claim.release(int64(len(data)))
	if s.digests {
		s.sum.Add(digestOfBlocks(data, offset))
	}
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
