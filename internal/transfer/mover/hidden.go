package mover

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// publishTree gives a hidden tree its final name.
func (c *copier) publishTree(d *directory) (err error) {
	if d.hasPartialFile.Load() {
		err = fmt.Errorf("%q keeps its temporary name, as a partial file in it could not be removed; try again", d.path)
	} else {
		c.writeRecords()
		err = c.publishPath(d, d.path, d.final)
	}
	if err != nil {
		d.tree.markManifestUncertain()
	}
	return err
}

// markManifestUncertain notes that a file of a hidden tree has not got the name under which the manifest records it.
func (t *tree) markManifestUncertain() {
	if t.manifest != nil {
		t.manifest.uncertain.Store(true)
	}
}

// publishPath renames d's hidden tree, or a path in it. If another copy has taken the name
// meanwhile, as the tasks of a job array do, the two trees are merged.
func (c *copier) publishPath(d *directory, from, to string) error {
	if c.abandoned.Load() {
		return errStopped
	}
	c.tally.step()
	hidden, err := lstat(from)
	if err != nil {
		return failed("look up", from, err)
	}
	err = renameIfAbsent(from, to)
	if hidden.is(unix.S_IFDIR) && errors.Is(err, unix.EACCES) && chmod(from, hidden.permissions()|unix.S_IRWXU) == nil {
		// Moving a directory to another parent needs the right to write in it.
		err = renameIfAbsent(from, to)
		if err == nil {
			err = chmod(to, hidden.permissions())
		}
	}
	if !isAny(err, unix.EEXIST, unix.ENOTEMPTY) {
		return failed("create", to, err)
	}
	if !hidden.is(unix.S_IFDIR) || !isDirectoryAt(to) {
		return c.publishOver(d, from, to, hidden)
	}
	if hidden.mode&unix.S_IRWXU != unix.S_IRWXU {
		if err := chmod(from, unix.S_IRWXU); err != nil {
			return failed("merge into", to, err)
		}
	}
	var first error
	err = list(from, unix.O_NOFOLLOW, func(names []string) bool {
		for _, name := range names {
			if err := c.publishPath(d, join(from, name), join(to, name)); first == nil {
				first = err
			}
		}
		return true
	})
	if first != nil || err != nil {
		return errors.Join(first, failed("list", from, err))
	}
	return errors.Join(failed("remove", from, rmdir(from)), d.fileSystem.flushDirectory(to))
}

// publishOver deals with a name that somebody else took while the tree was hidden.
func (c *copier) publishOver(d *directory, from, to string, hidden status) error {
	existing, err := lstat(to)
	if err != nil {
		return failed("look up", to, err)
	}
	if hidden.is(unix.S_IFLNK) {
		if text, err := readLink(unix.AT_FDCWD, from); err == nil && leadsThrough(View{}, filepath.Dir(to), text, existing) {
			return failed("remove", from, unlinkAt(unix.AT_FDCWD, from))
		}
	}
	if d.tree.guarded && !hidden.is(unix.S_IFDIR) {
		if equal, err := c.dropIfEqual(from, to, d.fileSystem); equal || err != nil {
			return err
		}
	}
	if !d.tree.inbound {
		if err := c.narrowToExisting(from, to, existing, d.fileSystem); err != nil {
			return err
		}
	}
	if !d.tree.guarded {
		return failed("replace", to, rename(from, to))
	}
	d.tree.markManifestUncertain()
	return c.saveConflictCopy(from, to, bothChanged, d.fileSystem)
}
