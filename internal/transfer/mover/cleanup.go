package mover

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// cleanUpEarlierAttempts deals with the temporary names of attempts that were killed.
// The finished files of a hidden tree are published, and all else is removed.
func (c *copier) cleanUpEarlierAttempts() {
	c.cleanEach(c.journal.hidden, c.publishFinishedFiles)
	c.cleanEach(c.journal.temporaries, c.removeTemporaries)
	c.journal.hidden, c.journal.temporaries = nil, nil
}

func (c *copier) cleanEach(paths []string, clean func(path string) error) {
	slices.Sort(paths)
	paths = slices.Compact(paths)
	inParallel(len(paths), walkerCount, func(i int) {
		if err := clean(paths[i]); err != nil {
			c.fail(paths[i], err)
		}
		c.tally.step()
	})
}

// publishFinishedFiles gives a hidden tree its final name, with only its finished files in it.
func (c *copier) publishFinishedFiles(final string) error {
	path := join(filepath.Dir(final), c.journal.temporaryName(filepath.Base(final)))
	if _, err := lstat(path); err != nil {
		return nil // it was published, or never made
	}
	if err := c.prune(path, final); err != nil {
		return err
	}
	_ = renameIfAbsent(path, final) // if the name is taken, removeTemporaries removes the tree and it is copied again
	return nil
}

// removeTemporaries removes this journal's temporary names from a directory.
func (c *copier) removeTemporaries(dir string) error {
	prefix := temporaryPrefix + c.journal.token
	err := c.eachName(dir, func(name string) error {
		if strings.HasPrefix(name, lockPrefix) {
			if holder, _ := readLink(unix.AT_FDCWD, join(dir, name)); holder != c.journal.token {
				return nil
			}
		} else if !strings.HasPrefix(name, prefix) {
			return nil
		}
		return c.prune(join(dir, name), "")
	})
	if isAny(err, unix.ENOENT, unix.ENOTDIR, unix.EACCES) {
		return nil // gone, or closed to us; copying into it will say so
	}
	return err
}

// prune removes from path whatever the journal does not show as finished under
// the name final. With no final name it removes everything.
func (c *copier) prune(path, final string) error {
	s, err := lstat(path)
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil
	case err != nil:
		return failed("look up", path, err)
	case s.is(unix.S_IFDIR):
	case final != "" && c.journal.wrote(final, s):
		return nil
	default:
		return failed("remove", path, unlinkAt(unix.AT_FDCWD, path))
	}
	if s.mode&unix.S_IRWXU != unix.S_IRWXU {
		if err := chmod(path, s.permissions()|unix.S_IRWXU); err != nil {
			return failed("set the mode of", path, err)
		}
		defer func() { _ = chmod(path, s.permissions()) }() // it may be gone by then
	}
	err = c.eachName(path, func(name string) error {
		if final == "" {
			return c.prune(join(path, name), "")
		}
		return c.prune(join(path, name), join(final, name))
	})
	if err != nil {
		return err
	}
	if err := rmdir(path); final == "" {
		return failed("remove", path, err)
	}
	return nil // a directory with finished files stays
}

// eachName stops at the first error.
func (c *copier) eachName(dir string, visit func(name string) error) (err error) {
	listErr := list(dir, 0, func(names []string) bool {
		for _, name := range names {
			c.tally.step()
			if c.stopped() {
				err = errStopped
			} else {
				err = visit(name)
			}
			if err != nil {
				return false
			}
		}
		return true
	})
	return errors.Join(err, failed("list", dir, listErr))
}
