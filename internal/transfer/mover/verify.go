package mover

import (
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"
)

// verifyBytes is how much is written before it is read back.
const verifyBytes = 64 << 20

// A checksum covers the spans that were read from the source, and are not yet compared with the copy.
type checksum struct {
	hash  xxh3.Hasher
	spans []span
	bytes int64
}

func (c *checksum) add(data []byte, offset int64) {
	_, _ = c.hash.Write(data) // it never fails
	end := offset + int64(len(data))
	if last := len(c.spans) - 1; last >= 0 && c.spans[last].end == offset {
		c.spans[last].end = end
	} else {
		c.spans = append(c.spans, span{offset, end})
	}
	c.bytes += end - offset
}

func (c *copier) accessMode() int {
	if c.Verify {
		return unix.O_RDWR
	}
	return unix.O_WRONLY
}

// verify flushes the spans, drops them from this host's cache, and reads them back. A nil sum checks nothing.
func (s *dataCopy) verify(sum *checksum) error {
	if sum == nil || sum.bytes == 0 {
		return nil
	}
	if err := s.out.dir.fileSystem.fsync(s.to); err != nil {
		return failed("flush", s.out.final(), err)
	}
	buf := takeBuffer()
	defer buffers.Put(buf)
	var back xxh3.Hasher
	whole := sum.spans[0]
	for _, sp := range sum.spans {
		whole = span{min(whole.start, sp.start), max(whole.end, sp.end)}
		_ = unix.Fadvise(s.to, sp.start, 0, unix.FADV_DONTNEED) // where this does nothing, the cache is what is checked
		for at := sp.start; at < sp.end; at += bufferBytes {
			data := buf[:min(sp.end-at, bufferBytes)]
			if s.stopped() {
				return errStopped
			}
			if err := readAt(s.to, data, at); err == nil {
				_, _ = back.Write(data)
			} else if !errors.Is(err, errChanged) { // a file that is too short fails the comparison below
				return failed("verify", s.out.final(), err)
			}
			s.tally.step()
		}
	}
	if back.Sum128() != sum.hash.Sum128() {
		return fmt.Errorf("its copy %q reads back differently between bytes %d and %d; have that storage checked, then try again",
			s.out.final(), whole.start, whole.end)
	}
	*sum = checksum{}
	return nil
}
