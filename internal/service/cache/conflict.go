package cache

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

// keepBoth saves the job's version of a file that somebody else has written, moved or deleted.
func (w *save) keepBoth(ctx context.Context, slot *os.File) error {
	f := w.f
	w.mu.Lock()
	name := f.name()
	w.mu.Unlock()
	e, unlock := w.lockFile(f, shared)
	unlock()
	if e.err == nil {
		name = e.path
	}
	if same, err := w.adoptIfSame(ctx, slot, name); same || err != nil {
		return err
	}
	if err := w.keepAside(ctx, slot, name, "it changed there too, so the job's version is "); err != nil {
		return err
	}
	_, unlock = w.lockFile(f, exclusive)
	defer unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.markSaved()
	w.detach(f)
	return nil
}

// adoptIfSame takes a central file that already has the slot's content as saved. A crash can leave one so.
func (w *save) adoptIfSame(ctx context.Context, slot *os.File, path string) (bool, error) {
	central, err := w.openCentral(path, unix.O_RDONLY)
	if err != nil {
		return false, nil // then both are kept
	}
	defer central.Close()
	before, err := fstat(central)
	source, sourceErr := fstat(slot)
	err = errors.Join(err, sourceErr)
	if err != nil || !isRegular(&before) || before.Size != source.Size {
		return false, err
	}
	same, err := mover.Compare(ctx, []*os.File{slot, central}, w.uncounted(), func(_ int64, blocks [][]byte) bool {
		return bytes.Equal(blocks[0], blocks[1])
	})
	if !same {
		return false, err
	}
	if err := central.Sync(); err != nil {
		return false, err
	}
	st, unlock, err := w.lockOpened(central, exclusive)
	defer unlock()
	if err != nil || !versionOf(&before).matches(&st) {
		return false, errors.Join(err, errOutdated)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inodeOf(&before) == w.f.Inode {
		w.rebase(&before)
	} else {
		w.markSaved()
		w.detach(w.f)
	}
	return true, nil
}

// keepAside copies a file to a conflict name that is free, and reports that after a reason. The copy has the
// rights of the original. If that has been replaced, or the copy cannot have them or must lie elsewhere, it is the user's alone.
func (w *save) keepAside(ctx context.Context, from *os.File, path, reason string) error {
	source, err := fstat(from)
	if err != nil {
		return err
	}
	newTempFileIn := func(dir, original string) (*tempFile, error) {
		unlock := w.lock(func(p *lockPlan) {
			p.path(original, shared)
			p.entriesAt(dir, exclusive)
		})
		defer unlock()
		return w.newTempFile(dir, original, source.Size)
	}
	dir := filepath.Dir(path)
	unlock := w.lock(func(p *lockPlan) { p.path(dir, shared) })
	_ = w.at(dir, func(name string) error { return os.MkdirAll(name, 0o777) }) // the next call shows a failure
	unlock()
	p, err := newTempFileIn(dir, path)
	if isAny(err, unix.EACCES, unix.EPERM, unix.ENOTDIR, unix.ENOENT, unix.EROFS) {
		p, err = newTempFileIn(".", ".")
	}
	if err != nil {
		return err
	}
	defer p.discard()
	if err := mover.Fill(ctx, from, p.File, w.options()); err != nil {
		return err
	}
	var e entry
	unlock = w.lock(func(plan *lockPlan) { e = plan.name(path, shared, shared) })
	if e.err == nil && isRegular(&e.st) && w.inodeOf(&e.st) == w.f.Inode && p.dirPath == dir {
		_ = w.at(path, func(name string) error { return takeRights(p.File, name, &e.st, false) }) // each step is safe to stop at
	}
	unlock()
	if err := ctx.Err(); err != nil {
		return context.Cause(ctx)
	}
	name, err := p.takeFreeName(filepath.Base(path), files.ConflictInfix+w.Job)
	if err != nil {
		return err
	}
	w.log.addOptional(line{Conflict: &model.Problem{Path: w.central(path), Reason: reason + w.central(filepath.Join(p.dirPath, name))}})
	return flushDirectory(p.dir)
}

// takeFreeName gives the temporary file the first name with a suffix that no file has.
func (p *tempFile) takeFreeName(base, suffix string) (string, error) {
	defer p.lockDirectory()()
	dir := ProcPath(p.dir) + "/"
	for n := 1; ; n++ {
		name := files.Suffixed(base, suffix, n)
		err := Uninterrupted(func() error { return files.RenameNew(dir+p.name, dir+name) })
		if err == nil {
			p.name = ""
		}
		if !errors.Is(err, unix.EEXIST) {
			return name, err
		}
	}
}
