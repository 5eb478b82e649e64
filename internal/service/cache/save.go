package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

const (
	savesAtOnce      = 16
	backgroundPeriod = 250 * time.Millisecond
	// closedPause spares central storage the files that are reopened or deleted at once.
	closedPause = 100 * time.Millisecond
	// coarsePause takes its place where times are whole seconds. The saved file's time is
	// then in the past, and a write by somebody else just afterwards cannot leave it the same.
	coarsePause = 1100 * time.Millisecond
	// failurePause separates attempts to save a file, as while central storage is full.
	failurePause = 10 * time.Second
	// urgentAttempts bounds how often somebody waits for a write-back that the job keeps outdating.
	urgentAttempts = 8
)

// errOutdated ends a write-back that can begin again at once.
var errOutdated = errors.New("the job changed it during the write-back")

// A save is one attempt to write a file back.
type save struct {
	*Server
	f *file
	// stop ends it early. One that is urgent, because a call waits for it, is not stopped for a new writer.
	stop   context.CancelCauseFunc
	urgent bool
	// changes is the file's count when its slot was read.
	changes int
	// tempFilesIn holds the directories in which it has made temporary files. The server's mu guards it.
	tempFilesIn []uint64
}

// runBackground writes closed files back and keeps room free, until ctx ends. It returns once the write-backs have ended too.
func (s *Server) runBackground(ctx context.Context) {
	for ticks := time.Tick(backgroundPeriod); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-s.unsaved:
		case <-ticks:
			s.watchRoom()
			s.showStatus(s.summary())
		}
		s.mu.Lock()
		for f := range s.active {
			if len(s.saves) >= savesAtOnce || ctx.Err() != nil {
				break
			}
			if f.isDue() && !s.isPaused(f) {
				run := s.beginSave(ctx, f, false)
				go func() { _ = run() }() // a failure stays with the file
			}
		}
		s.mu.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast() // a fetch that waits for room must see that ctx has ended
	for len(s.saves) > 0 {
		s.changed.Wait()
	}
}

// isDue reports whether a file is ready for a write-back that nobody waits for. The caller holds mu.
func (f *file) isDue() bool {
	pause := closedPause
	if f.Base.Ctime.Nsec == 0 {
		pause = coarsePause
	}
	return f.Dirty && f.writers == 0 && f.save == nil && !f.hasJustFailed() && time.Since(f.closed) >= pause
}

// isPaused reports whether a write-back of f could make a temporary file where a call waits for there to be none.
// The caller holds mu.
func (s *Server) isPaused(f *file) bool {
	for dir := range s.paused {
		if dir == "." || f.isAtOrBelow(dir) {
			return true
		}
	}
	return false
}

func (f *file) hasJustFailed() bool { return time.Since(f.failed) < failurePause }

func (s *Server) summary() string {
	conflicts, _ := s.log.problems()
	s.mu.Lock()
	defer s.mu.Unlock()
	unsaved, trouble := 0, ""
	for f := range s.active {
		if f.Written {
			unsaved++
		}
		if f.Dirty && f.failure != nil {
			trouble = fmt.Sprintf("; %q: %v", f.name(), f.failure)
		}
	}
	return fmt.Sprintf("%s in use, %d files fetched, %d written back, %d still to write, %d conflicts%s",
		model.Size(s.used), s.fetched, s.saved, unsaved, len(conflicts), trouble)
}

// beginSave claims a file, and returns the function that saves it. The caller holds mu for the claim alone.
func (s *Server) beginSave(ctx context.Context, f *file, urgent bool) (run func() error) {
	ctx, stop := context.WithCancelCause(ctx)
	w := &save{Server: s, f: f, stop: stop, urgent: urgent}
	f.save = w
	s.saves[w] = true
	s.updateLists(f)
	return func() error {
		defer stop(nil)
		err := w.writeBack(ctx)
		w.end(err)
		return err
	}
}

func isOutdated(err error) bool { return isAny(err, errOutdated, mover.ErrChanged) }

func (w *save) end(err error) {
	f := w.f
	w.mu.Lock()
	if err == nil && !f.Written && f.writers == 0 && f.changes == w.changes {
		f.Dirty = false
	}
	f.failure = nil
	if err != nil && !isOutdated(err) {
		f.failure, f.failed = err, time.Now()
	}
	w.mu.Unlock()
	unrecorded := w.commit(f) != nil
	w.mu.Lock()
	defer w.mu.Unlock()
	if unrecorded { // the log may still show the slot as dirty, so it must never hold another file
		f.openings++
	}
	f.save = nil
	delete(w.saves, w)
	w.updateLists(f)
	w.unsaved.Set()
}

// saveNow returns when f is written back as it is now, even if it is open.
func (s *Server) saveNow(ctx context.Context, f *file) (err error) {
	for range urgentAttempts {
		s.mu.Lock()
		for f.save != nil {
			s.changed.Wait()
		}
		if !f.Dirty {
			s.mu.Unlock()
			return nil
		}
		run := s.beginSave(ctx, f, true)
		s.mu.Unlock()
		err = run()
		if !isOutdated(err) {
			break
		}
	}
	return err
}

// lockWithoutTempFilesIn is lock, at a moment when no write-back has a temporary file in the entry that plan returns. That may
// be no directory. If it is one, plan must ask for its path exclusively. The write-backs in the way begin again afterwards.
func (s *Server) lockWithoutTempFilesIn(plan func(*lockPlan) entry) (unlock func()) {
	for paused := false; ; paused = true {
		var dir entry
		unlock = s.lock(func(p *lockPlan) { dir = plan(p) })
		saves := s.savesWithTempFilesIn(dir)
		if len(saves) == 0 {
			return unlock
		}
		if !paused {
			defer s.pauseBelow(dir.path)()
		}
		unlock()
		s.stopSaves(saves)
	}
}

func (s *Server) savesWithTempFilesIn(dir entry) (saves []*save) {
	if dir.err != nil || !isDirectory(&dir.st) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := range s.saves {
		if slices.Contains(w.tempFilesIn, s.centralInode(&dir.st)) {
			saves = append(saves, w)
		}
	}
	return saves
}

func (s *Server) pauseBelow(dir string) (resume func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paused[dir]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.paused[dir]--
		if s.paused[dir] == 0 {
			delete(s.paused, dir)
		}
	}
}

// stopSaves returns once the write-backs have cleaned up.
func (s *Server) stopSaves(saves []*save) {
	for _, w := range saves {
		w.stop(errOutdated)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for slices.ContainsFunc(saves, func(w *save) bool { return s.saves[w] }) {
		s.changed.Wait()
	}
}
