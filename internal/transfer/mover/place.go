package mover

import (
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// findPlace deals with a link or a file that has d's name, and reports whether d's place is taken.
func (c *copier) findPlace(d *directory) (exists bool, err error) {
	existing, err := lstat(d.path)
	if err != nil || existing.is(unix.S_IFDIR) {
		return !errors.Is(err, unix.ENOENT), nil
	}
	if existing.is(unix.S_IFLNK) && d.replacesLink() {
		switch {
		case c.KeepExisting != "":
			return true, c.keptError(d.final)
		case c.linkHasChanged(d, existing):
			return c.placeBeside(d), nil
		}
		return false, failed("replace", d.final, unlinkAt(unix.AT_FDCWD, d.path))
	}
	if target, err := c.View.Follow(d.parent.path, filepath.Base(d.path)); err == nil && isDirectoryAt(target) {
		if d.tree.inbound && c.View.bufferOf(target) == "" {
			return true, leavesBufferError(target)
		}
		if m := d.tree.manifest; m != nil && !d.tree.guarded {
			d.key.buffer = m.keyOf("", target).buffer
			c.consultManifest(d)
		} else if m != nil && !d.staged {
			d.key.central = m.stagedKey(d.final, target)
			d.listed = m.damaged
			c.consultManifest(d)
		}
		d.divertTo(target)
		return true, nil
	}
	return !d.staged || c.placeBeside(d), nil
}

func (d *directory) divertTo(path string) {
	d.path, d.final = path, path
	d.diverted = true
}

// bases returns what the manifest knows of d's central path as a file or link.
func (d *directory) bases() []base {
	if !d.tree.guarded || d.tree.manifest == nil {
		return nil
	}
	return d.tree.manifest.basesOf(d.key)
}

// replacesLink reports whether d is copied in place of a link, or is a directory that the job has
// put in the place of one. To follow the link at the destination would then overwrite other files.
func (d *directory) replacesLink() bool {
	return d.scope.depth == d.depth || hadLink(d.bases(), d.key)
}

// hadLink reports whether both paths of k were a link when they were last made equal.
func hadLink(bases []base, k key) bool {
	return slices.ContainsFunc(bases, func(b base) bool { return b.of(k) && b.is(isLink) })
}

// linkHasChanged reports whether somebody has made or changed the link at d's place since the stage-in.
func (c *copier) linkHasChanged(d *directory, link status) bool {
	bases := d.bases()
	if len(bases) == 0 {
		return d.listed
	}
	text, _ := readLink(unix.AT_FDCWD, d.path) // one that cannot be read matches nothing
	intact, _ := c.matchesAny(&side{status: link, central: true, text: text}, bases)
	return intact == nil
}

// placeBeside makes d a conflict copy, and reports whether an earlier attempt has made that directory.
func (c *copier) placeBeside(d *directory) (exists bool) {
	for n := 1; ; n++ {
		beside := c.conflictName(d.final, n)
		if s, err := lstat(beside); err != nil || s.is(unix.S_IFDIR) {
			d.insteadOf = d.final
			d.divertTo(beside)
			if d.scope.depth == d.depth {
				d.scope.destination = beside
			}
			return err == nil
		}
	}
}
