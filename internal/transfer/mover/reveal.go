package mover

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// revealTree gives a hidden tree its final name.
func (c *copier) revealTree(d *directory) (err error) {
	if d.spoiled.Load() {
		err = fmt.Errorf("%q keeps its temporary name, as a partial file in it could not be removed; try again", d.path)
	} else {
		c.writeRecords()
		err = c.reveal(d, d.path, d.final)
	}
	if err != nil {
		d.tree.doubtManifest()
	}
	return err
}

// doubtManifest says that some file of a hidden tree has not got the name that the manifest has it under.
func (t *tree) doubtManifest() {
	if t.manifest != nil {
		t.manifest.spoiled.Store(true)
	}
}

// reveal renames a part of d's hidden tree. If another copy has taken the name
// meanwhile, as the tasks of a job array do, the two trees are merged.
func (c *copier) reveal(d *directory, from, to string) error {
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
		return c.revealOver(d, from, to, hidden)
	}
	if hidden.mode&unix.S_IRWXU != unix.S_IRWXU {
		if err := chmod(from, unix.S_IRWXU); err != nil {
			return failed("merge into", to, err)
		}
	}
	var first error
	err = list(from, unix.O_NOFOLLOW, func(names []string) bool {
		for _, name := range names {
			if err := c.reveal(d, join(from, name), join(to, name)); first == nil {
				first = err
			}
		}
		return true
	})
	if first != nil || err != nil {
		return errors.Join(first, failed("list", from, err))
	}
	return errors.Join(failed("remove", from, rmdir(from)), d.volume.flushDirectory(to))
}

// revealOver deals with a name that somebody else took while the tree was hidden.
func (c *copier) revealOver(d *directory, from, to string, hidden status) error {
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
		if equal, err := c.dropIfEqual(from, to, d.volume); equal || err != nil {
			return err
		}
	}
	if !d.tree.inbound {
		if err := c.refit(from, to, existing, d.volume); err != nil {
			return err
		}
	}
	if !d.tree.guarded {
		return failed("replace", to, rename(from, to))
	}
	d.tree.doubtManifest()
	return c.setAside(from, to, bothChanged, d.volume)
}
