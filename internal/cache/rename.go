package cache

import (
	"context"
	"errors"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// rename does the three operations that give a file a name or take one away.
func (s *Server) rename(ctx context.Context, r Request, reply *Reply) error {
	loser := map[Op]string{Unlink: r.Path, Rename: r.To}[r.Op]
	if r.Flags&unix.RENAME_EXCHANGE != 0 {
		loser = ""
	}
	if err := s.saveBeforeLosing(ctx, loser); err != nil {
		return err
	}
	s.names.Lock()
	defer s.names.Unlock()
	if s.wasDone(r) { // under the lock, since the first copy may still have been at work
		return s.answerAgain(r, reply)
	}
	if r.Op != Unlink { // the new names are on record before the old ones go
		if err := s.commit(s.learnNames(r)...); err != nil {
			return err
		}
	}
	lost, lostStatus := s.fileAt(loser)
	from, to := s.central(r.Path), s.central(r.To)
	err := Uninterrupted(func() error {
		switch {
		case r.Op == Unlink:
			return unix.Unlink(from)
		case r.Op == Link:
			return unix.Link(from, to)
		case r.Flags == 0:
			return unix.Rename(from, to)
		}
		return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, uint(r.Flags))
	})
	if err == nil && r.Op == Rename {
		if s.remember(r.Path, r.To); r.Flags&unix.RENAME_EXCHANGE != 0 {
			s.remember(r.To, r.Path)
		}
	}
	switch {
	case err != nil:
		return err
	case r.Op == Link:
		return s.stat(r.To, reply)
	case lost != nil && lostStatus.Nlink == 1 && r.Path != r.To:
		s.forget(lost)
	}
	return nil
}

func (s *Server) fileAt(path string) (*file, syscall.Stat_t) {
	if path == "" {
		return nil, syscall.Stat_t{}
	}
	st, err := s.lstat(path)
	if err != nil {
		return nil, st
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lookUp(path, &st), st
}

// forget drops a deleted file's writes. Its slot is not reused before that is on record.
func (s *Server) forget(f *file) {
	s.mu.Lock()
	wasDirty := f.Dirty
	f.openings++
	f.Dirty, f.deleted = false, true
	s.settle(f)
	s.detach(f)
	s.mu.Unlock()
	if wasDirty && s.commit(f) != nil {
		return // the slot stays taken, and after a crash its file would come back under another name
	}
	s.unpin(f)
}

// saveBeforeLosing writes a dirty file back if its other links have names that the cache has never seen.
func (s *Server) saveBeforeLosing(ctx context.Context, path string) error {
	f, st := s.fileAt(path)
	if f == nil || st.Nlink == 1 {
		return nil
	}
	s.names.RLock()
	_, _, err := s.locate(f, path)
	s.names.RUnlock()
	if !errors.Is(err, unix.ENOENT) {
		return nil
	}
	return s.saveNow(ctx, f)
}

// learnNames returns the dirty files that a rename or a link would give new names.
func (s *Server) learnNames(r Request) (changed []*file) {
	moves := [][2]string{{r.Path, r.To}}
	if r.Flags&unix.RENAME_EXCHANGE != 0 {
		moves = append(moves, [2]string{r.To, r.Path})
	}
	for _, move := range moves {
		single, st := s.fileAt(move[0])
		s.mu.Lock()
		if single != nil && s.active[single] && single.learn(move[1]) && single.Dirty {
			changed = append(changed, single)
		}
		for f := range s.active {
			if st.Mode&unix.S_IFMT != unix.S_IFDIR {
				break
			}
			for _, known := range f.Paths {
				if rest, below := strings.CutPrefix(string(known), move[0]+"/"); below && f.learn(move[1]+"/"+rest) && f.Dirty {
					changed = append(changed, f)
				}
			}
		}
		s.mu.Unlock()
	}
	return changed
}
