package mover

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// warnings collects what a destination has refused of one file.
type warnings []string

// tolerate turns the refusal of a time, mode or attribute into a warning. A fault of the storage stays an error.
func (w *warnings) tolerate(what string, err error) error {
	if err == nil {
		return nil
	}
	// An attribute that is too large for ext4 gives ENOSPC. On a full disk the bytes fail by themselves.
	if !isAny(err, unix.EPERM, unix.EACCES, unix.EINVAL, unix.ERANGE, unix.E2BIG, unix.ENOSPC, unix.EOVERFLOW, errors.ErrUnsupported) {
		return fmt.Errorf("set its %s: %w", what, err)
	}
	*w = append(*w, fmt.Sprintf("the destination refused its %s: %v", what, err))
	return nil
}

// A grant gives one new file or directory its rights.
type grant struct {
	user
	rightsContext
	source    rights
	sourceUID uint32
	// extra is what the owner needs of a directory until it is filled.
	extra    uint32
	warnings *warnings
	// path is where a file that replaces another is written.
	path string
}

// creationMode is for the call that makes the file.
func (g grant) creationMode() uint32 {
	mode, _ := g.inheritance.creationMode(g.decide(g.rightsContext, g.source, false))
	if g.OldNFS4 != nil {
		mode &= unix.S_IRWXU // this shuts out whoever the directory's entries name
	}
	return mode | g.extra
}

// apply finishes what creationMode began, and returns the file's status. Unless it is
// fresh, the file may have any rights so far. Its owner and group come first, so
// that no mode ever applies to the wrong ones.
func (g grant) apply(fd int, fresh bool) (now status, err error) {
	now, err = fstat(fd)
	if err != nil {
		return now, err
	}
	want := g.decide(g.rightsContext, g.source, false)
	_, exact := g.inheritance.creationMode(want)
	changed := false
	rootReplaces := g.uid == 0 && g.Old != nil && !g.Beside
	if rootReplaces && now.uid != g.OldUID && fchown(fd, int(g.OldUID), -1) == nil {
		now.uid = g.OldUID
		changed = true
	}
	if now.gid != want.GID {
		// A file system that gives a group that we did not expect has rules of its own.
		if (!fresh || now.gid == g.GID) && fchown(fd, -1, int(want.GID)) == nil {
			now.gid = want.GID
			changed = true
		} else {
			g.GID = now.gid
			want = g.decide(g.rightsContext, g.source, true)
			exact = exact && !want.ACL && g.Defaults == nil
		}
	}
	lostChosenGroup := want.GID != g.source.GID && g.source.GID != g.gid
	groupCannotRead := g.source.group()&^want.group()&4 != 0
	if g.Old == nil && lostChosenGroup && groupCannotRead {
		warning := fmt.Sprintf("it has group %d in place of %d, and that group is not given the other's rights", want.GID, g.source.GID)
		*g.warnings = append(*g.warnings, warning)
	}
	want = g.withSpecialBits(want, now)
	if now.is(unix.S_IFDIR) && want.Mode&now.mode&unix.S_ISGID != 0 && !g.mayUse(now.gid) {
		return now, nil // any change by somebody outside the group would clear the setgid bit
	}
	if g.OldNFS4 != nil {
		mode, needed, err := g.OldNFS4.give(g.path, *g.Old, want.withoutACL(), g.warnings)
		if err != nil {
			return now, err
		} else if !needed {
			return fstat(fd)
		}
		want.Mode = mode
		changed = true
	} else if !exact || !fresh {
		err := uninterrupted(func() error { return unix.Fsetxattr(fd, accessACL, want.encode(), 0) })
		if err == nil {
			changed = true
		} else if want.ACL || !errors.Is(err, errors.ErrUnsupported) {
			want = want.withoutACL()
			if g.warnings.tolerate("ACL", err) != nil {
				return now, fmt.Errorf("set its ACL: %w", err)
			}
		}
	}
	if !changed && want.Mode == now.permissions() {
		return now, nil
	}
	if err := g.warnings.tolerate("mode", uninterrupted(func() error { return unix.Fchmod(fd, want.Mode) })); err != nil {
		return now, err
	}
	return fstat(fd)
}

// withSpecialBits decides the setuid and setgid bits. A program must not come to run as
// another user or group, and a directory keeps the bit that it has inherited.
func (g grant) withSpecialBits(want rights, now status) rights {
	if now.gid != g.source.GID {
		want.Mode &^= unix.S_ISGID
	}
	switch {
	case now.is(unix.S_IFDIR) && g.ObeyGroup:
		want.Mode |= now.mode & unix.S_ISGID
	case !now.is(unix.S_IFDIR) && now.uid != g.sourceUID:
		want.Mode &^= unix.S_ISUID | unix.S_ISGID
	}
	want.Mode |= g.extra
	return want
}

func fchown(fd, uid, gid int) error {
	return uninterrupted(func() error { return unix.Fchown(fd, uid, gid) })
}

// narrowToExisting narrows a finished file to the rights of the one that it has turned out to replace, or to lie beside.
func (c *copier) narrowToExisting(path, oldPath string, old status, v *fileSystem) error {
	now, err := lstat(path)
	if err != nil || !now.is(unix.S_IFREG) || !old.is(unix.S_IFREG) {
		return failed("look up", path, err)
	}
	own, ownErr := rightsAt(path, now)
	other, otherErr := rightsAt(oldPath, old)
	entries, entriesErr := nfs4At(oldPath, v)
	want := own.within(other)
	if err := errors.Join(ownErr, otherErr, entriesErr); err != nil || (want.sameAccess(own) && entries == nil) {
		return err
	}
	var refused warnings
	defer func() { c.tally.warn(oldPath, refused...) }()
	if entries != nil {
		mode, needed, err := entries.give(path, other, want.withoutACL(), &refused)
		if err != nil || !needed {
			return err
		}
		want.Mode = mode
	} else if want.ACL {
		if uninterrupted(func() error { return unix.Lsetxattr(path, accessACL, want.encode(), 0) }) == nil {
			return nil
		}
		want = want.withoutACL()
	}
	return refused.tolerate("mode", chmod(path, want.Mode))
}
