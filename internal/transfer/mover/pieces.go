package mover

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// rangeBytes is the range of a file that only one host writes at a time. It matches
// the chunks that MooseFS locks, and is a multiple of the usual stripes elsewhere.
const rangeBytes = 64 << 20

// errCutOff ends an attempt at a file. A silent helper's file system client may have queued a piece, and may
// deliver it at any time. So the file is removed and begun again, and a late piece can only reach the removed one.
var errCutOff = errors.New("a helper was cut off while it wrote a piece")

// mostCutOffs is how often that may happen to one file before the leader copies it alone.
const mostCutOffs = 2

type span struct{ start, end int64 }

// splits reports whether a file that crosses a network is copied in pieces.
func (c *copier) splits(size int64) bool {
	return size > rangeBytes || (c.leader != nil && size > splitBytes)
}

// pieceBytes shrinks towards the end of a copy, so that the hosts finish together.
func (c *copier) pieceBytes() int64 {
	if c.leader == nil {
		return rangeBytes
	}
	c.dispatcher.mu.Lock()
	atOnce := max(c.dispatcher.inFlight(), 2*(c.Peers.Helpers+1))
	c.dispatcher.mu.Unlock()
	left := c.tally.foundBytes.Load() - c.tally.bytes.Load() - c.tally.partial.Load()
	const turnsLeft = 4
	return max(left/int64(atOnce*turnsLeft)/leastPiece*leastPiece, leastPiece)
}

// copyInPieces copies one piece of each range in turn, so that all ranges end together.
func (s *dataCopy) copyInPieces(size int64) error {
	copied, err := fstat(s.to)
	if err != nil {
		return failed("look up", s.out.final(), err)
	}
	ranges := make(chan span, size/rangeBytes+1)
	for start := int64(0); start < size; start += rangeBytes {
		ranges <- span{start, min(start+rangeBytes, size)}
	}
	var first atomic.Pointer[error]
	var pieces sync.WaitGroup
	for left := size; left > 0 && first.Load() == nil; {
		rest := <-ranges
		t, err := s.dispatcher.take(min(rest.end-rest.start, s.pieceBytes()), s.out.cutOffs >= mostCutOffs)
		if err != nil {
			first.CompareAndSwap(nil, &err)
			break
		}
		piece := span{rest.start, min(rest.start+s.pieceBytes(), rest.end)}
		left -= piece.end - piece.start
		pieces.Go(func() {
			if err := s.copyPiece(t, piece, copied.number); err != nil {
				first.CompareAndSwap(nil, &err)
			}
			if piece.end < rest.end {
				ranges <- span{piece.end, rest.end}
			}
		})
	}
	pieces.Wait()
	if first.Load() != nil {
		return *first.Load()
	}
	return nil
}

func (s *dataCopy) copyPiece(t slot, piece span, inode uint64) error {
	o, length := s.out, piece.end-piece.start
	cutOff := false
	there := func(h *helper) bool {
		given := part{Version: o.status.version(), Offset: piece.start, Length: length, Inode: inode}
		r := s.leader.delegate(h, given, o.dir.sourceOf(o.entry), join(o.dir.path, o.written))
		cutOff = r.cutOff
		if r.Done {
			s.sum.Add(r.Digest)
			s.advance(length)
		}
		return r.Done
	}
	return s.dispatcher.run(t, length, there, func() error {
		if cutOff {
			return errCutOff
		}
		// Readers that use one descriptor spoil each other's read-ahead: MooseFS fetched everything twice.
		source, err := openAt(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", s.from), unix.O_RDONLY)
		if err == nil {
			defer unix.Close(source)
		} else {
			source = s.from
		}
		if s.leader == nil {
			return s.copyBackwards(source, piece)
		}
		// Unflushed, this host would seem as fast as its cache, and take too many pieces.
		return s.copyFlushed(source, piece)
	})
}

// copyBackwards takes a piece's chunks from last to first. Going forwards, the source's client
// would read far into the next piece: 40% more crossed the links from MooseFS.
func (s *dataCopy) copyBackwards(source int, piece span) error {
	var chunks []span
	for end := piece.end; end > piece.start; {
		start := max((end-1)/chunkBytes*chunkBytes, piece.start)
		chunks, end = append(chunks, span{start, end}), start
	}
	return s.copySpans(source, chunks...)
}

func (s *dataCopy) copyFlushed(source int, piece span) error {
	if err := s.copyBackwards(source, piece); err != nil {
		return err
	}
	return failed("flush", s.out.final(), s.out.dir.fileSystem.fsync(s.to))
}

// extend gives the file its size first: it may end in a hole, and hosts must not race to lengthen it.
func (s *dataCopy) extend() error {
	return failed("write", s.out.final(), uninterrupted(func() error { return unix.Ftruncate(s.to, s.out.status.size) }))
}
