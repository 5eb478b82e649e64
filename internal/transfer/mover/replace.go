package mover

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/files"
)

// The reasons for a conflict copy.
const (
	bothChanged         = "it changed there too"
	somebodyElses       = "it is another user's, in a sticky directory"
	unpackedAmongOthers = "it was unpacked among other files, which may not have been saved"
)

// giveFinalName gives a flushed file its final name, unless what has that name must stay.
func (c *copier) giveFinalName(o *output) error {
	if err := o.dir.fileSystem.err(); err != nil && !o.durable {
		return err
	}
	if o.written == o.name {
		return nil
	}
	temporary, final := join(o.dir.path, o.written), o.final()
	if o.status.is(unix.S_IFLNK) && o.seen != nil {
		// Two links that lead to each other's names must not both pass this test.
		c.linking.Lock()
		defer c.linking.Unlock()
		if leadsThrough(View{}, o.dir.final, o.target, o.seen.status) {
			c.tally.warn(final, "it is not replaced by a link, since that link would lead to it")
			o.elsewhere = true
			return failed("remove", temporary, unlinkAt(unix.AT_FDCWD, temporary))
		}
	}
	if o.tree.guarded || c.KeepExisting != "" {
		return c.nameGuarded(o, temporary, final)
	}
	// A later run may have written the file while this one was copied.
	if err := c.checkReplaceable(o); err != nil {
		return err
	}
	if o.changesOwner() {
		if done, err := c.replace(o, temporary, final); done || err != nil {
			return err
		}
	}
	return failed("replace", final, rename(temporary, final))
}

// nameGuarded replaces only the version that was compared. Whatever has come since keeps the name.
func (c *copier) nameGuarded(o *output, temporary, final string) error {
	for attempt := 0; o.conflict == ""; attempt++ {
		if done, err := c.replace(o, temporary, final); done || err != nil {
			return err
		}
		now, err := c.centralSide(final)
		if err != nil {
			return err
		}
		harmless := now == nil
		if now != nil {
			if equal, err := c.dropIfEqual(temporary, final, o.dir.fileSystem); equal || err != nil {
				o.copied = now.status
				return err
			}
			intact, err := c.matchesAny(now, o.bases)
			err = errors.Join(err, c.narrowToExisting(temporary, final, now.status, o.dir.fileSystem))
			if err != nil {
				return err
			}
			onlyRelinked := o.seen != nil && now.status.relinked(o.seen.status)
			harmless = c.KeepExisting == "" && (intact != nil || onlyRelinked)
		}
		// If three copies race, the temporary name may hold another copy's file. That is kept too.
		held, err := lstat(temporary)
		o.seen = now
		if !harmless || attempt == attempts || err != nil || held.inode != o.copied.inode {
			o.conflict = bothChanged
		}
	}
	o.elsewhere = true
	if o.tree.packed != nil { // its bytes were not known when the two sides were compared
		if equal, err := c.dropIfEqual(temporary, final, o.dir.fileSystem); equal || err != nil {
			return err
		}
	}
	return c.saveConflictCopy(temporary, final, o.conflict, o.dir.fileSystem)
}

// replace reports false if final is no longer as o.seen shows it.
func (c *copier) replace(o *output, temporary, final string) (done bool, err error) {
	if o.seen == nil {
		if err := renameIfAbsent(temporary, final); !errors.Is(err, unix.EEXIST) {
			return err == nil, failed("create", final, err)
		}
		return false, nil
	}
	done, kept, err := c.swap(temporary, final, o.seen.status, o.dir.fileSystem)
	if !done {
		return false, failed("replace", final, err)
	}
	if o.changesOwner() {
		err = errors.New("the destination cannot set the old file aside")
		if kept {
			err = c.restoreOwner(o, temporary, final)
		}
		if err != nil {
			c.tally.warn(final, fmt.Sprintf("it belonged to uid %d, and now belongs to uid %d: %v", o.seen.status.uid, o.copied.uid, err))
		}
	}
	if err := unlinkAt(unix.AT_FDCWD, temporary); err != nil {
		c.tally.warn(temporary, fmt.Sprintf("this old version of %q could not be removed: %v", final, err))
	}
	return true, nil
}

