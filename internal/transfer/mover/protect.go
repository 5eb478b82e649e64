package mover

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// checkReplaceable returns an error if o would replace the output of a later run, or what Options.KeepExisting protects.
func (c *copier) checkReplaceable(o *output) error {
	if c.SpareAfter.IsZero() && c.KeepExisting == "" {
		return nil
	}
	if c.KeepExisting == "" && (len(o.bases) > 0 || o.conflict != "") {
		return nil // the manifest knows better than the times
	}
	final := o.final()
	existing, err := lstat(final)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return failed("look up", final, err)
	}
	if c.KeepExisting == "" && (!writtenAfter(final, existing, c.SpareAfter) || c.journal.wrote(final, existing)) {
		return nil
	}
	if o.status.is(unix.S_IFLNK) {
		if text, err := readLink(unix.AT_FDCWD, final); err == nil && text == o.target {
			return nil
		}
	} else if !o.tree.streamed && c.sameContent(o.dir.sourceOf(o.entry), o.status, final, existing) {
		return nil
	}
	if c.stopped() {
		return errStopped
	}
	if c.KeepExisting != "" {
		return c.keptError(final)
	}
	return fmt.Errorf("a later run wrote %q, so it is left alone; use `dacctl rescue` to save this run's output elsewhere", final)
}

func (c *copier) keptError(path string) error {
	return fmt.Errorf("%q is not replaced: %s", path, c.KeepExisting)
}

// writtenAfter looks at the birth time too, because a copy keeps an old mtime.
// Where there is none, the time of the last change is used instead.
func writtenAfter(path string, s status, limit time.Time) bool {
	born := time.Unix(0, s.ctime)
	var x unix.Statx_t
	err := uninterrupted(func() error {
		return unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &x)
	})
	if err == nil && x.Mask&unix.STATX_BTIME != 0 {
		born = time.Unix(x.Btime.Sec, int64(x.Btime.Nsec))
	}
	if born.Nanosecond() == 0 {
		born = born.Add(time.Second - 1) // the latest moment that a whole second can mean
	}
	return born.After(limit) || time.Unix(s.mtime.Unix()).After(limit)
}

// sameContent takes what it cannot read to be different.
func (c *copier) sameContent(pathA string, a status, pathB string, b status) bool {
	if a.size != b.size || !b.is(a.mode&unix.S_IFMT) {
		return false
	}
	if a.is(unix.S_IFLNK) {
		targetA, errA := readLink(unix.AT_FDCWD, pathA)
		targetB, errB := readLink(unix.AT_FDCWD, pathB)
		return errA == nil && errB == nil && targetA == targetB
	}
	var fds [2]int
	for i, path := range []string{pathA, pathB} {
		fd, err := openAt(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK)
		if err != nil {
			return false
		}
		defer unix.Close(fd)
		fds[i] = fd
	}
	buf := takeBuffer()
	defer buffers.Put(buf)
	const half = bufferBytes / 2
	for offset := int64(0); offset < a.size; offset += half {
		length := min(a.size-offset, half)
		dataA, dataB := buf[:length], buf[half:half+length]
		if c.stopped() || readAt(fds[0], dataA, offset) != nil || readAt(fds[1], dataB, offset) != nil || !bytes.Equal(dataA, dataB) {
			return false
		}
		c.tally.step()
	}
	return true
}
