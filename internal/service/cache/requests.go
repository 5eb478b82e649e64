package cache

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/transfer/mover"
)

func (s *Server) do(ctx context.Context, r Request, reply *Reply) error {
	switch {
	case s.ReadOnly && r.changes():
		return unix.EROFS
	case r.Op == Close:
		return s.close(r.Closed)
	case r.Op == Wrote:
		return s.wrote(r)
	}
	for {
		if err := s.doAtPaths(ctx, r, reply); !errors.Is(err, errMoved) {
			return err
		}
	}
}

// doAtPaths answers a request at the paths that its anchors lead to now.
func (s *Server) doAtPaths(ctx context.Context, r Request, reply *Reply) error {
	if err := s.reanchor(&r); err != nil {
		return err
	}
	r.Path = cmp.Or(r.Path, ".")
	hasSecondPath := r.Op == Link || r.Op == Rename
	if !filepath.IsLocal(r.Path) || hasSecondPath && !filepath.IsLocal(r.To) {
		return unix.EINVAL
	}
	switch r.Op {
	case Open:
		return s.open(ctx, r, reply)
	case Unlink, Rmdir, Rename, Link:
		return s.rename(ctx, r, reply)
	case Chmod, Chown, Utimes, Setxattr, Removexattr:
		return s.changeStatus(r, reply)
	case Mkdir, Mknod, Symlink:
		return s.makeName(r, reply)
	default:
		return s.read(r, reply)
	}
}

// read answers the requests that change nothing.
func (s *Server) read(r Request, reply *Reply) (err error) {
	var f *file
	var e entry
	unlock := s.lock(func(p *lockPlan) {
		f, e = p.subject(r, shared)
		if r.Op == List && e.err == nil {
			p.entries(s.centralInode(&e.st), shared)
		}
	})
	defer unlock()
	if s.wasOvertaken(r) {
		return errMoved
	}
	if e.path == "" {
		return s.answerUnlinked(r, f, reply, e.err)
	}
	switch r.Op {
	case Stat:
		return s.stat(e, reply)
	case List:
		reply.Entries, err = s.list(e.path)
		return err
	default:
	}
	return s.at(e.path, func(name string) (err error) {
		switch r.Op {
		case Readlink:
			reply.Text, err = os.Readlink(name)
		case Access:
			err = unix.Access(name, r.Mode)
		case Statfs:
			err = syscall.Statfs(name, &reply.Statfs)
		case Getxattr:
			reply.Value, err = getAttribute(name, r.Name)
		case Listxattr:
			reply.Value, err = listAttributes(name)
		default:
			err = unix.ENOSYS
		}
		return err
	})
}

// answerUnlinked answers for an open file that has no name left, given the error of the search for one.
func (s *Server) answerUnlinked(r Request, f *file, reply *Reply, err error) error {
	switch {
	case !errors.Is(err, unix.ENOENT):
		return err
	case r.Op == Getxattr:
		return unix.ENODATA
	case r.Op != Stat && r.Op != Chmod && r.Op != Utimes && r.Op != Listxattr:
		return err
	}
	s.mu.Lock()
	st := f.last
	s.mu.Unlock()
	if st.Mode == 0 { // an earlier server saw it last
		return err
	}
	st.Nlink = 0
	s.describe(f, &st, reply)
	reply.Stat.Ino = f.Inode
	return nil
}

// makeName makes a directory, a special file or a symbolic link.
func (s *Server) makeName(r Request, reply *Reply) error {
	var e entry
	unlock := s.lock(func(p *lockPlan) { e = p.newName(r) })
	defer unlock()
	if s.wasOvertaken(r) {
		return errMoved
	}
	if e.path == "" {
		return e.err
	}
	if err := s.create(r, e); err != nil {
		return err
	}
	e = s.entryAt(e.path)
	if e.err == nil {
		s.awaitInode(&e.st)
	}
	return s.stat(e, reply)
}

// create makes a new name. The caller holds the locks of newName.
func (s *Server) create(r Request, e entry) error {
	mode := r.Mode | r.Masked
	call := func(name string) error {
		switch r.Op {
		case Mkdir:
			return unix.Mkdir(name, mode)
		case Mknod:
			return unix.Mknod(name, mode, 0)
		case Symlink:
			return unix.Symlink(r.To, name)
		default:
		}
		fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
		if err == nil {
			unix.Close(fd)
		}
		return err
	}
	return s.act(r, s.intentOn(e), func() error {
		return withUmask(r.Masked, func() error { return s.at(e.path, call) })
	})
}

