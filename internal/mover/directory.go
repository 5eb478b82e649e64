package mover

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A directory is a destination directory that is being filled.
type directory struct {
	parent *directory
	depth  int
	source string // empty if it only receives single files
	status status // of the source
	// top holds the item's own directories, which the walk must not meet again.
	top *struct{ source, destination inode }

	// path is where it is now. It differs from final inside a hidden tree: a
	// new directory that keeps a temporary name until all of it is durable.
	path, final string
	hidden      *directory // the top of that tree, or nil
	volume      *volume
	created     bool // by this attempt, so nothing is in the way
	// keepAttributes leaves the mode and times of someone's own directory alone.
	keepAttributes bool

	// pending counts the listings, batches, files and subdirectories that are
	// not finished. Whoever takes it to zero finishes the directory.
	pending atomic.Int64
	// spoiled marks a hidden tree with a partial file that could not be removed.
	spoiled atomic.Bool
	noted   sync.Once // in the journal, as a place with temporary names
}

func (d *directory) sourceOf(e entry) string {
	if filepath.IsAbs(e.source) {
		return e.source
	}
	return join(d.source, e.source)
}

// enterTop prepares the destination of a directory item.
func (c *copier) enterTop(p plan) (*directory, error) {
	d := &directory{source: p.source, status: p.status, path: p.destination, final: p.destination}
	_, err := stat(d.path)
	if errors.Is(err, unix.ENOENT) {
		c.journal.noteCreated(d.final)
		d.created, err = c.makeDirectories(d.path, p.status.permissions()|unix.S_IRWXU)
		if err != nil {
			return nil, err
		}
	}
	existing, err := c.adopt(d)
	if err != nil {
		return nil, err
	}
	if existing.inode == p.status.inode {
		return nil, insideSourceError(d.final)
	}
	d.top = &struct{ source, destination inode }{p.status.inode, existing.inode}
	// A stage-out into a home directory must not change who can enter it.
	if !d.created && !c.journal.created[d.final] && existing.permissions() != p.status.permissions() {
		d.keepAttributes = true
	}
	return d, nil
}

// enterParent prepares the directory that single files go into.
func (c *copier) enterParent(path string) (*directory, error) {
	if _, err := c.makeDirectories(path, 0o777); err != nil {
		return nil, err
	}
	d := &directory{path: path, final: path, keepAttributes: true}
	_, err := c.adopt(d)
	return d, err
}

// enter prepares the destination of a subdirectory. The caller has added it to
// parent.pending.
func (c *copier) enter(parent *directory, e entry) (*directory, error) {
	d := &directory{
		parent: parent, depth: parent.depth + 1, source: parent.sourceOf(e), status: e.status, top: parent.top,
		path: join(parent.path, e.name), final: join(parent.final, e.name), hidden: parent.hidden,
	}
	c.tally.step()
	if d.depth > maxDepth {
		return nil, fmt.Errorf("it lies more than %d directories deep; pack it in an archive", maxDepth)
	}
	if e.status.inode == d.top.destination {
		return nil, insideSourceError(d.source)
	}
	if !parent.created {
		if _, err := lstat(d.path); !errors.Is(err, unix.ENOENT) {
			return d, c.enterExisting(d)
		}
	}
	if d.hidden == nil && !c.Scratch && c.SpareAfter.IsZero() && c.KeepExisting == "" {
		// One rename then publishes the whole tree, in place of one for each file.
		d.path, d.hidden = join(parent.path, c.temporaryName(parent, e.name)), d
		c.journal.noteHidden(d.final)
	}
	err := mkdir(d.path, e.status.permissions()|unix.S_IRWXU)
	if errors.Is(err, unix.EEXIST) && d.hidden == nil {
		return d, c.enterExisting(d)
	}
	d.volume, d.created = parent.volume, true
	d.pending.Store(1)
	return d, failed("create", d.final, err)
}

func (c *copier) enterExisting(d *directory) error {
	existing, err := c.adopt(d)
	if err == nil && (existing.inode == d.top.source || existing.inode == d.status.inode) {
		return fmt.Errorf("its destination %q is part of the source; choose another", d.final)
	}
	return err
}

