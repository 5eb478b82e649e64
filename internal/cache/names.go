package cache

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func (r Request) changes() bool {
	if r.Op == Open {
		return r.writes() || r.Flags&unix.O_CREAT != 0
	}
	return !slices.Contains([]Op{Stat, List, Close, Readlink, Access, Statfs}, r.Op)
}

func (r Request) writes() bool {
	return r.Flags&unix.O_ACCMODE != unix.O_RDONLY || r.Flags&unix.O_TRUNC != 0
}

func (s *Server) do(ctx context.Context, r Request, reply *Reply) error {
	if err := s.reanchor(&r); err != nil {
		return err
	}
	r.Path = cmp.Or(r.Path, ".")
	switch {
	case !filepath.IsLocal(r.Path) || (r.Op == Link || r.Op == Rename) && !filepath.IsLocal(r.To):
		return unix.EINVAL
	case s.ReadOnly && r.changes():
		return unix.EROFS
	case r.Op == Open:
		return s.open(ctx, r, reply)
	case r.Op == Close:
		return s.close(r.Closed)
	case r.Op == Unlink || r.Op == Rename || r.Op == Link:
		return s.rename(ctx, r, reply)
	}
	s.names.RLock()
	defer s.names.RUnlock()
	f, path, err := s.subject(r)
	if errors.Is(err, unix.ENOENT) && (r.Op == Stat || r.Op == Chmod || r.Op == Utimes) { // it is open, and has no name left
		s.mu.Lock()
		st := f.last
		s.mu.Unlock()
		st.Nlink = 0
		s.describe(f, &st, reply)
		return nil
	} else if err != nil {
		return err
	}
	if describes, err := s.pass(r, path, reply); err != nil || !describes {
		return err
	}
	return s.stat(path, reply)
}

// subject follows an open file through renames, also those by other nodes.
func (s *Server) subject(r Request) (*file, string, error) {
	s.mu.Lock()
	f := s.handles[r.Handle].file
	s.mu.Unlock()
	if f == nil {
		return nil, r.Path, nil
	}
	path, _, err := s.locate(f, "")
	return f, path, err
}

// pass hands an operation to the directory as it is, and reports whether its reply describes the path.
func (s *Server) pass(r Request, path string, reply *Reply) (describes bool, err error) {
	central := s.central(path)
	switch r.Op {
	case Stat:
		return true, nil
	case List:
		reply.Entries, err = s.list(central)
		return false, err
	case Readlink:
		reply.Text, err = os.Readlink(central)
		return false, err
	case Utimes:
		return true, s.setTimes(path, r.Times)
	case Mkdir:
		return true, unmasked(func() error { return unix.Mkdir(central, r.Mode) })
	case Mknod:
		return true, unmasked(func() error { return unix.Mknod(central, r.Mode, 0) })
	}
	call := map[Op]func() error{
		Symlink: func() error { return unix.Symlink(r.To, central) },
		Chmod:   func() error { return unix.Chmod(central, r.Mode) },
		Chown:   func() error { return unix.Lchown(central, r.UID, r.GID) },
		Rmdir:   func() error { return unix.Rmdir(central) },
		Access:  func() error { return unix.Access(central, r.Mode) },
		Statfs:  func() error { return syscall.Statfs(central, &reply.Statfs) },
	}[r.Op]
	if call == nil {
		return false, unix.ENOSYS
	}
	return r.Op != Rmdir && r.Op != Access && r.Op != Statfs, retry(call)
}

func (s *Server) stat(path string, reply *Reply) error {
	st, err := s.lstat(path)
	if err != nil {
		return err
	}
	s.mu.Lock()
	f := s.files[s.inodeOf(&st)]
	if f != nil && f.Base != versionOf(&st) && !f.Saving { // a write-back may have ended since, and none can start now
		err = retry(func() error { return syscall.Lstat(s.central(path), &st) })
	}
	f = s.lookUp(path, &st)
	s.mu.Unlock()
	s.describe(f, &st, reply)
	return err
}

