package cache

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"os"
	"path/filepath"
	"sync"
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
	if err := s.reanchor(&r); err != nil {
		return err
	}
	r.Path = cmp.Or(r.Path, ".")
	if !filepath.IsLocal(r.Path) || (r.Op == Link || r.Op == Rename) && !filepath.IsLocal(r.To) {
		return unix.EINVAL
	}
	switch r.Op {
	case Open:
		return s.open(ctx, r, reply)
	case Unlink, Rmdir, Rename, Link:
		return s.rename(ctx, r, reply)
	case Chmod, Chown, Utimes, Setxattr, Removexattr:
		return s.changeStatus(r, reply)
	default:
		return s.read(r, reply)
	}
}

// read answers the requests that change no existing file.
func (s *Server) read(r Request, reply *Reply) error {
	s.names.RLock()
	defer s.names.RUnlock()
	f, path, err := s.subject(r)
	if err != nil {
		return s.answerNameless(r, f, reply, err)
	}
	switch r.Op {
	case Stat:
		return s.stat(path, reply)
	case Mkdir, Mknod, Symlink:
		if err := s.create(r, path); err != nil {
			return err
		}
		return s.stat(path, reply)
	case List:
		reply.Entries, err = s.list(path)
		return err
	default:
	}
	return s.at(path, func(name string) (err error) {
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

// subject follows an open file through renames, also those by other nodes.
func (s *Server) subject(r Request) (*file, string, error) {
	s.mu.Lock()
	f := s.opened(r)
	s.mu.Unlock()
	if f == nil {
		return nil, r.Path, nil
	}
	path, _, err := s.locate(f, "")
	return f, path, err
}

// answerNameless answers for an open file that has no name left, given the error of the search for one.
func (s *Server) answerNameless(r Request, f *file, reply *Reply, err error) error {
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

var directorySeed = maphash.MakeSeed()

func (s *Server) directoryLock(dir string) *sync.Mutex {
	return &s.directories[maphash.String(directorySeed, dir)%uint64(len(s.directories))]
}

// create makes a new name. The caller holds names.
func (s *Server) create(r Request, path string) error {
	lock := s.directoryLock(filepath.Dir(path))
	lock.Lock()
	defer lock.Unlock()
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
	return s.act(r, intent{Path: []byte(path)}, func() error {
		return withUmask(r.Masked, func() error { return s.at(path, call) })
	})
}

// changeStatus changes a file's rights, times or attributes.
func (s *Server) changeStatus(r Request, reply *Reply) error {
	const ownerMayChange = unix.S_IWUSR | unix.S_IXUSR
	if r.Op == Chmod && r.Mode&ownerMayChange != ownerMayChange || r.Op == Setxattr && r.Name == accessACL {
		s.lockWithoutPartsIn(r.Path) // nobody could remove them afterwards
	} else {
		s.names.Lock()
	}
	defer s.names.Unlock()
	f, path, err := s.subject(r)
	if err != nil {
		return s.answerNameless(r, f, reply, err)
	}
	if err := s.act(r, intent{Path: []byte(path)}, func() error {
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
	}); err != nil {
		return err
	}
	return s.stat(path, reply)
}

func (s *Server) stat(path string, reply *Reply) error {
	st, err := s.lstat(path)
	if err != nil {
		return err
	}
	s.mu.Lock()
	f := s.lookUp(path, &st)
	s.mu.Unlock()
	s.describe(f, &st, reply)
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
		if size, err := s.observe(f); err == nil {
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
		if err := Uninterrupted(func() (err error) { n, err = unix.Getdents(int(dir.Fd()), buf); return err }); err != nil || n == 0 {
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
