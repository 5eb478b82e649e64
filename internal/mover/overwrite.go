package mover

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// ErrChanged means that a source changed while it was read.
var ErrChanged = errChanged

// Overwrite gives one open file the content of another, and flushes it. The file keeps its inode, and so
// its links and rights. With reuse it keeps its blocks too, and holes are filled; otherwise it is emptied first.
func Overwrite(ctx context.Context, from, to *os.File, reuse bool, o Options) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	c := &copier{Options: o, ctx: ctx, started: time.Now(), crew: newCrew(ctx)}
	c.shareRate()
	// The work has descriptors of its own, since it may be left behind in a call that hangs.
	source, err := unix.FcntlInt(from.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	destination, err := unix.FcntlInt(to.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		unix.Close(source)
		return err
	}
	done := make(chan error, 1)
	go func() {
		defer c.volumes.close()
		out := &output{entry: entry{source: from.Name(), name: filepath.Base(to.Name())}, dir: &directory{final: filepath.Dir(to.Name())}}
		err := worker{copier: c}.overwrite(out, source, destination, reuse)
		done <- errors.Join(err, unix.Close(source), unix.Close(destination))
	}()
	err = c.supervise(done, stop)
	c.report()
	return err
}

func (w worker) overwrite(o *output, from, to int, reuse bool) (err error) {
	if o.status, err = fstat(from); err != nil {
		return err
	}
	if o.copied, err = fstat(to); err != nil {
		return err
	}
	o.dir.volume = w.volumes.of(o.copied.device, o.final())
	if w.tally.found(o.status.size); reuse { // a cache's own files are watched by other means
		if err := w.settle(o); err != nil {
			return err
		}
	} else if o.copied.size > 0 {
		if err := uninterrupted(func() error { return unix.Ftruncate(to, 0) }); err != nil {
			return failed("empty", o.final(), err)
		}
	}
	s := w.newStream(o, from, to)
	defer s.end()
	if reuse {
		s.hasHoles, s.findZeros = false, false
	}
	if err := s.extend(); err != nil {
		return err
	}
	if o.status.size > rangeBytes {
		err = s.copyInPieces(o.status.size)
	} else {
		err = s.copySpans(s.from, span{0, o.status.size})
	}
	if now, statErr := fstat(from); statErr != nil || !now.sameVersion(o.status) {
		return cmp.Or(statErr, errChanged)
	} else if err != nil {
		return err
	}
	w.tally.files.Add(1)
	return failed("flush", o.final(), o.dir.volume.fsync(to))
}
