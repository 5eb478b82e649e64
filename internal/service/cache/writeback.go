package cache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

var (
	// errConflict means that somebody else has written, moved or deleted the central file.
	errConflict = errors.New("it changed on central storage")
	// errInPlace means that a new file could not have the old one's links, owner or rights.
	errInPlace = errors.New("it cannot be replaced")
)

// writeBack saves a file if it was written: as a new file that takes the old one's name, or else in place.
func (w *save) writeBack(ctx context.Context) error {
	f := w.f
	w.mu.Lock()
	mayBeHalfWritten := f.Patching || f.failure != nil
	w.mu.Unlock()
	if mayBeHalfWritten {
		if err := w.restore(ctx); err != nil {
			return err
		}
	}
	if _, err := w.detectWrites(f); err != nil {
		return fmt.Errorf("look up its copy in the buffer: %w", err)
	}
	source, err := os.Stat(w.slotPath(f.Slot)) // detectWrites has just refreshed this status
	if err != nil {
		return err
	}
	damaged := source.Mode().Perm() == DamagedMode
	w.mu.Lock()
	f.Written = f.Written || damaged && !f.deleted // the slot's time need not show a write that was dropped
	written := f.Written
	w.changes = f.changes
	w.mu.Unlock()
	switch {
	case !written:
		return nil
	case w.PossibleLoss != "":
		return errors.New(w.PossibleLoss)
	case damaged:
		return errDamaged
	}
	slot, err := os.Open(w.slotPath(f.Slot))
	if err != nil {
		return err
	}
	defer slot.Close()
	err = w.replace(ctx, slot, source.Size())
	if errors.Is(err, errInPlace) {
		err = w.patch(ctx, slot)
	}
	if errors.Is(err, errConflict) {
		err = w.keepBoth(ctx, slot)
	}
	return err
}

// checkOriginal returns nil if the file's entry is still the one that the slot started from. The caller holds its inode.
func (w *save) checkOriginal(e entry) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.f.deleted:
		return errOutdated
	case errors.Is(e.err, unix.ENOENT), e.err == nil && !w.f.Base.matches(&e.st):
		return errConflict
	}
	return e.err
}

// markSaved notes that the slot's content has reached central storage. The caller holds the inode exclusively, and mu.
func (w *save) markSaved() {
	if w.f.changes == w.changes && w.f.mappers == 0 {
		w.f.Written = false
	}
	w.saved++
}

// rebase makes a central status the one that the slot started from. The caller holds the inode exclusively, and mu.
func (w *save) rebase(st *syscall.Stat_t) {
	w.f.Base, w.f.last = versionOf(st), *st
	w.markSaved()
	if !w.f.Written {
		w.f.Mtime = st.Mtim
	}
}

// A replacement is a finished temporary file. If a crash follows, it tells whether the rename came first.
type replacement struct {
	// Old and New are central inodes.
	Old     uint64  `json:"old"`
	New     uint64  `json:"new"`
	Version version `json:"version"`
}

func (w *save) replace(ctx context.Context, slot *os.File, size int64) error {
	var e entry
	unlock := w.lock(func(p *lockPlan) {
		e = p.file(w.f, shared, shared)
		p.entriesAt(filepath.Dir(e.path), exclusive)
	})
	err := w.checkOriginal(e)
	var p *tempFile
	if err == nil && e.st.Nlink > 1 {
		err = errInPlace
	} else if err == nil {
		p, err = w.newTempFile(filepath.Dir(e.path), e.path, size)
		err = refusalMeansInPlace(err)
	}
	unlock()
	if err != nil {
		return err
	}
	defer p.discard()
	if err := takeOwners(p.File, &e.st); err != nil { // known before the bytes are sent
		return refusalMeansInPlace(err)
	}
	if err := mover.Fill(ctx, slot, p.File, w.options()); err != nil {
		return err
	}
	for range urgentAttempts {
		err = w.publish(ctx, p)
		if !errors.Is(err, errStatusChanged) {
			return err
		}
	}
	return errOutdated
}

func refusalMeansInPlace(err error) error {
	if isAny(err, unix.EACCES, unix.EPERM, unix.EINVAL, unix.EBUSY, unix.EXDEV, unix.EROFS, errors.ErrUnsupported) {
		return errInPlace
	}
	return err
}

var errStatusChanged = errors.New("its status changed")