// describe shows a central status as the job must see it. f may be nil.
func (s *Server) describe(f *file, st *syscall.Stat_t, reply *Reply) {
	reply.Stat = *st
	reply.Stat.Ino = s.inodeOf(st)
	s.mu.Lock()
	if st.Mode&unix.S_IFMT == unix.S_IFREG {
		reply.Generation = s.firstGeneration + s.generations[reply.Stat.Ino]
	}
	slot := ""
	if f != nil && f.filled && (f.Dirty || f.Detached) {
		slot, reply.Stat.Mtim = f.Slot, f.Mtime
	}
	s.mu.Unlock()
	if slot != "" {
		if size, mtime, err := FreshStat(unix.AT_FDCWD, s.slotPath(slot)); err == nil {
			Overlay(&reply.Stat, size, mtime)
		}
	}
}

func (s *Server) list(dir string) (entries []Entry, _ error) {
	fd, err := -1, error(nil)
	if err = retry(func() error { fd, err = unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); return err }); err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	// Package os would drop the inode numbers, which cost nothing here.
	for buf := make([]byte, 64<<10); ; {
		var n int
		if err := retry(func() (err error) { n, err = unix.Getdents(fd, buf); return err }); err != nil || n == 0 {
			return entries, err
		}
		for rest := buf[:n]; len(rest) > 0; {
			const lengthAt, typeAt, nameAt = 16, 18, 19
			length := binary.NativeEndian.Uint16(rest[lengthAt:])
			entries = append(entries, Entry{unix.ByteSliceToString(rest[nameAt:length]), uint32(rest[typeAt]) << 12, binary.NativeEndian.Uint64(rest)})
			rest = rest[length:]
		}
	}
}

// setTimes leaves a dirty file's central time alone, which is what shows somebody else's write.
func (s *Server) setTimes(path string, times [2]unix.Timespec) error {
	st, err := s.lstat(path)
	if err != nil {
		return err
	}
	s.mu.Lock()
	f := s.lookUp(path, &st)
	dirty := f != nil && f.Dirty
	if dirty { // its slot must stay its own
		f.openings++
		defer s.unpin(f)
	}
	s.mu.Unlock()
	set := func(path string) error {
		return retry(func() error { return unix.UtimesNanoAt(unix.AT_FDCWD, path, times[:], unix.AT_SYMLINK_NOFOLLOW) })
	}
	if !dirty {
		s.mu.Lock()
		defer s.mu.Unlock()
		if err := set(s.central(path)); err != nil || f == nil {
			return err
		}
		st, err := s.lstat(path)
		if err == nil && st.Size == f.Base.Size {
			f.Base, f.Mtime = versionOf(&st), st.Mtim
		}
		return err
	}
	mtime := times[1]
	if mtime.Nsec != unix.UTIME_NOW && mtime.Nsec != unix.UTIME_OMIT && st.Uid != uint32(os.Geteuid()) {
		return unix.EPERM
	}
	if err := set(s.slotPath(f.Slot)); err != nil {
		return err
	}
	s.mu.Lock()
	if f.changes++; mtime.Nsec != unix.UTIME_NOW && mtime.Nsec != unix.UTIME_OMIT {
		f.Mtime = syscall.Timespec(mtime)
	}
	f.Dirty = true // a write-back may just have ended
	s.settle(f)
	s.mu.Unlock()
	return s.commit(f)
}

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
	if r.Op != Unlink { // the new names are on record before the old ones go
		if err := s.commit(s.learnNames(r)...); err != nil {
			return err
		}
	}
	lost, lostStatus := s.fileAt(loser)
	from, to := s.central(r.Path), s.central(r.To)
	err := retry(func() error {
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

func (s *Server) unpin(f *file) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f.openings--
	s.settle(f)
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
