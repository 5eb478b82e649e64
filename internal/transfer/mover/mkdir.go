package mover

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
)

// closing is what a directory gets once it is filled.
type closing struct {
	setsTime bool
	// lock holds the owner's permissions that it has only while it is filled.
	lock uint32
	// setsDefaults replaces its default ACL by finalDefaults, which may be nil. Set earlier, it would reach the copied files.
	setsDefaults  bool
	finalDefaults *rights
	// unlisted means that its source could not be read, and gone that it has vanished.
	unlisted, gone bool
}

// makeDirectory makes d, with the rights that follow from its source's and its parent's.
func (c *copier) makeDirectory(d *directory, above inheritance) error {
	if err := c.shape(d, above, true); err != nil {
		return err
	}
	d.created = true
	d.pending.Store(1)
	return nil
}

// shape gives d its rights and attributes. Without create, an earlier attempt has made it.
func (c *copier) shape(d *directory, above inheritance, create bool) error {
	source := attributes{rights: d.status.rights()}
	from, err := openDirectory(d.source, unix.O_RDONLY|unix.O_NOFOLLOW)
	if err == nil {
		defer unix.Close(from)
		source, err = readAttributes(from, d.status, c.volumes.of(d.status.device, d.source))
		if err != nil {
			return err
		}
	} else { // the listing will say why
		source.rights = source.rights.limited(0, 0)
		d.unlisted = true
	}
	if top := c.View.bufferOf(d.source); top != "" && d.source == join(top, model.StripedDir) {
		// Its mode is ours and not the user's, so its copy is like any directory that we invent.
		source.rights = (rights{GID: above.GID, Mode: 0o777})
		if !above.ObeyDefaults {
			source.rights.Mode &^= c.user.umask
		}
	}
	var refused warnings
	defer func() { c.tally.warn(d.final, refused...) }()
	g := grant{user: c.user, setting: setting{inheritance: above}, source: source.rights, extra: unix.S_IRWXU, warnings: &refused}
	want := c.user.decide(g.setting, g.source, false)
	d.setsTime, d.lock = true, unix.S_IRWXU&^want.Mode
	c.planDefaults(d, above, source, want)
	if create {
		// A retry leaves the directories that it finds as they are, unless it is told that they are unfinished.
		ownGroup := want.Mode&unix.S_ISGID != 0 && !above.ObeyGroup && !d.tree.inbound
		mode := g.creationMode()
		d.journaled = d.lock != 0 || d.setsDefaults || d.unlisted || ownGroup || d.hidden == nil && mode != want.Mode&0o777
		if d.journaled {
			c.journal.notePath(createdRecord, d.final)
		}
		if err := mkdir(d.path, mode); err != nil {
			return failed("create", d.final, err)
		}
	}
	to, err := openDirectory(d.path, unix.O_RDONLY|unix.O_NOFOLLOW)
	if err != nil {
		return failed("open", d.final, err)
	}
	defer unix.Close(to)
	made, err := g.apply(to, create)
	if err == nil {
		err = copyAttributes(from, to, source.user, &refused)
	}
	d.inheritance = above
	if made.mode&unix.S_ISGID != 0 {
		d.GID = made.gid
	} else {
		d.GID, d.ObeyGroup = c.user.gid, false
	}
	if err == nil && !create {
		d.Defaults, err = readDefaults(d.path)
		d.ObeyDefaults = d.ObeyDefaults && d.Defaults != nil
	}
	return failed("prepare", d.final, err)
}

func (c *copier) planDefaults(d *directory, above inheritance, source attributes, want rights) {
	if source.defaults == nil {
		d.setsDefaults = above.Defaults != nil && !above.ObeyDefaults
		return
	}
	defaults := c.user.move(*source.defaults, want.GID)
	defaults.Mode &= 0o777
	if above.ObeyDefaults {
		defaults = defaults.under(*above.Defaults)
	}
	d.setsDefaults, d.finalDefaults = true, &defaults
}

