package cache

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Nodes write slots directly, so the server learns of a write in two ways. A node reports what it has flushed. And a
// clean slot is given a time long past before a writer gets it, so that any write shows, also one through a mapping
// or one whose report was lost in a crash.

// untouched is the time of a slot that has not been written since it was opened for writing.
var untouched = unix.Timespec{Sec: 1 << 20}

// A node gives a slot DamagedMode when the buffer has dropped a write that the job took for done.
// Unlike a line in the log, that needs neither the server nor any room.
const (
	wholeMode   = 0o600
	DamagedMode = 0o700
)

var errDamaged = errors.New("the buffer did not take all of the job's writes, as when it is full; use rescue to see what is left")

// IsUntouched reports whether a slot's time shows no write.
func IsUntouched(mtime unix.Timespec) bool { return mtime == untouched }

// stamp returns a file time for a moment. Like the kernel's, it is never ahead of the last tick.
func stamp(moment time.Time) syscall.Timespec {
	var tick unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &tick) // every kernel has this clock
	return syscall.NsecToTimespec(min(moment.UnixNano(), tick.Nano()))
}

// touch notes a write at a moment. The caller holds mu.
func (f *file) touch(moment time.Time) {
	f.changes++
	f.Written = !f.deleted
	if !moment.Before(f.timed) {
		f.timed, f.Mtime = moment, stamp(moment)
		f.ctime = f.Mtime
	}
}

// detectWrites looks for unreported writes in the slot of a file that is or was dirty, and returns the slot's size.
func (s *Server) detectWrites(f *file) (size int64, _ error) {
	s.mu.Lock()
	changes := f.changes
	s.mu.Unlock()
	size, mtime, err := FreshStat(unix.AT_FDCWD, s.slotPath(f.Slot))
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || !f.Dirty || f.changes != changes || mtime == f.Seen {
		return size, err
	}
	f.changes++
	// A buffer may keep only whole seconds, so within the same second the finer time stands.
	if mtime.Nsec != 0 || mtime.Sec != f.Mtime.Sec {
		f.Mtime, f.ctime = syscall.Timespec(mtime), syscall.Timespec(mtime)
	}
	f.Written, f.Seen = true, mtime
	return size, nil
}

// wrote takes a node's report.
func (s *Server) wrote(r Request) error {
	moment := time.Now().Add(-r.Age)
	s.mu.Lock()
	f := s.opened(r)
	s.mu.Unlock()
	if f == nil && s.PossibleLoss != "" {
		return unix.EIO // its record was lost
	} else if f == nil {
		return nil // it was deleted before the server restarted
	}
	_, seen, err := FreshStat(unix.AT_FDCWD, s.slotPath(f.Slot))
	s.mu.Lock()
	f.touch(moment)
	if err == nil {
		f.Seen = seen
	}
	privileged := WithoutPrivileges(f.last.Mode) != f.last.Mode
	s.mu.Unlock()
	if privileged {
		s.dropPrivileges(f)
	}
	s.logUnflushed(f)
	return nil
}

// WithoutPrivileges returns what a write leaves of a mode.
func WithoutPrivileges(mode uint32) uint32 {
	if mode&unix.S_IXGRP != 0 {
		mode &^= unix.S_ISGID
	}
	return mode &^ unix.S_ISUID
}

func (s *Server) dropPrivileges(f *file) {
	e, unlock := s.lockFile(f, exclusive)
	defer unlock()
	if e.err == nil {
		defer s.keepBase(e.path)()
		// Only an owner may. Anybody else's file is written in place, which drops the bits.
		_ = s.at(e.path, func(name string) error { return unix.Chmod(name, WithoutPrivileges(e.st.Mode)) })
	}
}

// setTimes gives a written file its new time only with its new content. The caller holds the inode exclusively.
func (s *Server) setTimes(path string, times [2]unix.Timespec) error {
	set := func(atime, mtime unix.Timespec) error {
		return s.at(path, func(name string) error {
			return unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{atime, mtime}, unix.AT_SYMLINK_NOFOLLOW)
		})
	}
	f, before := s.fileAt(path)
	if f == nil {
		return set(times[0], times[1])
	}
	s.mu.Lock()
	dirty := f.Dirty
	s.mu.Unlock()
	if dirty {
		if _, err := s.detectWrites(f); err != nil {
			return err
		}
	}
	s.mu.Lock()
	written, current := f.Written, f.Base.matches(&before)
	s.mu.Unlock()
	mtime := times[1]
	now := time.Now()
	if written {
		times[1] = unix.Timespec(before.Mtim) // central storage still checks the right to set it
	}
	// Whoever has written a file may set both times to the present.
	allowed := written && mtime.Nsec == unix.UTIME_NOW && times[0].Nsec == unix.UTIME_NOW
	if err := set(times[0], times[1]); err != nil && !allowed {
		return err
	}
	st, err := s.lstat(path)
	if err != nil {
		return err
	}
	s.mu.Lock()
	if current && st.Size == before.Size {
		f.Base = versionOf(&st)
	}
	f.ctime = st.Ctim
	switch {
	case mtime.Nsec == unix.UTIME_OMIT:
	case !written:
		f.timed, f.Mtime = now, st.Mtim
	case mtime.Nsec == unix.UTIME_NOW:
		f.timed, f.Mtime = now, stamp(now)
	default:
		f.timed, f.Mtime = now, syscall.Timespec(mtime)
	}
	s.mu.Unlock()
	if dirty {
		s.logUnflushed(f)
	}
	return nil
}

// beginWriting readies a filled slot for a writer. The caller holds f.filling.
func (s *Server) beginWriting(f *file, r Request) error {
	s.mu.Lock()
	clean := !f.Dirty
	s.mu.Unlock()
	if clean {
		slot := s.slotPath(f.Slot)
		if err := errors.Join(setMtime(slot, syscall.Timespec(untouched)), os.Chmod(slot, wholeMode)); err != nil {
			return err
		}
	}
	s.mu.Lock()
	f.changes++
	if clean {
		f.Seen = untouched
	}
	f.Dirty = !f.deleted
	// A mapping could write within the second that the slot already shows.
	mayGoUnseen := r.Flags&unix.O_ACCMODE == unix.O_RDWR && f.Seen != untouched
	// A mount that the first release made outlives an upgrade. It sends no call IDs, and reports no writes.
	if mayGoUnseen || r.ID == (CallID{}) {
		f.Written = f.Dirty
	}
	s.mu.Unlock()
	if r.Flags&unix.O_TRUNC == 0 {
		return s.commit(f)
	}
	return s.act(r, intent{step: step{Empties: true}, Slot: f.Slot}, func() error { return s.emptySlot(f) })
}

func (s *Server) emptySlot(f *file) error {
	s.mu.Lock()
	f.touch(time.Now())
	privileged := WithoutPrivileges(f.last.Mode) != f.last.Mode
	s.mu.Unlock()
	if privileged {
		s.dropPrivileges(f)
	}
	if err := s.commit(f); err != nil {
		return err
	}
	if err := errors.Join(os.Truncate(s.slotPath(f.Slot), 0), os.Chmod(s.slotPath(f.Slot), wholeMode)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f.possiblyLost = false
	return nil
}
