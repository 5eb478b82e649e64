package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/mover"
)

const (
	savesAtOnce = 16
	tendPeriod  = 250 * time.Millisecond
	// failurePause separates attempts to save a file, as while central storage is full.
	failurePause = 10 * time.Second
)

// tend writes closed files back, and keeps room free.
func (s *Server) tend(ctx context.Context) {
	for ticks := time.Tick(tendPeriod); ; {
		select {
		case <-ctx.Done():
			s.changed.Broadcast()
			return
		case <-s.unsaved:
		case <-ticks:
			s.watchRoom()
			s.note(s.summary())
		}
		s.mu.Lock()
		for f := range s.active {
			if s.savesUnderWay == savesAtOnce {
				break
			}
			if f.Dirty && f.writers == 0 && !f.saving && time.Since(f.failed) > failurePause {
				s.beginSave(f)
				go s.save(ctx, f)
			}
		}
		s.mu.Unlock()
	}
}

func (s *Server) summary() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	dirty, trouble := 0, ""
	for f := range s.active {
		if f.Dirty {
			dirty++
		}
		if f.Dirty && f.failure != nil {
			trouble = fmt.Sprintf("; %q: %v", f.name(), f.failure)
		}
	}
	return fmt.Sprintf("%s in use, %d files fetched, %d written back, %d still to write, %d conflicts%s",
		buffer.Size(s.used), s.fetched, s.saved, dirty, len(s.conflicts), trouble)
}

func (s *Server) beginSave(f *file) {
	f.saving = true
	s.savesUnderWay++
	s.settle(f)
}

// saveNow returns when f is written back as it is now, even if it is open.
func (s *Server) saveNow(ctx context.Context, f *file) error {
	s.mu.Lock()
	for f.saving {
		s.changed.Wait()
	}
	if !f.Dirty {
		s.mu.Unlock()
		return nil
	}
	s.beginSave(f)
	s.mu.Unlock()
	s.save(ctx, f)
	s.mu.Lock()
	defer s.mu.Unlock()
	return f.failure
}

// save follows beginSave, and leaves any error in f.failure.
func (s *Server) save(ctx context.Context, f *file) {
	s.mu.Lock()
	changes := f.changes
	s.mu.Unlock()
	err := s.writeBack(ctx, f)
	s.mu.Lock()
	outdated := f.changes != changes || f.writers > 0
	if err == nil && !outdated {
		f.Dirty = false
		s.saved++
	}
	if f.failure = err; err != nil && !outdated {
		f.failed = time.Now()
	}
	s.mu.Unlock()
	unrecorded := s.commit(f) != nil
	s.mu.Lock()
	defer s.mu.Unlock()
	if unrecorded { // the log still shows the slot as dirty, so it must never hold another file
		f.openings++
	}
	f.saving = false
	s.savesUnderWay--
	s.settle(f)
	s.unsaved.Set()
}

func (s *Server) writeBack(ctx context.Context, f *file) error {
	central, err := s.reach(f, unix.O_WRONLY)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	}
	var st syscall.Stat_t
	if err == nil {
		defer central.Close()
		if err := syscall.Fstat(int(central.Fd()), &st); err != nil {
			return err
		}
	}
	s.mu.Lock()
	ours := f.Saving && (s.SpareAfter.IsZero() || time.Unix(st.Mtim.Unix()).Before(s.SpareAfter))
	deleted, conflict := f.deleted, err != nil || f.Base != versionOf(&st) && !ours
	f.Saving = !conflict
	st.Mtim = f.Mtime
	s.mu.Unlock()
	switch {
	case deleted:
		return nil
	case conflict:
		return s.saveBeside(ctx, f)
	}
	// If this fails, as on a full buffer, a crash would only make the file seem to be in conflict.
	_ = s.commit(f)
	err = s.overwrite(ctx, f, central, st)
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() == nil && !errors.Is(err, mover.ErrStalled) && syscall.Fstat(int(central.Fd()), &st) == nil {
		f.Base, f.Saving = versionOf(&st), false
	}
	return err
}

// overwrite is given the status that holds the file's finest time.
func (s *Server) overwrite(ctx context.Context, f *file, central *os.File, st syscall.Stat_t) error {
	slot, err := os.Open(s.slotPath(f.Slot))
	if err != nil {
		return err
	}
	defer slot.Close()
	size, mtime, err := FreshStat(int(slot.Fd()), "")
	if err != nil {
		return err
	}
	options := s.Options()
	options.Verify = false // the file is open for writing alone
	if err := mover.Overwrite(ctx, slot, central, false, options); err != nil {
		return err
	}
	Overlay(&st, size, mtime)
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.Timespec(st.Mtim)}
	if err := unix.UtimesNano(fmt.Sprint("/proc/self/fd/", central.Fd()), times); err != nil && !errors.Is(err, fs.ErrPermission) { // only owners may
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.writers == 0 && f.Mtime.Sec != st.Mtim.Sec {
		f.Mtime = st.Mtim
	}
	return nil
}

// saveBeside keeps the job's version of a file that somebody else has written, moved or deleted.
func (s *Server) saveBeside(ctx context.Context, f *file) error {
	s.mu.Lock()
	name, mode := f.name(), cmp.Or(f.last.Mode, f.Mode)
	s.mu.Unlock()
	dir, base := filepath.Split(name)
	if err := unix.Access(s.central(dir), unix.W_OK); err != nil && !errors.Is(err, unix.ENOENT) { // a missing one is made again
		dir = ""
	}
	stem := dir + strings.ToValidUTF8(base[:min(len(base), 200)], "_") + ".conflict-" + s.Job
	beside := stem
	for n := 2; ; n++ {
		if _, err := s.lstat(beside); err != nil {
			break
		}
		beside = fmt.Sprint(stem, ".", n)
	}
	if _, err := mover.Copy(ctx, []mover.Item{{Source: s.slotPath(f.Slot), Destination: s.central(beside)}}, s.Options()); err != nil {
		return err
	}
	_ = unix.Chmod(s.central(beside), mode&0o777|0o400) // otherwise only its owner can read it
	conflict := buffer.Problem{Path: s.central(name), Reason: "it changed there too, so the job's version is " + s.central(beside)}
	_ = s.log.add(func() []line { return []line{{Conflict: &conflict}} }) // the file's name tells the same
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conflicts = append(s.conflicts, conflict)
	s.detach(f)
	return nil
}

// Finish writes back all that is dirty, once the job has ended. It returns the failures, and all of the job's conflicts.
func (s *Server) Finish(ctx context.Context) (failures, conflicts []buffer.Problem) {
	s.mu.Lock()
	files := slices.Collect(maps.Keys(s.active))
	for _, f := range files {
		f.writers = 0
	}
	s.mu.Unlock()
	var mu sync.Mutex
	var saves errgroup.Group
	saves.SetLimit(savesAtOnce)
	for _, f := range files {
		saves.Go(func() error {
			path := s.central(f.name())
			if err := s.saveNow(ctx, f); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures = append(failures, buffer.Problem{Path: path, Reason: err.Error()})
			}
			return nil
		})
	}
	// Names went straight to the directory, but a local file system may not have flushed them.
	top, err := os.Open(s.Dir)
	if err = errors.Join(saves.Wait(), err); err == nil {
		err = errors.Join(unix.Syncfs(int(top.Fd())), top.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		failures = append(failures, buffer.Problem{Path: s.Dir, Reason: err.Error()})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return failures, s.conflicts
}
