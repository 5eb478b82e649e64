package mover

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// unflushedBatches bounds the batches that wait for a flush. Beyond it,
	// workers wait for the disk.
	unflushedBatches = 2048
	// commitInterval lets files gather, so that one flush serves many.
	commitInterval = 100 * time.Millisecond
)

// commit flushes and publishes what workers have left for syncfs, while they
// write more. It returns when c.unflushed is closed and empty.
func (c *copier) commit() {
	for first := range c.unflushed {
		round := c.gather(first)
		_ = c.fileSystems.flush() // each file checks its own file system for an error when it is published
		inParallel(len(round), walkerCount, func(i int) {
			dir := round[i][0].dir
			for _, o := range round[i] {
				c.publish(o)
			}
			c.writeRecordsSoon()
			c.room.Release(int64(len(round[i])))
			c.release(dir)
		})
	}
}

func (c *copier) gather(first []*output) [][]*output {
	round := [][]*output{first}
	deadline := time.After(commitInterval)
	for len(round) < unflushedBatches {
		select {
		case outputs, open := <-c.unflushed:
			if !open {
				return round
			}
			round = append(round, outputs)
		case <-deadline:
			for range min(len(c.unflushed), unflushedBatches-len(round)) {
				round = append(round, <-c.unflushed)
			}
			return round
		}
	}
	return round
}

// publish gives a flushed file its final name, and records it.
func (c *copier) publish(o *output) {
	defer c.tally.step()
	if c.abandoned.Load() {
		return
	}
	if err := c.giveFinalName(o); err != nil {
		c.discard(o)
		c.tally.files.Add(-1)
		c.fail(o.dir.sourceOf(o.entry), err)
		return
	}
	c.tally.warn(o.final(), o.warnings...)
	unpacked := o.tree.streamed && o.tree.packed == nil // a retry writes it again in any case
	if recorded := c.journal.recording() || o.tree.manifest != nil; o.elsewhere || unpacked || !recorded {
		return
	}
	if closeMayShow := !o.dir.fileSystem.local && !o.closed; closeMayShow || o.written != o.name {
		// The rename, or the server's handling of the close, has changed its ctime.
		now, err := lstat(join(o.dir.path, o.name))
		if err != nil || now.inode != o.copied.inode || now.size != o.copied.size {
			// Somebody has changed it already. What we wrote is the base of that change.
			c.recordBase(o)
			return
		}
		o.copied = now
	}
	c.recordBase(o)
	c.journal.noteFinished(o)
}

// discard removes what has been written of o.
func (c *copier) discard(o *output) {
	c.tally.bytes.Add(-o.counted)
	// After Copy has returned, the name may belong to the next attempt.
	if o.written != "" && !c.abandoned.Load() {
		if unlinkAt(unix.AT_FDCWD, join(o.dir.path, o.written)) != nil && o.dir.hidden != nil {
			o.dir.hidden.hasPartialFile.Store(true)
		}
	}
	o.written, o.counted = "", 0
}

// temporaryName returns what name is called in d until it is published. The
// journal records d first, so that a retry knows where to clean up.
func (c *copier) temporaryName(d *directory, name string) string {
	d.noted.Do(func() { c.journal.noteTemporaries(d.final) })
	return c.journal.temporaryName(name)
}
