package stage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/buffer"
)

const (
	// clockFile lies at the top of a volume, outside the trees that are compared.
	clockFile = ".clock"
	// tickLimit is above the coarsest file system's step of one second.
	tickLimit = 3 * time.Second
	maxPause  = 50 * time.Millisecond
	walkBatch = 1024
)

// A clock reads the time as a buffer's file system keeps it. That may differ
// from this host's, and may move in whole seconds.
type clock struct{ file *os.File }

// openClock returns nil if it cannot make its file. That costs only the mark,
// without which a buffer counts as changed.
func openClock(top string, who identity) *clock {
	name := filepath.Join(top, clockFile)
	_ = os.Remove(name) // an earlier attempt's; O_EXCL fails if it stays
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
	if err != nil {
		return nil
	}
	if file.Chown(int(who.UID), -1) != nil {
		file.Close()
		return nil
	}
	return &clock{file}
}

func (c *clock) now() (time.Time, error) {
	var st unix.Stat_t
	err := unix.Futimes(int(c.file.Fd()), nil)
	if err == nil {
		err = unix.Fstat(int(c.file.Fd()), &st)
	}
	return time.Unix(st.Ctim.Unix()), err
}

// mark returns a time after every change so far, and not after any change to
// come. It is zero if the clock does not move.
func (c *clock) mark(advanced *atomic.Bool) time.Time {
	if c == nil {
		return time.Time{}
	}
	first, err := c.now()
	deadline := time.Now().Add(tickLimit)
	for pause := time.Millisecond; err == nil && time.Now().Before(deadline); pause = min(2*pause, maxPause) {
		time.Sleep(pause)
		advanced.Store(true)
		var next time.Time
		if next, err = c.now(); err == nil && next.After(first) {
			return next
		}
	}
	return time.Time{}
}

var errChanged = errors.New("changed since stage-in")

// unchanged reports whether the job certainly wrote nothing in its buffer.
func (t *task) unchanged(ctx context.Context, top string) bool {
	if nodes, err := usedPrivateDirectories(top); err != nil || len(nodes) > 0 {
		return false
	}
	return t.walk(ctx, unix.AT_FDCWD, filepath.Join(top, buffer.StripedDir), func(_ int, _ string, st *unix.Stat_t, err error) error {
		if err == nil && !time.Unix(st.Ctim.Unix()).Before(t.Mark) {
			return errChanged
		}
		return err
	}) == nil
}

// usedPrivateDirectories names the nodes whose directories are not known to be empty.
func usedPrivateDirectories(top string) ([]string, error) {
	private := filepath.Join(top, buffer.PrivateDir)
	entries, err := os.ReadDir(private)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var nodes []string
	for _, e := range entries {
		if !e.IsDir() || !isEmpty(filepath.Join(private, e.Name())) {
			nodes = append(nodes, e.Name())
		}
	}
	return nodes, err
}

func isEmpty(directory string) bool {
	f, err := os.Open(directory)
	if err != nil {
		return false
	}
	defer f.Close()
	_, err = f.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// A visitor sees an entry before it is opened, and again with any error that
// it causes. An error that it returns ends the walk.
type visitor func(parent int, name string, st *unix.Stat_t, err error) error

// walk visits a tree without following links. Unlike filepath.WalkDir, it
// holds no whole directory in memory, and paths may be of any length.
func (t *task) walk(ctx context.Context, parent int, name string, visit visitor) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t.advanced.Store(true)
	var st unix.Stat_t
	statErr := unix.Fstatat(parent, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	if err := visit(parent, name, &st, statErr); err != nil || st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return err
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return visit(parent, name, &st, err)
	}
	directory := os.NewFile(uintptr(fd), name)
	defer directory.Close()
	for {
		children, err := directory.Readdirnames(walkBatch)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return visit(parent, name, &st, err)
		}
		for _, child := range children {
			if err := t.walk(ctx, fd, child, visit); err != nil {
				return err
			}
		}
	}
}
