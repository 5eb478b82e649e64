package mover

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// attempts is how often a file that changes under the copy is tried.
const attempts = 3

var errChanged = errors.New("it changed while it was copied; stop what writes it, then try again")

// An output is a file or link at the destination, on its way to being finished.
type output struct {
	entry
	dir *directory
	// written is its name in dir until it is published.
	written string
	copied  status // of the destination
	counted int64  // bytes that it has added to the tally
	durable bool
	// settled means that any later change to the source must show in its times.
	settled bool
}

func (o *output) final() string { return join(o.dir.final, o.name) }

func (w worker) copySymlink(o *output) error {
	target, err := readLink(w.from, o.source)
	if err != nil {
		return fmt.Errorf("read the link: %w", err)
	}
	if err := w.create(o, func(name string) error { return unix.Symlinkat(target, w.to, name) }); err != nil {
		return err
	}
	_ = setTimeAt(w.to, o.written, o.status.mtime, unix.AT_SYMLINK_NOFOLLOW) // not every file system can
	if o.copied, err = statAt(w.to, o.written, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		w.discard(o)
		return failed("look up", o.final(), err)
	}
	// Without syncfs, the flush of the directory is all that a link can get.
	o.durable, o.settled = o.dir.volume.fd < 0, untilSettled(o.status) <= 0
	return nil
}

func readLink(dir int, name string) (string, error) {
	buf := make([]byte, unix.PathMax)
	var size int
	err := uninterrupted(func() (err error) {
		size, err = unix.Readlinkat(dir, name, buf)
		return err
	})
	return string(buf[:max(size, 0)]), err
}

// copyFile makes one attempt. On errChanged, o.status is fresh for the next.
func (w worker) copyFile(o *output) error {
	if err := w.settle(o); err != nil {
		return err
	}
	// O_NONBLOCK, in case a pipe has taken the file's place.
	from, err := openAt(w.from, o.source, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK)
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	defer unix.Close(from)
	err = w.writeFile(o, from)
	now, statErr := fstat(from)
	switch {
	case statErr != nil:
		return statErr
	case now.sameVersion(o.status) || errors.Is(err, errStopped):
		return err
	case now.is(unix.S_IFREG):
		w.tally.foundBytes.Add(now.size - o.status.size)
		o.status = now
	}
	return errChanged
}

func (w worker) writeFile(o *output, from int) (err error) {
	attributes, err := userAttributes(from)
	if err != nil {
		return err
	}
	mode := o.status.mode & 0o777
	if len(attributes) > 0 || !o.dir.volume.local || w.shared {
		mode |= unix.S_IRUSR | unix.S_IWUSR // setting attributes needs it, as do helpers and some servers
	}
	var to int
	err = w.create(o, func(name string) (err error) {
		to, err = unix.Openat(w.to, name, w.accessMode()|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
		return err
	})
	if err != nil {
		return err
	}
	defer func() {
		// A network file system may report a failed write only now.
		if closeErr := unix.Close(to); err == nil && closeErr != nil && !errors.Is(closeErr, unix.EINTR) {
			err = failed("write", o.final(), closeErr)
		}
	}()
	if err := w.copyData(o, from, to); err != nil {
		return err
	}
	if err := copyAttributes(from, to, attributes); err != nil {
		return err
	}
	return w.seal(o, to)
}

// seal gives a written file its time and mode, and flushes it if it goes alone.
func (w worker) seal(o *output, fd int) (err error) {
	v := o.dir.volume
	o.durable = w.helping || !w.Scratch && (o.status.size >= chunkBytes || v.flushesAlone())
	if o.durable && !v.local {
		// A server stamps the file when the data reach it, so they go first.
		if err := v.fsync(fd); err != nil {
			return failed("flush", o.final(), err)
		}
	}
	if err := setTime(fd, o.status.mtime); err != nil {
		return failed("set the time of", o.final(), err)
	}
	if o.copied, err = fstat(fd); err != nil {
		return failed("look up", o.final(), err)
	}
	if mode := keptMode(o.status, o.copied); mode != o.copied.permissions() {
		if err := uninterrupted(func() error { return unix.Fchmod(fd, mode) }); err != nil {
			return failed("set the mode of", o.final(), err)
		}
		if o.copied, err = fstat(fd); err != nil {
			return failed("look up", o.final(), err)
		}
	}
	if o.durable && v.local {
		return failed("flush", o.final(), v.fsync(fd))
	}
	return nil
}

// How long after a change another one can still get the same time stamp.
const (
	kernelTick = 20 * time.Millisecond
	coarseTick = time.Second + 100*time.Millisecond
)

func untilSettled(s status) time.Duration {
	if s.ctime%int64(time.Second) == 0 {
		return time.Until(time.Unix(0, s.ctime).Add(coarseTick))
	}
	return time.Until(time.Unix(0, s.ctime).Add(kernelTick))
}

// settle waits until a new change to the source would show in its times. Files
// age together, so a whole copy waits about once.
func (w worker) settle(o *output) error {
	wait := untilSettled(o.status)
	// A time in the future comes from a wrong clock, and proves nothing.
	if o.settled = wait <= coarseTick; !o.settled || wait <= 0 {
		return nil
	}
	w.tally.step()
	select {
	case <-w.ctx.Done():
		return errStopped
	case <-time.After(wait):
		return nil
	}
}
