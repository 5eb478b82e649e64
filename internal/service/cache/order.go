package cache

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/files"
)

// Names change on central storage at once, and contents follow later. But programs rename a file to say that it is
// whole, and delete one because they have written its successor. If the buffer were lost in between, central storage
// would have neither. So such a call first waits for the write-backs that it may depend on.

// saveFirst precedes a call that changes names, given the one that would be removed or replaced.
func (s *Server) saveFirst(ctx context.Context, r Request, removed string) error {
	exchanges := r.Flags&unix.RENAME_EXCHANGE != 0
	var from, to entry
	unlock := s.lock(func(p *lockPlan) {
		from = p.name(r.Path, shared, shared)
		if r.Op == Rename {
			to = p.name(r.To, shared, shared)
		}
	})
	var lost *file
	var lostStatus syscall.Stat_t
	for _, e := range []entry{from, to} {
		if removed != "" && e.path == removed {
			lost, lostStatus = s.fileOf(e), e.st
		}
	}
	var whole []*file // these are saved as they are, even if they are open
	if lost != nil && lostStatus.Nlink > 1 {
		if _, _, err := s.locate(lost, removed); errors.Is(err, unix.ENOENT) { // the cache has never seen its other names
			whole = append(whole, lost)
		}
	}
	if r.Op == Rename && (exchanges || lostStatus.Mode != 0) {
		whole = append(whole, s.fileOf(from))
		if exchanges {
			whole = append(whole, s.fileOf(to))
		}
	}
	unlock()
	for _, f := range whole {
		if f == nil {
			continue
		}
		if err := s.saveNow(ctx, f); err != nil {
			return err
		}
	}
	switch {
	case isRegular(&lostStatus) && lostStatus.Size > 0 && lostStatus.Nlink == 1:
		return s.saveClosed(ctx, func(f *file) bool { return f != lost })
	case r.Op == Rename || r.Op == Link:
		return s.saveClosed(ctx, func(f *file) bool { return f.isAtOrBelow(r.Path) })
	}
	return nil
}

func (f *file) isAtOrBelow(path string) bool {
	return slices.ContainsFunc(f.Paths, func(known []byte) bool { return files.Within(string(known), path) })
}

// saveClosed gives each chosen file that has been closed one attempt. Most failures are
// left to the stage-out, since a job must be able to delete files when central storage is full.
func (s *Server) saveClosed(ctx context.Context, chosen func(*file) bool) error {
	var saves errgroup.Group
	var closed []*file
	s.mu.Lock()
	for f := range s.active {
		if f.Dirty && f.writers == 0 && chosen(f) {
			closed = append(closed, f)
		}
	}
	s.mu.Unlock()
	saves.SetLimit(savesAtOnce)
	for _, f := range closed {
		saves.Go(func() error {
			s.mu.Lock()
			defer s.mu.Unlock()
			for f.save != nil {
				s.changed.Wait()
			}
			if f.Dirty && f.writers == 0 && !f.hasJustFailed() {
				run := s.beginSave(ctx, f, false)
				s.mu.Unlock()
				_ = run() // a failure stays with the file
				s.mu.Lock()
			}
			if f.Written && s.PossibleLoss != "" {
				return unix.EIO
			}
			return nil
		})
	}
	return errors.Join(saves.Wait(), context.Cause(ctx))
}