// adopt takes the directory that is at d.path, or that a link there leads to.
func (c *copier) adopt(d *directory) (status, error) {
	existing, err := stat(d.path)
	if err != nil {
		return existing, failed("look up", d.final, err)
	}
	if !existing.is(unix.S_IFDIR) {
		return existing, fmt.Errorf("%q exists and is not a directory; move it away", d.final)
	}
	d.volume = c.volumes.of(existing.device, d.path)
	d.pending.Store(1)
	if existing.mode&unix.S_IWUSR == 0 {
		// The copy of a read-only directory is opened up to be filled again.
		// One that its owner has protected stays as it is.
		copied := d.source != "" && d.status.mode&unix.S_IWUSR == 0
		d.keepAttributes = !copied || chmod(d.path, existing.permissions()|unix.S_IRWXU) != nil
	}
	return existing, nil
}

// makeDirectories makes path and its missing parents, durably.
func (c *copier) makeDirectories(path string, mode uint32) (created bool, err error) {
	parent := filepath.Dir(path)
	if _, err := lstat(path); !errors.Is(err, unix.ENOENT) {
		return false, failed("look up", path, err)
	}
	if _, err := c.makeDirectories(parent, 0o777); err != nil {
		return false, err
	}
	c.tally.step()
	if err := mkdir(path, mode); errors.Is(err, unix.EEXIST) {
		return false, nil
	} else if err != nil {
		return false, failed("create", path, err)
	}
	if c.Scratch {
		return true, nil
	}
	made, err := stat(path)
	if err != nil {
		return true, failed("look up", path, err)
	}
	return true, c.volumes.of(made.device, path).flushDirectory(parent)
}

// release ends one of d's pending tasks, and finishes d if it was the last.
func (c *copier) release(d *directory) {
	for ; d != nil && d.pending.Add(-1) == 0 && !c.abandoned.Load(); d = d.parent {
		if err := c.finish(d); err != nil && d.source != "" {
			c.fail(d.source, err)
		} else if err != nil {
			c.fail(d.final, err)
		}
		c.tally.step()
	}
}

// finish runs once nothing more will be written in d, because a write would
// change its time, and its mode may forbid one.
func (c *copier) finish(d *directory) error {
	var err error
	if !d.keepAttributes {
		err = copyDirectoryAttributes(d)
		if !d.created && isAny(err, unix.EPERM, unix.EACCES) {
			err = nil // a shared directory that belongs to someone else
		}
	}
	if !c.Scratch {
		err = errors.Join(err, d.volume.flushDirectory(d.path))
	}
	if d.hidden != d {
		return err
	}
	if d.spoiled.Load() {
		return fmt.Errorf("%q keeps its temporary name, as a partial file in it could not be removed; try again", d.path)
	}
	c.journal.write()
	return errors.Join(err, c.reveal(d.path, d.final, d.volume))
}

// reveal gives a hidden tree its final name. If another copy has taken that
// name meanwhile, as the tasks of a job array do, the two trees are merged.
func (c *copier) reveal(from, to string, v *volume) error {
	if c.abandoned.Load() {
		return errStopped
	}
	c.tally.step()
	hidden, err := lstat(from)
	if err != nil {
		return failed("look up", from, err)
	}
	if !hidden.is(unix.S_IFDIR) {
		return failed("replace", to, rename(from, to))
	}
	err = renameIfAbsent(from, to)
	if errors.Is(err, unix.EACCES) && chmod(from, hidden.permissions()|unix.S_IRWXU) == nil {
		// Moving a directory to another parent needs the right to write in it.
		if err = renameIfAbsent(from, to); err == nil {
			err = chmod(to, hidden.permissions())
		}
	}
	if !isAny(err, unix.EEXIST, unix.ENOTEMPTY) {
		return failed("create", to, err)
	}
	if err := chmod(from, unix.S_IRWXU); err != nil {
		return failed("merge into", to, err)
	}
	var first error
	err = list(from, unix.O_NOFOLLOW, func(names []string) bool {
		for _, name := range names {
			if err := c.reveal(join(from, name), join(to, name), v); first == nil {
				first = err
			}
		}
		return true
	})
	if first != nil || err != nil {
		return errors.Join(first, failed("list", from, err))
	}
	return errors.Join(failed("remove", from, uninterrupted(func() error { return unix.Rmdir(from) })), v.flushDirectory(to))
}

// renameIfAbsent spares even an empty directory, which may be about to be filled.
func renameIfAbsent(from, to string) error {
	err := uninterrupted(func() error {
		return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	})
	if !isAny(err, unix.EINVAL, errors.ErrUnsupported) {
		return err
	}
	if _, err := lstat(to); err == nil {
		return unix.EEXIST
	}
	return rename(from, to)
}
