package mover

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/files"
)

// swap puts from in the place of to, if that is still as seen shows it. It then
// looks at what came out, and undoes the swap if that was written at the last
// moment. With kept, the old file now has the name from.
func (c *copier) swap(from, to string, seen status, v *fileSystem) (done, kept bool, err error) {
	exchange := exchangeAtomically
	emulated := v.cannotExchange.Load()
	if emulated {
		defer c.lockName(to)()
		exchange = c.exchangeByLink
	}
	if now, err := freshStat(to); errors.Is(err, unix.ENOENT) || (err == nil && !now.sameVersion(seen)) {
		return false, false, nil
	} else if err != nil {
		return false, false, err
	}
	if c.abandoned.Load() {
		return false, false, errStopped
	}
	kept, err = exchange(from, to)
	switch {
	case !emulated && isAny(err, unix.EINVAL, errors.ErrUnsupported):
		v.cannotExchange.Store(true)
		return c.swap(from, to, seen, v)
	case errors.Is(err, unix.ENOENT):
		return false, false, nil
	case err != nil || !kept:
		return err == nil, false, err
	}
	out, err := freshStat(from)
	if emulated {
		out.inode = seen.inode // some FUSE file systems give each link a number of its own
	}
	if err == nil && out.sameData(seen) {
		return true, true, nil
	}
	if _, err := exchange(from, to); err != nil {
		// The temporary name holds somebody's edit, so it is renamed before the clean-up can remove it.
		beside := fmt.Sprintf("%s/recovered-%s", filepath.Dir(to), strings.TrimPrefix(filepath.Base(from), temporaryPrefix))
		err = fmt.Errorf("it was written at the same moment, and that version is %q: %w", beside, err)
		return false, false, errors.Join(err, rename(from, beside))
	}
	return false, false, nil
}

func exchangeAtomically(a, b string) (kept bool, err error) {
	return true, uninterrupted(func() error { return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE) })
}

// exchangeByLink is for Lustre, NFS and the like. Where b cannot be linked to, it is only replaced.
func (c *copier) exchangeByLink(a, b string) (kept bool, err error) {
	oldName := join(filepath.Dir(a), c.journal.temporaryName(filepath.Base(b)+"/old"))
	if uninterrupted(func() error { return unix.Link(b, oldName) }) != nil {
		return false, rename(a, b)
	}
	if err := rename(a, b); err != nil {
		return false, errors.Join(err, unlinkAt(unix.AT_FDCWD, oldName))
	}
	return rename(oldName, a) == nil, nil
}

const (
	lockPrefix = temporaryPrefix + "lock-"
	// lockLife is far beyond the few calls that a lock is held for. An older one is a dead copy's.
	lockLife  = 30 * time.Second
	lockPause = 10 * time.Millisecond
)

// lockName keeps other copies from replacing path, on a file system where the
// check and the rename are two steps. The lock is a symbolic link to the
// journal's token, since making one is atomic everywhere. Without links there is no lock.
func (c *copier) lockName(path string) (unlock func()) {
	lock := join(filepath.Dir(path), lockPrefix+hashedName(filepath.Base(path)))
	unlock = func() { _ = unlinkAt(unix.AT_FDCWD, lock) } // a lock that stays is broken after lockLife
	for began := time.Now(); !c.stopped(); time.Sleep(lockPause) {
		err := uninterrupted(func() error { return unix.Symlink(c.journal.token, lock) })
		if err == nil {
			return unlock
		} else if !errors.Is(err, unix.EEXIST) {
			break
		}
		c.tally.step()
		held, err := freshStat(lock)
		stale := err == nil && time.Since(time.Unix(0, held.ctime)) > lockLife
		if stale || time.Since(began) > lockLife {
			began = time.Now()
			if unlinkAt(unix.AT_FDCWD, lock) != nil {
				break
			}
		}
	}
	return func() {}
}

// renameIfAbsent does not replace even an empty directory, which may be about to be filled.
func renameIfAbsent(from, to string) error {
	return uninterrupted(func() error { return files.RenameNew(from, to) })
}