// adopt takes the directory that is at d.path. It keeps its rights, unless an earlier attempt made it.
func (c *copier) adopt(d *directory, above inheritance) (status, error) {
	existing, err := stat(d.path)
	if err != nil {
		return existing, failed("look up", d.final, err)
	}
	if !existing.is(unix.S_IFDIR) {
		return existing, fmt.Errorf("%q exists and is not a directory; move it away", d.final)
	}
	d.volume, d.closing = c.volumes.of(existing.device, d.path), closing{}
	d.sticky = existing.mode&unix.S_ISVTX != 0 && existing.uid != c.user.uid && c.user.uid != 0
	d.pending.Store(1)
	copied := d.source != "" && existing.uid == c.user.uid
	earlier := c.journal.directories[d.final]
	if copied && earlier.created && !earlier.closed {
		d.journaled = true
		if existing.mode&unix.S_IRWXU != unix.S_IRWXU {
			_ = chmod(d.path, existing.permissions()|unix.S_IRWXU) // if it stays closed, the next step says so
		}
		return existing, c.shape(d, above, false)
	}
	d.inheritance, err = c.user.inheritanceOf(d.path, existing)
	if err != nil {
		return existing, failed("look up", d.final, err)
	}
	if d.tree.inbound {
		d.ObeyGroup, d.ObeyDefaults = false, false
	} else if earlier.created {
		d.ObeyGroup, d.ObeyDefaults = d.ObeyGroup && above.ObeyGroup, d.ObeyDefaults && above.ObeyDefaults
	}
	if !copied {
		return existing, nil
	}
	// The copy of a read-only directory is opened up to be filled again. One that its owner has protected stays as it is.
	if d.status.mode&unix.S_IWUSR == 0 && existing.mode&unix.S_IWUSR == 0 {
		c.journal.notePath(openedRecord, d.final)
		d.journaled = true
		if chmod(d.path, existing.permissions()|unix.S_IWUSR) == nil {
			d.lock = unix.S_IWUSR
		}
	} else if earlier.opened {
		d.journaled, d.lock = true, unix.S_IWUSR
	}
	// Somebody's own directory keeps its time and attributes, and so does the one that the source came from.
	d.setsTime = !d.staged && (d.parent != nil || existing.permissions() == d.status.permissions())
	if d.setsTime {
		return existing, c.refreshAttributes(d)
	}
	return existing, nil
}

func (c *copier) refreshAttributes(d *directory) error {
	from, err := openDirectory(d.source, unix.O_RDONLY|unix.O_NOFOLLOW)
	if err != nil {
		return nil // the listing will say why
	}
	defer unix.Close(from)
	source, err := readAttributes(from, d.status, c.volumes.of(d.status.device, d.source))
	if len(source.user) == 0 {
		return err
	}
	var refused warnings
	defer func() { c.tally.warn(d.final, refused...) }()
	to, err := openDirectory(d.path, unix.O_RDONLY)
	if err != nil {
		return refused.tolerate("attributes", err)
	}
	defer unix.Close(to)
	return copyAttributes(from, to, source.user, &refused)
}

// close gives d what would have been in the way of filling it.
func (c *copier) close(d *directory) error {
	if d.unlisted {
		return nil // the mode that shut us out would shut out the retry too
	}
	var refused warnings
	defer func() { c.tally.warn(d.final, refused...) }()
	var errs []error
	if d.setsDefaults {
		err := uninterrupted(func() error {
			if d.finalDefaults == nil {
				return unix.Removexattr(d.path, defaultACL)
			}
			return unix.Setxattr(d.path, defaultACL, d.finalDefaults.encode(), 0)
		})
		if !errors.Is(err, unix.ENODATA) {
			errs = append(errs, refused.tolerate("default ACL", err))
		}
	}
	if d.setsTime {
		errs = append(errs, refused.tolerate("time", setTimeAt(unix.AT_FDCWD, d.path, d.status.mtime, 0)))
	}
	if d.lock != 0 {
		now, err := stat(d.path)
		if err == nil && (now.mode&unix.S_ISGID == 0 || c.user.mayUse(now.gid)) {
			err = chmod(d.path, now.permissions()&^d.lock)
		}
		errs = append(errs, refused.tolerate("mode", err))
	}
	err := errors.Join(errs...)
	if err == nil && d.journaled {
		c.journal.notePath(closedRecord, d.final)
	}
	return failed("finish", d.final, err)
}
