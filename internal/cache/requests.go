package cache

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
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
	if s.wasDone(r) {
		return s.answerAgain(r, reply)
	}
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
	return r.Op != Rmdir && r.Op != Access && r.Op != Statfs, Uninterrupted(call)
}

func (s *Server) stat(path string, reply *Reply) error {
	st, err := s.lstat(path)
	if err != nil {
		return err
	}
	s.mu.Lock()
	f := s.files[s.inodeOf(&st)]
	if f != nil && f.Base != versionOf(&st) && !f.Saving { // a write-back may have ended since, and none can start now
		err = Uninterrupted(func() error { return syscall.Lstat(s.central(path), &st) })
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
	if err = Uninterrupted(func() error { fd, err = unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); return err }); err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	// Package os would drop the inode numbers, which cost nothing here.
	for buf := make([]byte, 64<<10); ; {
		var n int
		if err := Uninterrupted(func() (err error) { n, err = unix.Getdents(fd, buf); return err }); err != nil || n == 0 {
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
		return Uninterrupted(func() error { return unix.UtimesNanoAt(unix.AT_FDCWD, path, times[:], unix.AT_SYMLINK_NOFOLLOW) })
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
