package cache

import (
	"context"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// rename does the operations that give a file another name or take one away.
func (s *Server) rename(ctx context.Context, r Request, reply *Reply) error {
	removed := map[Op]string{Unlink: r.Path, Rmdir: r.Path, Rename: r.To}[r.Op]
	if r.Flags&(unix.RENAME_EXCHANGE|unix.RENAME_NOREPLACE) != 0 {
		removed = ""
	}
	acted := s.hasActed(r, false)
	if !acted {
		if err := s.saveFirst(ctx, r, removed); err != nil {
			return err
		}
	}
	unlock := s.lockWithoutTempFilesIn(func(p *lockPlan) entry { return p.nameChange(r, removed) })
	defer unlock()
	if s.wasOvertaken(r) {
		return errMoved
	}
	if !acted {
		if err := s.changeNames(r, removed); err != nil {
			return err
		}
	}
	if r.Op == Link {
		return s.stat(s.entryAt(r.To), reply)
	}
	return nil
}

// nameChange asks for the locks of an unlink, rmdir, rename or link. It returns the entry of the name that would be removed.
func (p *lockPlan) nameChange(r Request, removed string) (lost entry) {
	changed := []string{r.Path}
	entriesMode := shared
	switch r.Op {
	case Link:
		p.name(r.Path, shared, exclusive)
		changed = []string{r.To}
	case Rename:
		changed = append(changed, r.To)
		entriesMode = exclusive // a listing could miss a name that is replaced while it is read
	default:
	}
	for _, path := range changed {
		if e := p.name(path, exclusive, exclusive); path == removed {
			lost = e
		}
		p.entriesAt(filepath.Dir(path), entriesMode)
	}
	return lost
}

// changeNames is given the name that would be removed or replaced. The caller holds the locks of nameChange.
func (s *Server) changeNames(r Request, removed string) error {
	if r.Repeat && r.Op != Link { // a power cut may have taken the first copy's outcome from the log
		st, err := s.lstat(r.Path)
		inode := s.inodeOf(&st)
		namesInode := r.Moved != 0 || r.Lost != 0
		if err == nil && namesInode && inode != r.Moved && inode != r.Lost {
			return unix.ENOENT
		}
	}
	if r.Op == Rename || r.Op == Link { // the new names are on record before the old ones go
		if err := s.commit(s.addNewPaths(r)...); err != nil {
			return err
		}
	}
	lost, lostStatus := s.fileAt(removed)
	changed := r.Path
	other := lost
	if r.Op == Link {
		changed = r.To
		other, _ = s.fileAt(r.Path)
	} else if r.Flags&unix.RENAME_EXCHANGE != 0 {
		other, _ = s.fileAt(r.To)
	}
	i := s.intentOn(s.entryAt(changed))
	if other != nil {
		i.Other = other.Inode
	}
	return s.act(r, i, func() error {
		if r.Op == Rename || r.Op == Link {
			defer s.keepBase(r.Path)()
		}
		if r.Flags&unix.RENAME_EXCHANGE != 0 {
			defer s.keepBase(r.To)()
		} else if lost != nil && lostStatus.Nlink > 1 {
			defer s.keepBase(removed)()
		}
		if err := s.callWithNames(r); err != nil {
			return err
		}
		if r.Op == Rename {
			s.rememberMove(r.Path, r.To)
			if r.Flags&unix.RENAME_EXCHANGE != 0 {
				s.rememberMove(r.To, r.Path)
			}
		}
		if lost != nil && lostStatus.Nlink == 1 && r.Path != r.To {
			s.forget(lost, &lostStatus)
		}
		return nil
	})
}

func (s *Server) callWithNames(r Request) error {
	return s.at(r.Path, func(from string) error {
		switch r.Op {
		case Unlink:
			return unix.Unlink(from)
		case Rmdir:
			return unix.Rmdir(from)
		default:
		}
		return s.at(r.To, func(to string) error {
			switch {
			case r.Op == Link:
				return unix.Link(from, to)
			case r.Flags == 0:
				return unix.Rename(from, to)
			}
			return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, uint(r.Flags))
		})
	})
}

// forget drops a deleted file's writes, given its last status if that is known. Its slot is not reused before that is on record.
func (s *Server) forget(f *file, st *syscall.Stat_t) {
	s.mu.Lock()
	wasDirty, isOpen := f.Dirty, f.openings > 0
	if isOpen && st != nil {
		s.inodes.retire(s.centralInode(st))
	}
	if f.save != nil {
		f.save.stop(errOutdated)
	}
	f.openings++
	f.Dirty, f.Written, f.deleted = false, false, true
	s.updateLists(f)
	s.detach(f)
	s.mu.Unlock()
	if (wasDirty || isOpen) && s.addRecords(wasDirty, []*file{f}) != nil && wasDirty {
		return // the slot stays taken, and after a crash its file would come back under another name
	}
	s.unpin(f)
}

// addNewPaths returns the dirty files that a rename or a link would give new names.
func (s *Server) addNewPaths(r Request) (changed []*file) {
	moves := [][2]string{{r.Path, r.To}}
	if r.Flags&unix.RENAME_EXCHANGE != 0 {
		moves = append(moves, [2]string{r.To, r.Path})
	}
	for _, move := range moves {
		single, st := s.fileAt(move[0])
		s.mu.Lock()
		if single != nil && s.active[single] && single.addPath(move[1]) && single.Dirty {
			changed = append(changed, single)
		}
		for f := range s.active {
			if !isDirectory(&st) {
				break
			}
			for _, known := range f.Paths {
				if rest, below := strings.CutPrefix(string(known), move[0]+"/"); below && f.addPath(move[1]+"/"+rest) && f.Dirty {
					changed = append(changed, f)
				}
			}
		}
		s.mu.Unlock()
	}
	return changed
}