// publish gives a filled temporary file the original's rights, and then its name. Only the last steps keep the file's users waiting.
func (w *save) publish(ctx context.Context, p *tempFile) error {
	f := w.f
	e, unlock := w.lockFile(f, shared)
	path, before := e.path, e.st
	err := w.checkOriginal(e)
	if err == nil && before.Nlink > 1 {
		err = errInPlace
	} else if err == nil {
		err = refusalMeansInPlace(w.at(path, func(name string) error { return takeRights(p.File, name, &before, true) }))
	}
	w.mu.Lock()
	mtime := f.Mtime
	w.mu.Unlock()
	unlock()
	if err != nil {
		return err
	}
	timeErr := Uninterrupted(func() error {
		return unix.UtimesNano(ProcPath(int(p.Fd())), []unix.Timespec{unix.Timespec(before.Atim), unix.Timespec(mtime)})
	})
	if err := p.Sync(); err != nil {
		return err
	}
	st, err := fstat(p.File)
	if err != nil {
		return err
	}
	w.mu.Lock()
	f.Replacement = &replacement{w.centralInode(&before), w.centralInode(&st), version{Size: st.Size, Mtime: st.Mtim}}
	w.mu.Unlock()
	w.logUnflushed(f)
	dir, err := w.takeName(ctx, p, w.centralInode(&st), &before, mtime)
	if err != nil {
		w.mu.Lock()
		f.Replacement = nil
		w.mu.Unlock()
		return err
	}
	defer unix.Close(dir)
	if timeErr != nil {
		w.warn(path, "its time could not be set: "+timeErr.Error())
	}
	if err := flushDirectory(dir); err != nil {
		w.mu.Lock()
		f.Written = !f.deleted
		w.mu.Unlock()
		return err
	}
	return nil
}

// takeName renames the temporary file, whose central inode is given, over the original. That must still have
// the status before, and the job must still want the time mtime. It returns the directory, open.
func (w *save) takeName(ctx context.Context, p *tempFile, inode uint64, before *syscall.Stat_t, mtime syscall.Timespec) (dir int, err error) {
	f := w.f
	var e entry
	unlock := w.lock(func(plan *lockPlan) {
		e = plan.file(f, exclusive, exclusive)
		plan.inode(inode, exclusive)
		plan.entriesAt(filepath.Dir(e.path), exclusive)
		plan.entries(p.dirInode, exclusive)
	})
	defer unlock()
	path, now := e.path, e.st
	err = w.checkOriginal(e)
	w.mu.Lock()
	retimed := f.Mtime != mtime && f.changes == w.changes
	w.mu.Unlock()
	switch {
	case err != nil:
		return -1, err
	case ctx.Err() != nil:
		return -1, context.Cause(ctx)
	case retimed || now.Ctim != before.Ctim || now.Mode != before.Mode || now.Gid != before.Gid || now.Nlink > 1:
		return -1, errStatusChanged
	}
	dir, err = w.openDirectory(filepath.Dir(path))
	if err != nil {
		return -1, err
	}
	if err := p.moveTo(dir, filepath.Base(path)); err != nil {
		unix.Close(dir)
		return -1, refusalMeansInPlace(err)
	}
	st, err := fstat(p.File)
	w.mu.Lock()
	w.inodes.swap(f.Replacement.Old, f.Replacement.New)
	f.Base = f.Replacement.Version
	f.Replacement = nil
	if err == nil {
		w.rebase(&st)
	}
	w.mu.Unlock()
	w.logUnflushed(f)
	return dir, nil
}

// recoverReplacement finishes the bookkeeping of a rename that the last server made just before it died.
func (s *Server) recoverReplacement(f *file) error {
	r := f.Replacement
	if r == nil {
		return nil
	}
	for _, path := range f.Paths {
		st, err := s.lstat(string(path))
		if err != nil && !isAny(err, unix.ENOENT, unix.ENOTDIR, unix.EACCES) {
			return err
		}
		if err == nil && s.centralInode(&st) == r.New && r.Version.matches(&st) {
			if s.inodeOf(&st) != f.Inode { // the swap may have reached the log with another file's record
				s.inodes.swap(r.Old, r.New)
			}
			f.Base = versionOf(&st)
			break
		}
	}
	f.Replacement = nil
	s.logUnflushed(f)
	return nil
}

// options returns those of a copy, whose rate is the limit divided by the number of copies.
func (s *Server) options() mover.Options {
	options := s.Options()
	if rate := options.Rate; rate != nil {
		options.Rate = func() int64 {
			s.mu.Lock()
			copies := int64(max(len(s.saves)+s.fetching, 1))
			s.mu.Unlock()
			return (rate() + copies - 1) / copies
		}
	}
	return options
}

// uncounted returns the options of a backup or a comparison, whose bytes do not count as saved in the job's report.
func (s *Server) uncounted() mover.Options {
	options := s.options()
	if progress := options.Progress; progress != nil {
		options.Progress = func(model.Transfer) { progress(model.Transfer{}) }
	}
	return options
}
