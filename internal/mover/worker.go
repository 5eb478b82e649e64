package mover

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// A worker copies one batch.
type worker struct {
	*copier
	from, to int // the two directories
	shared   bool
}

func (c *copier) work(b batch) {
	var unflushed []*output
	if !c.stopped() {
		unflushed = c.copyBatch(b)
	}
	c.room.Release(int64(len(b.entries) - len(unflushed)))
	if len(unflushed) > 0 {
		b.dir.volume.dirty.Store(true)
		c.unflushed <- unflushed // and with them, the batch's hold on its directory
	} else {
		c.release(b.dir)
	}
	c.working.Done()
}

// copyBatch returns the files that wait for syncfs; the others are published.
func (c *copier) copyBatch(b batch) (unflushed []*output) {
	w := worker{copier: c, from: unix.AT_FDCWD, shared: b.shared}
	var err error
	if w.to, err = openDirectory(b.dir.path, unix.O_PATH); err == nil {
		defer unix.Close(w.to)
	}
	if err = failed("open", b.dir.final, err); err == nil && b.dir.source != "" {
		if w.from, err = openDirectory(b.dir.source, unix.O_PATH|unix.O_NOFOLLOW); err == nil {
			defer unix.Close(w.from)
		}
	}
	if err != nil {
		for _, e := range b.entries {
			c.fail(b.dir.sourceOf(e), err)
		}
		return nil
	}

	for _, e := range b.entries {
		o := &output{entry: e, dir: b.dir}
		written, err := w.copyEntry(o)
		c.tally.step()
		switch {
		case err != nil:
			c.fail(b.dir.sourceOf(e), err)
		case !written:
			c.tally.resumed.Add(1)
			c.tally.files.Add(1)
		case o.durable || c.Scratch:
			c.tally.files.Add(1)
			c.publish(o)
		default:
			c.tally.files.Add(1)
			unflushed = append(unflushed, o)
		}
	}
	c.journal.write()
	return unflushed
}

// copyEntry writes o, unless an earlier attempt has finished it.
func (w worker) copyEntry(o *output) (written bool, err error) {
	if w.stopped() {
		return false, errStopped
	}
	existing, err := w.inTheWay(o)
	if err != nil {
		return false, err
	}
	if o.status.linked && o.status.is(unix.S_IFREG) {
		source := o.status.inode
		first, ok := w.links.claim(source)
		switch {
		case !ok:
			defer func() { w.links.settle(source, o, err == nil) }()
		case existing != nil && existing.inode == first.copied:
			w.tally.foundBytes.Add(-o.bytes())
			return false, nil
		case w.spare(o) == nil && w.link(o, first):
			w.tally.foundBytes.Add(-o.bytes())
			return true, nil
		}
	}
	if existing != nil {
		if w.journal.finished(o.final(), *existing, o.status) {
			o.written, o.copied = o.name, *existing
			w.tally.bytes.Add(o.bytes())
			return false, nil
		}
		if err := w.spare(o); err != nil {
			return false, err
		}
	}
	if o.status.is(unix.S_IFLNK) {
		return true, w.copySymlink(o)
	}
	for attempt := 1; ; attempt++ {
		if err = w.copyAnywhere(o, existing != nil); err == nil {
			return true, nil
		}
		w.discard(o)
		if !errors.Is(err, errChanged) || attempt == attempts {
			return false, err
		}
	}
}

// inTheWay returns what has o's final name now, or nil.
func (w worker) inTheWay(o *output) (*status, error) {
	if o.dir.created {
		return nil, nil
	}
	existing, err := statAt(w.to, o.name, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	} else if err != nil {
		return nil, failed("look up", o.final(), err)
	}
	target := existing
	if existing.is(unix.S_IFLNK) && !o.status.is(unix.S_IFLNK) {
		target, _ = statAt(w.to, o.name, 0) // a dangling link is replaced like a file
	}
	switch {
	case target.is(unix.S_IFDIR):
		return nil, fmt.Errorf("%q is a directory; move it away", o.final())
	case !existing.is(unix.S_IFREG) && !existing.is(unix.S_IFLNK):
		return nil, fmt.Errorf("%q is a device, pipe or socket; move it away", o.final())
	case existing.inode == o.status.inode && !existing.linked:
		return nil, fmt.Errorf("the destination %q is the source itself; choose another", o.final())
	}
	return &existing, nil
}

func (w worker) nameToWrite(o *output) string {
	if o.dir.hidden != nil || w.Scratch || w.helping {
		return o.name
	}
	return w.temporaryName(o.dir, o.name)
}

// create makes o's name with the given call, in place of anything that has it.
func (w worker) create(o *output, call func(name string) error) error {
	if w.helping && w.stopped() {
		return errStopped
	}
	name := w.nameToWrite(o)
	err := uninterrupted(func() error { return call(name) })
	if errors.Is(err, unix.EEXIST) && !w.helping {
		if err = unlinkAt(w.to, name); err == nil {
			err = uninterrupted(func() error { return call(name) })
		}
	}
	if err == nil {
		o.written = name
	}
	return failed("create", o.final(), err)
}
