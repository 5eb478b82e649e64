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
	untidy := f.Patching || f.failure != nil
	w.mu.Unlock()
	if untidy {
		if err := w.restore(ctx); err != nil {
			return err
		}
	}
	if _, err := w.observe(f); err != nil {
		return fmt.Errorf("look up its copy in the buffer: %w", err)
	}
	source, err := os.Stat(w.slotPath(f.Slot)) // observe has just refreshed this status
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

// original returns the central file, if it is still the one that the slot started from. The caller holds names.
func (w *save) original() (path string, st syscall.Stat_t, err error) {
	path, st, err = w.locate(w.f, "")
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.f.deleted:
		err = errOutdated
	case errors.Is(err, unix.ENOENT) || err == nil && !w.f.Base.matches(&st):
		err = errConflict
	}
	return path, st, err
}

// markSaved notes that the slot's content has reached central storage. The caller holds names for writing, and mu.
func (w *save) markSaved() {
	if w.f.changes == w.changes && w.f.mappers == 0 {
		w.f.Written = false
	}
	w.saved++
}

// rebase makes a central status the one that the slot started from. The caller holds names for writing, and mu.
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
	w.names.RLock()
	path, st, err := w.original()
	var p *part
	if err == nil && st.Nlink > 1 {
		err = errInPlace
	} else if err == nil {
		p, err = w.newPart(filepath.Dir(path), path, size)
		err = refusalMeansInPlace(err)
	}
	w.names.RUnlock()
	if err != nil {
		return err
	}
	defer p.discard()
	if err := takeOwners(p.File, &st); err != nil { // known before the bytes are sent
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

// publish gives a filled part the original's rights, and then its name. Only the last steps keep the nodes waiting.
func (w *save) publish(ctx context.Context, p *part) error {
	f := w.f
	w.names.RLock()
	path, before, err := w.original()
	if err == nil && before.Nlink > 1 {
		err = errInPlace
	} else if err == nil {
		err = refusalMeansInPlace(w.at(path, func(name string) error { return takeRights(p.File, name, &before, true) }))
	}
	w.mu.Lock()
	mtime := f.Mtime
	w.mu.Unlock()
	w.names.RUnlock()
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
	w.jot(f)
	dir, err := w.takeName(ctx, p, &before, mtime)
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

// takeName renames a part over the original, if that still has a status and a time. It returns the directory, open.
func (w *save) takeName(ctx context.Context, p *part, before *syscall.Stat_t, mtime syscall.Timespec) (dir int, err error) {
	f := w.f
	w.names.Lock()
	defer w.names.Unlock()
	path, now, err := w.original()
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
	f.Base, f.Replacement = f.Replacement.Version, nil
	if err == nil {
		w.rebase(&st)
	}
	w.mu.Unlock()
	w.jot(f)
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
			s.inodes.swap(r.Old, r.New)
			f.Base = versionOf(&st)
			break
		}
	}
	f.Replacement = nil
	s.jot(f)
	return nil
}

// options returns those of a copy, which shares the limit on the rate with the others.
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

// uncounted returns the options of a copy that is only a means, and no file that was saved.
func (s *Server) uncounted() mover.Options {
	options := s.options()
	if progress := options.Progress; progress != nil {
		options.Progress = func(model.Transfer) { progress(model.Transfer{}) }
	}
	return options
}