// changeStatus changes a file's rights, times or attributes.
func (s *Server) changeStatus(r Request, reply *Reply) error {
	const ownerMayChange = unix.S_IWUSR | unix.S_IXUSR
	setsACL := r.Op == Setxattr && r.Name == accessACL
	mayShutOwnerOut := setsACL || r.Op == Chmod && r.Mode&ownerMayChange != ownerMayChange
	var f *file
	var e entry
	unlock := s.lockWithoutTempFilesIn(func(p *lockPlan) entry {
		f, e = p.subject(r, shared)
		if e.err != nil {
			return entry{}
		}
		if !isDirectory(&e.st) {
			p.inode(s.centralInode(&e.st), exclusive)
			return entry{}
		}
		// No record holds a directory's status, so the paths through it stay in use, unless the right to search it may change.
		p.entries(s.centralInode(&e.st), exclusive)
		if mayShutOwnerOut || e.st.Mode&unix.S_IXUSR == 0 {
			p.path(e.path, exclusive)
		}
		if mayShutOwnerOut {
			return e // nobody could remove temporary files from it afterwards
		}
		return entry{}
	})
	defer unlock()
	if s.wasOvertaken(r) {
		return errMoved
	}
	if e.path == "" {
		return s.answerUnlinked(r, f, reply, e.err)
	}
	if err := s.act(r, s.intentOn(e), func() error { return s.setStatus(r, e.path) }); err != nil {
		return err
	}
	return s.stat(s.entryAt(e.path), reply)
}

func (s *Server) setStatus(r Request, path string) error {
	if r.Op == Utimes {
		return s.setTimes(path, r.Times)
	}
	defer s.keepBase(path)()
	return s.at(path, func(name string) error {
		switch r.Op {
		case Chmod:
			return unix.Chmod(name, r.Mode)
		case Chown:
			return unix.Lchown(name, r.UID, r.GID)
		case Setxattr:
			return unix.Lsetxattr(name, r.Name, r.Value, r.Flags)
		default:
			return unix.Lremovexattr(name, r.Name)
		}
	})
}

// stat answers with an entry's status. The caller holds its inode.
func (s *Server) stat(e entry, reply *Reply) error {
	if e.err != nil {
		return e.err
	}
	s.describe(s.fileOf(e), &e.st, reply)
	return nil
}

// describe shows a central status as the job must see it. f may be nil.
func (s *Server) describe(f *file, st *syscall.Stat_t, reply *Reply) {
	shown := &reply.Stat
	*shown = *st
	shown.Ino = s.inodeOf(st)
	s.mu.Lock()
	if isRegular(st) {
		reply.Generation = s.firstGeneration + s.generations[shown.Ino]
	}
	own := f != nil && f.filled && (f.Dirty || f.Detached)
	s.mu.Unlock()
	if f == nil {
		return
	}
	if own {
		if size, err := s.detectWrites(f); err == nil {
			shown.Size, shown.Blocks = size, (size+511)/512
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	shown.Ctim = cmp.Or(f.ctime, st.Ctim)
	if own {
		shown.Mtim = f.Mtime
	}
}

// list leaves out the temporary names of write-backs, and those of other jobs' copies.
func (s *Server) list(path string) (entries []Entry, _ error) {
	dir, err := s.openCentral(path+"/", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	st, err := fstat(dir)
	if err != nil {
		return nil, err
	}
	// Package os would drop the inode numbers, which cost nothing here.
	for buf := make([]byte, 64<<10); ; {
		var n int
		err := Uninterrupted(func() (err error) {
			n, err = unix.Getdents(int(dir.Fd()), buf)
			return err
		})
		if err != nil || n == 0 {
			return entries, err
		}
		for rest := buf[:n]; len(rest) > 0; {
			const lengthAt, typeAt, nameAt = 16, 18, 19
			length := binary.NativeEndian.Uint16(rest[lengthAt:])
			if name := unix.ByteSliceToString(rest[nameAt:length]); !mover.IsTemporary(name) {
				st.Ino = binary.NativeEndian.Uint64(rest)
				entries = append(entries, Entry{name, uint32(rest[typeAt]) << 12, s.inodeOf(&st)})
			}
			rest = rest[length:]
		}
	}
}
