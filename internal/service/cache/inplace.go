package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/transfer/mover"
)

// A file with other links, another owner or a read-only directory can only be written in place. Its old content is
// first copied to a backup: beside it, or else at the top of the directory, or else in the buffer. After a failure
// or a crash the backup is put back.

func (w *save) patch(ctx context.Context, slot *os.File) error {
	f := w.f
	central, err := w.openOriginal(f, unix.O_RDWR)
	if errors.Is(err, unix.ENOENT) {
		return errConflict
	} else if err != nil {
		return err
	}
	defer central.Close()
	backup, err := w.backUp(ctx, central)
	if err != nil {
		return err
	}
	defer backup.release()
	if err := w.beginPatch(); err != nil {
		return errors.Join(err, backup.remove())
	}
	if err := mover.Patch(ctx, slot, central, w.options()); errors.Is(err, mover.ErrStalled) {
		return halfWritten(err, backup) // a write may still be on its way
	} else if err != nil {
		if undoErr := w.putBack(context.WithoutCancel(ctx), f, backup, central); undoErr != nil {
			return halfWritten(undoErr, backup)
		}
		return err
	}
	if err := w.endPatch(central); err != nil {
		return err
	}
	return backup.remove()
}

func halfWritten(err error, backup *tempFile) error {
	return fmt.Errorf("it may be half written, and its old content is in %q: %w", backup.path(), err)
}

// backUp returns a flushed copy, under the name that says that it is whole.
func (w *save) backUp(ctx context.Context, central *os.File) (*tempFile, error) {
	p, base, err := w.newBackup()
	if err != nil {
		return nil, err
	}
	name := backupName(w.f.Slot, base)
	err = mover.Fill(ctx, central, p.File, w.uncounted())
	if err == nil {
		err = p.changeKeepingTime(func() error { return unix.Renameat(p.dir, p.name, p.dir, name) })
	}
	if err == nil {
		p.name = name
		err = flushDirectory(p.dir)
	}
	if err != nil {
		p.discard()
		return nil, fmt.Errorf("back up its old content: %w", err)
	}
	return p, nil
}

// newBackup makes an empty temporary file in the first place that takes one. It also returns the last element of the original's path.
func (w *save) newBackup() (p *tempFile, base string, err error) {
	for _, atTop := range []bool{false, true} {
		var e entry
		dir := "."
		unlock := w.lock(func(plan *lockPlan) {
			e = plan.file(w.f, shared, shared)
			if !atTop {
				dir = filepath.Dir(e.path)
			}
			plan.entriesAt(dir, exclusive)
		})
		if err := w.checkOriginal(e); err != nil {
			unlock()
			return nil, "", err
		}
		p, err = w.newTempFile(dir, e.path, e.st.Size)
		unlock()
		base = filepath.Base(e.path)
		if !errors.Is(refusalMeansInPlace(err), errInPlace) {
			return p, base, err
		}
	}
	p, err = w.openTempFile(inBuffer, tempName(w.f.Slot), unix.O_RDWR|unix.O_CREAT|unix.O_TRUNC)
	return p, base, err
}

func (w *save) beginPatch() error {
	e, unlock := w.lockFile(w.f, exclusive)
	err := w.checkOriginal(e)
	w.mu.Lock()
	w.f.Patching = err == nil
	w.mu.Unlock()
	unlock()
	if err == nil {
		_ = w.commit(w.f) // on a full buffer saving must go on, and the backup alone shows the next server what was begun
	}
	return err
}

func (w *save) endPatch(central *os.File) error {
	f := w.f
	_, unlock, err := w.lockOpened(central, exclusive)
	defer unlock()
	if err != nil {
		return err
	}
	w.mu.Lock()
	mtime, path := f.Mtime, f.name()
	w.mu.Unlock()
	// Only an owner can set a time. For anybody else the write has set it, unless the content is the same.
	if err := setMtime(ProcPath(int(central.Fd())), mtime); errors.Is(err, fs.ErrPermission) {
		_ = unix.Futimes(int(central.Fd()), nil)
	} else if err != nil {
		w.warn(path, "its time could not be set: "+err.Error())
	}
	st, err := fstat(central)
	if err != nil {
		return err
	}
	w.mu.Lock()
	f.Patching = false
	w.rebase(&st)
	w.mu.Unlock()
	w.logUnflushed(f)
	return nil
}

// putBack restores a central file from its backup, and removes that.
func (s *Server) putBack(ctx context.Context, f *file, backup *tempFile, central *os.File) error {
	old, err := fstat(backup.File)
	if err != nil {
		return err
	}
	if err := central.Truncate(old.Size); err != nil { // first, since that makes room
		return err
	}
	options := s.uncounted()
	options.Rate = nil
	if err := mover.Patch(ctx, backup.File, central, options); err != nil {
		return err
	}
	_, unlock, err := s.lockOpened(central, exclusive)
	if err != nil {
		unlock()
		return err
	}
	s.mu.Lock()
	mtime := f.Base.Mtime
	s.mu.Unlock()
	_ = setMtime(ProcPath(int(central.Fd())), mtime) // only its owner may
	st, err := fstat(central)
	s.mu.Lock()
	if err == nil {
		f.Base, f.Patching = versionOf(&st), false
	}
	s.mu.Unlock()
	unlock()
	if err != nil {
		return err
	}
	s.logUnflushed(f)
	return backup.remove()
}
