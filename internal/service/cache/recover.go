package cache

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/transfer/mover"
)

// places lists the directories in which a write-back of f may have made files, and the names that f has had in them.
func (s *Server) places(f *file) (dirs, bases []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dirs = []string{".", inBuffer}
	for _, path := range f.Paths {
		dirs = append(dirs, filepath.Dir(string(path)))
		bases = append(bases, filepath.Base(string(path)))
	}
	return slices.Compact(slices.Sorted(slices.Values(dirs))), slices.Compact(slices.Sorted(slices.Values(bases)))
}

// cleanUpAfterCrash removes the temporary files that a dead server has left for f, and restores a half-written central file.
func (s *Server) cleanUpAfterCrash(ctx context.Context, f *file) error {
	dirs, _ := s.places(f)
	for _, dir := range dirs {
		if p, err := s.openTempFile(dir, tempName(f.Slot), unix.O_PATH); err == nil {
			p.discard()
		}
	}
	if f.Saving { // the central file is half written, has no backup, and is ours to finish
		_, st, err := s.locate(f, "")
		isLaterRuns := !s.SpareAfter.IsZero() && !time.Unix(st.Mtim.Unix()).Before(s.SpareAfter)
		if err == nil && !isLaterRuns {
			f.Base, f.Saving = versionOf(&st), false
		}
	}
	return (&save{Server: s, f: f}).restore(ctx)
}

// findBackup returns nil if f has none.
func (s *Server) findBackup(f *file) (*tempFile, error) {
	dirs, bases := s.places(f)
	for _, dir := range dirs {
		for _, base := range bases {
			p, err := s.openTempFile(dir, backupName(f.Slot, base), unix.O_RDONLY)
			if err == nil && !isOwn(p.File) {
				p.release()
			} else if !isAny(err, unix.ENOENT, unix.ENOTDIR, unix.EACCES, unix.ELOOP) {
				return p, err
			}
		}
	}
	return nil, nil
}

// isOwn tells a backup from a file that another user of a shared directory has given its name. That could only
// be read if it were open to others. Where the mount maps owners, a backup may seem to be somebody else's.
func isOwn(backup *os.File) bool {
	st, err := fstat(backup)
	return err == nil && isRegular(&st) && (st.Uid == uint32(os.Geteuid()) || st.Mode&0o077 == 0)
}

// restore undoes a write in place that did not end. It destroys nothing that somebody else has written since.
func (w *save) restore(ctx context.Context) error {
	f := w.f
	backup, err := w.findBackup(f)
	if err != nil {
		return err
	}
	if backup != nil {
		defer backup.release()
		if err := w.restoreFrom(ctx, backup); err != nil {
			return halfWritten(err, backup)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	f.Patching = false
	return nil
}

func (w *save) restoreFrom(ctx context.Context, backup *tempFile) error {
	f := w.f
	e, unlock := w.lockFile(f, shared)
	path, err := e.path, e.err
	w.mu.Lock()
	whole := err == nil && f.Base.matches(&e.st) // the write had ended, or not begun
	// Only a slot that is as it was can show which bytes are ours.
	slotIsSound := w.PossibleLoss == "" && f.writers == 0
	if err != nil {
		path = f.name()
	}
	w.mu.Unlock()
	unlock()
	keepOld := func() error {
		const reason = "it changed there after a write-back was cut short; its content from before is "
		if err := w.keepAside(ctx, backup.File, path, reason); err != nil {
			return err
		}
		return backup.remove()
	}
	switch {
	case whole:
		return backup.remove()
	case w.PossibleLoss != "" && backup.dirPath == inBuffer:
		return errors.New(w.PossibleLoss)
	case errors.Is(err, unix.ENOENT):
		return keepOld()
	case err != nil:
		return err
	}
	central, err := w.openOriginal(f, unix.O_RDWR)
	if err != nil {
		return err
	}
	defer central.Close()
	ours, err := w.holdsOnlyOurBytes(ctx, central, backup.File)
	switch {
	case err != nil:
		return err
	case !ours && slotIsSound:
		return keepOld()
	case !ours:
		if err := w.keepAside(ctx, central, path, "a write-back was cut short and undone; what the file held then is "); err != nil {
			return err
		}
	}
	return w.putBack(ctx, f, backup, central)
}

// holdsOnlyOurBytes reports whether a file is a mixture of its old content and the slot's. One that has all of the
// slot's may be a later run's result, so it counts only if a write-back will give it that content again.
func (w *save) holdsOnlyOurBytes(ctx context.Context, central, backup *os.File) (bool, error) {
	slot, err := os.Open(w.slotPath(w.f.Slot))
	if err != nil {
		slot = backup // a power cut has taken it, and the write-back reports that
	} else {
		defer slot.Close()
	}
	found, foundErr := fstat(central)
	old, oldErr := fstat(backup)
	wanted, wantedErr := fstat(slot)
	if err := errors.Join(foundErr, oldErr, wantedErr); err != nil {
		return false, err
	}
	if found.Size < min(old.Size, wanted.Size) || found.Size > max(old.Size, wanted.Size) {
		return false, nil
	}
	isNew, isOld := found.Size == wanted.Size, found.Size == old.Size
	mixture, err := mover.Compare(ctx, []*os.File{central, backup, slot}, w.uncounted(), func(_ int64, blocks [][]byte) bool {
		found, old, wanted := blocks[0], blocks[1], blocks[2]
		isNew = isNew && bytes.Equal(found, wanted)
		isOld = isOld && bytes.Equal(found, old)
		for i, b := range found {
			if b != byteAt(old, i) && b != byteAt(wanted, i) {
				return false
			}
		}
		return true
	})
	willWriteBack := !w.abandoned && w.PossibleLoss == ""
	return mixture && (isOld || !isNew || willWriteBack), err
}

// byteAt returns zero past the end, which is what a file reads as where it has been extended and not yet written.
func byteAt(block []byte, i int) byte {
	if i < len(block) {
		return block[i]
	}
	return 0
}