func (o *output) changesOwner() bool {
	replacesFile := o.seen != nil && o.seen.status.is(unix.S_IFREG) && o.status.is(unix.S_IFREG)
	return replacesFile && !o.tree.inbound && o.seen.status.uid != o.copied.uid
}

// restoreOwner gives a colleague's file back. Only root can give a file away,
// so the old one is rewritten, while it has a temporary name and the new one has
// the final name. At every moment the name has a whole file.
func (c *copier) restoreOwner(o *output, old, final string) error {
	if o.seen.status.linked || o.status.linked {
		return errors.New("it has other names")
	}
	substitute, err := freshStat(final)
	if err != nil || substitute.inode != o.copied.inode {
		return err // somebody has replaced it already
	}
	wanted, err := rightsAt(final, substitute)
	if err != nil || o.rightsContext.Old == nil || !wanted.sameAccess(o.rightsContext.Old.inGroup(wanted.GID)) {
		return errors.Join(err, errors.New("its rights had to change"))
	}
	from, err := openAt(unix.AT_FDCWD, final, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	defer unix.Close(from)
	to, err := openAt(unix.AT_FDCWD, old, c.accessMode()|unix.O_NOFOLLOW|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	// A power cut must not bring the old file back under the name, half rewritten.
	err = o.dir.fileSystem.flushFile(o.dir.path, status{mode: unix.S_IFDIR})
	if err == nil {
		err = c.rewrite(&output{entry: entry{source: final, name: o.name, status: substitute}, dir: o.dir}, from, to)
	}
	err = errors.Join(err, unix.Close(to))
	if err != nil {
		return err
	}
	if c.abandoned.Load() {
		return errStopped
	}
	done, _, err := c.swap(old, final, substitute, o.dir.fileSystem)
	if done {
		o.copied.inode = o.seen.status.inode
	}
	return err
}

// rewrite replaces the content of one open file by that of another, and flushes it. The bytes are not counted again.
func (c *copier) rewrite(o *output, from, to int) error {
	defer func() { c.tally.bytes.Add(-o.counted) }()
	if err := uninterrupted(func() error { return unix.Ftruncate(to, 0) }); err != nil {
		return err
	}
	if err := (worker{copier: c}).copyData(o, from, to); err != nil {
		return err
	}
	return o.dir.fileSystem.fsync(to)
}

// dropIfEqual removes a finished file whose content is at another path already.
func (c *copier) dropIfEqual(path, other string, v *fileSystem) (bool, error) {
	own, ownErr := lstat(path)
	existing, err := freshStat(other)
	if ownErr != nil || err != nil || !c.sameContent(path, own, other, existing) {
		return false, nil
	}
	if err := v.flushFile(other, existing); err != nil {
		return false, err
	}
	return true, failed("remove", path, unlinkAt(unix.AT_FDCWD, path))
}

// saveConflictCopy gives the job's version of final a name beside it, and reports that.
func (c *copier) saveConflictCopy(temporary, final, reason string, v *fileSystem) error {
	if c.KeepExisting != "" {
		return c.keptError(final)
	}
	for n := 1; !c.stopped(); n++ {
		beside := c.conflictName(final, n)
		err := renameIfAbsent(temporary, beside)
		if errors.Is(err, unix.EEXIST) {
			var equal bool
			equal, err = c.dropIfEqual(temporary, beside, v)
			if !equal && err == nil {
				continue
			}
		}
		if err == nil {
			c.tally.conflict(final, reason+", so the job's version is "+beside)
		}
		return failed("create", beside, err)
	}
	return errStopped
}

// conflictName returns the nth choice, counted from 1.
func (c *copier) conflictName(path string, n int) string {
	dir, name := filepath.Split(path)
	return dir + files.Suffixed(name, files.ConflictInfix+c.RoundTrip.Job, n)
}
